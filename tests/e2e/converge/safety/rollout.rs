use outfitter_lab::refused_url;

use super::*;

#[test]
fn a_bad_version_fails_on_the_canary_reaches_no_other_cluster_and_is_reverted() {
    let fleet = Fleet::new().of(20);
    let rollout = canary_first(json!({"onFailure": "Revert"}));
    fleet.chart("1.0.0", &[]);
    fleet.serve(json!([fleet.web(json!({"chart": {"name": fleet.namespace, "version": "1.x"}}))]), rollout);
    fleet.outfitter("wait edge").ok();
    let generations = || {
        (1..20)
            .map(|index| fleet.get(&format!("cad/edge.c{index:02}"))["metadata"]["generation"].clone())
            .collect::<Vec<_>>()
    };
    let (before, spec) = (generations(), fleet.get(SERVICE)["spec"].clone());

    // The range takes it up, with no edit.
    fleet.chart("1.1.0", &[("templates/broken.yaml", "{{ fail \"no good\" }}")]);
    let reverted = || fleet.get(SERVICE)["status"]["rollout"]["phase"] == "Reverted";
    eventually("the new version to be noticed", || {
        if fleet.get(SERVICE)["status"]["rollout"]["revision"]["versions"][0]["version"] == "1.1.0" {
            return Ok(());
        }
        fleet.reconcile_now(SERVICE);
        Err("not yet".into())
    });
    until("the revert", reverted);
    assert_mentions(&fleet.await_reason(SERVICE, "RolloutReverted"), &["wave canary: failed on c00", "no good"]);
    until("the canary to be back", || {
        fleet.get("cad/edge.c00")["spec"]["revision"]["versions"][0]["version"] == "1.0.0"
    });
    fleet.await_ready("cad/edge.c00");
    assert_eq!((generations(), &fleet.get(SERVICE)["spec"]), (before, &spec));
    assert!(fleet.helm_runs()[20..].iter().all(|run| run == "upgrade c00"), "{:?}", fleet.helm_runs());
    assert_mentions(&fleet.outfitter("wait edge").run().stdout, &["RolloutReverted"]);

    fleet.join(20, "shared");
    assert_eq!(fleet.await_component("cad/edge.c20", "web", "Installed")["version"], "1.0.0");
}

#[test]
fn a_dead_cluster_does_not_stall_a_rollout_and_catches_up_when_it_is_back() {
    let rollout = canary_first(json!({"maxConcurrent": "25%"}));
    let fleet = with_notes(Fleet::new(), 20, rollout.clone());
    fleet.secret("dead", json!({"value": WORKLOAD.kubeconfig_text().replace(&WORKLOAD.url(), &refused_url())}));
    fleet.join(1, "dead");
    fleet.await_reason("mcl/c01", "Unreachable");
    fleet.serve(json!([fleet.note("2")]), rollout);
    assert_mentions(&fleet.outfitter("wait edge").ok(), &["19 of 20 ready, 1 deferred"]);
    assert_eq!(fleet.all_say("says").iter().filter(|says| *says == "2").count(), 19);
    fleet.join(1, "shared");
    fleet.await_all("says", &["2"; 20]);
}

