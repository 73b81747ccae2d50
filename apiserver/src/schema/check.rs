use std::collections::HashSet;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::{Schema, Shape, type_name};
use crate::{
    error::{FieldError, FieldReason, truncated_json},
    path::Path,
};

impl Schema {
    /// Adds every way in which `value` breaks the schema to `errors`.
    pub(crate) fn check(&self, value: &Value, path: Path, errors: &mut Vec<FieldError>) {
        if !self.has_type_of(value) {
            return errors.push(self.wrong_type(value, path));
        }
        let mut invalid =
            |why: String| errors.push(FieldError::invalid(path, value.clone(), format!("{path} in body {why}")));
        match (&self.shape, value) {
            (Shape::Struct { .. } | Shape::Map(_), Value::Object(entries)) => {
                if let Shape::Struct { required, .. } = &self.shape {
                    let missing = required.iter().filter(|name| !entries.contains_key(*name));
                    errors.extend(
                        missing.map(|name| FieldError::new(FieldReason::Required, Path::Field(&path, name), "")),
                    );
                }
                for (name, entry) in entries {
                    self.field(name).inspect(|schema| schema.check(entry, Path::Field(&path, name), errors));
                }
            }
            (Shape::List { items, list_type, max_items }, Value::Array(list)) => {
                if let Some(limit) = max_items.filter(|limit| list.len() > *limit) {
                    let detail = format!("{}: must have at most {limit} items", list.len());
                    errors.push(FieldError::new(FieldReason::TooMany, path, detail));
                }
                let mut seen = HashSet::new();
                for (index, item) in list.iter().enumerate() {
                    let path = Path::Index(&path, index);
                    items.check(item, path, errors);
                    if let Some(repeated) = list_type.key_of(item).and_then(|key| seen.replace(key)) {
                        errors.push(FieldError::new(FieldReason::Duplicate, path, truncated_json(&repeated)));
                    }
                }
            }
            (Shape::String { enum_values, pattern, min_length, max_length, time }, Value::String(text)) => {
                let length = text.chars().count();
                if !enum_values.is_empty() && !enum_values.contains(text) {
                    errors.push(FieldError::unsupported(path, text, enum_values));
                } else if let Some(limit) = max_length.filter(|limit| length > *limit) {
                    errors.push(FieldError::new(
                        FieldReason::TooLong,
                        path,
                        format!("may not be more than {limit} bytes"),
                    ));
                } else if length < *min_length {
                    invalid(format!("should be at least {min_length} chars long"));
                } else if let Some(pattern) = pattern.as_ref().filter(|pattern| !pattern.is_match(text)) {
                    invalid(format!("should match '{pattern}'"));
                } else if *time && text.parse::<Timestamp>().is_err() {
                    let detail = format!("{}: {path} in body must be of type date-time", truncated_json(value));
                    errors.push(FieldError::new(FieldReason::TypeInvalid, path, detail));
                }
            }
            (Shape::Integer { minimum, maximum }, _) => match value.as_i64() {
                Some(number) if number < *minimum => invalid(format!("should be greater than or equal to {minimum}")),
                Some(number) if number > *maximum => invalid(format!("should be less than or equal to {maximum}")),
                _ => {}
            },
            _ => {}
        }
    }

    fn wrong_type(&self, value: &Value, path: Path) -> FieldError {
        let (expected, found) = (self.type_name(), type_name(value));
        let unquoted = expected == "string" && (value.is_number() || value.is_boolean());
        let hint =
            if unquoted { " (put it in quotes: YAML reads 1.10 as the number 1.1, and yes as true)" } else { "" };
        let detail = format!("{found:?}: {path} in body must be of type {expected}: {found:?}{hint}");
        FieldError::new(FieldReason::TypeInvalid, path, detail)
    }
}
