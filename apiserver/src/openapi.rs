//! OpenAPI v2 and v3, from the kinds' schemas.
//!
//! The hub merges the v2 document into the whole cluster's. So it defines our own kinds alone, under dotted names, and
//! refers to nothing else.

use serde_json::{Map, Value, json};

use crate::registry::{Registry, Resource};

const PATCH_TYPES: [&str; 3] =
    ["application/apply-patch+yaml", "application/json-patch+json", "application/merge-patch+json"];
const OBJECT_TYPES: [&str; 2] = ["application/json", "application/yaml"];

/// Name, type and description.
type Parameter = (&'static str, &'static str, &'static str);

const DRY_RUN: Parameter = ("dryRun", "string", "All runs every check and stores nothing.");
const VERSION: Parameter = ("resourceVersion", "string", "The version to read at, or to watch from.");
const FORCE: Parameter = ("force", "boolean", "Makes an apply take fields that other managers own.");
const WRITE: [Parameter; 3] = [
    DRY_RUN,
    ("fieldManager", "string", "Who owns the fields that this request sets. Required for an apply."),
    ("fieldValidation", "string", "What unknown and duplicate fields cause: Ignore, Warn (the default) or Strict."),
];
const DELETE: [Parameter; 2] = [DRY_RUN, ("propagationPolicy", "string", "Background, Foreground or Orphan.")];
const SELECT: [Parameter; 6] = [
    ("labelSelector", "string", "Only the objects with these labels."),
    ("fieldSelector", "string", "Only the objects with these field values."),
    ("limit", "integer", "The most objects in one page."),
    ("continue", "string", "The token that the previous page gave."),
    VERSION,
    ("resourceVersionMatch", "string", "Exact or NotOlderThan."),
];
const WATCH: [Parameter; 4] = [
    ("watch", "boolean", "Streams changes in place of a list."),
    ("allowWatchBookmarks", "boolean", "Lets a watch report its progress."),
    ("sendInitialEvents", "boolean", "Whether a watch starts with the objects that exist."),
    ("timeoutSeconds", "integer", "When a watch ends."),
];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    V2,
    V3,
}

pub(crate) fn document(registry: &Registry, dialect: Dialect) -> Value {
    let (mut paths, mut schemas) = (Map::new(), Map::new());
    for resource in registry.resources.iter() {
        let writer = Writer { resource, dialect };
        paths.extend(writer.paths());
        schemas.extend(writer.schemas());
    }
    let info = json!({"title": registry.api.group, "version": registry.api.version});
    match dialect {
        Dialect::V2 => json!({"swagger": "2.0", "info": info, "paths": paths, "definitions": schemas}),
        Dialect::V3 => json!({"openapi": "3.0.0", "info": info, "paths": paths, "components": {"schemas": schemas}}),
    }
}

struct Writer<'a> {
    resource: &'a Resource,
    dialect: Dialect,
}