#[test]
fn a_manual_wave_waits_for_approval_no_more_than_max_concurrent_change_and_a_new_edit_starts_over() {
    let fleet = with_notes(Fleet::new(), 4, json!({}));
    let waves = json!([{"name": "canary", "selector": {"matchLabels": {"ring": "canary"}}}, {"name": "main", "selector": {}, "manual": true}]);
    let roll_out = |says: &str| {
        let gated = |ring: &str, condition: &str| json!({"clusterSelector": {"matchLabels": {"ring": ring}}, "components": [{"name": "note", condition: fleet.gate("gate")}]});
        // The canary's check before the next wave does not ask for its pre-condition again.
        let overrides = [gated("canary", "waitForPreCondition"), gated("main", "waitForPostCondition")];
        fleet.serve(
            json!([fleet.note(says)]),
            json!({"overrides": overrides, "rollout": {"waves": waves, "maxConcurrent": 2}}),
        );
        assert_eq!(fleet.await_reason(SERVICE, "WaitingForApproval"), "wave main: waiting for approval");
    };
    fleet.set_gate("gate", "open");
    roll_out("2");
    assert_eq!(fleet.all_say("says"), ["2", "1", "1", "1"]);
    assert_mentions(&fleet.outfitter("wait edge").fails(), &["cannot go on by itself"]);
    let outdated = fleet.get(SERVICE)["status"]["rollout"]["token"].clone();
    roll_out("3");
    assert_mentions(
        &fleet.outfitter(&format!("approve --token {}", text(&outdated))).fails(),
        &["nothing is held with the token"],
    );

    fleet.set_gate("gate", "shut");
    assert_mentions(&fleet.outfitter("approve --yes").ok(), &["start the wave main"]);
    fleet.await_status(SERVICE, "two more updated", |status| (status["clusters"]["updated"] == 3).then_some(()));
    fleet.await_all("says", &["3", "3", "3", "1"]);
    fleet.set_gate("gate", "open");
    fleet.await_ready(SERVICE);
    assert_eq!(fleet.all_say("says"), ["3"; 4]);
}

#[test]
fn a_canary_that_breaks_during_its_soak_halts_the_rollout_until_it_recovers() {
    let fleet = Fleet::new().of(2);
    let roll_out = |message: &str, soak: &str| {
        let wave = json!({"name": "canary", "selector": {"matchLabels": {"ring": "canary"}}, "soak": soak});
        fleet.serve(
            json!([with(fleet.web(json!({"values": {"message": message}})), json!({"timeout": "2s"}))]),
            json!({"rollout": {"waves": [wave]}}),
        );
    };
    roll_out("old", "0s");
    fleet.await_ready(SERVICE);
    roll_out("new", "1h");
    assert_mentions(&fleet.await_reason(SERVICE, "Soaking"), &["wave canary: soaking until"]);
    WORKLOAD.kubelet().hold_unhealthy(&fleet.namespace, "c00");
    fleet.patch_live("deploy/c00", json!({"spec": {"minReadySeconds": 1}}));
    roll_out("new", "1s");
    assert_mentions(&fleet.await_reason(SERVICE, "RolloutHalted"), &["failed on c00", "Deployment"]);
    assert_eq!(fleet.all_say("message"), ["new", "old"]);
    WORKLOAD.kubelet().release(&fleet.namespace, "c00");
    fleet.await_ready(SERVICE);
    assert_eq!(fleet.history("c00").len(), 2);
}

#[test]
fn values_go_wave_by_wave_and_only_those_of_a_config_map_can_be_reverted() {
    let fleet = Fleet::new().of(2);
    let chart = fleet.chart(
        "1.0.0",
        &[("templates/check.yaml", "{{ if hasPrefix \"bad\" .Values.message }}{{ fail \"no good\" }}{{ end }}")],
    );
    let sources =
        json!({"valuesFrom": [{"kind": "ConfigMap", "name": "public"}, {"kind": "Secret", "name": "private"}]});
    let public = |message: &str| {
        fleet.apply_object("cm/public", json!({"data": {"values.yaml": format!("message: {message}")}})).ok()
    };
    public("first");
    fleet.secret("private", json!({"values.yaml": "{}"}));
    fleet.serve(json!([fleet.web(with(chart, sources))]), canary_first(json!({"onFailure": "Revert"})));
    fleet.await_ready(SERVICE);

    public("bad");
    fleet.await_reason(SERVICE, "RolloutReverted");
    public("second");
    fleet.await_all("message", &["second"; 2]);
    fleet.await_ready(SERVICE);

    fleet.secret("private", json!({"values.yaml": "message: bad-secret"}));
    assert_mentions(&fleet.await_reason(SERVICE, "RolloutHalted"), &["cannot be reverted"]);
    assert_eq!(fleet.helm_runs().iter().filter(|run| run.ends_with("c01")).count(), 2);
    assert!(!format!("{}{}", fleet.get(SERVICE), fleet.get("cad/edge.c00")).contains("bad-secret"));
}
