//! Charts in Git, and charts that are published again.

use outfitter_lab::{Chart, Command, tools};

use super::*;
use crate::converge::fleet::{repository, saying};

#[test]
fn a_chart_in_git_gets_its_locked_dependencies_and_is_upgraded_when_it_changes() {
    let (fleet, charts) = (Fleet::new(), repository());
    let git = fleet.repository();
    let publish = |version| {
        charts.publish(&Chart::empty("part", version).file("templates/a.yaml", &map("part", "v{{ .Chart.Version }}")))
    };
    publish("1.0.0");
    let dependencies = json!([{"name": "part", "version": "1.x", "repository": charts.url()}, {"name": "local", "version": "*", "repository": "file://../local"}]);
    let definition = |dependencies: &Value| {
        json!({"apiVersion": "v2", "name": "app", "version": "0.1.0", "dependencies": dependencies}).to_string()
    };
    Chart::empty("local", "1.0.0")
        .file("templates/a.yaml", &map("local", "beside"))
        .write_to(git.folder().join("charts/local"));
    git.write("charts/app/Chart.yaml", definition(&dependencies));
    let home = outfitter_lab::Scratch::new("helm");
    Command::isolated(&tools().helm, home.path())
        .args("dependency update --kubeconfig /dev/null")
        .arg(git.folder().join("charts/app"))
        .ok();
    git.commit(&[
        (".gitignore", "*.tgz"),
        ("charts/app/templates/a.yaml", &map("app", "first")),
        ("charts/app/templates/notes.tmp", "{{ fail \"not ignored\" }}"),
        ("charts/app/.helmignore", "*.tmp"),
    ]);
    publish("1.1.0");
    let chart =
        json!({"git": {"url": git.url(), "branch": "main", "path": "charts/app"}, "secretRef": {"name": "git"}});
    fleet.service("edge", json!([{"name": "app", "helm": {"chart": chart, "namespace": fleet.namespace}}]));
    fleet.await_ready("msvc/edge");
    assert_eq!(["app", "part", "local"].map(|name| fleet.message(name)), ["first", "v1.0.0", "beside"]);
    let push = |files: &[(&str, &str)]| {
        let commit = git.commit(files);
        fleet.reconcile_now("msvc/edge");
        commit
    };

    fleet.await_source("cad/edge.one", &push(&[("README.md", "Elsewhere.")]));
    assert_eq!(fleet.helm_runs(), ["install app"]);
    push(&[("charts/app/templates/a.yaml", &map("app", "second"))]);
    fleet.await_message("app", "second");

    push(&[(
        "charts/app/Chart.yaml",
        &definition(&json!([with(dependencies[0].clone(), json!({"version": ">=1.1"}))])),
    )]);
    assert_mentions(&fleet.await_reason("msvc/edge", "ChartInvalid"), &["lock file is out of date for part"]);
    git.git("rm --quiet charts/app/Chart.lock").ok();
    push(&[]);
    fleet.await_message("part", "v1.1.0");

    std::os::unix::fs::symlink(home.write("outside", "a: b"), git.folder().join("charts/app/values.yaml")).unwrap();
    push(&[]);
    assert_mentions(&fleet.await_reason("msvc/edge", "SourceInvalid"), &["values.yaml goes by a link"]);
}

#[test]
fn a_chart_that_is_published_again_is_reported_and_new_clusters_get_the_first_bytes() {
    let (fleet, charts) = (Fleet::alone(&["--resync-interval", "2s"]).of(1), repository());
    charts.publish(&saying("1.0.0", "first"));
    let chart = json!({"repository": charts.url(), "name": "sample", "version": "1.0.0"});
    let serve = |digest: &str| {
        fleet.serve(json!([fleet.web(json!({"chart": with(chart.clone(), json!({"digest": digest}))}))]), json!({}))
    };
    serve("");
    fleet.addon("a", json!([fleet.helm("own", json!({"chart": chart}))]));
    fleet.apply("stpl/t", json!({"chart": chart}));
    fleet.await_reason("stpl/t", "ChartResolved");
    for object in ["msvc/edge", "cad/a"] {
        fleet.await_status(object, "the chart's digest", |status| {
            status["charts"][0]["digest"].is_string().then_some(())
        });
    }

    charts.publish(&saying("1.0.0", "again"));
    let changed = |object: &str, holds: &str| {
        fleet.await_status(object, "ChartChanged", |status| {
            let condition = status["conditions"]
                .as_array()?
                .iter()
                .find(|it| it["type"] == "ChartChanged" && it["status"] == holds)?;
            Some(text(&condition["message"]).to_owned())
        })
    };
    let [message, ..] = ["msvc/edge", "cad/a", "stpl/t"].map(|object| changed(object, "True"));
    assert_eq!(fleet.await_event("ChartChanged")["type"], "Warning");

    fleet.hub.server.restart();
    let cluster =
        json!({"metadata": {"labels": {"env": "prod"}}, "spec": {"kubeconfig": {"secretRef": {"name": "shared"}}}});
    fleet.apply_object("mcl/late", cluster).ok();
    fleet.addon("b", json!([{"name": "listed", "helm": {"serviceTemplate": "t", "namespace": fleet.namespace}}]));
    ["late", "listed"].into_iter().for_each(|release| fleet.await_message(release, "first"));

    serve(message.rsplit(' ').next().unwrap());
    ["c00", "late"].into_iter().for_each(|release| fleet.await_message(release, "again"));
    changed("msvc/edge", "False");
}
