//! Drift, as watches see it.

use outfitter_lab::{ControlPlane, Line, Relay};

use super::*;

/// The open watches of a resource in all namespaces.
fn watches_of(plane: &ControlPlane, resource: &str) -> usize {
    let metrics = plane.api().get("/metrics").text();
    let labels = [&*format!("resource=\"{resource}\""), "scope=\"cluster\"", "verb=\"WATCH\""];
    let lines = metrics.lines().filter(|line| {
        line.starts_with("apiserver_longrunning_requests{") && labels.iter().all(|label| line.contains(label))
    });
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap()).sum()
}

#[test]
fn what_is_changed_or_deleted_is_put_back_also_after_a_restart_and_a_broken_watch() {
    let fleet = Fleet::alone(&[]);
    let line = Relay::to(WORKLOAD.port());
    fleet.add_cluster("one", &WORKLOAD.kubeconfig_text().replace(&WORKLOAD.url(), &line.url("https")));
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"key": "right"}});
    fleet.addon(
        "a",
        json!([fleet.helm("web", json!({})), fleet.object("plain", map("plain")), fleet.object("token", secret)]),
    );
    fleet.await_ready("cad/a");
    assert_eq!(fleet.get("cad/a")["status"]["components"][0]["lastCheck"]["watched"], true);

    for round in ["at first", "after a restart"] {
        fleet.patch_live("cm/web", json!({"data": {"message": round}}));
        fleet.await_message("web", "hello");
        fleet.patch_live("cm/plain", json!({"data": {"message": null}}));
        fleet.await_message("plain", "plain");
        fleet.patch_live("secret/token", json!({"data": {"key": "d3Jvbmc="}}));
        until("the Secret", || fleet.live("secret/token")["data"]["key"] == "cmlnaHQ=");
        fleet.delete_and_await_return("deploy/web");
        fleet.await_event_saying("DriftCorrected", &["web: Deployment", "was deleted"]);
        fleet.hub.server.kill();
        fleet.hub.server.restart();
        until("a check of each", || crate::checks(&fleet.hub.server) >= 3);
    }
    line.set(Line::Cut);
    fleet.patch_live("cm/web", json!({"data": {"message": "unseen"}}));
    line.set(Line::Open);
    fleet.await_message("web", "hello");
    fleet.delete_and_await_return("cm/plain");
    assert_eq!((fleet.helm_runs(), fleet.history("web").len()), (vec!["install web".into()], 1));
}

#[test]
fn a_kind_has_one_watch_which_outlasts_a_410_and_ends_with_its_last_component() {
    let (fleet, plane) = (Fleet::empty(Fleet::new().hub), ControlPlane::workload());
    plane.install_open_crd("lab.example.com/v1", "Widget", "widgets");
    fleet.add_cluster("one", &plane.kubeconfig_text());
    let (configmaps, widgets) = (watches_of(&plane, "configmaps"), fleet.path("widget/w"));
    let components = ["a", "b", "c"].map(|name| fleet.object(name, map(name)));
    fleet.addon("maps", json!(components));
    fleet.addon("widget", json!([fleet.widget("w")]));
    ["cad/maps", "cad/widget"].into_iter().for_each(|addon| fleet.await_ready(addon));
    assert_eq!(watches_of(&plane, "configmaps"), configmaps + 1);

    // A change of a CRD ends its watches five seconds later. If its new cache is up by then, that starts at a later version.
    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.lab.example.com";
    let is_gone = |line: &str| line.contains(&plane.url()) && line.contains("too old resource version");
    let started = std::time::Instant::now();
    until("a 410", || {
        let name = format!("wd{}", started.elapsed().as_secs() / 10);
        plane.api().merge(crd, &json!({"spec": {"names": {"shortNames": [name]}}})).ok();
        plane.api().get(&format!("{widgets}?resourceVersion=0"));
        fleet.hub.server.logs().lines().any(is_gone)
    });
    for size in [2, 3] {
        plane.api().merge(&widgets, &json!({"spec": {"size": size}})).ok();
        until("the correction", || plane.api().get(&widgets).ok()["spec"]["size"] == 1);
    }
    fleet.delete("cad/maps");
    until("the watch to end", || watches_of(&plane, "configmaps") == configmaps);
}

