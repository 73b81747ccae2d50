//! Whether a template may give another result for the same values: by chance, the clock, a lookup or the release's history.

use serde_json::Value;

const FUNCTIONS: &str = "lookup getHostByName uuidv4 shuffle bcrypt htpasswd encryptAES \
    randAlpha randAlphaNum randAscii randBytes randInt randNumeric \
    genCA genCAWithKey genPrivateKey genSelfSignedCert genSelfSignedCertWithKey genSignedCert genSignedCertWithKey \
    now ago date dateInZone date_in_zone htmlDate htmlDateInZone durationRound";
/// Of `.Release`.
const FIELDS: [&str; 3] = ["Revision", "IsInstall", "IsUpgrade"];

/// Whether any text in the values may, if it is run as a template.
pub fn values_may_vary(values: &Value) -> bool {
    match values {
        Value::String(text) => may_vary(text),
        Value::Array(items) => items.iter().any(values_may_vary),
        Value::Object(fields) => fields.iter().any(|(key, value)| may_vary(key) || values_may_vary(value)),
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Whether one of its actions names such a thing, on any branch.
pub(super) fn may_vary(mut template: &str) -> bool {
    while let Some((_, action)) = template.split_once("{{") {
        match after_pure_action(action) {
            Some(rest) => template = rest,
            None => return true,
        }
    }
    false
}

fn after_pure_action(mut rest: &str) -> Option<&str> {
    loop {
        let (code, tail) = rest.split_at(rest.find(['}', '"', '`', '\'', '/']).unwrap_or(rest.len()));
        if calls_function(code) || names_field(code) {
            return None;
        }
        rest = match tail.as_bytes() {
            [] => return Some(""),
            [b'}', b'}', ..] => return Some(&tail[2..]),
            [b'/', b'*', ..] => tail.split_once("*/")?.1,
            [b'}' | b'/', ..] => &tail[1..],
            [quote, ..] => {
                let (text, after) = split_quoted(&tail[1..], *quote)?;
                // `tpl` may run it, and `index` may take it for a key.
                if (text.contains("{{") && calls_function(text)) || names_field(text) {
                    return None;
                }
                after
            }
        };
    }
}

/// `None` if the quotation does not end.
fn split_quoted(text: &str, quote: u8) -> Option<(&str, &str)> {
    let mut is_escaped = false;
    let end = text.bytes().position(|byte| {
        let is_end = byte == quote && !is_escaped;
        is_escaped = byte == b'\\' && quote != b'`' && !is_escaped;
        is_end
    })?;
    Some((&text[..end], &text[end + 1..]))
}

fn calls_function(code: &str) -> bool {
    let mut words = code.split(|next: char| !next.is_alphanumeric() && !"_.$".contains(next));
    words.any(|word| FUNCTIONS.split(' ').any(|function| word.split('.').next() == Some(function)))
}

fn names_field(code: &str) -> bool {
    code.split(|next: char| !next.is_alphanumeric()).any(|word| FIELDS.contains(&word))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_an_action_may_run_counts() {
        for (template, expected) in [
            ("a: {{ randAlphaNum 8 | b64enc }}", true),
            ("{{- if false }}{{ (lookup \"v1\" \"Secret\" \"\" \"\").data }}{{ end }}", true),
            ("{{now.Unix}}", true),
            ("{{ $a:=uuidv4 }}", true),
            (r#"{{ printf "}} \" %s" now }}"#, true),
            (r#"{{ printf `\` now }}"#, true),
            (r#"{{ tpl "{{ genCA \"a\" 1 }}" . }}"#, true),
            ("{{ .Release.Revision }}", true),
            (r#"{{ index .Release "IsUpgrade" }}"#, true),
            ("{{ \"never closed }}", true),
            ("the date is now {{ .Values.date }} {{ $now }} {{ $.Values.lookup }}, é", false),
            ("{{/* no lookup, for now: it's }} fine */}}{{ fail \"it is now required\" }}", false),
            ("{{ .Values.revisionHistoryLimit }} {{ '\"' }} {{ .Values.a", false),
        ] {
            assert_eq!(may_vary(template), expected, "{template}");
        }
        assert!(values_may_vary(&json!({"a": [{"b": "{{ default \"x\" now }}"}]})));
        assert!(!values_may_vary(&json!({"date": "now", "b": "{{ .Release.Name }}"})));
    }
}
