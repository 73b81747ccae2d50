//! The two edits that an apply makes: laying a configuration over an object, and taking fields out.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::{
    set::FieldSet,
    structure::{Child, children, fields_of, with_parents},
};
use crate::schema::{ANY, Schema};

pub(super) fn merge(schema: &Schema, live: &Value, applied: &Value) -> Value {
    match (live, applied) {
        _ if schema.atomic => applied.clone(),
        (Value::Object(live), Value::Object(applied)) => {
            let kept = live.iter().filter(|(name, _)| !applied.contains_key(*name));
            let mut merged: Map<_, _> = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
            for (name, value) in applied {
                let schema = schema.field(name).unwrap_or(&ANY);
                merged.insert(name.clone(), merge(schema, live.get(name).unwrap_or(&Value::Null), value));
            }
            merged.into()
        }
        _ => match children(schema, live) {
            items if items.is_empty() => applied.clone(),
            items if applied.is_array() && live.is_array() => merge_items(&items, &children(schema, applied)).into(),
            // Null says nothing about what others put in the container.
            _ if applied.is_null() => live.clone(),
            _ => applied.clone(),
        },
    }
}

/// Applied items take the applier's order. Others' items stay ahead of the next shared item that keeps its place.
fn merge_items(live: &[Child], applied: &[Child]) -> Vec<Value> {
    let live_values: HashMap<_, _> = live.iter().map(|item| (&item.element, item.value)).collect();
    let applied_elements: HashSet<_> = applied.iter().map(|item| &item.element).collect();
    let mut live = live.iter().peekable();
    let mut shared = applied.iter().map(|item| &item.element).filter(|item| live_values.contains_key(item)).peekable();
    let mut merged = Vec::new();
    for item in applied {
        let anchor = shared.peek().copied();
        let passed = |other: &&Child| match anchor {
            Some(anchor) => other.element != *anchor,
            None => !applied_elements.contains(&other.element),
        };
        while let Some(other) = live.next_if(passed) {
            merged.extend((!applied_elements.contains(&other.element)).then(|| other.value.clone()));
        }
        merged.push(merge(item.schema, live_values.get(&item.element).unwrap_or(&&Value::Null), item.value));
        shared.next_if_eq(&&item.element);
        live.next_if(|other| anchor.is_none() || other.element == item.element);
    }
    merged.extend(live.filter(|other| !applied_elements.contains(&other.element)).map(|other| other.value.clone()));
    merged
}

/// Takes out of `merged` what the applier had in `previous` and nobody has in `owned`.
pub(super) fn prune(schema: &Schema, merged: &Value, previous: FieldSet, owned: FieldSet) -> Value {
    let present = |value: &Value| with_parents(schema, fields_of(schema, value));
    let (all, previous) = (present(merged), with_parents(schema, previous));

    let mut unowned = all.clone();
    unowned.subtract(&present(&remove(schema, merged, &previous)));
    unowned.subtract(&with_parents(schema, owned));

    // What the applier never had, such as a default, goes only together with its container.
    let mut gone = all;
    gone.subtract(&present(&remove(schema, merged, &unowned)));
    remove(schema, merged, &gone.intersection(&previous))
}

/// A container that loses its last entry becomes null.
fn remove(schema: &Schema, value: &Value, fields: &FieldSet) -> Value {
    let kept = children(schema, value).into_iter().filter_map(|child| match fields.children.get(&child.element) {
        None => Some((child.element, child.value.clone())),
        Some(inner) if inner.member => None,
        Some(inner) => Some((child.element, remove(child.schema, child.value, inner))),
    });
    let mut kept = kept.peekable();
    match value {
        Value::Object(_) | Value::Array(_) if kept.peek().is_none() => Value::Null,
        Value::Object(_) => kept.map(|(element, value)| (element[2..].to_owned(), value)).collect(),
        Value::Array(_) => kept.map(|(_, value)| value).collect(),
        scalar => scalar.clone(),
    }
}
