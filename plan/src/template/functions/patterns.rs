//! Regular expressions and URLs.

use gotmpl::Value;
use regex::{Regex, RegexBuilder};

use super::{Functions, OUTPUT_LIMIT, Outcome, TOO_LARGE, integer, list, map, string, take, texts};

const COMPILED_LIMIT: usize = 4 << 20;
const PATTERN_LIMIT: usize = 4 << 10;
const URL: &str = r"(?s)^(?:(?<scheme>[A-Za-z][A-Za-z0-9+.-]*):)?(?://(?:(?<userinfo>[^/?#]*)@)?(?<host>(?:\[(?<address>[^\]]*)\]|(?<hostname>[^:/?#]*))[^/?#]*))?(?<path>[^?#]*)(?:\?(?<query>[^#]*))?(?:#(?<fragment>.*))?$";

pub(super) const ALL: Functions = &[
    ("regexMatch", |args| texts(args).and_then(|[pattern, text]| Ok(Value::Bool(compile(&pattern)?.is_match(&text))))),
    ("regexFind", |args| {
        texts(args).and_then(|[pattern, text]| Ok(string(compile(&pattern)?.find(&text).map_or("", |it| it.as_str()))))
    }),
    ("regexFindAll", |args| {
        let (pattern, text, limit) = with_limit(args)?;
        list(pattern.find_iter(&text).take(limit).map(|found| string(found.as_str())))
    }),
    ("regexSplit", |args| {
        with_limit(args).and_then(|(pattern, text, limit)| list(pattern.splitn(&text, limit).map(string)))
    }),
    ("regexReplaceAll", |args| texts(args).and_then(|[pattern, text, new]| replace(&pattern, &text, &new))),
    ("regexReplaceAllLiteral", |args| {
        texts(args).and_then(|[pattern, text, new]| replace(&pattern, &text, &new.replace('$', "$$")))
    }),
    ("regexQuoteMeta", |args| {
        let escaped = |next| r"\.+*?()|[]{}^$".contains(next).then_some('\\').into_iter().chain([next]);
        texts(args).map(|[text]| string(text.chars().flat_map(escaped).collect::<String>()))
    }),
    ("urlParse", |args| {
        let [text] = texts(args)?;
        let found = compile(URL)?.captures(&text).ok_or("it is not a URL")?;
        let part = |name| found.name(name).or(found.name("address").filter(|_| name == "hostname"));
        let names = ["scheme", "userinfo", "host", "hostname", "path", "query", "fragment", "opaque"];
        Ok(map(names.map(|name| (name, string(part(name).map_or("", |part| part.as_str()))))))
    }),
    ("urlJoin", |args| {
        let [parts] = take(args)?;
        let part = |before: &str, name, after: &str| {
            let text = parts.field(name).and_then(Value::as_str).filter(|text| !text.is_empty());
            text.map(|text| format!("{before}{text}{after}")).unwrap_or_default()
        };
        let (host, path) = (part(&format!("//{}", part("", "userinfo", "@")), "host", ""), part("", "path", ""));
        let gap = if host.is_empty() || path.is_empty() || path.starts_with('/') { "" } else { "/" };
        Ok(string(
            [&part("", "scheme", ":"), &host, gap, &path, &part("?", "query", ""), &part("#", "fragment", "")].concat(),
        ))
    }),
];

fn compile(pattern: &str) -> Outcome<Regex> {
    if pattern.len() > PATTERN_LIMIT {
        return Err(format!("a pattern may have {PATTERN_LIMIT} bytes"));
    }
    RegexBuilder::new(pattern).size_limit(COMPILED_LIMIT).build().map_err(|error| error.to_string())
}

fn with_limit(args: &[Value]) -> Outcome<(Regex, String, usize)> {
    let [pattern, text, limit] = take(args)?;
    Ok((compile(&pattern.to_string())?, text.to_string(), integer(limit)?.try_into().unwrap_or(usize::MAX)))
}

fn replace(pattern: &str, text: &str, new: &str) -> Outcome {
    let pattern = compile(pattern)?;
    // Each reference can bring the whole match.
    let references = new.matches('$').count();
    let growth = pattern.find_iter(text).map(|found| new.len() + references * found.len());
    if growth.sum::<usize>() > OUTPUT_LIMIT {
        Err(TOO_LARGE.into())
    } else {
        Ok(string(pattern.replace_all(text, new)))
    }
}
