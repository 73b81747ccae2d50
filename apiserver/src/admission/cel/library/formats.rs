//! `format.dns1123Label()` and the like.

use base64::prelude::{BASE64_STANDARD, Engine};
use cel::{extractors::This, objects::Opaque};
use k8s_openapi::jiff::{Timestamp, civil::Date};

use super::{Declared, Functions, Text, cast, opaque, optional, url::Url};
use crate::names;

type IsValid = fn(&str) -> bool;

const FORMATS: [(&str, IsValid); 13] = [
    ("dns1123Label", is_label),
    ("dns1123Subdomain", is_subdomain),
    ("dns1035Label", is_service_name),
    ("dns1123LabelPrefix", |text| is_label(&completed(text))),
    ("dns1123SubdomainPrefix", |text| is_subdomain(&completed(text))),
    ("dns1035LabelPrefix", |text| is_service_name(&completed(text))),
    ("qualifiedName", |text| names::qualified_name(text).is_ok()),
    ("labelValue", |text| names::label_value(text).is_ok()),
    ("uri", |text| Url::parse(text).is_some()),
    ("uuid", |text| !text.starts_with(['{', 'u']) && uuid::Uuid::try_parse(text).is_ok()),
    ("byte", |text| !text.is_empty() && BASE64_STANDARD.decode(text).is_ok()),
    ("date", |text| text.len() == 10 && Date::strptime("%Y-%m-%d", text).is_ok()),
    ("datetime", |text| text.contains(['T', 't']) && text.parse::<Timestamp>().is_ok()),
];

/// An index of `FORMATS`.
#[derive(Debug, PartialEq, Eq)]
struct Format(usize);

pub(super) fn declare(functions: &mut Functions) -> Declared {
    for (index, (name, _)) in FORMATS.into_iter().enumerate() {
        functions.add_function(&format!("format.{name}"), move || opaque(Format(index)))?;
    }
    functions.add_function("format.named", |wanted: Text| {
        optional(FORMATS.iter().position(|(name, _)| *name == *wanted).map(|index| opaque(Format(index))))
    })?;
    functions.add_function("validate", |This(format), text: Text| {
        let (name, is_valid) = FORMATS[cast::<Format>(&format)?.0];
        Ok(optional((!is_valid(&text)).then(|| vec![format!("does not match the format {name}")].into())))
    })
}

fn is_subdomain(text: &str) -> bool {
    names::subdomain(text).is_ok()
}

fn is_label(text: &str) -> bool {
    text.len() <= 63 && !text.contains('.') && is_subdomain(text)
}

fn is_service_name(text: &str) -> bool {
    is_label(text) && text.starts_with(char::is_alphabetic)
}

/// A prefix may end in a dash.
fn completed(prefix: &str) -> String {
    prefix.strip_suffix('-').filter(|rest| !rest.is_empty()).map_or(prefix.into(), |rest| format!("{rest}a"))
}

impl Opaque for Format {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.NamedFormat"
    }
}