#[test]
fn a_cluster_that_forbids_a_watch_says_so_and_is_left_to_the_resync() {
    let fleet = Fleet::alone(&["--resync-interval", "2s"]);
    let kubectl = |arguments: &str| {
        WORKLOAD.kubectl(&format!("{arguments} -n {0}", fleet.namespace).replace('$', &fleet.namespace)).ok()
    };
    WORKLOAD.create_namespace(&fleet.namespace);
    kubectl("create serviceaccount narrow");
    kubectl("create role narrow --verb get,create,patch --resource configmaps");
    kubectl("create rolebinding narrow --role narrow --serviceaccount $:narrow");
    fleet.add_cluster("one", &WORKLOAD.kubeconfig_with_token(kubectl("create token narrow").trim()));
    fleet.await_status("mcl/one", "the expiry", |status| status["credentialsExpireAt"].as_str().map(drop));
    fleet.addon("a", json!([fleet.object("plain", map("plain"))]));

    assert_mentions(&fleet.await_healthy("cad/a", "True", "NotWatched"), &["ConfigMap cannot be watched", "forbidden"]);
    assert_mentions(&fleet.outfitter("status").ok(), &["NotWatched", "list and watch"]);
    fleet.delete_and_await_return("cm/plain");
    kubectl("create clusterrolebinding $ --clusterrole cluster-admin --serviceaccount $:narrow");
    fleet.await_healthy("cad/a", "True", "Healthy");
}

#[test]
fn without_watches_a_check_is_made_when_it_is_asked_for() {
    let fleet = Fleet::unwatched();
    fleet.addon("a", json!([fleet.helm("web", json!({}))]));
    fleet.await_healthy("cad/a", "True", "Healthy");
    let check = || fleet.get("cad/a")["status"]["components"][0]["lastCheck"].take();
    let before = check();
    assert_eq!(before["watched"], false);
    WORKLOAD.kubelet().hold_unhealthy(&fleet.namespace, "web");
    fleet.outfitter("reconcile cad/a").ok();
    fleet.await_healthy("cad/a", "False", "Unhealthy");
    until("the check to be recorded", || check()["request"] != before["request"]);
    assert_mentions(
        &fleet.outfitter("status -o wide").ok(),
        &["LAST CHECKED", text(&check()["time"]), "installed at 1.0.0, by admin"],
    );
}

#[test]
fn a_controller_that_changes_a_field_back_is_named_with_the_rule_that_settles_it() {
    let fleet = Fleet::new();
    let plain = fleet.object("plain", map("ours"));
    fleet.addon("a", json!([plain]));
    fleet.await_ready("cad/a");
    let (component, mut corrections) = (|| fleet.get("cad/a")["status"]["components"][0].take(), 0);
    until("a pause", || {
        if fleet.message("plain") == "ours" {
            fleet.patch_live("cm/plain", json!({"data": {"message": "theirs"}}));
            corrections += 1;
        }
        component()["reason"] == "Drifted"
    });
    let message = component()["message"].take();
    assert_mentions(text(&message), &["keeps being changed at /data/message by someone", "a pause of 10s"]);
    assert_eq!(corrections, 4);
    fleet.await_message("plain", "ours");
    fleet.await_component("cad/a", "plain", "DriftCorrected");

    let rule: Value = serde_json::from_str(text(&message).split_once("drift.ignore: ").unwrap().1).unwrap();
    fleet.addon("a", json!([with(plain, json!({"drift": {"ignore": [rule]}}))]));
    fleet.await_ready("cad/a");
    fleet.patch_live("cm/plain", json!({"data": {"message": "theirs"}}));
    fleet.reconcile_now("cad/a");
    fleet.await_status("cad/a", "the check", |status| {
        status["components"][0]["lastCheck"]["request"].as_str().map(drop)
    });
    assert_eq!(fleet.message("plain"), "theirs");
}
