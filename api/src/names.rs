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

pub fn label_value(value: &str) -> Result<(), &'static str> {
    let valid = value.is_empty() || (value.len() <= 63 && is_word(value, u8::is_ascii_alphanumeric, b"-_."));
    require(valid, "must be at most 63 letters, digits, '-', '_' or '.', and start and end with a letter or digit")
}

pub fn label_key(key: &str) -> Result<(), &'static str> {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    let valid =
        !name.is_empty() && label_value(name).is_ok() && prefix.is_none_or(|prefix| dns_subdomain(prefix).is_ok());
    require(valid, "must be a label key, such as env or example.com/env")
}

/// It becomes part of a host name.
pub(crate) fn aws_region(region: &str) -> Result<(), &'static str> {
    let fits =
        dns_label(region).is_ok() && region.contains('-') && region.ends_with(|last: char| last.is_ascii_digit());
    require(fits, "must be an AWS region, such as eu-west-1")
}

pub fn arn(arn: &str) -> Result<(), &'static str> {
    let valid = arn.len() <= 2048
        && arn.starts_with("arn:")
        && arn.split(':').count() >= 6
        && arn.chars().all(|next| next.is_ascii_graphic());
    require(valid, "must be an ARN, such as arn:aws:iam::111122223333:role/name")
}

pub fn chart_name(name: &str) -> Result<(), &'static str> {
    let valid = name.len() <= 250 && is_word(name, u8::is_ascii_alphanumeric, b"-_.");
    require(valid, "must be the chart's name alone, such as ingress-nginx; any path belongs in the repository")
}

/// A path that stays within a source.
pub fn inner_path(path: &str) -> Result<(), &'static str> {
    let valid = path.len() <= 1024 && !path.contains(char::is_control) && path.split('/').all(|step| step != "..");
    require(valid, "must be a path within the source, without `..`")
}

pub fn variable(name: &str) -> Result<(), &'static str> {
    let valid = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|next| next.is_ascii_alphanumeric() || next == '_');
    require(valid, "must be letters, digits and '_', and not start with a digit")
}

pub fn digest(digest: &str) -> Result<(), &'static str> {
    let valid = digest.strip_prefix("sha256:").is_some_and(|sum| is_hexadecimal(sum, 64));
    require(valid, "must be sha256: and 64 lowercase hexadecimal digits")
}

pub fn commit(commit: &str) -> Result<(), &'static str> {
    require(is_hexadecimal(commit, 40), "must be 40 lowercase hexadecimal digits")
}

fn is_hexadecimal(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

pub(crate) fn git_ref(name: &str) -> Result<(), &'static str> {
    let is_special = |next: char| next.is_whitespace() || next.is_control() || "~^:?*[\\".contains(next);
    require(name.len() <= 250 && !name.contains(is_special), "must be the name of a branch or a tag")
}

pub(crate) fn oci_tag(tag: &str) -> Result<(), &'static str> {
    let valid = tag.len() <= 128
        && !tag.starts_with(['.', '-'])
        && tag.chars().all(|next| next.is_ascii_alphanumeric() || "-_.".contains(next));
    require(valid, "must be at most 128 letters, digits, '-', '_' or '.'")
}
