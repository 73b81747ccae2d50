//! kubectl and Helm.

use outfitter_lab::{Chart, Scratch};
use serde_json::{Value, json};

use super::hub::{Space, addon, contains, items, object, space, until, with};

fn manifest(spec: Value) -> String {
    with(addon("a"), json!({"spec": spec})).to_string()
}

fn stored(space: &Space) -> Value {
    space.api.get(&space.addons("/a")).ok()
}

#[test]
fn kubectl_applies_on_either_side_and_migrates_between_them() {
    let space = space();
    let apply = |flags: &str, spec| space.kubectl(&format!("apply -f - {flags}")).stdin(&manifest(spec));
    contains(&apply("", json!({"priority": 1, "suspend": true})).ok(), "created");
    contains(&apply("", json!({"priority": 1, "suspend": true})).ok(), "unchanged");
    contains(&apply("", json!({"priority": 2, "deletionPolicy": "Orphan"})).ok(), "configured");
    assert_eq!(stored(&space)["spec"]["suspend"], Value::Null);

    contains(&apply("--server-side", json!({"priority": 3})).ok(), "serverside-applied");
    let spec = stored(&space)["spec"].clone();
    assert_eq!((&spec["priority"], &spec["deletionPolicy"]), (&json!(3), &json!("Delete")));

    let conflict = apply("--server-side --field-manager other", json!({"priority": 4})).fails();
    contains(&conflict, r#"conflict with "kubectl": .spec.priority"#);
    apply("--server-side --field-manager other --force-conflicts", json!({"priority": 4})).ok();
    contains(&apply("", json!({"priorty": 1})).fails(), r#"unknown field "spec.priorty""#);
}

#[test]
fn kubectl_applies_a_list_that_it_printed() {
    let space = space();
    space.hub.openapi_v2();
    space.kubectl("apply -f -").stdin(include_str!("../../../manifests/examples/edge.yaml")).ok();
    let list = space.kubectl("get outfitter -o yaml").ok();
    assert_eq!(space.kubectl("apply -f -").stdin(&list).ok().lines().count(), 3);
}

#[test]
fn kubectl_diffs_edits_patches_labels_and_deletes() {
    let space = space();
    space.kubectl("apply -f -").stdin(&manifest(json!({"priority": 1}))).ok();
    for side in ["", "--server-side"] {
        let diff = space.kubectl(&format!("diff -f - {side}")).stdin(&manifest(json!({"priority": 2}))).run();
        contains(&diff.stdout, "-  priority: 1\n+  priority: 2");
    }
    assert_eq!(space.kubectl("diff -f -").stdin(&manifest(json!({"priority": 1}))).ok(), "");

    space.kubectl("edit cad a").env("KUBE_EDITOR", "sed -i s/Delete/Orphan/").ok();
    space.kubectl(r#"patch cad a --type merge -p {"spec":{"priority":5}}"#).ok();
    space.kubectl(r#"patch cad a --type json -p [{"op":"add","path":"/spec/suspend","value":true}]"#).ok();
    contains(&space.kubectl("patch cad a -p {}").fails(), "application/merge-patch+json");
    space.kubectl("label cad a env=prod").ok();
    let expected = json!({"clusterRef": {"name": "c"}, "deletionPolicy": "Orphan", "priority": 5, "suspend": true});
    assert_eq!(stored(&space)["spec"], expected);
    contains(&space.kubectl("describe cad a").ok(), "env=prod");

    space.kubectl("delete cad a").ok();
    contains(&space.kubectl("get cad a").fails(), r#"clusteraddons.outfitter.dev "a" not found"#);
}

#[test]
fn kubectl_lists_in_chunks_and_sorts() {
    let space = space();
    for (name, priority) in [("a", 2), ("b", 3), ("c", 1)] {
        space.post(&with(addon(name), json!({"spec": {"priority": priority}}))).ok();
    }
    let first_column = |flags: &str| {
        let table = space.kubectl(&format!("get cad {flags}")).ok();
        table.lines().filter_map(|line| line.split(' ').next()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(first_column("--chunk-size 1"), "NAME a b c");
    assert_eq!(first_column("--sort-by .spec.priority"), "NAME c a b");
    contains(&space.kubectl("get cad -o wide").ok(), "PRIORITY");
}

#[test]
fn kubectl_watches_and_waits() {
    let space = space();
    space.create("a");
    let (watch, wait) =
        (space.kubectl("get cad -w").spawn(), space.kubectl("wait cad/a --for condition=Ready --timeout 2m").spawn());
    until("the first row", || watch.output().contains("Pending"));
    let ready = json!({
        "type": "Ready", "status": "True", "observedGeneration": 1, "reason": "Installed", "message": "",
        "lastTransitionTime": "2025-01-01T00:00:00Z",
    });
    space.api.merge(&space.addons("/a/status"), &json!({"status": {"conditions": [ready]}})).ok();
    until("the second row", || watch.output().contains("Installed"));
    until("the wait to end", || wait.output().contains("condition met"));
}

#[test]
fn kubectl_finds_and_explains_the_kinds() {
    let space = space();
    space.hub.openapi_v3();
    space.hub.openapi_v2();
    let resources = space.kubectl("api-resources --api-group outfitter.dev --no-headers").ok();
    let short_names: Vec<_> = resources.lines().filter_map(|line| line.split_whitespace().nth(1)).collect();
    assert_eq!(short_names, ["cad", "cdisc", "mcl", "msvc", "srev", "stpl"]);
    contains(&space.kubectl("explain msvc --recursive").ok(), "valuesFrom");
    for output in ["plaintext", "plaintext-openapiv2"] {
        contains(
            &space.kubectl(&format!("explain msvc.spec.components.helm.chart -o {output}")).ok(),
            "The repository's URL",
        );
    }
}

#[test]
fn helm_installs_upgrades_and_uninstalls_a_managed_service() {
    let (space, directory) = (space(), Scratch::new("chart"));
    let components = json!([{"name": "{{ .Values.component }}", "helm": {"serviceTemplate": "t"}}]);
    let service = object("ManagedService", "edge", json!({"clusterSelector": {}, "components": components}));
    Chart::empty("fleet", "1.0.0").file("templates/service.yaml", &service.to_string()).write_to(directory.path());
    let helm = |arguments: &str| space.hub.plane.helm(&format!("-n {} {arguments}", space.name));
    let path = space.path("managedservices/edge");

    for (command, component) in [("install", "first"), ("upgrade", "second")] {
        helm(&format!("{command} fleet --set component={component}")).arg(directory.path()).ok();
        let service = space.api.get(&path).ok();
        assert_eq!(Vec::from_iter(items(&service["spec"]["components"]).iter().map(|it| &it["name"])), [component]);
        assert_eq!(service["metadata"]["managedFields"][0]["operation"], "Apply");
    }
    helm("uninstall fleet --wait").ok();
    assert_eq!(space.api.get(&path).code, 404);
}
