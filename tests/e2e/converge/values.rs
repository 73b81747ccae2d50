//! Values, templates and overrides.

use std::path::Path;

use serde_json::json;

use super::fleet::{Fleet, assert_mentions, text, with};

#[test]
fn values_layer_in_order_and_a_change_to_a_source_acts_at_once() {
    let fleet = Fleet::new();
    fleet.patch("mcl/one", json!({"spec": {"vars": {"region": "eu"}}}));
    let sources = json!([{"kind": "ConfigMap", "name": "site", "optional": true}, {"kind": "Secret", "name": "private", "key": "v"}]);
    let template = "message: {{ .Cluster.metadata.name }}-{{ .Cluster.spec.vars.region }}-{{ .Cluster.spec.vars.zone | default \"any\" }}";
    fleet.addon(
        "a",
        json!([fleet.helm(
            "web",
            json!({"values": {"message": "literal"}, "valuesTemplate": template, "valuesFrom": sources})
        )]),
    );
    assert_mentions(&fleet.await_reason("cad/a", "SecretNotFound"), &["Secret \"private\""]);
    fleet.secret("private", json!({"values.yaml": ""}));
    assert_mentions(&fleet.await_reason("cad/a", "KeyNotFound"), &["no key \"v\"", "values.yaml"]);
    fleet.secret("private", json!({"v": "# nothing yet"}));
    fleet.await_message("web", "one-eu-any");

    fleet.patch("mcl/one", json!({"spec": {"vars": {"zone": "b"}}}));
    fleet.await_message("web", "one-eu-b");
    fleet
        .apply_object("cm/site", json!({"data": {"values.yaml": "\u{feff}# saved on Windows\r\nmessage: site\r\n"}}))
        .ok();
    fleet.await_message("web", "site");
    fleet.secret("private", json!({"v": "message: private"}));
    fleet.await_message("web", "private");

    fleet.patch("mcl/one", json!({"spec": {"vars": {"region": null}}}));
    assert_mentions(&fleet.await_reason("cad/a", "TemplateFailed"), &[".Cluster.spec.vars.region has no value"]);
    // With no values left, the chart's defaults return.
    fleet.addon("a", json!([fleet.helm("web", json!({}))]));
    fleet.await_message("web", "hello");
}

#[test]
fn a_rendering_error_is_shown_blocks_only_dependents_and_yields_to_a_correction() {
    let fleet = Fleet::new();
    let chart = fleet.chart("1.0.0", &[("templates/check.yaml", "# {{ upper .Values.word }}")]);
    fleet.apply_object("cm/words", json!({"data": {"values.yaml": "word: [a, list]"}})).ok();
    let broken = fleet.helm("broken", with(chart, json!({"valuesFrom": [{"kind": "ConfigMap", "name": "words"}]})));
    fleet.service(
        "edge",
        json!([
            broken,
            with(fleet.helm("dependent", json!({})), json!({"dependsOn": ["broken"]})),
            fleet.helm("unrelated", json!({}))
        ]),
    );

    assert_mentions(
        &fleet.await_reason("msvc/edge", "InstallFailed"),
        &["templates/check.yaml", "wrong type for value"],
    );
    fleet.await_component("cad/edge.one", "unrelated", "Installed");
    assert_eq!(fleet.await_component("cad/edge.one", "dependent", "DependencyNotReady")["phase"], "Pending");
    assert!(fleet.history("dependent").is_empty());

    fleet.apply_object("cm/words", json!({"data": {"values.yaml": "word: fine"}})).ok();
    fleet.await_ready("msvc/edge");
    assert_eq!(fleet.history("dependent"), ["deployed"]);
}

#[test]
fn overrides_follow_labels_and_the_kubernetes_version() {
    let fleet = Fleet::new();
    let change = |condition, message: &str| {
        with(condition, json!({"components": [{"name": "web", "helm": {"values": {"message": message}}}]}))
    };
    let overrides = [
        change(json!({"kubernetesVersion": ">=1.34"}), "new"),
        change(json!({"kubernetesVersion": "<1.34"}), "old"),
        change(json!({"clusterSelector": {"matchLabels": {"tier": "legacy"}}}), "legacy"),
    ];
    fleet.apply(
        "msvc/edge",
        json!({"clusterSelector": {}, "components": [fleet.helm("web", json!({}))], "overrides": overrides}),
    );
    fleet.await_ready("msvc/edge");
    assert_eq!((fleet.message("web"), fleet.helm_runs()), ("new".into(), vec!["install web".into()]));
    fleet.patch("mcl/one", json!({"metadata": {"labels": {"tier": "legacy"}}}));
    fleet.await_message("web", "legacy");
}

