//! ServiceRevisions, and the commands that read and pin them.

use outfitter_lab::Scratch;

use super::*;

impl Fleet {
    /// Each revision as `<number> <outcome> <cause> <clusters>`.
    fn await_revisions(&self, expected: &[&str]) {
        eventually(&format!("the history {expected:?}"), || {
            let history: Vec<Value> = serde_json::from_str(&self.outfitter("history edge -o json").ok()).unwrap();
            let line = |it: &Value| {
                format!("{} {} {} {}", it["number"], text(&it["outcome"]), text(&it["cause"]), it["clusters"])
            };
            Some(Vec::from_iter(history.iter().map(line)))
                .filter(|found| found != expected)
                .map_or(Ok(()), |found| Err(format!("{found:?}")))
        });
    }
}

#[test]
fn a_rollout_reads_as_a_story_and_is_rolled_back_past_its_gates() {
    let fleet = Fleet::alone(&[]).of(2);
    let values = |message: &str, image: &str| format!("replicas: 1\nimage: {image}\nmessage: {message}");
    let charts = [("1.0.0", "a:1"), ("2.0.0", "a:2"), ("3.0.0", "a:broken")]
        .map(|(version, image)| fleet.chart(version, &[("values.yaml", &values(&format!("v{version}"), image))]));
    let spec = |index: usize, is_manual: bool| {
        let rollout = json!({"waves": waves(json!({}), json!({"manual": is_manual})), "onFailure": "Revert"});
        json!({"clusterSelector": {"matchLabels": {"env": "prod"}}, "rollout": rollout, "components": [with(fleet.web(charts[index].clone()), json!({"timeout": "8s"}))]})
    };
    let says = || ["c00", "c01"].map(|name| fleet.message(name));
    fleet.apply(SERVICE, spec(0, false));
    fleet.await_ready(SERVICE);

    assert_mentions(
        &fleet.plan(spec(1, true), "--summary").stdout,
        &["Wave canary: c00", "Wave main, after approval: c01"],
    );
    fleet.apply(SERVICE, spec(1, true));
    fleet.await_reason(SERVICE, "WaitingForApproval");
    let status = fleet.outfitter("status").ok().split_whitespace().collect::<Vec<_>>().join(" ");
    assert_mentions(
        &status,
        &["revision 2 is ready on 1 of 2 clusters", "c00 canary 2.0.0 Ready", "c01 (revision 1) main 1.0.0 Ready"],
    );
    eventually("the newest version", || {
        let found: Value = serde_json::from_str(&fleet.outfitter("versions -o json").ok()).unwrap();
        let on = |cluster: &str| [format!("{}/{cluster}", fleet.namespace)];
        assert_eq!(
            found[0]["versions"],
            json!([{"version": "2.0.0", "clusters": on("c00")}, {"version": "1.0.0", "clusters": on("c01")}])
        );
        (found[0]["newest"] == "3.0.0").then_some(()).ok_or(found.to_string())
    });
    assert_mentions(
        &fleet.outfitter("approve edge --yes").ok(),
        &["the wave main of revision 2 (web 1.0.0 -> 2.0.0)", "on c01"],
    );
    fleet.await_ready(SERVICE);
    fleet.await_event_saying("RolloutStarted", &["revision 2 (web 1.0.0 -> 2.0.0): Edited, by admin"]);
    fleet.await_event_saying("Approved", &["the wave main of revision 2", "by admin"]);
    fleet.await_event_saying("WaveStarted", &["the wave main of revision 2", "on c01"]);

    fleet.apply(SERVICE, spec(2, true));
    assert_mentions(
        &fleet.await_reason(SERVICE, "RolloutReverted"),
        &["revision 3 (web 2.0.0 -> 3.0.0) was reverted to revision 2"],
    );
    fleet.await_event_saying("Reverted", &["web: reverted from 3.0.0 to 2.0.0, in revision 2"]);
    fleet.await_revisions(&["1 Complete Created 0", "2 Complete Edited 2", "3 Reverted Edited 0"]);
    assert_mentions(&fleet.outfitter("history edge --diff 2 3").ok(), &["@@", "\n-", "2.0.0", "\n+", "3.0.0"]);
    let kubectl = |arguments: &str| fleet.hub.plane.kubectl(&format!("{arguments} -n {}", fleet.namespace));
    assert_mentions(&kubectl("get srev").ok(), &["edge.0003", "Reverted", "admin", "web 2.0.0 -> 3.0.0"]);

    let asked = fleet.outfitter("rollback edge --to 1").run();
    assert_mentions(&asked.stdout, &["Upgrade web 2.0.0 -> 1.0.0 on c00", "+  message: ", "Wave main: c01"]);
    assert_mentions(&asked.stderr, &["nothing was changed"]);
    assert_mentions(
        &fleet.outfitter("rollback edge --to 1 --keep-gates").run().stdout,
        &["Wave main, after approval: c01"],
    );
    fleet.outfitter("rollback edge --to 1 --yes").ok();
    fleet.outfitter("wait edge").ok();
    assert_eq!(says(), ["v1.0.0"; 2]);
    fleet.await_event_saying("Reverted", &["web: rolled back from 2.0.0 to 1.0.0, in revision 1, by admin"]);
    assert_mentions(&kubectl("get msvc").ok(), &["1 (pinned)", "Pinned"]);
    assert_mentions(&fleet.outfitter("status").ok(), &["pinned to revision 1 by admin"]);

    fleet.hub.server.kill();
    fleet.hub.server.restart();
    let edit = eventually("the hub", || {
        Some(fleet.apply_object(SERVICE, json!({"spec": spec(1, false)})))
            .filter(|it| it.code == 200)
            .ok_or(String::new())
    });
    assert_mentions(edit.header("warning").unwrap(), &["pinned to revision 1"]);
    assert_mentions(&fleet.await_reason(SERVICE, "Pinned"), &["a later change waits"]);
    fleet.outfitter("wait edge").fails();
    assert_eq!(says(), ["v1.0.0"; 2]);
    fleet.outfitter("rollback edge --release --yes").ok();
    fleet.outfitter("wait edge").ok();
    assert_eq!(says(), ["v2.0.0"; 2]);
    fleet.await_revisions(&[
        "1 Complete Created 0",
        "2 Complete Edited 0",
        "3 Reverted Edited 0",
        "4 Complete Edited 2",
    ]);
}

