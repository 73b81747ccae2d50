//! Comparing objects. Places are JSON pointers.

use serde_json::Value;

fn child(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}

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

/// Adds each place where `a` and `b` differ to `found`.
pub(super) fn differences(a: &Value, b: &Value, pointer: &str, found: &mut Vec<String>) {
    match (a, b) {
        _ if a == b
            || ["/status", "/metadata/managedFields", "/metadata/generation", "/metadata/resourceVersion"]
                .contains(&pointer) => {}
        (Value::Object(first), Value::Object(second)) => {
            let keys = first.keys().chain(second.keys().filter(|key| !first.contains_key(*key)));
            keys.for_each(|key| differences(&a[key], &b[key], &child(pointer, key), found));
        }
        (Value::Array(first), Value::Array(second)) if first.len() == second.len() => {
            first
                .iter()
                .zip(second)
                .enumerate()
                .for_each(|(index, (a, b))| differences(a, b, &format!("{pointer}/{index}"), found));
        }
        _ => found.push(pointer.into()),
    }
}

fn steps(pointer: &str) -> impl Iterator<Item = String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~"))
}

/// Gives a field that `object` sets another value, or takes it out.
pub(crate) fn overwrite(object: &mut Value, pointer: &str, value: Option<&Value>) {
    match (value, pointer.rsplit_once('/')) {
        (Some(value), _) => object.pointer_mut(pointer).into_iter().for_each(|field| *field = value.clone()),
        (None, Some((parent, _))) => {
            if let (Some(Value::Object(fields)), Some(key)) = (object.pointer_mut(parent), steps(pointer).last()) {
                fields.remove(&key);
            }
        }
        (None, None) => {}
    }
}

/// The field managers that own something at `pointer`, as far as it can be followed without entering a list.
pub(crate) fn owners<'a>(live: &'a Value, pointer: &str) -> impl Iterator<Item = &'a str> {
    let path: Vec<_> =
        steps(pointer).take_while(|step| step.parse::<usize>().is_err()).map(|step| format!("f:{step}")).collect();
    let entries = live["metadata"]["managedFields"].as_array().into_iter().flatten();
    entries
        .filter(move |entry| path.iter().fold(&entry["fieldsV1"], |node, step| &node[step]).is_object())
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
        let mut found = Vec::new();
        differences(&a, &b, "", &mut found);
        assert_eq!(found, ["/labels/a~1b", "/labels/gone", "/list/0/x"]);
        found.iter().for_each(|pointer| overwrite(&mut a, pointer, b.pointer(pointer)));
        assert_eq!(a, b);
    }
}
