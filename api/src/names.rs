//! The syntax of names. Each check says what is wrong.

pub const RELEASE_NAME_LIMIT: usize = 53;

fn is_word(text: &str, edge: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(edge)
        && bytes.last().is_some_and(edge)
        && bytes.iter().all(|byte| edge(byte) || inner.contains(byte))
}

fn is_dns_word(text: &str) -> bool {
    is_word(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    holds.then_some(()).ok_or(otherwise)
}

pub fn dns_label(name: &str) -> Result<(), &'static str> {
    require(
        name.len() <= 63 && is_dns_word(name),
        "must be 1 to 63 lowercase letters, digits or '-', with no '-' at either end",
    )
}

pub fn dns_subdomain(name: &str) -> Result<(), &'static str> {
    let why = "must be 1 to 253 lowercase letters, digits, '-' or '.', and start and end with a letter or digit";
    require(name.len() <= 253 && name.split('.').all(is_dns_word), why)
}

pub fn release_name(name: &str) -> Result<(), &'static str> {
    require(name.len() <= RELEASE_NAME_LIMIT, "a Helm release's name has at most 53 characters")
        .and(dns_subdomain(name))
}

pub(crate) fn label_value(value: &str) -> Result<(), &'static str> {
    let valid = value.is_empty() || (value.len() <= 63 && is_word(value, u8::is_ascii_alphanumeric, b"-_."));
    require(valid, "must be at most 63 letters, digits, '-', '_' or '.', and start and end with a letter or digit")
}

pub fn label_key(key: &str) -> Result<(), &'static str> {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    let valid =
        !name.is_empty() && label_value(name).is_ok() && prefix.is_none_or(|prefix| dns_subdomain(prefix).is_ok());
    require(valid, "must be a label key, such as env or example.com/env")
}

pub fn arn(arn: &str) -> Result<(), &'static str> {
    let valid = arn.len() <= 2048
        && arn.starts_with("arn:")
        && arn.split(':').count() >= 6
        && arn.chars().all(|next| next.is_ascii_graphic());
    require(valid, "must be an ARN, such as arn:aws:iam::111122223333:role/name")
}

pub(crate) fn chart_name(name: &str) -> Result<(), &'static str> {
    let valid = name.len() <= 250 && is_word(name, u8::is_ascii_alphanumeric, b"-_.");
    require(valid, "must be the chart's name alone, such as ingress-nginx; any path belongs in the repository")
}
