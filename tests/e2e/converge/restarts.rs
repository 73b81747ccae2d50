//! Kills, restarts, resyncs and a lost store.

use std::sync::{Arc, Mutex};

use outfitter_lab::{Authority, HttpServer};
use serde_json::{Value, json};

use super::{
    fleet::{Fleet, WORKLOAD, until, with},
    health::HOOK,
};

/// Starts an upgrade, and returns while its helm waits for a hook.
pub(super) fn begin_slow_upgrade(fleet: &Fleet, message: &str) {
    WORKLOAD.kubelet().hold_unhealthy(&fleet.namespace, "hook");
    let hook = || {
        WORKLOAD.api().get(&format!("/apis/batch/v1/namespaces/{}/jobs/hook", fleet.namespace)).json()["metadata"]["uid"].clone()
    };
    let earlier = hook();
    fleet.addon(
        "a",
        json!([fleet.helm("web", json!({"chart": {"name": fleet.namespace}, "values": {"message": message}}))]),
    );
    until("the upgrade's hook", || Some(hook()).is_some_and(|uid| !uid.is_null() && uid != earlier));
}

#[test]
fn a_release_left_pending_by_a_kill_is_upgraded_and_one_with_a_live_writer_is_waited_for() {
    let fleet = Fleet::alone(&[]);
    let server = &fleet.hub.server;
    fleet.addon("a", json!([fleet.helm("web", fleet.chart("1.0.0", &[HOOK]))]));
    fleet.await_ready("cad/a");
    let uid = fleet.live("deploy/web")["metadata"]["uid"].clone();

    begin_slow_upgrade(&fleet, "killed");
    server.kill();
    assert_eq!(fleet.history("web"), ["deployed", "pending-upgrade"]);
    WORKLOAD.kubelet().release(&fleet.namespace, "hook");
    server.restart();
    fleet.await_ready("cad/a");
    assert_eq!(fleet.history("web"), ["superseded", "failed", "deployed"]);
    assert!(fleet.helm_by_hand("history web").contains("Interrupted"));

    begin_slow_upgrade(&fleet, "survives");
    server.kill_alone();
    server.restart();
    fleet.addon("probe", json!([fleet.helm("other", json!({}))]));
    fleet.await_ready("cad/probe");
    assert_eq!(fleet.history("web")[3..], ["pending-upgrade"]);
    WORKLOAD.kubelet().release(&fleet.namespace, "hook");
    fleet.await_ready("cad/a");
    assert_eq!(fleet.history("web")[3..], ["deployed"]);
    assert_eq!(fleet.live("deploy/web")["metadata"]["uid"], uid);

    // Asked to stop, the server has helm record a failure.
    begin_slow_upgrade(&fleet, "stopped");
    assert!(server.terminate().success());
    assert_eq!(fleet.history("web")[4..], ["failed"]);
}

