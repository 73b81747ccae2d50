//! Discovery and OpenAPI, as the hub fetches and merges them.

use serde_json::{Value, json};

use super::hub::{Hub, ROOT, items};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// Every object in a document, at any depth.
fn nodes(value: &Value) -> Vec<&Value> {
    match value {
        Value::Object(fields) => fields.values().flat_map(nodes).chain([value]).collect(),
        _ => items(value).iter().flat_map(nodes).collect(),
    }
}

#[test]
fn trap_03_every_reference_in_the_merged_document_resolves() {
    let merged = Hub::shared().openapi_v2();
    assert!(merged["definitions"].as_object().unwrap().keys().all(|name| !name.contains('/')));
    for reference in nodes(&merged).iter().filter_map(|node| node["$ref"].as_str()) {
        assert!(merged.pointer(&reference[1..]).is_some(), "{reference}");
    }
}

#[test]
fn trap_04_no_foreign_kind_or_document_is_published() {
    let (hub, direct) = (Hub::shared(), Hub::shared().direct());
    for (name, definition) in direct.get("/openapi/v2").ok()["definitions"].as_object().unwrap() {
        assert_eq!(definition["x-kubernetes-group-version-kind"][0]["group"], "outfitter.dev", "{name}");
    }
    assert!(hub.openapi_v2()["definitions"].as_object().unwrap().keys().all(|name| !name.ends_with("_v2")));
    assert_eq!(Vec::from_iter(direct.get("/openapi/v3").ok()["paths"].as_object().unwrap().keys()), [&ROOT[1..]]);
}

#[test]
fn trap_05_aggregated_discovery_is_served_with_an_etag() {
    let request = || Hub::shared().direct().request("GET", "/apis").header("Accept", AGGREGATED);
    let reply = request().send();
    assert_eq!(reply.header("content-type"), Some(AGGREGATED));
    assert_eq!(reply.ok()["items"][0]["versions"][0]["resources"][0]["responseKind"]["kind"], "ClusterAddon");
    assert_eq!(request().header("If-None-Match", reply.header("etag").unwrap()).send().code, 304);
}

#[test]
fn trap_07_discovery_lists_kinds_that_have_no_objects() {
    let resources = Hub::shared().plane.api().get(ROOT).ok();
    let kinds = [
        "clusteraddons",
        "clusterdiscoveries",
        "managedclusters",
        "managedservices",
        "servicerevisions",
        "servicetemplates",
    ];
    let expected: Vec<_> = kinds.iter().flat_map(|kind| [json!(kind), json!(format!("{kind}/status"))]).collect();
    assert_eq!(Vec::from_iter(items(&resources["resources"]).iter().map(|it| it["name"].clone())), expected);
}

#[test]
fn every_field_has_a_description() {
    let document = Hub::shared().openapi_v3();
    let nodes = nodes(&document["components"]["schemas"]);
    let fields: Vec<_> = nodes.iter().filter_map(|node| node["properties"].as_object()).flatten().collect();
    let bare: Vec<_> =
        fields.iter().filter(|(_, field)| field["description"].as_str().is_none_or(str::is_empty)).collect();
    assert!(!fields.is_empty() && bare.is_empty(), "{bare:?}");
}

#[test]
fn a_stale_hash_gets_the_current_document_and_no_redirect() {
    let hub = Hub::shared();
    assert_eq!(hub.openapi_v3(), hub.plane.api().get(&format!("/openapi/v3{ROOT}?hash=stale")).ok());
}