impl Writer<'_> {
    fn name(&self, suffix: &str) -> String {
        let group: Vec<_> = self.resource.api.group.rsplit('.').collect();
        format!("{}.{}.{}{suffix}", group.join("."), self.resource.api.version, self.resource.kind.name)
    }

    fn reference(&self, suffix: &str) -> Value {
        let root = if self.dialect == Dialect::V2 { "definitions" } else { "components/schemas" };
        json!({"$ref": format!("#/{root}/{}", self.name(suffix))})
    }

    fn group_version_kind(&self, suffix: &str) -> Value {
        let Resource { api, kind, .. } = self.resource;
        json!({"group": api.group, "version": api.version, "kind": format!("{}{suffix}", kind.name)})
    }

    fn schemas(&self) -> [(String, Value); 2] {
        let mut object = self.resource.published_schema.clone();
        object["x-kubernetes-group-version-kind"] = json!([self.group_version_kind("")]);
        let fields = self.resource.kind.selectable_fields.iter();
        object["x-kubernetes-selectable-fields"] = fields.map(|path| json!({"fieldPath": path})).collect();
        let list = json!({
            "type": "object",
            "description": format!("A list of {} objects.", self.resource.kind.name),
            "required": ["items"],
            "properties": {
                "apiVersion": object["properties"]["apiVersion"],
                "kind": object["properties"]["kind"],
                "items": {"type": "array", "items": self.reference(""), "description": "The objects."},
                "metadata": {"type": "object", "description": "Standard list metadata.", "properties": {
                    "resourceVersion": {"type": "string", "description": "The version from which to watch."},
                    "continue": {"type": "string", "description": "The token for the next page, if there is one."},
                    "remainingItemCount": {"type": "integer", "description": "How many objects follow this page."},
                }},
            },
            "x-kubernetes-group-version-kind": [self.group_version_kind("List")],
        });
        [(self.name(""), object), (self.name("List"), list)]
    }

    fn paths(&self) -> [(String, Value); 4] {
        let (root, plural) = (format!("/apis/{}", self.resource.api.api_version), self.resource.kind.plural);
        let collection = format!("{root}/namespaces/{{namespace}}/{plural}");
        let in_path = |name| self.parameter((name, "string", "Part of the object's identity."), "path");
        let (namespace, name) = (in_path("namespace"), in_path("name"));
        let list = |scope| self.operation("list", scope, &[&SELECT[..], &WATCH].concat());
        let item = |scope| {
            json!({
                "parameters": [namespace, name],
                "get": self.operation("get", scope, &[VERSION]),
                "put": self.operation("put", scope, &WRITE),
                "patch": self.operation("patch", scope, &[&WRITE[..], &[FORCE]].concat()),
            })
        };
        let mut main = item("");
        main["delete"] = self.operation("delete", "", &DELETE);
        let in_namespace = json!({
            "parameters": [namespace],
            "get": list(""),
            "post": self.operation("post", "", &WRITE),
            "delete": self.operation("deletecollection", "", &[&SELECT[..], &DELETE].concat()),
        });
        [
            (format!("{root}/{plural}"), json!({"get": list("ForAllNamespaces")})),
            (format!("{collection}/{{name}}"), main),
            (format!("{collection}/{{name}}/status"), item("Status")),
            (collection, in_namespace),
        ]
    }

    fn parameter(&self, (name, kind, description): Parameter, location: &str) -> Value {
        let mut parameter =
            json!({"name": name, "in": location, "description": description, "required": location == "path"});
        match self.dialect {
            Dialect::V2 => parameter["type"] = kind.into(),
            Dialect::V3 => parameter["schema"] = json!({"type": kind}),
        }
        parameter
    }

    fn operation(&self, action: &str, scope: &str, query: &[Parameter]) -> Value {
        let mut parameters: Vec<_> = query.iter().map(|parameter| self.parameter(*parameter, "query")).collect();
        let result = match action {
            "list" | "deletecollection" => self.reference("List"),
            "delete" => json!({"type": "object"}),
            _ => self.reference(""),
        };
        let body = match action {
            "post" | "put" => Some((&OBJECT_TYPES[..], self.reference(""))),
            "patch" => Some((&PATCH_TYPES[..], json!({"type": "object"}))),
            _ => None,
        };
        let mut operation = json!({
            "operationId": format!("{action}.{}{scope}", self.name("")),
            "x-kubernetes-action": action,
            "x-kubernetes-group-version-kind": self.group_version_kind(""),
        });
        let content = |types: &[&str], schema: &Value| {
            types.iter().map(|media| (*media, json!({"schema": schema}))).collect::<Value>()
        };
        let response = match self.dialect {
            Dialect::V2 => json!({"description": "OK", "schema": result}),
            Dialect::V3 => json!({"description": "OK", "content": content(&["application/json"], &result)}),
        };
        operation["responses"] = json!({if action == "post" { "201" } else { "200" }: response});
        match (body, self.dialect) {
            (Some((types, schema)), Dialect::V2) => {
                operation["consumes"] = json!(types);
                parameters.push(json!({"name": "body", "in": "body", "required": true, "schema": schema}));
            }
            (Some((types, schema)), Dialect::V3) => {
                operation["requestBody"] = json!({"required": true, "content": content(types, &schema)})
            }
            (None, _) => {}
        }
        operation["parameters"] = parameters.into();
        operation
    }
}
