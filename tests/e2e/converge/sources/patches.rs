//! `patches` and `images`.

use super::*;
use crate::converge::health::HOOK;

fn edits(class: &str) -> Value {
    let priority = json!([{"op": "add", "path": "/spec/template/spec/priorityClassName", "value": class}]);
    json!({
        "patches": [{"target": {"kind": "Deployment"}, "patch": priority.to_string()}, {"patch": map("web", "patched")}],
        "images": [{"name": "web", "newName": "mirror.example.com/web", "newTag": "2.0"}, {"name": "hook", "newName": "mirror.example.com/hook"}],
    })
}

fn pod(fleet: &Fleet) -> [Value; 2] {
    let spec = &fleet.live("deploy/web")["spec"]["template"]["spec"];
    [spec["priorityClassName"].clone(), spec["containers"][0]["image"].clone()]
}

#[test]
fn a_release_is_patched_and_the_plan_shows_that() {
    let fleet = Fleet::new();
    let odd = "apiVersion: v1\nkind: ConfigMap\nmetadata: {generateName: odd-, annotations: {helm.sh/hook: test}}";
    let web = fleet.helm(
        "web",
        with(fleet.chart("1.0.0", &[HOOK, ("templates/odd.yaml", odd)]), json!({"values": {"image": "web:1"}})),
    );
    let spec = |class: &str| json!({"clusterSelector": {}, "components": [with(web.clone(), edits(class))]});
    fleet.apply("msvc/edge", spec("high"));
    fleet.await_ready("msvc/edge");
    assert_eq!(
        (pod(&fleet), fleet.message("web")),
        (["high", "mirror.example.com/web:2.0"].map(Value::from), "patched".into())
    );
    assert_mentions(&fleet.helm_by_hand("get hooks web"), &["mirror.example.com/hook:1", "generateName"]);

    assert_eq!(fleet.plan(spec("high"), "").code, Some(0));
    assert_mentions(
        &fleet.plan(spec("low"), "").stdout,
        &["-      priorityClassName: high", "+      priorityClassName: low"],
    );
    fleet.apply("msvc/edge", spec("low"));
    fleet.await_ready("msvc/edge");
    assert_eq!((&pod(&fleet)[0], fleet.helm_runs().len()), (&"low".into(), 2));

    fleet.service("edge", json!([with(web, json!({"patches": [{"patch": map("absent", "x")}]}))]));
    assert_mentions(&fleet.await_reason("msvc/edge", "UpgradeFailed"), &["kustomize", "absent"]);
}

#[test]
fn manifests_are_patched_and_the_plan_shows_that() {
    let fleet = Fleet::new();
    let raw = fleet.helm_by_hand("template web {chart} --set image=web:1");
    let spec = |class: &str| json!({"clusterSelector": {}, "components": [with(json!({"name": "a", "manifests": {"raw": raw, "namespace": fleet.namespace}}), edits(class))]});
    fleet.apply("msvc/edge", spec("high"));
    fleet.await_ready("msvc/edge");
    assert_eq!(
        (pod(&fleet), fleet.message("web")),
        (["high", "mirror.example.com/web:2.0"].map(Value::from), "patched".into())
    );
    assert_mentions(&fleet.plan(spec("low"), "").stdout, &["+      priorityClassName: low"]);
}

#[test]
fn a_release_without_the_patch_is_not_identical() {
    let fleet = Fleet::new();
    fleet.helm_by_hand("install web {chart} --create-namespace");
    let web = |says: &str| {
        with(fleet.helm("web", json!({})), json!({"adopt": "IfIdentical", "patches": [{"patch": map("web", says)}]}))
    };
    fleet.refuses(web("patched"), "NotOwned", &["ConfigMap web differs at /data/message"]);
    fleet.only(web(text(&fleet.message("web"))), "Installed");
    assert_eq!(fleet.history("web"), ["deployed"]);
}
