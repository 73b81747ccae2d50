//! When a component is Ready, the cluster has what the spec says, and nothing that a failed revision or a former manager left.

use outfitter_lab::Scratch;
use serde_json::{Value, json};

use super::{
    charts::crd,
    fleet::{CHARTS, Fleet, WORKLOAD, assert_mentions, text, until, with},
};

pub(super) const DENY_ALL: (&str, &str) = (
    "templates/policy.yaml",
    "{{ if .Values.deny }}\napiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {name: deny}\nspec: {podSelector: {}}\n{{ end }}",
);
const LABELLED: (&str, &str) = (
    "templates/labelled.yaml",
    "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: labelled}\ndata: {{ toJson (.Values.data | default dict) }}",
);

fn policy_path(fleet: &Fleet) -> String {
    format!("/apis/networking.k8s.io/v1/namespaces/{}/networkpolicies/deny", fleet.namespace)
}

fn object(fleet: &Fleet, kind: &str, name: &str, content: Value) -> Value {
    with(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": fleet.namespace}}), content)
}

fn plain(name: &str, object: &Value) -> Value {
    json!({"name": name, "manifests": {"raw": object.to_string()}})
}

#[test]
fn what_a_failed_revision_made_goes_when_it_is_undone_or_uninstalled() {
    let fleet = Fleet::new();
    let chart = fleet.chart("1.0.0", &[DENY_ALL]);
    let deploy = |values: Value, reason| {
        fleet.addon("a", json!([fleet.helm("web", with(chart.clone(), json!({"values": values})))]));
        fleet.await_reason("cad/a", reason);
        WORKLOAD.api().get(&policy_path(&fleet)).code
    };
    let bad = json!({"deny": true, "replicas": "two"});
    assert_eq!([deploy(bad.clone(), "InstallFailed"), deploy(json!({"deny": false}), "Converged")], [200, 404]);
    assert_eq!([deploy(bad.clone(), "UpgradeFailed"), deploy(json!({"deny": false}), "Converged")], [200, 404]);
    deploy(bad, "UpgradeFailed");
    fleet.delete("cad/a");
    fleet.await_gone("cad/a");
    assert_eq!(WORKLOAD.api().get(&policy_path(&fleet)).code, 404);
}

#[test]
fn a_first_install_that_fails_is_tried_again_with_its_install_hooks() {
    let fleet = Fleet::new();
    let hook = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: hook, annotations: {helm.sh/hook: pre-install}}\n\
                data: {ran: {{ .Values.ran }}}";
    let chart = fleet.chart("1.0.0", &[("templates/hook.yaml", hook)]);
    let deploy =
        |ran| fleet.addon("a", json!([fleet.helm("web", with(chart.clone(), json!({"values": {"ran": ran}})))]));
    deploy("1");
    fleet.await_reason("cad/a", "InstallFailed");
    until("a second try", || fleet.helm_runs().len() >= 2);
    deploy("fine");
    fleet.await_ready("cad/a");
    assert_eq!(fleet.live("cm/hook")["data"]["ran"], "fine");
    assert!(fleet.helm_runs().iter().all(|run| run == "install web"), "{:?}", fleet.helm_runs());
}

#[test]
fn a_field_of_a_former_manager_goes_when_it_leaves_the_spec() {
    for former in
        ["", "--server-side --field-manager helm-controller", "--server-side --field-manager argocd-controller"]
    {
        let (fleet, files) = (Fleet::new(), Scratch::new("former"));
        let chart = fleet.chart("1.0.0", &[LABELLED]);
        let both = json!({"a": "1", "b": "2"});
        let values = files.write("values", json!({"data": both}).to_string());
        WORKLOAD.create_namespace(&fleet.namespace);
        let template = format!("template web {} --repo {} -f", fleet.namespace, CHARTS.url());
        let loose = |data: &Value| object(&fleet, "ConfigMap", "loose", json!({"data": data}));
        let rendered = format!("{}\n---\n# Loose.\n{}", WORKLOAD.helm(&template).arg(values).ok(), loose(&both));
        WORKLOAD.kubectl(&format!("apply {former} -n {} -f -", fleet.namespace)).stdin(&rendered).ok();
        fleet.patch_live("cm/labelled", json!({"data": {"added": "by hand"}}));

        for data in [both, json!({"a": "1"})] {
            let web = fleet.helm("web", with(chart.clone(), json!({"values": {"data": data}})));
            let loose = with(plain("loose", &loose(&data)), json!({"adopt": "IfIdentical"}));
            fleet.addon("a", json!([with(web, json!({"adopt": "Always"})), loose]));
            fleet.await_ready("cad/a");
            assert_eq!(fleet.live("cm/loose")["data"], data, "{former}");
            assert_eq!(fleet.live("cm/labelled")["data"], with(data, json!({"added": "by hand"})), "{former}");
        }
    }
}

#[test]
fn a_crd_of_a_chart_that_is_deleted_is_put_back() {
    let fleet = Fleet::unwatched();
    let group = format!("{}.example.com", fleet.namespace);
    let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/things.{group}");
    fleet.addon(
        "a",
        json!([fleet.helm("web", fleet.chart("1.0.0", &[("crds/things.yaml", &crd(&group, "things", "a"))]))]),
    );
    fleet.await_ready("cad/a");
    WORKLOAD.api().delete(&path).ok();
    until("the CRD to go", || WORKLOAD.api().get(&path).code == 404);
    fleet.reconcile_now("cad/a");
    assert_mentions(
        text(&fleet.await_component("cad/a", "web", "DriftCorrected")["message"]),
        &[&group, "was deleted"],
    );
    assert_eq!((WORKLOAD.api().get(&path).code, fleet.helm_runs().len()), (200, 1));
}

#[test]
fn a_key_that_leaves_string_data_goes() {
    let fleet = Fleet::new();
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: charted}\nstringData: {{ toJson .Values.data }}";
    let chart = fleet.chart("1.0.0", &[("templates/secret.yaml", secret)]);
    WORKLOAD.create_namespace(&fleet.namespace);
    for (data, expected) in
        [(json!({"a": "1", "b": "2"}), json!({"a": "MQ==", "b": "Mg=="})), (json!({"a": "1"}), json!({"a": "MQ=="}))]
    {
        let loose = plain("loose", &object(&fleet, "Secret", "loose", json!({"stringData": data})));
        fleet.addon("a", json!([loose, fleet.helm("web", with(chart.clone(), json!({"values": {"data": data}})))]));
        fleet.await_ready("cad/a");
        assert_eq!(
            ["secret/loose", "secret/charted"].map(|secret| fleet.live(secret)["data"].take()),
            [expected.clone(), expected]
        );
    }
}

#[test]
fn an_atomic_field_that_someone_has_added_to_is_drift() {
    let fleet = Fleet::unwatched();
    fleet.addon(
        "a",
        json!([fleet.helm("web", with(fleet.chart("1.0.0", &[DENY_ALL]), json!({"values": {"deny": true}})))]),
    );
    fleet.await_ready("cad/a");
    let edit = json!({"spec": {"podSelector": {"matchLabels": {"app": "one"}}}});
    WORKLOAD.api().merge(&format!("{}?fieldManager=someone", policy_path(&fleet)), &edit).ok();
    fleet.reconcile_now("cad/a");
    assert_mentions(text(&fleet.await_component("cad/a", "web", "DriftCorrected")["message"]), &["/spec/podSelector"]);
    assert_eq!(WORKLOAD.api().get(&policy_path(&fleet)).ok()["spec"]["podSelector"], json!({}));
}
