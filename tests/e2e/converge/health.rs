//! Waiting for workloads, and what follows a failure.

use serde_json::json;

use super::fleet::{Fleet, WORKLOAD, assert_mentions, text, until, with};

#[test]
fn health_is_watched_with_no_helm_waiting_and_heals_after_the_timeout() {
    let fleet = Fleet::new();
    ["web", "unwatched"].iter().for_each(|name| WORKLOAD.kubelet().hold_unhealthy(&fleet.namespace, name));
    let components = |timeout: &str| {
        let dependent = with(fleet.helm("unwatched", json!({})), json!({"dependsOn": ["web"], "wait": false}));
        json!([with(fleet.helm("web", json!({})), json!({"timeout": timeout})), dependent])
    };
    fleet.addon("a", components("5m"));
    assert_mentions(&fleet.await_reason("cad/a", "AwaitingHealth"), &["Deployment", "/web"]);
    // Helm marks a release as deployed only when it is done.
    assert_eq!(fleet.history("web"), ["deployed"]);

    fleet.addon("a", components("1s"));
    assert_mentions(&fleet.await_reason("cad/a", "Unhealthy"), &["after 1s", "0 of 1 pods"]);
    WORKLOAD.kubelet().release(&fleet.namespace, "web");
    fleet.await_ready("cad/a");
    assert_eq!(fleet.helm_runs(), ["install web", "install unwatched"]);
}

pub(super) const HOOK: (&str, &str) = (
    "templates/hook.yaml",
    "apiVersion: batch/v1\nkind: Job\nmetadata:\n  name: hook\n  annotations: {helm.sh/hook: 'post-install,post-upgrade'}\nspec:\n  template:\n    spec:\n      restartPolicy: Never\n      containers: [{name: a, image: 'hook:{{ .Values.hook | default 1 }}'}]\n",
);

#[test]
pub(super) fn a_hook_that_follows_the_install_runs_before_the_workloads_are_healthy() {
    let fleet = Fleet::new();
    WORKLOAD.kubelet().hold_unhealthy(&fleet.namespace, "web");
    fleet.addon("a", json!([fleet.helm("web", fleet.chart("1.0.0", &[HOOK]))]));
    fleet.await_reason("cad/a", "AwaitingHealth");
    assert_eq!((hook_exists(&fleet), fleet.history("web")), (true, vec!["deployed".into()]));
    WORKLOAD.kubelet().release(&fleet.namespace, "web");
    fleet.await_ready("cad/a");
}

fn hook_exists(fleet: &Fleet) -> bool {
    WORKLOAD.api().get(&format!("/apis/batch/v1/namespaces/{}/jobs/hook", fleet.namespace)).code == 200
}

#[test]
pub(super) fn a_failed_upgrade_is_rolled_back_once_and_a_failed_install_is_never_uninstalled() {
    let fleet = Fleet::new();
    let deploy = |values| {
        fleet.addon(
            "a",
            json!([with(
                fleet.helm("web", json!({"onFailure": "Rollback", "values": values})),
                json!({"timeout": "3s"})
            )]),
        )
    };
    let image = || fleet.live("deploy/web")["spec"]["template"]["spec"]["containers"][0]["image"].clone();
    deploy(json!({"image": "first:broken"}));
    fleet.await_reason("cad/a", "Unhealthy");
    assert_eq!(image(), "first:broken");
    deploy(json!({"image": "good:1"}));
    fleet.await_ready("cad/a");

    deploy(json!({"image": "second:broken"}));
    assert_mentions(&fleet.await_reason("cad/a", "RolledBack"), &["revision 4", "0 of 1 pods"]);
    assert_eq!(image(), "good:1");
    // Another timeout makes another task, which must know from the cluster that these inputs have had their turn.
    fleet
        .addon("a", json!([fleet.helm("web", json!({"onFailure": "Rollback", "values": {"image": "second:broken"}}))]));
    fleet.await_reason("cad/a", "RolledBack");

    deploy(json!({"image": "good:1", "replicas": -1}));
    fleet.await_status("cad/a", "the second rollback", |status| {
        text(&status["components"][0]["message"]).contains("revision 6").then_some(())
    });
    fleet.reconcile_now("cad/a");
    until("the retry to be rolled back", || fleet.history("web").len() == 8 && fleet.history("web")[7] == "deployed");
    let runs = ["install", "upgrade", "upgrade", "rollback", "upgrade", "rollback", "upgrade", "rollback"];
    assert_eq!(fleet.helm_runs(), runs.map(|verb| format!("{verb} web")));
    deploy(json!({"image": "good:2"}));
    fleet.await_ready("cad/a");
    assert_eq!(image(), "good:2");
}

#[test]
fn a_correction_does_not_wait_for_a_helm_that_is_parked_on_the_mistake() {
    let fleet = Fleet::new();
    let chart = fleet.chart("1.0.0", &[HOOK]);
    WORKLOAD.kubelet().hold_unhealthy(&fleet.namespace, "hook");
    fleet.addon("a", json!([fleet.helm("web", with(chart.clone(), json!({"values": {"hook": "typo"}})))]));
    until("helm to wait", || hook_exists(&fleet));
    fleet.addon("a", json!([fleet.helm("web", chart)]));
    until("another helm", || fleet.helm_runs().len() == 2);
    WORKLOAD.kubelet().release(&fleet.namespace, "hook");
    fleet.await_ready("cad/a");
    assert_eq!(fleet.helm_runs(), ["install web", "install web"]);
}
