//! What stops a revision: a cluster that it cuts off, a slow start, and the gates of waves.

use outfitter_lab::{Line, Relay};

use super::*;

/// Gives each cluster a line of its own.
fn relays(fleet: &Fleet, count: usize) -> Vec<Relay> {
    let relay = |index| {
        let (relay, secret) = (Relay::to(WORKLOAD.port()), format!("line-{index}"));
        fleet.secret(
            &secret,
            json!({"value": WORKLOAD.kubeconfig_text().replace(&WORKLOAD.url(), &relay.url("https"))}),
        );
        fleet.join(index, &secret);
        fleet.await_reason(&format!("mcl/c{index:02}"), "Connected");
        relay
    };
    (0..count).map(relay).collect()
}

/// A change of `message` makes new pods.
fn web(fleet: &Fleet, message: &str) -> Value {
    json!([fleet.web(json!({"values": {"message": message, "image": message}}))])
}

fn waves(canary: &str, main: &str) -> Value {
    let wave = |name: &str, ring: &str| json!({"name": name, "selector": {"matchLabels": {"ring": ring}}});
    json!({"rollout": {"waves": [wave("canary", canary), with(wave("main", main), json!({"manual": true}))]}})
}

#[test]
fn a_revision_after_which_its_cluster_stops_answering_reaches_no_other() {
    let (fleet, rollout) = (Fleet::new(), json!({"rollout": {"maxConcurrent": 1, "maxFailures": 0}}));
    let lines = relays(&fleet, 5);
    fleet.serve(web(&fleet, "old"), rollout.clone());
    fleet.await_ready(SERVICE);

    WORKLOAD.kubelet().hold_unhealthy(&fleet.namespace, "c00");
    fleet.serve(web(&fleet, "new"), rollout);
    fleet.await_message("c00", "new");
    lines[0].set(Line::Cut);
    fleet.await_reason("cad/edge.c00", "LostAfterChange");
    fleet.await_reason("mcl/c00", "Unreachable");
    assert_mentions(&fleet.await_reason(SERVICE, "RolloutHalted"), &["failed on c00"]);
    assert_mentions(&fleet.outfitter("wait edge").run().stdout, &["RolloutHalted"]);
    assert_eq!(fleet.all_say("message"), ["new", "old", "old", "old", "old"]);

    WORKLOAD.kubelet().release(&fleet.namespace, "c00");
    lines[0].set(Line::Open);
    fleet.await_ready(SERVICE);
}

#[test]
fn a_change_is_proved_on_a_new_connection_even_without_wait() {
    let fleet = Fleet::new();
    let lines = relays(&fleet, 5);
    WORKLOAD.create_namespace(&fleet.namespace);
    let serve = |says| fleet.serve(json!([with(fleet.note(says), json!({"wait": false}))]), json!({}));
    serve("1");
    fleet.await_ready(SERVICE);

    lines.iter().for_each(|line| line.set(Line::Full));
    serve("2");
    (0..3).for_each(|index| drop(fleet.await_reason(&format!("cad/edge.c0{index}"), "LostAfterChange")));
    fleet.await_status(SERVICE, "three failures", |status| (status["clusters"]["failed"] == 3).then_some(()));
    assert_eq!(fleet.all_say("says"), ["2", "2", "2", "1", "1"]);
}

#[test]
fn a_canary_that_stops_answering_within_its_soak_has_failed() {
    let fleet = Fleet::new();
    let lines = relays(&fleet, 2);
    WORKLOAD.create_namespace(&fleet.namespace);
    let wave = json!({"name": "canary", "selector": {"matchLabels": {"ring": "canary"}}, "soak": "1h"});
    fleet.serve(json!([fleet.note("1")]), json!({"rollout": {"waves": [wave]}}));
    fleet.await_reason(SERVICE, "Soaking");
    lines[0].set(Line::Cut);
    assert_mentions(&fleet.await_reason(SERVICE, "RolloutHalted"), &["failed on c00", "LostAfterChange"]);
}

