//! Healthy, health checks, a chart's tests, and hooks that hang.

use super::*;
use crate::converge::health::HOOK;

#[test]
fn a_workload_that_crashes_is_unhealthy_while_its_change_stays_ready() {
    let fleet = Fleet::alone(&[]);
    fleet.service("edge", json!([fleet.helm("web", json!({}))]));
    fleet.await_healthy(SERVICE, "True", "Healthy");
    WORKLOAD.kubelet().hold_unhealthy(&fleet.namespace, "web");
    assert_mentions(&fleet.await_healthy(SERVICE, "False", "Unhealthy"), &["one: web: Deployment", "0 of 1 pods"]);
    fleet.await_ready(SERVICE);
    assert_eq!(fleet.get(SERVICE)["status"]["clusters"]["unhealthy"], 1);
    assert_eq!(
        fleet.get("cad/edge.one")["status"]["components"][0]["health"]["object"],
        format!("Deployment {}/web", fleet.namespace)
    );
    assert_mentions(&fleet.outfitter("status").ok(), &["1 unhealthy", "1.0.0 Unhealthy", "look at the pods"]);
    fleet.await_event_saying("Unhealthy", &["web: Deployment"]);

    fleet.hub.server.kill();
    WORKLOAD.kubelet().release(&fleet.namespace, "web");
    fleet.hub.server.restart();
    fleet.await_healthy(SERVICE, "True", "Healthy");
    fleet.outfitter("suspend edge").ok();
    fleet.await_healthy(SERVICE, "Unknown", "HealthUnknown");
    fleet.outfitter("resume edge").ok();
    fleet.await_healthy(SERVICE, "True", "Healthy");
    assert_eq!(fleet.helm_runs(), ["install web"]);
}

#[test]
fn a_soak_fails_as_soon_as_its_cluster_turns_unhealthy() {
    let fleet = Fleet::new().of(2);
    let serve = |message: &str, soak: &str| {
        let rollout = json!({"waves": waves(json!({"soak": soak}), json!({})), "onFailure": "Revert"});
        fleet.serve(json!([fleet.web(json!({"values": {"message": message}}))]), json!({"rollout": rollout}));
    };
    serve("good", "0s");
    fleet.await_ready(SERVICE);
    serve("bad", "1h");
    fleet.await_reason(SERVICE, "Soaking");
    WORKLOAD.kubelet().hold_unhealthy(&fleet.namespace, "c00");
    assert_mentions(
        &fleet.await_reason(SERVICE, "RolloutReverted"),
        &["revision 2", "failed on c00: Unhealthy: web: Deployment"],
    );
    fleet.await_message("c00", "good");
    assert_eq!(fleet.history("c01").len(), 1);
}

#[test]
fn a_custom_resource_is_judged_by_its_health_check_or_else_by_its_ready_condition() {
    let fleet = Fleet::new();
    let check = json!({"apiVersion": "lab.example.com/v1", "kind": "Widget", "current": "status.phase == 'Up'", "failed": "status.phase == 'Broken'"});
    let checked = |check: &Value| with(fleet.widget("checked"), json!({"healthChecks": [check]}));
    fleet.addon("a", json!([checked(&check), fleet.widget("plain")]));
    assert_mentions(&fleet.await_reason("cad/a", "AwaitingHealth"), &["Widget", "the field phase"]);
    fleet.set_widget_status("checked", json!({"phase": "Broken"}));
    assert_mentions(&fleet.await_reason("cad/a", "Unhealthy"), &["'Broken'` is true"]);
    fleet.set_widget_status("checked", json!({"phase": "Up"}));
    fleet.await_ready("cad/a");
    fleet.await_healthy("cad/a", "True", "Healthy");

    fleet.set_widget_status("plain", json!({"conditions": [{"type": "Ready", "status": "False", "reason": "Jammed"}]}));
    assert_mentions(&fleet.await_healthy("cad/a", "False", "Unhealthy"), &["plain: Widget", "Ready is False: Jammed"]);
    fleet.set_widget_status("plain", json!({"conditions": [{"type": "Ready", "status": "True"}]}));
    fleet.await_healthy("cad/a", "True", "Healthy");
    fleet.set_widget_status("checked", json!({"phase": "Down"}));
    assert_mentions(&fleet.await_healthy("cad/a", "False", "Unhealthy"), &["checked: Widget", "is false"]);

    let spec =
        json!({"clusterRef": {"name": "one"}, "components": [checked(&with(check, json!({"current": "self.ready"})))]});
    assert_mentions(&fleet.apply_object("cad/b", json!({"spec": spec})).text(), &["healthChecks[0].current", "status"]);
}

#[test]
fn a_charts_tests_are_part_of_each_change_and_of_nothing_else() {
    let fleet = Fleet::new();
    let test = HOOK.1.replace("post-install,post-upgrade", "test");
    let chart =
        with(fleet.chart("1.0.0", &[("templates/test.yaml", &test)]), json!({"test": true, "onFailure": "Rollback"}));
    let deploy =
        |values: Value| fleet.addon("a", json!([fleet.helm("web", with(chart.clone(), json!({"values": values})))]));
    deploy(json!({"message": "good"}));
    fleet.await_ready("cad/a");
    fleet.delete_and_await_return("deploy/web");
    assert_eq!(fleet.helm_runs(), ["install web", "test web"]);

    deploy(json!({"message": "bad", "hook": "broken"}));
    assert_mentions(&fleet.await_reason("cad/a", "RolledBack"), &["hook", "failed"]);
    assert_eq!(fleet.message("web"), "good");
    assert_eq!(fleet.helm_runs()[2..], ["upgrade web", "test web", "rollback web"]);
}

#[test]
fn a_hook_is_named_while_it_hangs_and_the_grid_shows_where_the_change_leads() {
    let fleet = Fleet::new();
    let [old, new] =
        [("1.0.0", &[][..]), ("2.0.0", &[HOOK])].map(|(version, files)| fleet.helm("web", fleet.chart(version, files)));
    fleet.service("edge", json!([old]));
    fleet.await_ready(SERVICE);
    WORKLOAD.kubelet().hold_unhealthy(&fleet.namespace, "hook");
    fleet.service("edge", json!([new]));
    fleet.await_status("cad/edge.one", "the hook", |status| {
        status["components"][0]["message"].as_str()?.contains("waits for the hook Job hook (post-").then_some(())
    });
    assert_mentions(&fleet.outfitter("status").ok(), &["1.0.0 -> 2.0.0 Applying"]);
    WORKLOAD.kubelet().release(&fleet.namespace, "hook");
    fleet.await_event_saying("Upgraded", &["web: upgraded from 1.0.0 to 2.0.0, in revision 2, by admin"]);
}
