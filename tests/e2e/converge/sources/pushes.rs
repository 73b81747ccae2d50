//! A push goes through the waves and the guard.

use super::*;

const SERVICE: &str = "msvc/edge";

#[test]
fn a_commit_reaches_the_canary_a_bad_one_is_reverted_there_and_an_empty_folder_is_held() {
    let fleet = Fleet::alone(&[]).of(3);
    let repository = fleet.repository();
    let push = |files: &[(&str, &str)]| {
        let commit = repository.commit(files);
        fleet.reconcile_now(SERVICE);
        fleet.await_status(SERVICE, "the commit", |status| {
            (status["rollout"]["revision"]["sources"][0]["resolved"] == commit).then_some(())
        });
        commit
    };
    let app = |says: &str, image: &str| {
        let pod = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "a", "image": image}]}});
        let spec = json!({"selector": {"matchLabels": {"a": "b"}}, "template": pod});
        format!(
            "{}---\n{}\n",
            map("${CLUSTER}", says),
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "${CLUSTER}"}, "spec": spec})
        )
    };
    let says = || ["c00", "c01", "c02"].map(|name| fleet.message(name));
    let approve_wave = || {
        fleet.await_reason(SERVICE, "WaitingForApproval");
        fleet.outfitter("approve edge --yes").ok();
        fleet.await_ready(SERVICE);
    };
    repository.commit(&[("app/all.yaml", &app("first", "a:1")), ("app/README.md", "")]);
    let component = with(
        fleet.in_git(&repository, json!({"path": "app"})),
        json!({"timeout": "10s", "manifests": {"substitute": {"CLUSTER": "{{ .Cluster.metadata.name }}"}}}),
    );
    let waves = json!([{"name": "canary", "selector": {"matchLabels": {"ring": "canary"}}}, {"name": "main", "selector": {}, "manual": true}]);
    fleet.serve(json!([component]), json!({"rollout": {"waves": waves, "onFailure": "Revert"}}));
    approve_wave();
    assert_eq!(
        fleet.hub.server.programs.runs("git").iter().filter(|run| run.starts_with("fetch --quiet --depth=1")).count(),
        1
    );

    let good = push(&[("app/all.yaml", &app("second", "a:1"))]);
    fleet.await_reason(SERVICE, "WaitingForApproval");
    assert_eq!(says(), ["second", "first", "first"]);
    approve_wave();

    let others = || ["c01", "c02"].map(|name| fleet.get(&format!("cad/edge.{name}"))["metadata"]["generation"].clone());
    let before = others();
    for (bad, why) in
        [(app("third", "a:broken"), "pods are available"), ("a: [".into(), "app/all.yaml: it is not valid YAML")]
    {
        push(&[("app/all.yaml", &bad)]);
        assert_mentions(&fleet.await_reason(SERVICE, "RolloutReverted"), &["failed on c00", why]);
        until("the revert", || fleet.get("cad/edge.c00")["spec"]["revision"]["sources"][0]["resolved"] == good);
        fleet.await_ready("cad/edge.c00");
        assert_eq!((says(), others()), (["second"; 3].map(Value::from), before.clone()));
    }

    repository.git("rm --quiet app/all.yaml").ok();
    push(&[]);
    assert_mentions(&fleet.await_reason(SERVICE, "RemovalHeld"), &["Deployment", "c00"]);
    repository.git("rm --quiet app/README.md").ok();
    push(&[]);
    assert_mentions(&fleet.await_reason(SERVICE, "RolloutReverted"), &["there is no app"]);
    assert_eq!(says(), ["second"; 3]);
}

#[test]
fn an_object_that_moves_to_another_folder_stays_and_one_that_goes_is_pruned() {
    let fleet = Fleet::new();
    let repository = fleet.repository();
    let protected = map("protected", "x")
        .replace("metadata:", "metadata:\n  annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}");
    repository.commit(&[
        ("a/stays.yaml", &map("a", "x")),
        ("a/moves.yaml", &map("moves", "x")),
        ("a/goes.yaml", &map("goes", "x")),
        ("a/protected.yaml", &protected),
        ("b/stays.yaml", &map("b", "x")),
    ]);
    let folder =
        |name: &str| with(fleet.in_git(&repository, json!({"path": name, "interval": "1s"})), json!({"name": name}));
    fleet.service("edge", json!([folder("a"), folder("b")]));
    fleet.await_ready(SERVICE);
    let before = fleet.live("cm/moves");

    repository.git("mv a/moves.yaml b").ok();
    repository.git("rm --quiet a/goes.yaml a/protected.yaml").ok();
    fleet.await_source("cad/edge.one", &repository.commit(&[]));
    fleet.await_ready("cad/edge.one");
    assert_eq!(
        (fleet.live("cm/moves"), fleet.live("cm/goes"), fleet.message("protected")),
        (before, Value::Null, "x".into())
    );
}