#[test]
fn a_revision_starts_on_three_clusters_unless_max_concurrent_says_all() {
    let fleet = Fleet::new().of(5);
    let hold = |index| WORKLOAD.kubelet().hold_unhealthy(&fleet.namespace, &format!("c0{index}"));
    (0..5).for_each(hold);
    fleet.serve(web(&fleet, "slow"), json!({}));
    fleet.await_all("message", &["slow"; 3]);
    assert_eq!(fleet.names("cad").len(), 3);
    WORKLOAD.kubelet().release(&fleet.namespace, "c01");
    fleet.await_all("message", &["slow"; 5]);

    hold(1);
    fleet.serve(web(&fleet, "fast"), json!({"rollout": {"maxConcurrent": "100%"}}));
    fleet.await_all("message", &["fast"; 5]);
}

#[test]
fn new_values_and_new_versions_start_as_slowly_without_a_rollout() {
    let fleet = Fleet::new().of(4);
    let values =
        |values: Value| fleet.apply_object("cm/values", json!({"data": {"values.yaml": values.to_string()}})).ok();
    let check = ("templates/check.yaml", "{{ if .Values.bad }}{{ fail \"no good\" }}{{ end }}");
    let sources = json!({"chart": {"version": "1.x"}, "valuesFrom": [{"kind": "ConfigMap", "name": "values"}]});
    values(json!({}));
    fleet.serve(json!([fleet.web(with(fleet.chart("1.0.0", &[check]), sources))]), json!({}));
    fleet.await_ready(SERVICE);
    let await_three_failures = || {
        fleet.await_status(SERVICE, "three failures", |status| (status["clusters"]["failed"] == 3).then_some(()));
        assert_eq!(fleet.get(SERVICE)["status"]["clusters"]["updated"], 3);
    };

    values(json!({"bad": true}));
    await_three_failures();
    values(json!({}));
    fleet.await_ready(SERVICE);
    fleet.chart("1.1.0", &[("templates/broken.yaml", "{{ fail \"no good\" }}")]);
    fleet.reconcile_now(SERVICE);
    await_three_failures();
    assert_eq!(fleet.await_component("cad/edge.c03", "web", "Installed")["version"], "1.0.0");
}

#[test]
fn waves_that_select_nothing_are_warned_of_and_their_gate_holds() {
    let fleet = with_notes(Fleet::new(), 3, json!({}));
    let spec = Fleet::service_spec(json!([fleet.note("2")]), waves("canry", "mian"));
    assert_mentions(&fleet.plan(spec.clone(), "").stdout, &["the wave canary selects no cluster"]);
    let written = fleet.apply_object(SERVICE, json!({"spec": spec}));
    assert_mentions(written.header("warning").unwrap(), &["the wave canary selects no cluster"]);
    assert_eq!(fleet.await_reason(SERVICE, "WaitingForApproval"), "wave rest: waiting for approval");
    assert_eq!(fleet.all_say("says"), ["1"; 3]);
    fleet.outfitter("approve --yes").ok();
    fleet.await_all("says", &["2"; 3]);
}

#[test]
fn an_approved_wave_does_not_start_while_the_canary_is_unhealthy() {
    let fleet = Fleet::new().of(2);
    let components = json!([with(fleet.web(json!({})), json!({"timeout": "3s"}))]);
    fleet.serve(components, waves("canary", "main"));
    fleet.await_reason(SERVICE, "WaitingForApproval");
    WORKLOAD.kubelet().hold_unhealthy(&fleet.namespace, "c00");
    fleet.patch_live("deploy/c00", json!({"spec": {"minReadySeconds": 1}}));

    fleet.outfitter("approve --yes").ok();
    assert_mentions(&fleet.await_reason(SERVICE, "RolloutHalted"), &["failed on c00", "Deployment"]);
    assert_eq!(fleet.all_say("message"), ["hello"]);
    WORKLOAD.kubelet().release(&fleet.namespace, "c00");
    fleet.await_ready(SERVICE);
}
