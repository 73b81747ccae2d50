use regex::Regex;
use serde_json::Value;

use super::{ListType, Schema, Shape};

/// A keyword outside this list would be published and not enforced, so it is an error.
const KEYWORDS: &[&str] = &[
    "additionalProperties",
    "default",
    "description",
    "enum",
    "format",
    "items",
    "maxItems",
    "maxLength",
    "maximum",
    "minLength",
    "minimum",
    "pattern",
    "properties",
    "required",
    "type",
    "x-kubernetes-int-or-string",
    "x-kubernetes-list-map-keys",
    "x-kubernetes-list-type",
    "x-kubernetes-map-type",
    "x-kubernetes-preserve-unknown-fields",
];

impl Schema {
    /// Reads an OpenAPI schema without references.
    pub(crate) fn parse(source: &Value) -> Result<Self, String> {
        let mut keywords = source.as_object().into_iter().flat_map(|source| source.keys());
        if let Some(keyword) = keywords.find(|keyword| !KEYWORDS.contains(&keyword.as_str())) {
            return Err(format!("the keyword {keyword:?} is not supported"));
        }
        let size = |keyword: &str| source[keyword].as_u64().map(|size| size as usize);
        let texts = |keyword: &str| -> Vec<String> {
            source[keyword].as_array().into_iter().flatten().filter_map(|text| Some(text.as_str()?.into())).collect()
        };
        let shape = match source["type"].as_str() {
            Some("object") if source["x-kubernetes-preserve-unknown-fields"] == true => Shape::PreserveUnknownFields,
            Some("object") if source["additionalProperties"].is_object() => {
                Shape::Map(Self::parse(&source["additionalProperties"])?.into())
            }
            Some("object") => {
                let fields = source["properties"].as_object().into_iter().flatten().map(|(name, field)| {
                    Ok((name.clone(), Self::parse(field).map_err(|error| format!("{name}: {error}"))?))
                });
                Shape::Struct { fields: fields.collect::<Result<_, String>>()?, required: texts("required") }
            }
            Some("array") => Shape::List {
                items: Self::parse(&source["items"])?.into(),
                list_type: match source["x-kubernetes-list-type"].as_str() {
                    Some("set") => ListType::Set,
                    Some("map") => ListType::Map(texts("x-kubernetes-list-map-keys")),
                    _ => ListType::Atomic,
                },
                max_items: size("maxItems"),
            },
            Some("string") => Shape::String {
                enum_values: texts("enum"),
                pattern: source["pattern"].as_str().map(Regex::new).transpose().map_err(|error| error.to_string())?,
                min_length: size("minLength").unwrap_or(0),
                max_length: size("maxLength"),
                time: source["format"] == "date-time",
            },
            Some("integer") => {
                let (lowest, highest) =
                    if source["format"] == "int32" { (i32::MIN.into(), i32::MAX.into()) } else { (i64::MIN, i64::MAX) };
                let bound = |keyword: &str, otherwise| source[keyword].as_i64().unwrap_or(otherwise);
                Shape::Integer { minimum: bound("minimum", lowest), maximum: bound("maximum", highest) }
            }
            Some("boolean") => Shape::Boolean,
            None if source["x-kubernetes-int-or-string"] == true => Shape::IntOrString,
            _ => return Err(format!("the type {} is not supported", source["type"])),
        };
        let atomic = source["x-kubernetes-map-type"] == "atomic"
            || matches!(shape, Shape::List { list_type: ListType::Atomic, .. });
        Ok(Self { shape, default: source.get("default").cloned(), atomic })
    }
}
