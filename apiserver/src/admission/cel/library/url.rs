//! `url('https://example.com')`. As in Go, the parts stay as they were written; the `url` crate would normalise them.

use std::{collections::HashMap, sync::LazyLock};

use cel::{Value, extractors::This, objects::Opaque};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode, utf8_percent_encode};
use regex::Regex;

use super::{Declared, Functions, Text, cast, failure, opaque};

const ESCAPED_IN_PATHS: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\').add(b'^').add(b'`').add(b'{').add(b'|').add(b'}');

static SYNTAX: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let syntax = r#"(?x)^
        (?: (?<scheme>[a-zA-Z][a-zA-Z0-9+.-]*) : )?
        (?: // (?: [^/?\#\s]* @ )? (?<host> (?: \[ (?<v6>[0-9a-fA-F:.%]+) \] | (?<name>[^/?\#:@\s\\^`{|}%]*) ) (?: : (?<port>[0-9]*) )? ) )?
        (?: (?<path> / (?: [^?\#%] | %[0-9a-fA-F]{2} )* ) | (?<opaque> [^?\#/] [^?\#]* ) )?
        (?: \? (?<query>[^\#]*) )? (?: \# .* )?
    $"#;
    Regex::new(syntax).ok()
});

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Url {
    scheme: String,
    host: String,
    hostname: String,
    port: String,
    path: String,
    query: String,
}

impl Url {
    /// An absolute URL, or an absolute path.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let found = SYNTAX.as_ref()?.captures(text).filter(|_| !text.contains(|c: char| c.is_ascii_control()))?;
        let (has, part) = (|name| found.name(name).is_some(), |name| found.name(name).map_or("", |part| part.as_str()));
        let is_split_anyhow =
            has("host") && has("opaque") || !has("host") && has("scheme") && part("path").starts_with("//");
        ((has("scheme") || text.starts_with('/')) && !is_split_anyhow).then(|| Self {
            scheme: part("scheme").to_lowercase(),
            host: part("host").into(),
            hostname: [part("v6"), part("name")].concat(),
            port: part("port").into(),
            path: escaped(part("path")),
            query: part("query").into(),
        })
    }

    fn query(&self) -> Value {
        let mut values = HashMap::<String, Vec<String>>::new();
        for (key, value) in form_urlencoded::parse(self.query.as_bytes()).into_owned() {
            values.entry(key).or_default().push(value);
        }
        values.into()
    }
}

/// As written if nothing in it needs escaping, and else escaped anew.
fn escaped(path: &str) -> String {
    const ANEW: &AsciiSet = &ESCAPED_IN_PATHS.add(b'%').add(b'?').add(b'#');
    match utf8_percent_encode(path, ESCAPED_IN_PATHS).to_string() == path {
        true => path.into(),
        false => percent_encode(&Vec::from_iter(percent_decode_str(path)), ANEW).to_string(),
    }
}

pub(super) fn declare(functions: &mut Functions) -> Declared {
    functions.add_function("url", |text: Text| {
        Url::parse(&text).map(opaque).ok_or_else(|| failure("url", "it is not a URL"))
    })?;
    functions.add_function("isURL", |text: Text| Url::parse(&text).is_some())?;
    type Part = fn(&Url) -> Value;
    let parts: [(&str, Part); 6] = [
        ("getScheme", |url| url.scheme.as_str().into()),
        ("getHost", |url| url.host.as_str().into()),
        ("getHostname", |url| url.hostname.as_str().into()),
        ("getPort", |url| url.port.as_str().into()),
        ("getEscapedPath", |url| url.path.as_str().into()),
        ("getQuery", Url::query),
    ];
    parts.into_iter().try_for_each(|(name, part)| functions.add_function(name, move |This(url)| Ok(part(cast(&url)?))))
}

impl Opaque for Url {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.URL"
    }
}
