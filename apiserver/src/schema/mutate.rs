//! The changes that a schema makes to a value.

use serde_json::{Map, Value};

use super::{Schema, Shape};
use crate::{error::STRICT_ERROR_LIMIT, path::Path};

impl Schema {
    /// Drops null fields and unknown fields, and adds the paths of the unknown ones to `unknown`.
    pub(crate) fn prune(&self, value: &mut Value, path: Path, unknown: &mut Vec<String>) {
        match (&self.shape, value) {
            (Shape::Struct { .. } | Shape::Map(_), Value::Object(entries)) => entries.retain(|name, entry| {
                let path = Path::Field(&path, name);
                let Some(schema) = self.field(name) else {
                    if unknown.len() < STRICT_ERROR_LIMIT {
                        unknown.push(path.to_string());
                    }
                    return false;
                };
                schema.prune(entry, path, unknown);
                !entry.is_null()
            }),
            (Shape::List { items, .. }, Value::Array(list)) => {
                for (index, item) in list.iter_mut().enumerate() {
                    items.prune(item, Path::Index(&path, index), unknown);
                }
            }
            _ => {}
        }
    }

    pub(crate) fn apply_defaults(&self, value: &mut Value) {
        match (&self.shape, value) {
            (Shape::Struct { fields, .. }, Value::Object(entries)) => {
                for (name, schema) in fields {
                    if let Some(default) = &schema.default
                        && entries.get(name).is_none_or(Value::is_null)
                    {
                        entries.insert(name.clone(), default.clone());
                    }
                    if let Some(entry) = entries.get_mut(name) {
                        schema.apply_defaults(entry);
                    }
                }
            }
            (Shape::Map(values), Value::Object(entries)) => {
                entries.values_mut().for_each(|entry| values.apply_defaults(entry));
            }
            (Shape::List { items, .. }, Value::Array(list)) => {
                list.iter_mut().for_each(|item| items.apply_defaults(item))
            }
            _ => {}
        }
    }

    /// Puts a placeholder wherever a value is missing or could not be decoded, so that a kind's own validation can
    /// still examine the rest, and one answer lists every error.
    pub(crate) fn fill_placeholders(&self, value: &mut Value) {
        if !self.has_type_of(value) {
            *value = match self.shape {
                Shape::List { .. } => Vec::<Value>::new().into(),
                Shape::String { .. } => "".into(),
                Shape::Integer { .. } => 0.into(),
                Shape::Boolean => false.into(),
                _ => Map::new().into(),
            };
        }
        match (&self.shape, value) {
            (Shape::Struct { .. } | Shape::Map(_), Value::Object(entries)) => {
                if let Shape::Struct { required, .. } = &self.shape {
                    required.iter().for_each(|name| _ = entries.entry(name).or_insert(Value::Null));
                }
                for (name, entry) in entries {
                    self.field(name).inspect(|schema| schema.fill_placeholders(entry));
                }
            }
            (Shape::List { items, .. }, Value::Array(list)) => {
                list.iter_mut().for_each(|item| items.fill_placeholders(item))
            }
            (Shape::String { enum_values, .. }, Value::String(text))
                if !enum_values.is_empty() && !enum_values.contains(text) =>
            {
                text.clone_from(&enum_values[0]);
            }
            (Shape::Integer { minimum, maximum }, number) => {
                *number = number.as_i64().unwrap_or(0).max(*minimum).min(*maximum).into();
            }
            _ => {}
        }
    }
}
