//! Discovery, table columns, operations and schemas, without their descriptions.

use outfitter_lab::Api;
use serde_json::{Value, json};

use crate::{
    released::{API, Entries, fields, items, without},
    text,
};

const TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1";

pub(super) fn describe(server: &Api) -> Entries {
    let mut entries = Entries::new();
    for resource in items(&server.get(API).ok()["resources"]) {
        let name = text(&resource["name"]);
        entries.insert(format!("resource {name}"), without(resource, &["name"]));
        if !name.contains('/') {
            let table = server.request("GET", &format!("{API}/{name}")).header("Accept", TABLE).send().ok();
            for column in items(&table["columnDefinitions"]) {
                let key = format!("column {name} {}", text(&column["name"]));
                entries.insert(key, without(column, &["name", "description"]));
            }
        }
    }
    let document = server.get(&format!("/openapi/v3{API}")).ok();
    for (path, methods) in fields(&document["paths"]) {
        for (method, operation) in fields(methods).filter(|(method, _)| *method != "parameters") {
            let parameters: Vec<_> = items(&operation["parameters"]).iter().map(|it| &it["name"]).collect();
            let accepts: Vec<_> = fields(&operation["requestBody"]["content"]).map(|(media, _)| media).collect();
            entries.insert(format!("operation {method} {path}"), json!({"parameters": parameters, "accepts": accepts}));
        }
    }
    for (name, schema) in fields(&document["components"]["schemas"]) {
        add_schema(&mut entries, &format!("schema {}", name.rsplit('.').next().unwrap()), schema);
    }
    entries
}

/// One entry for the schema, and one for each schema in it.
fn add_schema(entries: &mut Entries, path: &str, schema: &Value) {
    let mut own = without(schema, &["description", "properties"]);
    for (name, field) in fields(&schema["properties"]) {
        add_schema(entries, &format!("{path}.{name}"), field);
    }
    for (keyword, suffix) in [("items", "[]"), ("additionalProperties", ".*")] {
        if schema[keyword].is_object() {
            add_schema(entries, &format!("{path}{suffix}"), &schema[keyword]);
            own = without(&own, &[keyword]);
        }
    }
    entries.insert(path.into(), own);
}
