//! Stages and wait conditions, on a cluster that has no hooks.

use serde_json::{Value, json};

use super::fleet::{Fleet, WORKLOAD, assert_mentions, with};

fn staged(fleet: &Fleet, components: Value, stages: Value) {
    fleet.apply("cad/a", json!({"clusterRef": {"name": "one"}, "components": components, "stages": stages}));
}

#[test]
pub(super) fn a_first_install_takes_its_stages_in_order_and_waits_for_a_condition() {
    let fleet = Fleet::new();
    let components = ["unstaged", "third", "second", "first"].map(|name| fleet.helm(name, json!({})));
    let stages = json!([{"component": "first"}, {"component": "second", "waitForPreCondition": fleet.gate("gate")}, {"component": "third"}]);
    staged(&fleet, json!(components), json!({"AfterControlPlaneInitialized": stages}));

    let waiting = ["Ready", "WaitingForPreCondition", "Pending"];
    fleet.await_stages("cad/a", &waiting, "ConfigMap");
    fleet.set_gate("gate", "shut");
    fleet.await_stages("cad/a", &waiting, "gate.data.state");
    fleet.await_component("cad/a", "unstaged", "WaitingForStage");
    assert_eq!(fleet.helm_runs(), ["install first"]);

    fleet.set_gate("gate", "open");
    fleet.await_ready("cad/a");
    assert_eq!(fleet.helm_runs(), ["install first", "install second", "install third", "install unstaged"]);
}

#[test]
fn a_new_version_runs_the_upgrade_stages_by_itself_and_a_failed_stage_stops_them() {
    let fleet = Fleet::new();
    let stages = json!({"BeforeClusterUpgrade": [{"component": "b", "waitForPostCondition": fleet.gate("gate")}, {"component": "a"}]});
    let old = ["a", "b", "old"].map(|name| fleet.helm(name, json!({"chart": {"version": "1.x"}})));
    staged(&fleet, json!(old), stages.clone());
    fleet.await_ready("cad/a");

    let working = fleet.chart("2.0.0", &[]);
    let broken = fleet.chart("2.0.1", &[("templates/broken.yaml", "{{ fail \"no good\" }}")]);
    staged(&fleet, json!([fleet.helm("a", working.clone()), fleet.helm("b", broken)]), stages.clone());
    fleet.await_stages("cad/a", &["Failed", "Pending"], "no good");

    staged(&fleet, json!([fleet.helm("a", working.clone()), fleet.helm("b", working)]), stages);
    fleet.await_stages("cad/a", &["WaitingForPostCondition", "Pending"], "gate");
    assert_eq!(["a", "b", "old"].map(|release| fleet.history(release).len()), [1, 2, 1]);

    fleet.set_gate("gate", "open");
    fleet.await_ready("cad/a");
    assert_eq!(["a", "b", "old"].map(|release| fleet.history(release).len()), [2, 2, 0]);
}

#[test]
fn a_component_waits_before_and_after_it_is_installed() {
    let fleet = Fleet::new();
    WORKLOAD.create_namespace(&fleet.namespace);
    let conditions = json!({"waitForPreCondition": fleet.gate("before"), "waitForPostCondition": fleet.gate("after")});
    fleet.addon("a", json!([with(fleet.helm("web", json!({})), conditions)]));
    fleet.await_component("cad/a", "web", "WaitingForPreCondition");
    assert_eq!(fleet.helm_runs(), [""; 0]);
    fleet.set_gate("before", "open");
    fleet.await_component("cad/a", "web", "WaitingForPostCondition");
    fleet.set_gate("after", "open");
    fleet.await_ready("cad/a");
    assert_eq!(fleet.helm_runs(), ["install web"]);
}

#[test]
fn an_expression_that_cannot_work_is_refused() {
    let fleet = Fleet::new();
    let nested = "gate.a.all(x, gate.a.all(y, gate.a.all(z, x == z)))";
    for expression in ["gate.data ==", "stranger.data == 1", nested] {
        let condition = json!({"waitForPreCondition": with(fleet.gate("gate"), json!({"expression": expression}))});
        let spec =
            json!({"clusterRef": {"name": "one"}, "components": [with(fleet.helm("web", json!({})), condition)]});
        let reply = fleet.apply_object("cad/a", json!({"spec": spec}));
        assert_eq!(reply.code, 422, "{expression}");
        assert_mentions(&reply.text(), &["spec.components[0].waitForPreCondition.expression"]);
    }
}

#[test]
fn an_annotation_announces_an_upgrade_and_can_be_withdrawn() {
    let fleet = Fleet::new();
    let change =
        json!({"kubernetesVersion": ">=1.99", "components": [{"name": "web", "helm": {"values": {"message": "new"}}}]});
    let components = json!([fleet.helm("web", json!({"values": {"message": "old"}}))]);
    let stages = json!({"BeforeClusterUpgrade": [{"component": "web", "waitForPreCondition": fleet.gate("gate")}]});
    fleet.apply(
        "cad/a",
        json!({"clusterRef": {"name": "one"}, "components": components, "overrides": [change], "stages": stages}),
    );
    fleet.await_ready("cad/a");

    let announce = |version: Value| {
        fleet.patch("mcl/one", json!({"metadata": {"annotations": {"outfitter.dev/upgrade-to": version}}}))
    };
    let await_upgrade = |expected: Value| {
        fleet.await_status("mcl/one", "the upgrade", |status| {
            (json!([status["upgrade"]["step"], status["upgrade"]["heldBy"]]) == expected).then_some(())
        })
    };
    announce("1.99.0".into());
    await_upgrade(json!(["BeforeClusterUpgrade", ["a"]]));
    assert_eq!(fleet.message("web"), "old");
    fleet.set_gate("gate", "open");
    await_upgrade(json!(["BeforeClusterUpgrade", null]));
    assert_eq!(fleet.message("web"), "new");
    announce(Value::Null);
    await_upgrade(json!([null, null]));
    fleet.await_message("web", "old");
}
