//! A diff of two sets of objects, for people.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;
use similar::TextDiff;

use crate::{Manifest, Redactor};

const SIZE_LIMIT: usize = 256 << 10;

/// One unified diff for each object that differs. Of a Secret it shows only which keys change.
pub fn diff(old: Vec<Manifest>, new: Vec<Manifest>, redactor: &Redactor) -> String {
    let mut pairs = BTreeMap::<_, [Value; 2]>::new();
    for (side, objects) in [old, new].into_iter().enumerate() {
        objects.into_iter().for_each(|object| pairs.entry(object.id.to_string()).or_default()[side] = object.body);
    }
    let mut text = String::new();
    for (name, mut pair) in pairs.into_iter().filter(|(_, [old, new])| old != new) {
        if pair.iter().any(|object| object["kind"] == "Secret") {
            pair = [masked(&pair[0], &pair[1], "before"), masked(&pair[1], &pair[0], "after")];
        }
        let [old, new] = pair.map(|object| {
            if object.is_null() { String::new() } else { serde_saphyr::to_string(&object).unwrap_or_default() }
        });
        let lines = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&old, &new);
        text += &format!("{name}\n{}", lines.unified_diff().context_radius(2));
    }
    if text.len() > SIZE_LIMIT {
        text.truncate(text[..text.floor_char_boundary(SIZE_LIMIT)].rfind('\n').unwrap_or(0));
        text += "\n(the rest of the diff is left out)\n";
    }
    redactor.redact(&text)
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
