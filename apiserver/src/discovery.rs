//! The documents by which clients find the kinds, in the aggregated and the legacy form.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::registry::{Registry, Resource};

const VERBS: [&str; 8] = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];
const STATUS_VERBS: [&str; 3] = ["get", "patch", "update"];
const WEB_SOCKET_VERBS: [&str; 2] = ["create", "watch"];

/// With their verbs.
fn subresources(resource: &Resource) -> impl Iterator<Item = (&'static str, &'static [&'static str])> {
    let web_socket = resource.web_socket.get().map(|(name, _)| (*name, &WEB_SOCKET_VERBS[..]));
    [("status", &STATUS_VERBS[..])].into_iter().chain(web_socket)
}

/// `/apis`, aggregated.
pub(crate) fn aggregated(registry: &Registry) -> Value {
    let api = &registry.api;
    let resource = |resource: &Arc<Resource>| {
        let kind = &resource.kind;
        let response_kind = json!({"group": api.group, "version": api.version, "kind": kind.name});
        let subresource = |(name, verbs)| json!({"subresource": name, "responseKind": response_kind, "verbs": verbs});
        json!({
            "resource": kind.plural,
            "singularResource": kind.name.to_lowercase(),
            "responseKind": response_kind,
            "scope": "Namespaced",
            "verbs": VERBS,
            "shortNames": kind.short_names,
            "categories": kind.categories,
            "subresources": subresources(resource).map(subresource).collect::<Value>(),
        })
    };
    let version = json!({"version": api.version, "freshness": "Current", "resources": registry.resources.iter().map(resource).collect::<Value>()});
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
    let mut resources = Vec::new();
    for resource in registry.resources.iter() {
        let (kind, name, plural) = (&resource.kind, resource.kind.name, resource.kind.plural);
        resources.push(json!({
            "name": plural, "singularName": name.to_lowercase(), "namespaced": true, "kind": name, "verbs": VERBS,
            "shortNames": kind.short_names, "categories": kind.categories,
        }));
        resources.extend(subresources(resource).map(|(subresource, verbs)| {
            json!({"name": format!("{plural}/{subresource}"), "singularName": "", "namespaced": true, "kind": name, "verbs": verbs})
        }));
    }
    json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": registry.api.api_version, "resources": resources})
}
