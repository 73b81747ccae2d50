//! Objects that pass from one release to another.

use super::*;
use crate::converge::charts::crd;

fn release_of(object: &Value) -> String {
    let mark = |key: &str| text(&object["metadata"]["annotations"][format!("meta.helm.sh/release-{key}")]).to_owned();
    format!("{}/{}", mark("namespace"), mark("name"))
}

#[test]
fn a_release_that_moves_takes_its_cluster_role_along_once_its_removal_is_cleared() {
    let fleet = Fleet::new();
    let (old, new) = (&fleet.namespace, &format!("{}-new", fleet.namespace));
    fleet.set(fleet.web_with("1.0.0", CLUSTER_ROLE, json!({})), "Installed");
    let uid = fleet.on_cluster("clusterrole/$")["metadata"]["uid"].take();

    fleet.set(fleet.web_with("1.0.0", CLUSTER_ROLE, json!({"namespace": new})), "NotOwned");
    assert_eq!(release_of(&fleet.on_cluster("clusterrole/$")), format!("{old}/web"));
    fleet.outfitter("approve --yes cad/a").ok();
    fleet.await_ready("cad/a");
    until("the old release to go", || fleet.history("web").is_empty());
    let role = fleet.on_cluster("clusterrole/$");
    assert_eq!((release_of(&role), &role["metadata"]["uid"]), (format!("{new}/web"), &uid));
}

#[test]
fn a_crd_that_a_release_has_left_or_dropped_goes_to_the_next_and_a_strangers_does_not() {
    let fleet = Fleet::new();
    let things = crd(&format!("{}.example.com", fleet.namespace), "things", "a");
    let named =
        |name: &str, version, template: &str| with(fleet.web_with(version, template, json!({})), json!({"name": name}));
    let holder = || release_of(&fleet.on_cluster("crd/things.$.example.com")).split_once('/').unwrap().1.to_owned();
    fleet.set(named("first", "1.0.0", &things), "Installed");
    fleet.delete("cad/a");
    fleet.await_gone("cad/a");
    fleet.set(named("second", "1.0.0", &things), "Installed");
    assert_eq!(holder(), "second");

    fleet.addon("b", json!([named("third", "1.0.0", &things)]));
    fleet.await_reason("cad/b", "NotOwned");
    fleet.set(named("second", "2.0.0", ""), "Installed");
    fleet.await_ready("cad/b");
    assert_eq!(holder(), "third");

    let marks = format!("meta.helm.sh/release-name=theirs meta.helm.sh/release-namespace={}", fleet.namespace);
    WORKLOAD.kubectl(&format!("create clusterrole {} --verb get --resource pods", fleet.namespace)).ok();
    WORKLOAD.kubectl(&format!("annotate clusterrole {} {marks}", fleet.namespace)).ok();
    assert_mentions(&fleet.set(named("second", "3.0.0", CLUSTER_ROLE), "NotOwned"), &["adopt: Always"]);
}

#[test]
fn a_namespace_that_was_only_implied_can_be_declared_and_outlasts_that() {
    for is_chart in [true, false] {
        let fleet = Fleet::new();
        let namespace = "apiVersion: v1\nkind: Namespace\nmetadata: {name: $, labels: {declared: x}}";
        fleet.addon("first", json!([fleet.helm("first", json!({}))]));
        fleet.await_ready("cad/first");
        let raw = json!({"name": "raw", "manifests": {"raw": namespace.replace('$', &fleet.namespace)}});
        fleet.set(if is_chart { fleet.web_with("1.0.0", namespace, json!({})) } else { raw }, "Installed");
        for addon in ["cad/first", "cad/a"] {
            fleet.delete(addon);
            fleet.await_gone(addon);
        }
        let left = fleet.on_cluster("ns/$");
        assert_eq!([&left["metadata"]["labels"]["declared"], &left["status"]["phase"]], ["x", "Active"]);
    }
}
