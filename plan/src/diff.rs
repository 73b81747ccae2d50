//! A diff of two sets of objects, for people.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;
use similar::TextDiff;

use crate::{Manifest, Redactor, redact::Masker, yaml};

const SIZE_LIMIT: usize = 256 << 10;

/// One unified diff for each object that differs. Of a Secret it shows only which keys change.
pub fn diff(old: Vec<Manifest>, new: Vec<Manifest>, redactor: &Redactor) -> String {
    let mut pairs = BTreeMap::<_, [Value; 2]>::new();
    for (side, objects) in [old, new].into_iter().enumerate() {
        objects.into_iter().for_each(|object| pairs.entry(object.id.to_string()).or_default()[side] = object.body);
    }
    let (mut text, masker) = (String::new(), redactor.for_manifests());
    for (name, mut pair) in pairs.into_iter().filter(|(_, [old, new])| old != new) {
        if pair.iter().any(|object| object["kind"] == "Secret") {
            pair = [masked(&pair[0], &pair[1], "before"), masked(&pair[1], &pair[0], "after")];
        }
        let pair = [redacted(&pair[0], &pair[1], &masker, "before"), redacted(&pair[1], &pair[0], &masker, "after")];
        let [old, new] = pair.map(|object| {
            if object.is_null() { String::new() } else { serde_saphyr::to_string(&object).unwrap_or_default() }
        });
        text += &format!("{}\n{}", masker.mask(&name), diff_text(&old, &new));
    }
    if text.len() > SIZE_LIMIT {
        text.truncate(text[..text.floor_char_boundary(SIZE_LIMIT)].rfind('\n').unwrap_or(0));
        text += "\n(the rest of the diff is left out)\n";
    }
    text
}

pub fn diff_text(old: &str, new: &str) -> String {
    TextDiff::configure()
        .timeout(Duration::from_secs(1))
        .diff_lines(old, new)
        .unified_diff()
        .context_radius(2)
        .to_string()
}

/// The objects as YAML documents, without the content of Secrets.
pub fn listing(objects: &[Manifest], redactor: &Redactor) -> Vec<String> {
    let masker = redactor.for_manifests();
    let print = |Manifest { id, body }: &Manifest| {
        let body = if id.kind == "Secret" { masked(body, body, "") } else { body.clone() };
        yaml::to_block(&redacted(&body, &body, &masker, ""))
    };
    objects.iter().map(print).collect()
}

/// Where masking would hide that it differs from `other`, it says which side it is.
fn redacted(value: &Value, other: &Value, masker: &Masker, side: &str) -> Value {
    let text_of = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    match value {
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (masker.mask(key), redacted(field, &other[key], masker, side))).collect()
        }
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| redacted(item, &other[index], masker, side)).collect()
        }
        Value::String(_) | Value::Number(_) => match masker.mask(&text_of(value)) {
            masked if masked == text_of(value) => value.clone(),
            masked if value != other && masked == masker.mask(&text_of(other)) => format!("{masked} ({side})").into(),
            masked => masked.into(),
        },
        Value::Null | Value::Bool(_) => value.clone(),
    }
}

fn masked(secret: &Value, other: &Value, side: &str) -> Value {
    let mut secret = secret.clone();
    for section in ["data", "stringData"] {
        match secret.get_mut(section) {
            Some(Value::Object(entries)) => entries.iter_mut().for_each(|(key, value)| {
                let changes = other[section].get(key).is_some_and(|theirs| theirs != value);
                *value = if changes { format!("(hidden, {side})") } else { "(hidden)".into() }.into();
            }),
            Some(malformed) => *malformed = "(hidden)".into(),
            None => {}
        }
    }
    secret
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_masked_in_each_form_and_text_that_only_resembles_it_is_not() {
        let mut redactor = Redactor::default();
        redactor.add_values(
            &json!({"owner": "external-dns-prod", "imagePullSecrets": ["old pass", "quo\"ted-secret"], "pin": 4711}),
        );
        for (value, expected) in [
            (
                json!({"image": "registry/external-dns:1", "imagePullSecrets": 1}),
                "+  image: registry/external-dns:1\n+  imagePullSecrets: 1\n",
            ),
            (json!({"flag": "--owner=EXTERNAL-dns-prod"}), "+  flag: --owner=[redacted]\n"),
            (json!({"json": r#"{"a":"quo\"ted-secret"}"#}), "[redacted]"),
            (json!({"encoded": "b2xkIHBhc3M=", "pin": 4711}), "+  encoded: \"[redacted]\"\n+  pin: \"[redacted]\"\n"),
        ] {
            let object = |data| {
                Manifest::new(
                    json!({"apiVersion": "v1", "kind": "K", "metadata": {"name": "external-dns"}, "data": data}),
                )
                .unwrap()
            };
            let text = diff(Vec::new(), vec![object(value)], &redactor);
            assert!(
                text.starts_with("K external-dns\n") && text.contains(expected) && !text.contains("ted-secret"),
                "{text}"
            );
        }
    }
}
