//! Structural OpenAPI schemas, generated from the types.

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema};
use serde_json::{Value, json};

use crate::Spec;

/// The schema of a kind's `spec` and `status`, as a CRD would have it.
pub fn schema<S: Spec>() -> Value {
    let mut status = structural::<S::Status>();
    // kstatus takes an object that has no observedGeneration for one that is done.
    status["default"] = json!({"observedGeneration": 0});
    json!({
        "type": "object",
        "description": S::DESCRIPTION,
        "required": ["spec"],
        "properties": {"spec": structural::<S>(), "status": status},
    })
}

pub(crate) fn structural<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    visit(&mut schema, &|node| {
        node.retain(|keyword, _| !["$schema", "title"].contains(&keyword.as_str()));
        // An optional field is left out, and is never null.
        for keyword in ["type", "enum"] {
            node.get_mut(keyword)
                .and_then(Value::as_array_mut)
                .into_iter()
                .for_each(|list| list.retain(|item| !item.is_null() && item != "null"));
        }
        if let Some(only) = node.get("type").and_then(|types| types.get(0)).cloned() {
            node.insert("type".into(), only);
        }
        if let Some(Value::String(description)) = node.get_mut("description") {
            *description = description.replace('\n', " ");
        }
    });
    schema
}

pub(crate) fn visit(schema: &mut Value, change: &dyn Fn(&mut crate::Values)) {
    let Some(node) = schema.as_object_mut() else { return };
    change(node);
    for (keyword, inner) in node {
        match keyword.as_str() {
            "items" | "additionalProperties" => visit(inner, change),
            "properties" => inner.as_object_mut().into_iter().flatten().for_each(|(_, field)| visit(field, change)),
            _ => {}
        }
    }
}

/// It has one owner, as a whole.
pub(crate) fn opaque(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "x-kubernetes-map-type": "atomic"})
}

pub(crate) fn free_form(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ClusterAddonSpec, ManagedClusterSpec, ManagedServiceSpec, ServiceTemplateSpec};

    #[test]
    fn every_field_has_a_type_and_a_description() {
        for mut kind in [
            schema::<ClusterAddonSpec>(),
            schema::<ManagedClusterSpec>(),
            schema::<ManagedServiceSpec>(),
            schema::<ServiceTemplateSpec>(),
        ] {
            visit(&mut kind, &|node| {
                for (name, field) in node.get("properties").and_then(Value::as_object).into_iter().flatten() {
                    let is_typed = field["type"].is_string() || field["x-kubernetes-int-or-string"] == true;
                    assert!(is_typed && field["description"].is_string(), "{name}: {field}");
                }
            });
        }
    }
}
