//! Each switch does its job, and the error that it settles names it.

use super::*;

pub(super) const WORKER: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker, namespace: $}
spec:
  selector: {matchLabels: {app: APP}}
  template:
    metadata: {labels: {app: APP}}
    spec: {containers: [{name: main, image: worker, env: [{name: A, value: default}]}]}
";

const CLAIM: &str = "
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: $}
spec: {accessModes: [MODE], resources: {requests: {storage: 1Gi}}}
";

#[test]
fn a_repeated_list_entry_needs_client_side_apply_and_its_drift_is_still_corrected() {
    let fleet = Fleet::unwatched();
    let template = WORKER.replace("default}", "default}, {name: A, value: given}").replace("APP", "a");
    assert_mentions(
        &fleet.set(fleet.web_with("1.0.0", &template, json!({})), "InstallFailed"),
        &["serverSideApply: false"],
    );
    fleet.addon("a", json!([fleet.web_with("1.0.0", &template, json!({"serverSideApply": false}))]));
    fleet.await_ready("cad/a");

    let container = || fleet.live("deploy/worker")["spec"]["template"]["spec"]["containers"][0].take();
    let installed = container();
    assert_eq!(installed["env"][1]["value"], "given");
    fleet.patch_live(
        "deploy/worker",
        json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "other"}]}}}}),
    );
    WORKLOAD.api().delete(&fleet.path("cm/web")).ok();
    fleet.reconcile_now("cad/a");
    fleet.await_component("cad/a", "web", "DriftCorrected");
    assert_eq!((container(), fleet.message("web")), (installed, "hello".into()));
}

