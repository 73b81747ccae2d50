//! Whether all that worked with a release still does. Each entry is a set of attributes, named as in JSON Schema.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::released::{Entries, fields, items};

/// A new entry breaks nothing: if it must be given, its parent's `required` has grown.
pub(super) fn breaks(released: &Entries, today: &Entries) -> Vec<String> {
    let mut found = Vec::new();
    for (key, old) in released {
        let Some(new) = today.get(key) else {
            found.push(format!("{key} is gone"));
            continue;
        };
        let names: BTreeSet<_> = fields(old).chain(fields(new)).map(|(name, _)| name).collect();
        let broken = names.into_iter().filter(|name| !is_compatible(name, &old[name], &new[name]));
        found.extend(broken.map(|name| format!("{key}: {name} was {}, and is {}", old[name], new[name])));
    }
    found
}

/// Null stands for an attribute that is not there.
fn is_compatible(attribute: &str, old: &Value, new: &Value) -> bool {
    let includes = |all: &Value, some: &Value| items(some).iter().all(|item| items(all).contains(item));
    // A restriction may go or be loosened, and may not appear.
    let loosened = |is_looser: bool| new.is_null() || (!old.is_null() && is_looser);
    match attribute {
        "required" => includes(old, new),
        "enum" | "requiresOneOf" => loosened(includes(new, old)),
        "maximum" | "maxItems" | "maxLength" | "maxProperties" => loosened(new.as_f64() >= old.as_f64()),
        "minimum" | "minItems" | "minLength" | "minProperties" => loosened(new.as_f64() <= old.as_f64()),
        "pattern" => loosened(new == old),
        "accepts" | "categories" | "labels" | "parameters" | "short" | "shortNames" | "verbs" => includes(new, old),
        "x-kubernetes-selectable-fields" => includes(new, old),
        _ => new == old,
    }
}

#[test]
fn what_adds_or_loosens_passes_and_what_removes_tightens_or_changes_does_not() {
    let entry = |attributes: &Value| Entries::from([("field".into(), attributes.clone())]);
    // The second of each pair is a superset of the first, and not the reverse.
    for (narrow, wide) in [
        (json!({"required": ["a", "b"]}), json!({"required": ["a"]})),
        (json!({"required": ["a"]}), json!({})),
        (json!({"enum": ["A"]}), json!({"enum": ["B", "A"]})),
        (json!({"enum": ["A"]}), json!({})),
        (json!({"maxItems": 9}), json!({"maxItems": 10})),
        (json!({"minimum": 1}), json!({"minimum": 0})),
        (json!({"minimum": 0}), json!({})),
        (json!({"pattern": "^a"}), json!({})),
        (json!({"labels": ["verb"]}), json!({"labels": ["code", "verb"]})),
        (json!({}), json!({"shortNames": ["cad"]})),
    ] {
        assert_eq!(breaks(&entry(&narrow), &entry(&wide)), [""; 0]);
        assert_eq!(breaks(&entry(&wide), &entry(&narrow)).len(), 1, "from {wide} to {narrow}");
    }
    for (one, other) in [
        (json!({"type": "string"}), json!({"type": "integer"})),
        (json!({"default": "5m"}), json!({"default": "10m"})),
        (json!({"default": ["a"]}), json!({"default": ["a", "b"]})),
        (json!({"default": true}), json!({})),
    ] {
        assert_eq!(breaks(&entry(&one), &entry(&one)), [""; 0]);
        assert_eq!([breaks(&entry(&one), &entry(&other)).len(), breaks(&entry(&other), &entry(&one)).len()], [1, 1]);
    }
    assert_eq!(breaks(&Entries::new(), &entry(&json!({}))), [""; 0]);
    assert_eq!(breaks(&entry(&json!({})), &Entries::new()), ["field is gone"]);
}
