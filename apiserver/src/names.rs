//! Kubernetes' syntax for names, label keys and label values. Each check returns what is wrong.

const SUBDOMAIN: &str = "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', \
                         and must start and end with an alphanumeric character";

fn delimited(text: &str, edge: impl Fn(u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(|byte| edge(*byte))
        && bytes.last().is_some_and(|byte| edge(*byte))
        && bytes.iter().all(|byte| edge(*byte) || inner.contains(byte))
}

pub(crate) fn subdomain(name: &str) -> Result<(), &'static str> {
    let lowercase = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    if name.len() > 253 {
        Err("must be no more than 253 characters")
    } else if name.split('.').all(|part| delimited(part, lowercase, b"-")) {
        Ok(())
    } else {
        Err(SUBDOMAIN)
    }
}

/// The syntax of label and annotation keys, and of finalizers.
pub(crate) fn qualified_name(key: &str) -> Result<(), &'static str> {
    let name = match key.split_once('/') {
        Some((prefix, name)) => subdomain(prefix).map(|()| name).map_err(|_| "prefix part must be a DNS subdomain")?,
        None => key,
    };
    if name.is_empty() { Err("name part must be non-empty") } else { label_value(name) }
}

pub(crate) fn label_value(value: &str) -> Result<(), &'static str> {
    if value.len() > 63 {
        Err("must be no more than 63 characters")
    } else if value.is_empty() || delimited(value, |byte| byte.is_ascii_alphanumeric(), b"-_.") {
        Ok(())
    } else {
        Err(
            "must consist of alphanumeric characters, '-', '_' or '.', and must start and end with an alphanumeric character",
        )
    }
}
