//! Whose a release is: adoption, priority and handover.

use serde_json::{Value, json};

use super::fleet::{Fleet, WORKLOAD, assert_mentions, text, with};

#[test]
fn a_foreign_release_is_left_alone_until_adopt_allows_otherwise() {
    let fleet = Fleet::new();
    fleet.helm_by_hand("install web {chart} --create-namespace --set message=theirs --set replicas=2");
    let want = |adopt: &str, message: &str| {
        fleet.addon(
            "a",
            json!([with(
                fleet.helm("web", json!({"values": {"message": message, "replicas": 2}})),
                json!({"adopt": adopt})
            )]),
        );
    };
    want("Never", "theirs");
    assert_eq!(fleet.await_component("cad/a", "web", "NotOwned")["phase"], "Conflict");
    fleet.delete("cad/a");
    fleet.await_gone("cad/a");
    assert_eq!(fleet.history("web"), ["deployed"]);

    want("IfIdentical", "ours");
    assert_mentions(&fleet.await_reason("cad/a", "NotOwned"), &["its values differ"]);
    want("IfIdentical", "theirs");
    fleet.await_ready("cad/a");
    assert_eq!((fleet.history("web"), fleet.helm_runs()), (vec!["deployed".into()], vec![]));
    want("Never", "ours");
    fleet.await_message("web", "ours");
}

#[test]
fn always_takes_a_different_release_and_loose_objects() {
    let fleet = Fleet::new();
    fleet.helm_by_hand("install old {chart} --create-namespace --set message=theirs --server-side=false");
    WORKLOAD.kubectl(&format!("create configmap loose -n {} --from-literal message=theirs", fleet.namespace)).ok();
    let want = |adopt: &str| {
        fleet.addon(
            "a",
            ["old", "loose"].map(|name| with(fleet.helm(name, json!({})), json!({"adopt": adopt}))).to_vec().into(),
        )
    };
    want("Never");
    assert_mentions(text(&fleet.await_component("cad/a", "loose", "NotOwned")["message"]), &["ConfigMap \"loose\""]);
    want("Always");
    fleet.await_ready("cad/a");
    assert_eq!([fleet.message("old"), fleet.message("loose")], ["hello", "hello"]);
}

#[test]
fn records_in_a_storage_namespace_are_adopted_and_kept_there() {
    let fleet = Fleet::new();
    let storage = format!("{}-records", fleet.namespace);
    fleet.helm_by_hand("install web {chart} --create-namespace");
    // As Flux leaves a release whose targetNamespace is not its own.
    WORKLOAD.create_namespace(&storage);
    let secret = fleet.live("secret/sh.helm.release.v1.web.v1");
    let metadata = json!({"name": secret["metadata"]["name"], "labels": secret["metadata"]["labels"]});
    WORKLOAD
        .api()
        .post(
            &format!("/api/v1/namespaces/{storage}/secrets"),
            &json!({"metadata": metadata, "type": secret["type"], "data": secret["data"]}),
        )
        .ok();
    WORKLOAD.api().delete(&fleet.path("secret/sh.helm.release.v1.web.v1")).ok();
    let stored = || WORKLOAD.kubectl(&format!("get secrets -n {storage} -o name")).ok().lines().count();
    let want = |helm: Value| {
        fleet.addon("a", json!([with(fleet.helm("web", helm), json!({"adopt": "IfIdentical"}))]));
        fleet.await_ready("cad/a");
    };

    want(json!({"storageNamespace": storage}));
    assert!(fleet.helm_runs().is_empty());
    want(json!({"storageNamespace": storage, "values": {"message": "upgraded"}}));
    assert_eq!((fleet.message("web"), stored(), fleet.history("web").len()), ("upgraded".into(), 2, 0));
    want(json!({"values": {"message": "upgraded"}}));
    super::fleet::until("the records to move", || (stored(), fleet.history("web").len()) == (0, 2));
    want(json!({"storageNamespace": storage, "values": {"message": "upgraded"}}));
    super::fleet::until("the records to move back", || stored() == 2);

    fleet.delete("cad/a");
    fleet.await_gone("cad/a");
    assert_eq!((fleet.live("cm/web"), stored(), fleet.history("web").len()), (Value::Null, 0, 0));
    assert_eq!(fleet.helm_runs(), ["upgrade web", "uninstall web"]);
}

