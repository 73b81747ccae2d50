//! Structural schemas, as CRDs have them: they drive pruning, defaults, validation and server-side apply.

mod check;
mod mutate;
mod parse;

use std::collections::BTreeMap;

use regex::Regex;
use serde_json::Value;

#[derive(Debug)]
pub(crate) struct Schema {
    pub(crate) shape: Shape,
    pub(crate) default: Option<Value>,
    /// Server-side apply treats the value as a whole.
    pub(crate) atomic: bool,
}

#[derive(Debug)]
pub(crate) enum Shape {
    Struct {
        fields: BTreeMap<String, Schema>,
        required: Vec<String>,
    },
    Map(Box<Schema>),
    List {
        items: Box<Schema>,
        list_type: ListType,
        max_items: Option<usize>,
    },
    String {
        enum_values: Vec<String>,
        pattern: Option<Regex>,
        min_length: usize,
        max_length: Option<usize>,
        time: bool,
    },
    Integer {
        minimum: i64,
        maximum: i64,
    },
    Boolean,
    IntOrString,
    /// An object with any content.
    PreserveUnknownFields,
    /// A value inside such an object.
    Any,
}

/// `x-kubernetes-list-type`, with the key fields of a map.
#[derive(Debug)]
pub(crate) enum ListType {
    Atomic,
    Set,
    Map(Vec<String>),
}

pub(crate) static ANY: Schema = Schema { shape: Shape::Any, default: None, atomic: false };

impl Schema {
    /// The schema of the entry `name` of an object, unless it is unknown.
    pub(crate) fn field(&self, name: &str) -> Option<&Self> {
        match &self.shape {
            Shape::Struct { fields, .. } => fields.get(name),
            Shape::Map(values) => Some(values),
            Shape::PreserveUnknownFields | Shape::Any => Some(&ANY),
            _ => None,
        }
    }

    pub(crate) fn type_name(&self) -> &'static str {
        match self.shape {
            Shape::Struct { .. } | Shape::Map(_) | Shape::PreserveUnknownFields | Shape::Any => "object",
            Shape::List { .. } => "array",
            Shape::String { .. } => "string",
            Shape::Integer { .. } => "integer",
            Shape::Boolean => "boolean",
            Shape::IntOrString => "integer or string",
        }
    }

    pub(crate) fn has_type_of(&self, value: &Value) -> bool {
        match self.shape {
            Shape::Any => true,
            Shape::IntOrString => value.is_i64() || value.is_string(),
            _ => self.type_name() == type_name(value),
        }
    }
}

pub(crate) fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_i64() => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

impl ListType {
    /// What identifies `item`: itself in a set, its key fields in a map-list.
    pub(crate) fn key_of(&self, item: &Value) -> Option<Value> {
        match self {
            Self::Atomic => None,
            Self::Set => Some(item.clone()),
            Self::Map(keys) => keys.iter().map(|key| Some((key.clone(), item.get(key)?.clone()))).collect(),
        }
    }
}
