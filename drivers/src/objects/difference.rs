//! Comparing objects. Places are JSON pointers.

use jsonptr::Pointer;
use serde_json::Value;

/// Whether `live` plainly has all that `wanted` sets. If not, it may still be equal once the server has normalised it.
pub(crate) fn covers(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Null) => true,
        (Value::Object(_) | Value::Null, Value::Object(wanted)) => {
            wanted.iter().all(|(key, value)| covers(&live[key], value))
        }
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(live, wanted)| covers(live, wanted))
        }
        (Value::Null, Value::Array(wanted)) => wanted.is_empty(),
        _ => live == wanted,
    }
}

/// Each place where `a` and `b` differ, but for what the server keeps up by itself.
pub(super) fn differences(a: &Value, b: &Value) -> Vec<String> {
    let mut found = Vec::new();
    compare(a, b, Pointer::root(), &mut found);
    found
}

fn compare(a: &Value, b: &Value, at: &Pointer, found: &mut Vec<String>) {
    const VOLATILE: [&str; 4] =
        ["/status", "/metadata/managedFields", "/metadata/generation", "/metadata/resourceVersion"];
    match (a, b) {
        _ if a == b || VOLATILE.contains(&at.as_str()) => {}
        (Value::Object(first), Value::Object(second)) => {
            let keys = first.keys().chain(second.keys().filter(|key| !first.contains_key(*key)));
            keys.for_each(|key| compare(&a[key], &b[key], &at.with_trailing_token(key), found));
        }
        (Value::Array(first), Value::Array(second)) if first.len() == second.len() => {
            (0..first.len()).for_each(|index| compare(&a[index], &b[index], &at.with_trailing_token(index), found));
        }
        _ => found.push(at.to_string()),
    }
}

/// Gives a field that `object` sets another value, or takes it out.
pub(crate) fn overwrite(object: &mut Value, pointer: &str, value: Option<&Value>) {
    match (value, Pointer::parse(pointer).ok().and_then(Pointer::split_back)) {
        (Some(value), _) => object.pointer_mut(pointer).into_iter().for_each(|field| *field = value.clone()),
        (None, Some((parent, key))) => {
            if let Some(Value::Object(fields)) = object.pointer_mut(parent.as_str()) {
                fields.remove(&*key.decoded());
            }
        }
        (None, None) => {}
    }
}

/// The field managers that own something at `pointer`, as far as it can be followed without entering a list.
pub(crate) fn owners<'a>(live: &'a Value, pointer: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let path: Option<Vec<_>> = Pointer::parse(pointer).ok().map(|pointer| {
        let fields = pointer.tokens().take_while(|step| step.encoded().parse::<usize>().is_err());
        fields.map(|step| format!("f:{}", step.decoded())).collect()
    });
    let owns = move |entry: &&Value| {
        path.as_ref().is_some_and(|path| path.iter().fold(&entry["fieldsV1"], |node, step| &node[step]).is_object())
    };
    live["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(owns)
        .filter_map(|entry| entry["manager"].as_str())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn defaults_and_empty_fields_are_covered_and_changes_are_not() {
        let live = json!({"a": 1, "list": [{"name": "x", "default": true}]});
        assert!(covers(&live, &json!({"a": 1, "none": null, "empty": {}, "no-items": [], "list": [{"name": "x"}]})));
        for wanted in [json!({"a": 2}), json!({"b": 1}), json!({"list": []}), json!({"list": [{"name": "y"}]})] {
            assert!(!covers(&live, &wanted), "{wanted}");
        }
    }

    #[test]
    fn differences_are_pointers_that_can_be_overwritten() {
        let mut a = json!({"labels": {"a/b": 1, "gone": 1}, "list": [{"x": 1}], "status": 1});
        let b = json!({"labels": {"a/b": 2}, "list": [{"x": 2}], "status": 1});
        let found = differences(&a, &b);
        assert_eq!(found, ["/labels/a~1b", "/labels/gone", "/list/0/x"]);
        found.iter().for_each(|pointer| overwrite(&mut a, pointer, b.pointer(pointer)));
        assert_eq!(a, b);
    }
}
