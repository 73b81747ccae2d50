//! Pages, versions and the forms of a list.

use std::io::Read;

use serde_json::{Value, json};

use super::hub::{FAR_FUTURE, Hub, ROOT, addon, bulky, items, names, refused, space, text, version, with};

const PARTIAL: &str = "as=PartialObjectMetadata";

#[test]
fn all_pages_show_one_snapshot() {
    let space = space();
    let created = ["a", "b", "c"].map(|name| space.create(name));
    let first = space.api.get(&space.addons("?limit=1")).ok();
    assert_eq!((names(&first), &first["metadata"]["remainingItemCount"]), (vec!["a"], &json!(2)));
    space.label("b", "x", "1");
    space.api.delete(&space.addons("/c")).ok();
    space.create("d");

    let rest =
        space.api.get(&space.addons(&format!("?limit=5&continue={}", text(&first["metadata"]["continue"])))).ok();
    assert_eq!(items(&rest["items"]), &created[1..]);
    assert_eq!(rest["metadata"], json!({"resourceVersion": version(&first)}));
}

#[test]
fn a_field_selector_spans_namespaces() {
    let (spaces, cluster) = ([space(), space()], crate::unique("cluster"));
    for space in &spaces {
        space.create("other");
        space.post(&with(addon("a"), json!({"spec": {"clusterRef": {"name": cluster}}}))).ok();
    }
    let list = |more: &str| {
        spaces[0].api.get(&format!("{ROOT}/clusteraddons?fieldSelector=spec.clusterRef.name={cluster}{more}"))
    };
    assert_eq!(names(&list("").ok()), ["a", "a"]);
    assert_eq!(names(&list(&format!(",metadata.namespace!={}", spaces[0].name)).ok()), ["a"]);
}

#[test]
fn trap_12_a_future_version_gets_504() {
    let space = space();
    let reply = space.api.get(&space.addons(&format!("?resourceVersion={FAR_FUTURE}")));
    assert_eq!(reply.header("retry-after"), Some("1"));
    let status = refused(reply, 504, "Too large resource version");
    assert_eq!(status["details"]["causes"][0]["reason"], "ResourceVersionTooLarge");
}

/// A restart forgets the history.
#[test]
fn traps_11_12_13_a_compacted_version_gets_410_and_the_boundary_is_valid() {
    let hub = Hub::private(&[]);
    let space = hub.space();
    let get = |query: String| space.api.get(&space.addons(&query));
    let watch = |from: &Value| space.watch(&format!("&resourceVersion={}", version(from)));
    let objects = ["a", "b", "c"].map(|name| space.create(name));
    let page = get("?limit=1".into()).ok();
    space.api.delete(&space.addons("/c")).ok();
    let mut open = watch(&get(String::new()).ok());
    assert!(hub.server.terminate().success());
    assert_eq!(open.next(), None);
    hub.server.restart();

    // Trap 13: the list has the store's version, which is later than that of any object.
    let boundary = get(String::new()).ok();
    assert_eq!(items(&boundary["items"]), &objects[..2]);
    space.create("d");
    assert_eq!(watch(&boundary).next().unwrap()["object"]["metadata"]["name"], "d");

    // Trap 11: the error comes before any event.
    let events: Vec<_> = watch(&page).map(|event| json!([event["type"], event["object"]["code"]])).collect();
    assert_eq!(events, [json!(["ERROR", 410])]);

    // Trap 12.
    refused(get(format!("?resourceVersionMatch=Exact&resourceVersion={}", version(&page))), 410, "too old");
    let expired = refused(get(format!("?continue={}", text(&page["metadata"]["continue"]))), 410, "continue token");
    assert_eq!(names(&get(format!("?continue={}", text(&expired["metadata"]["continue"]))).ok()), ["b", "d"]);
}

#[test]
fn trap_06_a_client_that_prefers_protobuf_gets_json_metadata() {
    let space = space();
    let created = space.create("a");
    let get = |rest, accept: &str| space.api.request("GET", &space.addons(rest)).header("Accept", accept);
    let accept = |suffix| {
        let form = format!("{PARTIAL}{suffix};g=meta.k8s.io;v=v1");
        format!("application/vnd.kubernetes.protobuf;{form},application/json;{form},application/json")
    };
    let partial =
        json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": created["metadata"]});
    assert_eq!(get("/a", &accept("")).send().ok(), partial);
    assert_eq!(get("?watch=1", &accept("")).watch().next().unwrap()["object"], partial);
    let list = get("", &accept("List")).send().ok();
    assert_eq!((&list["kind"], &list["items"]), (&json!("PartialObjectMetadataList"), &json!([partial])));
    refused(get("", &accept("")).send(), 406, "a list");
    refused(get("", "application/vnd.kubernetes.protobuf").send(), 406, "application/json");
}

#[test]
fn a_large_list_is_compressed_when_asked() {
    let space = space();
    let get = |encoding| space.api.request("GET", &space.addons("")).header("Accept-Encoding", encoding).send();
    assert_eq!(get("gzip").header("content-encoding"), None);
    let created = space.post(&bulky("a", 200_000)).ok();
    assert_eq!(get("identity").ok()["items"][0], created);

    let (reply, mut plain) = (get("gzip"), String::new());
    assert_eq!(reply.header("content-encoding"), Some("gzip"));
    flate2::read::GzDecoder::new(&reply.body[..]).read_to_string(&mut plain).unwrap();
    assert_eq!(plain.parse::<Value>().unwrap()["items"][0], created);
}
