//! What the comparison with a CRD cannot show of writes.

use serde_json::json;

use super::hub::{APPLY, JSON_PATCH, addon, items, names, object, refused, space, text, with, with_values};

#[test]
fn trap_02_a_dry_run_stores_nothing_on_any_verb() {
    let space = space();
    let (stored, mut watch) = (space.create("a"), space.watch("").skip(1));
    let changed = with(stored.clone(), json!({"spec": {"priority": 1}, "status": {"observedGeneration": 1}}));
    for (method, rest, content_type, body) in [
        ("POST", "", "application/json", addon("b")),
        ("PUT", "/a", "application/json", changed.clone()),
        ("PUT", "/a/status", "application/json", changed.clone()),
        ("PATCH", "/a", "application/merge-patch+json", changed),
        ("PATCH", "/a", JSON_PATCH, json!([{"op": "add", "path": "/spec/suspend", "value": true}])),
        ("PATCH", "/a", APPLY, addon("a")),
        ("PATCH", "/b", APPLY, addon("b")),
        ("DELETE", "/a", "application/json", json!({"dryRun": ["All"], "propagationPolicy": "Foreground"})),
        ("DELETE", "", "application/json", json!({"dryRun": ["All"]})),
    ] {
        let path = space.addons(&format!("{rest}?dryRun=All&fieldManager=m"));
        space.api.request(method, &path).body(content_type, body.to_string()).send().ok();
    }
    assert_eq!(space.api.get(&space.addons("")).ok()["items"], json!([stored]));
    let last = space.create("last");
    assert_eq!(watch.next().unwrap()["object"], last);
}

#[test]
fn trap_15_an_apply_creates_what_is_missing() {
    let space = space();
    let apply =
        || space.api.request("PATCH", &space.addons("/a?fieldManager=m")).body(APPLY, addon("a").to_string()).send();
    let (first, second) = (apply(), apply());
    assert_eq!((first.code, second.code, first.json()), (201, 200, second.json()));
}

#[test]
fn a_merge_patch_keeps_the_null_that_unsets_a_value_of_a_chart() {
    let space = space();
    space.create("a");
    let patched = space.api.merge(&space.addons("/a"), &with_values("a", json!({"limits": null}))).ok();
    assert_eq!(patched["spec"]["components"][0]["helm"]["values"], json!({"limits": null}));
}

#[test]
fn generated_names_differ_and_fit_a_label() {
    let (space, prefix) = (space(), "x".repeat(70));
    let unnamed = with(addon(""), json!({"metadata": {"generateName": prefix}}));
    let [first, second] = [(); 2].map(|()| text(&space.post(&unnamed).ok()["metadata"]["name"]).to_owned());
    assert!(first != second && first.len() == 63 && first.starts_with(&prefix[..58]), "{first} {second}");
}

#[test]
fn concurrent_patches_all_take_effect() {
    let space = &space();
    space.create("a");
    std::thread::scope(|scope| {
        (0..16).for_each(|key| drop(scope.spawn(move || space.label("a", &key.to_string(), ""))))
    });
    assert_eq!(space.api.get(&space.addons("/a")).ok()["metadata"]["labels"].as_object().unwrap().len(), 16);
}

#[test]
fn an_invalid_object_gets_every_fault_and_is_not_stored() {
    let space = space();
    let chart = json!({"repository": "ftp://charts.example.com", "name": "sample", "version": 1.10});
    let components = json!([
        {"name": "a", "adopt": "Sometimes", "helm": {"chart": chart}},
        {"name": "B", "timeout": "soon", "dependsOn": ["absent"], "secretCopy": {"source": "s"}},
    ]);
    let service = object("ManagedService", "a", json!({"priority": -1, "components": components}));
    let reply =
        space.api.post(&space.path("managedservices"), &with(service, json!({"metadata": {"labels": {"a b": ""}}})));
    let status = refused(reply, 422, "put it in quotes");
    let mut paths: Vec<_> = items(&status["details"]["causes"]).iter().map(|cause| text(&cause["field"])).collect();
    paths.sort_unstable();
    let expected = [
        "metadata.labels",
        "spec.clusterSelector",
        "spec.components[0].adopt",
        "spec.components[0].helm.chart.repository",
        "spec.components[0].helm.chart.version",
        "spec.components[1].dependsOn",
        "spec.components[1].name",
        "spec.components[1].secretCopy.namespace",
        "spec.components[1].timeout",
        "spec.priority",
    ];
    assert_eq!(paths, expected);
    assert!(names(&space.api.get(&space.path("managedservices")).ok()).is_empty());
}

#[test]
fn yaml_is_read_as_people_save_it() {
    let space = space();
    let lines = [
        "\u{feff}# A comment.",
        "---",
        "apiVersion: outfitter.dev/v1alpha1",
        "kind: ClusterAddon",
        "metadata:",
        "  name: a # Another.",
        "  labels: &common {env: prod}",
        "  annotations:",
        "    <<: *common",
        "    note: |",
        "      two",
        "      lines",
        "spec: {clusterRef: {name: c}}",
        "---",
        "",
    ];
    for (method, rest, content_type) in
        [("POST", "?dryRun=All", "application/yaml"), ("PATCH", "/a?fieldManager=m", APPLY)]
    {
        let written = space.api.request(method, &space.addons(rest)).body(content_type, lines.join("\r\n")).send().ok();
        assert_eq!(written["metadata"]["annotations"], json!({"env": "prod", "note": "two\nlines\n"}));
    }
    let two = format!("{}\n---\n{}\n", addon("b"), addon("c"));
    refused(
        space.api.request("POST", &space.addons("")).body("application/yaml", two).send(),
        400,
        "one YAML document",
    );
}
