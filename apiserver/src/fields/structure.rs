//! A value as server-side apply sees it: a tree whose leaves are owned whole.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::set::{FieldSet, format_element};
use crate::{
    error::{STRICT_ERROR_LIMIT, truncated_json},
    schema::{ANY, ListType, Schema, Shape, type_name},
};

/// One separately owned part of a value.
pub(super) struct Child<'a> {
    pub(super) element: String,
    pub(super) schema: &'a Schema,
    pub(super) value: &'a Value,
}

/// The separately owned parts of `value`, in order. A leaf has none.
pub(super) fn children<'a>(schema: &'a Schema, value: &'a Value) -> Vec<Child<'a>> {
    match (&schema.shape, value) {
        _ if schema.atomic => Vec::new(),
        (Shape::List { items, list_type, .. }, Value::Array(list)) => {
            let child = |value| Some(Child { element: item_element(list_type, value)?, schema: items, value });
            list.iter().filter_map(child).collect()
        }
        (_, Value::Object(entries)) => {
            let child = |(name, value): (&String, _)| {
                Some(Child { element: ["f:", name].concat(), schema: schema.field(name)?, value })
            };
            entries.iter().filter_map(child).collect()
        }
        _ => Vec::new(),
    }
}

fn item_element(list_type: &ListType, item: &Value) -> Option<String> {
    let prefix = if matches!(list_type, ListType::Set) { "v" } else { "k" };
    Some(format!("{prefix}:{}", list_type.key_of(item)?))
}

/// The fields that a manager owns by applying `value`.
pub(super) fn fields_of(schema: &Schema, value: &Value) -> FieldSet {
    let divisible = !schema.atomic
        && match schema.shape {
            Shape::Struct { .. } | Shape::Map(_) | Shape::List { .. } | Shape::PreserveUnknownFields => true,
            Shape::Any => value.is_object(),
            _ => false,
        };
    let mut set = FieldSet { member: !divisible, ..FieldSet::default() };
    let declared = matches!(schema.shape, Shape::Struct { .. });
    for child in children(schema, value) {
        let mut fields = fields_of(child.schema, child.value);
        fields.member |=
            !declared || child.value.is_null() || child.value.as_object().is_some_and(|map| map.is_empty());
        set.insert(child.element, fields);
    }
    set
}

/// Adds each declared field that has a member below it: such a field lives as long as anything in it is owned.
pub(super) fn with_parents(schema: &Schema, mut set: FieldSet) -> FieldSet {
    for (element, child) in &mut set.children {
        let inner = match &schema.shape {
            Shape::List { items, .. } => Some(&**items),
            _ => element.strip_prefix("f:").and_then(|name| schema.field(name)),
        };
        child.member |= inner.is_some() && matches!(schema.shape, Shape::Struct { .. });
        *child = with_parents(inner.unwrap_or(&ANY), std::mem::take(child));
    }
    set
}

#[derive(Default)]
pub(super) struct Changes {
    /// Added or modified.
    pub(super) written: FieldSet,
    pub(super) removed: FieldSet,
}

fn all_fields(schema: &Schema, value: &Value) -> FieldSet {
    let mut set = FieldSet { member: true, ..FieldSet::default() };
    children(schema, value)
        .into_iter()
        .for_each(|child| set.insert(child.element, all_fields(child.schema, child.value)));
    set
}

pub(super) fn compare(schema: &Schema, before: Option<&Value>, after: Option<&Value>) -> Changes {
    let mut changes = Changes::default();
    match (before, after) {
        _ if before == after => return changes,
        (None, Some(added)) => return Changes { written: all_fields(schema, added), ..changes },
        _ => {}
    }
    let mut pairs = BTreeMap::<String, (&Schema, [Option<&Value>; 2])>::new();
    for (side, value) in [before, after].into_iter().enumerate() {
        for child in value.map(|value| children(schema, value)).unwrap_or_default() {
            pairs.entry(child.element).or_insert((child.schema, [None; 2])).1[side] = Some(child.value);
        }
    }
    match before.zip(after) {
        None => changes.removed.member = true,
        Some((before, after)) => {
            let retyped = !before.is_null() && !after.is_null() && type_name(before) != type_name(after);
            changes.written.member = pairs.is_empty() || retyped;
        }
    }
    for (element, (schema, [before, after])) in pairs {
        let Changes { written, removed } = compare(schema, before, after);
        if !removed.is_empty() {
            changes.removed.insert(element.clone(), removed);
        }
        changes.written.insert(element, written);
    }
    changes
}

/// Adds to `errors` whatever keeps an applied configuration from being read as a tree of fields.
pub(super) fn check_applicable(schema: &Schema, value: &Value, path: &str, errors: &mut Vec<String>) {
    if value.is_null() || matches!(schema.shape, Shape::Any) || errors.len() >= STRICT_ERROR_LIMIT {
        return;
    }
    let numeric = matches!(schema.shape, Shape::Integer { .. }) && value.is_number();
    match (&schema.shape, value) {
        _ if !schema.has_type_of(value) && !numeric => {
            errors.push(format!("{path}: expected {}, got {}", schema.type_name(), truncated_json(value)));
        }
        (Shape::List { items, list_type, .. }, Value::Array(list)) => {
            let mut seen = HashSet::new();
            for (index, item) in list.iter().enumerate() {
                let step = match (list_type, item_element(list_type, item)) {
                    (ListType::Map(keys), None) => {
                        errors.push(format!("{path}: element {index}: the key field {} is missing", keys.join(", ")));
                        continue;
                    }
                    (_, None) => format!("[{index}]"),
                    (_, Some(element)) => format_element(&element),
                };
                check_applicable(items, item, &format!("{path}{step}"), errors);
                if let Some(step) = seen.replace(step) {
                    errors.push(format!("{path}: duplicate entries for key {step}"));
                }
            }
        }
        (Shape::Struct { .. } | Shape::Map(_), Value::Object(entries)) => {
            for (name, entry) in entries {
                match schema.field(name) {
                    Some(schema) => check_applicable(schema, entry, &format!("{path}.{name}"), errors),
                    None => return errors.push(format!("{path}.{name}: field not declared in schema")),
                }
            }
        }
        _ => {}
    }
}