#[test]
fn a_schema_and_hooks_can_be_passed_over_also_in_a_deletion_that_is_stuck() {
    let fleet = Fleet::new();
    let hook = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: Invalid, annotations: {helm.sh/hook: 'pre-install,pre-delete'}}";
    let chart =
        fleet.chart("1.0.0", &[("values.schema.json", r#"{"required": ["missing"]}"#), ("templates/hook.yaml", hook)]);
    let set = |switches: Value| fleet.addon("a", json!([fleet.helm("web", with(chart.clone(), switches))]));
    let await_advice = |advice: &str| {
        fleet.await_status("cad/a", advice, |status| status["components"].to_string().contains(advice).then_some(()))
    };
    set(json!({}));
    await_advice("skipSchemaValidation: true");
    set(json!({"skipSchemaValidation": true}));
    await_advice("disableHooks: true");
    set(json!({"skipSchemaValidation": true, "disableHooks": true}));
    fleet.await_ready("cad/a");

    let runs = fleet.helm_runs();
    set(json!({"skipSchemaValidation": true}));
    fleet.await_ready("cad/a");
    assert_eq!(fleet.helm_runs(), runs);
    fleet.delete("cad/a");
    await_advice("disableHooks: true");
    set(json!({"skipSchemaValidation": true, "disableHooks": true}));
    fleet.await_gone("cad/a");
    assert_eq!(fleet.live("deploy/web"), Value::Null);
}

#[test]
fn what_cannot_be_changed_is_made_again_if_asked_for_but_never_a_claim() {
    for failure in ["UpgradeFailed", "RequestFailed"] {
        let fleet = Fleet::new();
        WORKLOAD.create_namespace(&fleet.namespace);
        let component = |version, app, mode, recreates: bool| {
            let objects = format!("{}---{}", WORKER.replace("APP", app), CLAIM.replace("MODE", mode));
            let raw = json!({"name": "raw", "manifests": {"raw": objects.replace('$', &fleet.namespace)}});
            let component = if failure == "UpgradeFailed" { fleet.web_with(version, &objects, json!({})) } else { raw };
            with(component, json!({"recreateOnImmutable": recreates}))
        };
        let uids = || ["deploy/worker", "pvc/data"].map(|object| fleet.on_cluster(object)["metadata"]["uid"].take());
        fleet.set(component("1.0.0", "a", "ReadWriteOnce", false), "Installed");
        let first = uids();
        assert_mentions(
            &fleet.set(component("2.0.0", "b", "ReadWriteOnce", false), failure),
            &["recreateOnImmutable: true", "immutable"],
        );
        assert_eq!(uids(), first);

        fleet.set(component("2.0.0", "b", "ReadWriteOnce", true), "Installed");
        let second = uids();
        assert!(second[0].is_string() && second[0] != first[0] && second[1] == first[1]);
        assert!(!fleet.set(component("3.0.0", "b", "ReadWriteMany", true), failure).contains("recreateOnImmutable"));
        assert_eq!(uids(), second);
    }
}

#[test]
fn nothing_is_deleted_for_an_upgrade_that_a_hook_stops() {
    let fleet = Fleet::new();
    let hook =
        "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: Invalid, annotations: {helm.sh/hook: pre-upgrade}}";
    let component = |version, app| {
        with(
            fleet.web_with(version, &(WORKER.replace("APP", app) + hook), json!({})),
            json!({"recreateOnImmutable": true}),
        )
    };
    fleet.set(component("1.0.0", "a"), "Installed");
    fleet.set(component("2.0.0", "b"), "UpgradeFailed");
    assert_eq!(fleet.live("deploy/worker")["spec"]["selector"]["matchLabels"]["app"], "a");
}

#[test]
fn components_share_the_labels_of_a_namespace_and_take_theirs_along() {
    const LEVEL: &str = "pod-security.kubernetes.io/enforce";
    let fleet = Fleet::unwatched();
    let labelled = |component: Value, labels: Value| with(component, json!({"namespaceMetadata": {"labels": labels}}));
    let labels = || [LEVEL, "team"].map(|key| fleet.on_cluster("ns/$")["metadata"]["labels"][key].take());
    let web = fleet.helm("web", json!({}));
    fleet.set(labelled(web.clone(), json!({LEVEL: "privileged", "team": "a"})), "Installed");
    assert_eq!(labels(), ["privileged", "a"]);

    fleet.secret("pull", json!({"token": "x"}));
    let copy = json!({"name": "copy", "secretCopy": {"source": "pull", "namespace": fleet.namespace}});
    fleet.addon("b", json!([labelled(copy.clone(), json!({LEVEL: "baseline"}))]));
    assert_mentions(&fleet.await_reason("cad/b", "NotOwned"), &["another component", "enforce"]);
    fleet.addon("b", json!([labelled(copy, json!({LEVEL: "privileged"}))]));
    fleet.await_ready("cad/b");

    WORKLOAD.kubectl(&format!("label ns {} team=b --overwrite", fleet.namespace)).ok();
    fleet.reconcile_now("cad/a");
    fleet.await_component("cad/a", "web", "DriftCorrected");
    assert_eq!(labels(), ["privileged", "a"]);
    fleet.set(labelled(web, json!({"team": "c"})), "Installed");
    assert_eq!((labels(), fleet.helm_runs()), (["privileged", "c"].map(Value::from), vec!["install web".to_owned()]));
    for (addon, left) in [("cad/a", [json!("privileged"), Value::Null]), ("cad/b", [Value::Null, Value::Null])] {
        fleet.delete(addon);
        fleet.await_gone(addon);
        assert_eq!(labels(), left);
    }
}

#[test]
fn each_cluster_can_have_its_own_secret_for_one_value() {
    let fleet = Fleet::new();
    let source = json!({"kind": "Secret", "name": "{{ .Cluster.metadata.name }}-db", "key": "password", "targetPath": "message"});
    fleet.service("edge", json!([fleet.helm("web", json!({"valuesFrom": [source]}))]));
    assert_mentions(&fleet.await_reason("msvc/edge", "SecretNotFound"), &["\"one-db\""]);
    for password in ["a: b, c=[d]", "0123"] {
        fleet.secret("one-db", json!({"password": password}));
        fleet.await_message("web", password);
    }
}