/// A way to the workload cluster that notes each request as `METHOD path?query`.
fn recording_proxy() -> (HttpServer, String, Arc<Mutex<Vec<String>>>) {
    let (authority, requests) = (Authority::new("proxy"), Arc::new(Mutex::new(Vec::new())));
    let seen = requests.clone();
    let proxy = HttpServer::start(Some(&authority.server(&["127.0.0.1"])), move |request: http::Request<Vec<u8>>| {
        let (method, path) = (request.method().as_str(), request.uri().path_and_query().unwrap().as_str());
        seen.lock().unwrap().push(format!("{method} {path}"));
        let header =
            |name: &str| request.headers().get(name).map_or("application/json", |value| value.to_str().unwrap());
        let reply = WORKLOAD
            .api()
            .request(method, path)
            .header("accept", header("accept"))
            .body(header("content-type"), request.body().clone())
            .send();
        let content_type = reply.header("content-type").unwrap_or_default().to_owned();
        http::Response::builder().status(reply.code).header("content-type", content_type).body(reply.body).unwrap()
    });
    let cluster = json!({"server": proxy.url(), "insecure-skip-tls-verify": true});
    let file = json!({"contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}], "clusters": [{"name": "c", "cluster": cluster}], "users": [{"name": "u", "user": {"token": "any"}}]});
    (proxy, file.to_string(), requests)
}

#[test]
fn a_resync_or_a_restart_with_nothing_changed_runs_no_helm_and_writes_nothing() {
    let fleet = Fleet::alone(&["--resync-interval", "1s"]);
    // The server stores this otherwise than it is written, which must not pass for drift.
    let quota = "apiVersion: v1\nkind: LimitRange\nmetadata: {name: limits}\nspec: {limits: [{type: Container, max: {cpu: 0.5}}]}";
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: plain}\nstringData: {a: b}";
    let chart = with(
        fleet.chart("1.0.0", &[("templates/limits.yaml", quota), ("templates/secret.yaml", secret)]),
        json!({"chart": {"version": "1.x"}}),
    );
    let copy =
        json!({"name": "copy", "dependsOn": ["web"], "secretCopy": {"source": "source", "namespace": fleet.namespace}});
    fleet.secret("source", json!({"a": "b"}));
    fleet.service("edge", json!([fleet.helm("web", chart), copy]));
    fleet.await_ready("msvc/edge");
    let (_proxy, kubeconfig, requests) = recording_proxy();
    fleet.secret("one", json!({"value": kubeconfig}));
    let await_resyncs = || {
        let looks = |object: &str| {
            requests.lock().unwrap().iter().filter(|request| **request == format!("GET {}", fleet.path(object))).count()
        };
        let (release, copy) = (looks("deploy/web"), looks("secret/source"));
        until("three resyncs", || looks("deploy/web") >= release + 3 && looks("secret/source") >= copy + 3);
    };
    await_resyncs();
    fleet.await_ready("msvc/edge");

    // A list's resourceVersion is the store's, so it moves with any write to any of our objects.
    let written = || {
        let events =
            fleet.hub.plane.api().get(&format!("/api/v1/namespaces/{}/events", fleet.namespace)).ok()["items"].clone();
        (fleet.get("cad/")["metadata"]["resourceVersion"].clone(), events)
    };
    let before: (Value, Value) = written();
    await_resyncs();
    fleet.hub.server.restart();
    await_resyncs();
    assert_eq!(written(), before);
    assert_eq!(fleet.helm_runs(), ["install web"]);
    let writes: Vec<_> = requests
        .lock()
        .unwrap()
        .iter()
        .filter(|request| !request.starts_with("GET") && !request.contains("dryRun=All"))
        .cloned()
        .collect();
    assert_eq!(writes, Vec::<String>::new());
}

#[test]
fn a_lost_store_or_another_digest_recipe_removes_nothing() {
    let fleet = Fleet::alone(&[]);
    let components = json!([fleet.helm("web", json!({}))]);
    fleet.service("edge", components.clone());
    fleet.await_ready("msvc/edge");
    let uid = fleet.live("deploy/web")["metadata"]["uid"].clone();

    fleet.hub.server.kill();
    std::fs::remove_dir_all(fleet.hub.server.data_dir()).unwrap();
    fleet.hub.server.restart();
    fleet.service("edge", components);
    fleet.await_reason("msvc/edge", "NoClustersMatch");
    fleet.add_cluster("one", &WORKLOAD.kubeconfig_text());
    fleet.await_ready("msvc/edge");
    assert_eq!(fleet.helm_runs(), ["install web"]);

    fleet.patch_live(
        "secret/sh.helm.release.v1.web.v1",
        json!({"metadata": {"labels": {"outfitter.dev/digest": "0-older"}}}),
    );
    fleet.hub.server.restart();
    until("an upgrade in place", || fleet.history("web") == ["superseded", "deployed"]);
    assert_eq!(fleet.live("deploy/web")["metadata"]["uid"], uid);
}
