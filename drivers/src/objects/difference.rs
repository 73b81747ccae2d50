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
pub(crate) fn differences(a: &Value, b: &Value) -> Vec<String> {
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

/// The field managers that own something at `pointer`.
pub(crate) fn owners<'a>(live: &'a Value, pointer: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let steps = Pointer::parse(pointer)
        .ok()
        .map(|pointer| Vec::from_iter(pointer.tokens().map(|step| step.decoded().into_owned())));
    let entries = live["metadata"]["managedFields"].as_array().into_iter().flatten();
    entries
        .filter(move |entry| steps.as_ref().is_some_and(|steps| owns(&entry["fieldsV1"], live, steps, false)))
        .filter_map(|entry| entry["manager"].as_str())
}

/// `fields` is what a manager has of `live`. Within a list, what has no fields of its own is had as a whole.
fn owns(fields: &Value, live: &Value, steps: &[String], is_in_list: bool) -> bool {
    let (Some(fields), Some((step, rest))) = (fields.as_object(), steps.split_first()) else {
        return fields.is_object();
    };
    match step.parse::<usize>().ok().filter(|_| live.is_array()).map(|index| &live[index]) {
        Some(item) => {
            let is_its_key = |key: &str| serde_json::from_str(key).is_ok_and(|key| covers(item, &key));
            let mut own = fields
                .iter()
                .filter(|(key, _)| ["k:", "v:"].iter().filter_map(|kind| key.strip_prefix(kind)).any(is_its_key));
            fields.is_empty() || own.any(|(_, fields)| owns(fields, item, rest, true))
        }
        None if fields.is_empty() => is_in_list,
        None => fields.get(&format!("f:{step}")).is_some_and(|fields| owns(fields, &live[step], rest, is_in_list)),
    }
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
