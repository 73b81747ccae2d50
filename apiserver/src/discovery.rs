//! The documents by which clients find the kinds, in the aggregated and the legacy form.

use serde_json::{Value, json};

use crate::registry::{Kind, Registry};

const VERBS: [&str; 8] = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];
const STATUS_VERBS: [&str; 3] = ["get", "patch", "update"];

fn kinds(registry: &Registry) -> impl Iterator<Item = &Kind> {
    registry.resources.iter().map(|resource| &resource.kind)
}

/// `/apis`, aggregated.
pub(crate) fn aggregated(registry: &Registry) -> Value {
    let api = &registry.api;
    let resource = |kind: &Kind| {
        let response_kind = json!({"group": api.group, "version": api.version, "kind": kind.name});
        json!({
            "resource": kind.plural,
            "singularResource": kind.name.to_lowercase(),
            "responseKind": response_kind,
            "scope": "Namespaced",
            "verbs": VERBS,
            "shortNames": kind.short_names,
            "categories": kind.categories,
            "subresources": [{"subresource": "status", "responseKind": response_kind, "verbs": STATUS_VERBS}],
        })
    };
    let version = json!({"version": api.version, "freshness": "Current", "resources": kinds(registry).map(resource).collect::<Value>()});
    json!({
        "apiVersion": "apidiscovery.k8s.io/v2",
        "kind": "APIGroupDiscoveryList",
        "metadata": {},
        "items": [{"metadata": {"name": api.group}, "versions": [version]}],
    })
}

fn group_entry(registry: &Registry) -> Value {
    let version = json!({"groupVersion": registry.api.api_version, "version": registry.api.version});
    json!({"name": registry.api.group, "versions": [version], "preferredVersion": version})
}

/// `/apis`, legacy.
pub(crate) fn groups(registry: &Registry) -> Value {
    json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": [group_entry(registry)]})
}

/// `/apis/<group>`.
pub(crate) fn group(registry: &Registry) -> Value {
    let mut group = group_entry(registry);
    group["apiVersion"] = "v1".into();
    group["kind"] = "APIGroup".into();
    group
}

/// `/apis/<group>/<version>`.
pub(crate) fn resources(registry: &Registry) -> Value {
    let entries = |kind: &Kind| {
        let (name, plural) = (kind.name, kind.plural);
        [
            json!({
                "name": plural, "singularName": name.to_lowercase(), "namespaced": true, "kind": name, "verbs": VERBS,
                "shortNames": kind.short_names, "categories": kind.categories,
            }),
            json!({"name": format!("{plural}/status"), "singularName": "", "namespaced": true, "kind": name, "verbs": STATUS_VERBS}),
        ]
    };
    let resources: Value = kinds(registry).flat_map(entries).collect();
    json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": registry.api.api_version, "resources": resources})
}
