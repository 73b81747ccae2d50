//! Which cluster is at the other end, and who owns a thing there.

use super::*;

#[test]
fn another_clusters_kubeconfig_gets_nothing_until_that_is_approved() {
    let fleet = with_notes(Fleet::new(), 1, json!({}));
    let on_other = || fleet.hub.plane.api().get(&fleet.path("cm/note-c00")).code;
    let lead_to = |kubeconfig: String| fleet.secret("shared", json!({"value": kubeconfig}));
    let id = WORKLOAD.api().get("/api/v1/namespaces/kube-system").ok()["metadata"]["uid"].take();
    assert_eq!(fleet.get("mcl/c00")["status"]["clusterID"], id);

    lead_to(fleet.hub.plane.kubeconfig_text());
    assert_mentions(&fleet.await_reason("mcl/c00", "ClusterChanged"), &[text(&id), "outfitter approve", "mcl/c00"]);
    fleet.await_reason("cad/edge.c00", "ClusterChanged");
    lead_to(WORKLOAD.kubeconfig_text());
    fleet.await_ready("cad/edge.c00");
    assert_eq!(on_other(), 404);

    lead_to(fleet.hub.plane.kubeconfig_text());
    fleet.await_reason("mcl/c00", "ClusterChanged");
    fleet.outfitter("approve mcl/c00 --yes").ok();
    until("the new cluster to have it", || on_other() == 200);
    assert_eq!(fleet.all_say("says"), ["1"]);
}

#[test]
fn a_renamed_cluster_is_handed_over_in_place() {
    for adopt in ["Never", "Always"] {
        let fleet = Fleet::new();
        let metadata = json!({"name": "note", "namespace": fleet.namespace});
        let raw = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}).to_string();
        let components = [fleet.helm("web", json!({})), json!({"name": "note", "manifests": {"raw": raw}})];
        let components = components.map(|component| with(component, json!({"adopt": adopt})));
        fleet.apply(
            SERVICE,
            json!({"clusterSelector": {}, "components": components, "rollout": {"onFailure": "Revert"}}),
        );
        fleet.await_ready(SERVICE);
        let uids = || ["cm/web", "cm/note"].map(|object| fleet.live(object)["metadata"]["uid"].take());
        let before = uids();

        fleet.add_cluster("two", &WORKLOAD.kubeconfig_text());
        assert_mentions(text(&fleet.await_component("cad/edge.two", "web", "WantedTwice")["message"]), &["edge.one"]);
        fleet.delete("mcl/one");
        fleet.await_gone("mcl/one");
        fleet.await_ready("cad/edge.two");
        assert_eq!((uids(), fleet.helm_runs()), (before, vec!["install web".into()]), "{adopt}");

        fleet.delete(SERVICE);
        fleet.await_gone(SERVICE);
        assert_eq!(uids(), [Value::Null, Value::Null]);
    }
}

#[test]
fn another_teams_release_is_a_conflict_that_names_its_owner_whatever_adopt_says() {
    let (owner, other) = (Fleet::new(), Fleet::new());
    owner.service("edge", json!([owner.helm("web", json!({}))]));
    owner.await_ready(SERVICE);
    let holder = format!("the ClusterAddon {}/edge.one", owner.namespace);

    let web = with(owner.helm("web", json!({"values": {"message": "mine"}})), json!({"adopt": "Always"}));
    let spec = json!({"clusterSelector": {}, "components": [web]});
    other.await_reason("mcl/one", "Connected");
    assert_mentions(&other.plan(spec.clone(), "").stdout, &[&holder]);
    other.apply(SERVICE, spec);
    let status = other.await_component("cad/edge.one", "web", "NotOwned");
    assert!(status["phase"] == "Conflict" && text(&status["message"]).contains(&holder), "{status}");
    assert!(!text(&status["message"]).contains("adopt"));
    assert_eq!((owner.message("web"), owner.history("web").len()), ("hello".into(), 1));
}
