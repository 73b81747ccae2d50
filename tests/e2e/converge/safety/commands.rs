use mlua::LuaSerdeExt;
use outfitter_lab::{Command, Scratch, tools};

use super::*;

#[test]
fn status_shows_a_grid_and_then_each_problem_with_the_next_step() {
    let fleet = Fleet::new().of(2);
    let broken = json!({"clusterSelector": {"matchLabels": {"ring": "main"}}, "components": [{"name": "web", "helm": {"chart": {"version": "9.9.9"}}}]});
    WORKLOAD.create_namespace(&fleet.namespace);
    fleet.serve(json!([fleet.web(json!({})), fleet.note("1")]), json!({"overrides": [broken]}));
    let watching = fleet.outfitter("status --watch").spawn();
    let grid = "CLUSTER   WEB            NOTE\nc00       1.0.0 Ready    Ready\nc01       9.9.9 Failed   Ready\n";
    let status = eventually("the grid", || {
        Some(fleet.outfitter("status").ok()).filter(|status| status.contains(grid)).ok_or("not yet".into())
    });
    assert_mentions(
        &status,
        &[
            &format!("ChartNotFound: {}/edge/web on c01\n", fleet.namespace),
            "has no version 9.9.9",
            "next: mend the name or the version",
        ],
    );
    until("the watch to show it", || watching.output().contains(grid));

    let report: Value = serde_json::from_str(&fleet.outfitter("status edge -l ring=canary -o json").ok()).unwrap();
    let [row] = &report["services"][0]["clusters"].as_array().unwrap()[..] else { panic!("{report}") };
    let components = row["components"].as_array().unwrap().iter();
    let components = Value::from_iter(components.map(|it| json!([it["name"], it["phase"], it["version"]])));
    assert_eq!(
        json!([row["name"], row["note"], components]),
        json!(["c00", "", [["web", "Ready", "1.0.0"], ["note", "Ready", ""]]])
    );
    assert_mentions(&fleet.hub.plane.run(crate::binary(), "status -A --context lab").ok(), &[grid]);
    assert_mentions(&fleet.outfitter("status nosuch").fails(), &["\"nosuch\" not found"]);
}

#[test]
fn status_stays_short_for_500_clusters() {
    let fleet = Fleet::empty(Hub::start(&[]));
    (0..500).for_each(|index| fleet.join(index, "missing"));
    fleet.serve(json!([fleet.note("1")]), json!({}));
    fleet.await_status(SERVICE, "every cluster", |status| (status["clusters"]["deferred"] == 500).then_some(()));
    eventually("the clusters to share rows", || {
        let status = fleet.outfitter("status").ok();
        (status.lines().count() < 10 && status.contains("c03, c04, c05 and 494 more (unreachable)"))
            .then_some(())
            .ok_or(status)
    });
    assert!(fleet.outfitter("status -o wide").ok().lines().count() > 500);
}

#[test]
fn it_is_a_kubectl_plugin_with_completion() {
    let (fleet, home) = (Fleet::new(), Scratch::new("plugin"));
    std::os::unix::fs::symlink(crate::binary(), home.path().join("kubectl-outfitter")).unwrap();
    let kubectl = |arguments: &str| fleet.hub.plane.run(&tools().kubectl, arguments).env("PATH", home.path()).ok();
    assert_eq!(kubectl(&format!("outfitter approve -n {}", fleet.namespace)), "Nothing is held.\n");
    assert_mentions(&kubectl("outfitter wait --help"), &["Usage: kubectl outfitter wait"]);

    let script = kubectl("outfitter completion bash")
        + "COMP_WORDS=(outfitter app); COMP_CWORD=1; _outfitter outfitter app outfitter; echo $COMPREPLY";
    assert_eq!(Command::isolated("bash".as_ref(), home.path()).stdin(&script).ok(), "approve\n");
}

#[test]
fn argo_cd_reads_the_health_of_a_service() {
    let fleet = with_notes(Fleet::new(), 1, json!({}));
    fleet.apply_object("cm/argocd-cm", json!({})).ok();
    let patch = format!(
        "patch -n {} configmap/argocd-cm --type merge --patch-file {}/manifests/argocd-health.yaml",
        fleet.namespace,
        env!("CARGO_MANIFEST_DIR")
    );
    fleet.hub.plane.kubectl(&patch).ok();
    let checks = fleet.get("cm/argocd-cm")["data"].take();
    let health = |object: Value| {
        let lua = mlua::Lua::new();
        lua.globals().set("obj", lua.to_value(&object).unwrap()).unwrap();
        let check = text(&checks[format!("resource.customizations.health.outfitter.dev_{}", text(&object["kind"]))]);
        lua.load(check).eval::<mlua::Table>().unwrap().get::<String>("status").unwrap()
    };
    assert_eq!([SERVICE, "cad/edge.c00", "mcl/c00"].map(|object| health(fleet.get(object))), ["Healthy"; 3]);
    assert_eq!(health(with(fleet.get(SERVICE), json!({"metadata": {"generation": 9}}))), "Progressing");
    let saying = |index: &str, change: Value| {
        let mut service = fleet.get(SERVICE);
        let conditions = service["status"]["conditions"].as_array_mut().unwrap();
        outfitter_plan::merge(conditions.iter_mut().find(|it| it["type"] == index).unwrap(), change);
        health(service)
    };
    assert_eq!(saying("Healthy", json!({"status": "False"})), "Degraded");
    assert_eq!(saying("Ready", json!({"reason": "Pinned"})), "Suspended");
    assert_eq!(saying("Ready", json!({"status": "False", "reason": "OutsideWindow"})), "Suspended");
    for (more, reason, expected) in
        [(json!({"removalLimit": 0}), "RemovalHeld", "Degraded"), (json!({"suspend": true}), "Suspended", "Suspended")]
    {
        fleet.serve(json!([]), more);
        fleet.await_reason(SERVICE, reason);
        assert_eq!(health(fleet.get(SERVICE)), expected);
    }
}