#[test]
fn a_rollback_meets_the_guard_needs_the_old_secret_and_the_right_to_it() {
    let fleet = Fleet::new();
    let web = fleet.helm("web", json!({"valuesFrom": [{"kind": "Secret", "name": "values"}]}));
    let serve = |components: Value| {
        fleet.apply(SERVICE, json!({"clusterSelector": {}, "components": components, "removalLimit": 0}));
        fleet.await_ready(SERVICE);
    };
    fleet.secret("values", json!({"values.yaml": "message: first"}));
    serve(json!([web]));
    fleet.secret("values", json!({"values.yaml": "message: second"}));
    fleet.await_revisions(&["1 Complete Created 0", "2 Complete NewValues 1"]);
    assert_mentions(
        &fleet.outfitter("rollback edge --yes").fails(),
        &["revision 1 needs the Secret \"values\" as it was then"],
    );
    for (pin, why) in [("1", "needs the Secret"), ("nine", "no such revision")] {
        fleet.patch(SERVICE, json!({"metadata": {"annotations": {"outfitter.dev/pin-revision": pin}}}));
        fleet.await_status(SERVICE, why, |status| status["conditions"].to_string().contains(why).then_some(()));
    }
    assert_eq!(fleet.message("web"), "second");
    fleet.outfitter("rollback edge --release --yes").ok();

    serve(json!([fleet.helm("web", json!({})), fleet.object("extra", map("extra"))]));
    let (home, plane) = (Scratch::new("bob"), &fleet.hub.plane);
    plane
        .kubectl(&format!("create rolebinding bob --clusterrole outfitter:edit --user bob -n {}", fleet.namespace))
        .ok();
    let pin = format!("annotate msvc/edge outfitter.dev/pin-revision=2 -n {} --kubeconfig", fleet.namespace);
    let as_bob = || plane.kubectl(&pin).arg(home.write("config", plane.kubeconfig_with_token("bob"))).fails();
    until("bob to be refused for the Secret", || as_bob().contains("needs a right that you lack"));

    assert_mentions(&fleet.outfitter("rollback edge --yes").ok(), &["pinned to revision 2", "Remove extra"]);
    fleet.await_reason(SERVICE, "RemovalHeld");
    assert_eq!(fleet.message("extra"), "extra");
    fleet.outfitter("approve edge --yes").ok();
    fleet.await_reason(SERVICE, "Pinned");
    assert_eq!((fleet.message("web"), fleet.live("cm/extra")), ("second".into(), Value::Null));
    fleet.await_event_saying("Approved", &["removing extra on one, by admin"]);
}

#[test]
fn records_are_outfitters_alone_and_go_when_they_are_old_or_their_service_does() {
    let fleet = Fleet::new();
    let large = String::from_iter((0..12_000).map(|index| outfitter_plan::short_hash(index.to_string(), 64)));
    for says in ["1", "2", "3", &large] {
        let spec = json!({"clusterSelector": {}, "rollout": {}, "revisionHistoryLimit": 2, "components": [fleet.object("note", map(says))]});
        fleet.apply(SERVICE, spec);
        fleet.await_ready(SERVICE);
    }
    fleet.await_revisions(&["3 Complete Edited 0", "4 Complete Edited 1"]);
    assert!(fleet.get(SERVICE)["status"].to_string().len() < 4096);

    let (api, path) = (fleet.hub.plane.api(), fleet.path("srev/edge.0003"));
    let copy = json!({"spec": fleet.get("srev/edge.0003")["spec"]});
    for reply in [
        api.merge(&path, &json!({"spec": {"by": "another"}})),
        api.merge(&format!("{path}/status"), &json!({"status": {"outcome": "Failed"}})),
        fleet.apply_object("srev/edge.0009", copy),
    ] {
        assert_mentions(&reply.text(), &["only the server writes"]);
    }
    fleet.delete(SERVICE);
    fleet.await_gone(SERVICE);
    assert_eq!(fleet.names("srev"), [""; 0]);
}
