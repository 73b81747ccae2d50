//! A user's attributes in request headers, as the front proxy and impersonation send them.

use std::collections::BTreeMap;

use http::HeaderMap;
use percent_encoding::percent_decode_str;

/// The non-empty values of a header. They may be any UTF-8.
pub(super) fn header_values<'a>(headers: &'a HeaderMap, name: &str) -> impl Iterator<Item = String> + use<'a> {
    let values = headers.get_all(name).into_iter().filter(|value| !value.is_empty());
    values.map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
}

/// The extra attributes in headers that start with one of the lowercase `prefixes`.
pub(super) fn extra_attributes(headers: &HeaderMap, prefixes: &[impl AsRef<str>]) -> BTreeMap<String, Vec<String>> {
    let mut extra = BTreeMap::<_, Vec<_>>::new();
    for name in headers.keys().map(|name| name.as_str()) {
        if let Some(key) = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix.as_ref())) {
            let key = percent_decode_str(key).decode_utf8().unwrap_or(key.into()).into_owned();
            extra.entry(key).or_default().extend(header_values(headers, name));
        }
    }
    extra
}

#[cfg(test)]
mod tests {
    use http::HeaderValue;

    use super::*;

    #[test]
    fn extra_keys_are_decoded_and_values_may_be_any_text() {
        let mut headers = HeaderMap::new();
        headers.append("x-remote-extra-kubernetes.io%2fpod", HeaderValue::from_bytes("é, a".as_bytes()).unwrap());
        headers.append("x-remote-extra-kubernetes.io%2fpod", HeaderValue::from_static("b"));
        headers.append("x-remote-extra-%ff", HeaderValue::from_static("c"));
        headers.append("x-other", HeaderValue::from_static("d"));
        let expected =
            [("kubernetes.io/pod".into(), vec!["é, a".into(), "b".into()]), ("%ff".into(), vec!["c".into()])];
        assert_eq!(extra_attributes(&headers, &["x-remote-extra-"]), expected.into());
    }
}