#[test]
fn large_integers_reach_the_chart_whole() {
    let fleet = Fleet::new();
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: numbers}\ndata: {message: '{{ .Values.retentionMs }} {{ index .Values \"a.b,c\" | toJson }}'}";
    let values =
        json!({"values": {"retentionMs": 21_600_000, "a.b,c": [1, {"d": 9_007_199_254_740_993_i64, "e": "x"}]}});
    fleet.addon(
        "a",
        json!([fleet.helm("web", with(fleet.chart("1.0.0", &[("templates/numbers.yaml", template)]), values))]),
    );
    fleet.await_message("numbers", r#"21600000 [1,{"d":9007199254740993,"e":"x"}]"#);
}

#[test]
fn a_version_typed_as_a_number_is_refused_with_advice() {
    let fleet = Fleet::new();
    let yaml = "apiVersion: outfitter.dev/v1alpha1\nkind: ManagedService\nmetadata: {name: edge}\nspec:\n  clusterSelector: {}\n  components:\n  - {name: web, helm: {chart: {repository: 'https://r', name: c, version: 1.10}}}";
    let refusal = fleet.hub.plane.kubectl(&format!("apply -n {} -f -", fleet.namespace)).stdin(yaml).fails();
    assert_mentions(&refusal, &["spec.components[0].helm.chart.version", "put it in quotes"]);
}

fn files_containing(path: &Path, needle: &[u8]) -> Vec<std::path::PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_containing(&entry.unwrap().path(), needle)).collect(),
        Err(_) => std::fs::read(path)
            .unwrap_or_default()
            .windows(needle.len())
            .any(|window| window == needle)
            .then(|| path.into())
            .into_iter()
            .collect(),
    }
}

#[test]
pub(super) fn secret_values_show_nowhere_even_when_they_cause_the_failure() {
    const MARKER: &str = "zq7-marker-x9k2";
    let fleet = Fleet::alone(&[]);
    let templates = [
        (
            "templates/fail.yaml",
            "{{ if .Values.reject }}{{ fail (printf \"bad password %s\" .Values.reject) }}{{ end }}",
        ),
        (
            "templates/invalid.yaml",
            "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: labelled\n  labels: {a: '{{ .Values.label }}'}",
        ),
    ];
    let helm = with(fleet.chart("1.0.0", &templates), json!({"valuesFrom": [{"kind": "Secret", "name": "private"}]}));
    let set = |values: String| fleet.secret("private", json!({"values.yaml": values}));
    set(format!("reject: {MARKER}"));
    fleet.service("edge", json!([fleet.helm("web", helm)]));
    assert_mentions(&fleet.await_reason("msvc/edge", "InstallFailed"), &["bad password [redacted]"]);
    set(format!("message: *{MARKER}"));
    assert_mentions(&fleet.await_reason("msvc/edge", "InvalidValues"), &["Secret \"private\"", "line 1"]);
    set(format!("message: {MARKER}"));
    fleet.await_ready("msvc/edge");
    assert_eq!(fleet.message("web"), MARKER);
    set(format!("label: {MARKER} is no label"));
    assert_mentions(
        text(&fleet.await_component("cad/edge.one", "web", "UpgradeFailed")["message"]),
        &["metadata.labels", "[redacted]"],
    );
    fleet.await_event("UpgradeFailed");

    let server = &fleet.hub.server;
    let objects = fleet.hub.plane.kubectl(&format!("get msvc,cad,mcl,events -n {} -o yaml", fleet.namespace)).ok();
    for (place, content) in [("objects", objects), ("log", server.logs()), ("arguments", server.helm_runs().join("\n"))]
    {
        assert!(content.contains("web") && !content.contains(MARKER), "{place}: {content}");
    }
    assert!(!files_containing(server.data_dir(), b"bad password").is_empty());
    assert_eq!(files_containing(server.data_dir(), MARKER.as_bytes()), Vec::<std::path::PathBuf>::new());
}