#[test]
fn a_release_goes_to_the_higher_priority_and_is_handed_over_in_place() {
    let fleet = Fleet::new();
    let want = |name: &str, priority: i32| {
        let components = [fleet.helm("web", json!({"values": {"message": name}}))];
        fleet.apply(
            &format!("cad/{name}"),
            json!({"clusterRef": {"name": "one"}, "priority": priority, "components": components}),
        );
    };
    want("second", 100);
    fleet.await_ready("cad/second");
    let uid = fleet.live("deploy/web")["metadata"]["uid"].clone();
    want("first", 100);
    assert_mentions(&fleet.await_reason("cad/first", "WantedTwice"), &["of second", "same priority"]);

    want("first", 200);
    fleet.await_ready("cad/first");
    assert_eq!(fleet.await_component("cad/second", "web", "Superseded")["phase"], "Superseded");
    fleet.await_ready("cad/second");
    assert_eq!(fleet.message("web"), "first");

    fleet.delete("cad/first");
    fleet.await_gone("cad/first");
    fleet.await_component("cad/second", "web", "Installed");
    assert_eq!(fleet.message("web"), "second");
    fleet.addon(
        "second",
        json!([fleet.helm("renamed", json!({"releaseName": "web", "values": {"message": "second"}}))]),
    );
    fleet.await_ready("cad/second");
    assert_eq!(fleet.live("deploy/web")["metadata"]["uid"], uid);
    assert_eq!(fleet.helm_runs(), ["install web", "upgrade web", "upgrade web"]);

    fleet.delete("cad/second");
    fleet.await_gone("cad/second");
    assert!(fleet.history("web").is_empty());
}

#[test]
fn another_namespaces_addon_cannot_take_or_remove_a_release() {
    let (owner, other) = (Fleet::new(), Fleet::new());
    owner.addon("a", json!([owner.helm("web", json!({}))]));
    owner.await_ready("cad/a");
    other.addon("a", json!([owner.helm("web", json!({"values": {"message": "intruder"}}))]));
    other.await_reason("cad/a", "NotOwned");
    other.delete("cad/a");
    other.await_gone("cad/a");
    assert_eq!((owner.message("web"), owner.helm_runs()), ("hello".into(), vec!["install web".into()]));
}

#[test]
fn objects_that_change_hands_are_not_deleted_by_their_former_owner() {
    let fleet = Fleet::new();
    let shared =
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: shared, namespace: {}}}}}", fleet.namespace);
    let (with_it, without_it) = (
        fleet.chart("1.0.0", &[("templates/shared.yaml", &format!("# Shared.\n{shared}"))]),
        fleet.chart("2.0.0", &[]),
    );
    let adopting = |component| with(component, json!({"adopt": "Always"}));
    let step = |components: Value| {
        fleet.addon("a", components);
        if fleet.await_status("cad/a", "its outcome", |status| {
            let is_held = status["heldRemoval"].is_object();
            (is_held || status["conditions"].to_string().contains("Converged")).then_some(is_held)
        }) {
            fleet.outfitter("approve cad/a --yes").ok();
        }
        fleet.await_ready("cad/a");
        fleet.live("cm/shared")["metadata"]["uid"].clone()
    };
    let uid = step(json!([fleet.helm("first", with_it.clone())]));
    assert!(uid.is_string());
    // From a release to plain objects, and back.
    assert_eq!(step(json!([adopting(json!({"name": "first", "manifests": {"raw": shared}}))])), uid);
    assert_eq!(step(json!([adopting(fleet.helm("first", with_it.clone()))])), uid);
    // From one release to another, before the first drops it.
    let second = adopting(fleet.helm("second", with_it.clone()));
    assert_eq!(step(json!([fleet.helm("first", with_it), second])), uid);
    assert_eq!(step(json!([fleet.helm("first", without_it), second])), uid);
    assert!(step(json!([])).is_null());
}

#[test]
fn a_rival_gets_a_release_neither_by_a_hand_deletion_nor_too_late() {
    let fleet = Fleet::new();
    let components = |message: &str| json!([fleet.helm("web", json!({"values": {"message": message}}))]);
    fleet.service("rival", json!([]));
    fleet.await_ready("msvc/rival");
    fleet.service("holder", components("holder"));
    fleet.await_ready("msvc/holder");
    fleet.service("rival", components("rival"));
    fleet.await_reason("cad/rival.one", "WantedTwice");

    let uid = fleet.get("cad/holder.one")["metadata"]["uid"].clone();
    fleet.delete("cad/holder.one");
    fleet.await_replaced("cad/holder.one", &uid);
    fleet.await_ready("cad/holder.one");

    // While the rival is suspended, the release waits for it.
    fleet.patch("msvc/rival", json!({"spec": {"suspend": true}}));
    fleet.await_reason("cad/rival.one", "Suspended");
    fleet.delete("msvc/holder");
    fleet.await_reason("cad/holder.one", "HandingOver");
    assert_eq!(fleet.helm_runs(), ["install web"]);
    fleet.patch("msvc/rival", json!({"spec": {"suspend": false}}));
    fleet.await_gone("msvc/holder");
    fleet.await_message("web", "rival");
    assert_eq!(fleet.helm_runs(), ["install web", "upgrade web"]);
}
