//! A backup that is older than what the clusters have.

use outfitter_lab::Scratch;

use super::*;

#[test]
fn an_old_backup_changes_no_cluster_with_or_without_suspend() {
    let (fleet, files) = (Fleet::empty(Hub::start(&[])).of(3), Scratch::new("backup"));
    let (plane, server, file) = (&fleet.hub.plane, &fleet.hub.server, files.path().join("backup"));
    let waves = json!([{"name": "canary", "selector": {"matchLabels": {"ring": "canary"}}}, {"name": "main", "selector": {}, "manual": true}]);
    let serve =
        |version| fleet.serve(json!([fleet.web(fleet.chart(version, &[]))]), json!({"rollout": {"waves": waves}}));
    let roll_out = |version| {
        serve(version);
        fleet.await_reason(SERVICE, "WaitingForApproval");
        fleet.outfitter("approve edge --yes").ok();
        fleet.await_ready(SERVICE);
    };
    roll_out("1.0.0");
    fleet.apply("msvc/gone", Fleet::service_spec(json!([fleet.note("1")]), json!({})));
    fleet.apply("cad/own", json!({"clusterRef": {"name": "c00"}, "components": [fleet.helm("own", json!({}))]}));
    ["msvc/gone", "cad/own"].iter().for_each(|object| fleet.await_ready(object));
    plane.run(crate::binary(), "backup -o").arg(&file).ok();

    roll_out("1.1.0");
    for object in ["msvc/gone", "cad/own"] {
        fleet.delete(object);
        fleet.await_gone(object);
    }
    let runs = fleet.helm_runs();

    for flag in ["", "--suspend"] {
        server.kill();
        std::fs::remove_dir_all(server.data_dir()).unwrap();
        plane
            .run(crate::binary(), &format!("restore {flag} -f"))
            .arg(&file)
            .arg("--data-dir")
            .arg(server.data_dir())
            .ok();
        server.restart();
        if !flag.is_empty() {
            fleet.resume_after_restore();
        }
        for object in [SERVICE, "msvc/gone", "cad/own"] {
            assert_mentions(&fleet.await_reason(object, "Restored"), &["backup", "outfitter approve"]);
        }
        for child in ["edge.c00", "edge.c01", "edge.c02", "gone.c00", "gone.c01", "gone.c02"] {
            fleet.await_reason(&format!("cad/{child}"), "WaitingForRollout");
        }
        // What is in Git is applied again, and needs no approval, since every cluster has it.
        serve("1.1.0");
        fleet.await_ready(SERVICE);
        assert_eq!((&fleet.helm_runs(), fleet.all_say("says").len()), (&runs, 0));
    }

    fleet.outfitter("approve gone --yes").ok();
    fleet.await_all("says", &["1"; 3]);
    fleet.outfitter("approve cad/own --yes").ok();
    fleet.await_message("own", "hello");
}
