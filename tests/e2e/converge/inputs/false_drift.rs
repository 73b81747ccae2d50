//! What controllers do to objects is not fought over.

use super::*;

const WEBHOOK: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: $}
webhooks:
- name: never.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {url: 'https://127.0.0.1:1', caBundle: Cg==}
  namespaceSelector: {matchExpressions: [{key: a, operator: Exists}]}
";

fn patch_webhook(fleet: &Fleet, manager: &str, path: &str, value: Value) {
    let patch = json!([{"op": "add", "path": format!("/webhooks/0/{path}"), "value": value}]);
    let command =
        format!("patch validatingwebhookconfiguration {} --type json --field-manager {manager} -p", fleet.namespace);
    WORKLOAD.kubectl(&command).arg(patch.to_string()).ok();
}

#[test]
fn what_controllers_fill_in_and_a_repeated_object_are_no_drift_and_a_fight_ends() {
    let fleet = Fleet::alone(&["--resync-interval", "1s"]);
    let aggregated = "aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}}]}\nrules: []";
    let twice = ["first", "last"]
        .map(|which| format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: twice, labels: {{{which}: x}}}}"));
    let template = [&format!("{CLUSTER_ROLE}{aggregated}"), WEBHOOK, &twice[0], &twice[1]].join("\n---\n");
    fleet.set(fleet.web_with("1.0.0", &template, json!({})), "Installed");
    patch_webhook(&fleet, "cainjector", "clientConfig/caBundle", json!("Y2E="));
    until("the role to be filled", || fleet.on_cluster("clusterrole/$")["rules"][0].is_object());
    fleet.await_resyncs(3);
    fleet.await_component("cad/a", "web", "Installed");
    assert_eq!(
        fleet.on_cluster("cm/twice")["metadata"]["labels"],
        json!({"app.kubernetes.io/managed-by": "Helm", "last": "x"})
    );
    assert!(fleet.on_cluster("clusterrole/$")["rules"][0].is_object());

    let webhook = || fleet.on_cluster("validatingwebhookconfiguration/$")["webhooks"][0].clone();
    let is_enforced = || webhook()["namespaceSelector"]["matchExpressions"][1].is_object();
    until("Outfitter to give in", || {
        if !is_enforced() {
            patch_webhook(
                &fleet,
                "enforcer",
                "namespaceSelector/matchExpressions/-",
                json!({"key": "b", "operator": "DoesNotExist"}),
            );
        }
        fleet.get("cad/a")["status"]["components"][0]["reason"] == "Drifted"
    });
    assert_mentions(
        &fleet.await_reason("cad/a", "Drifted"),
        &["/namespaceSelector/matchExpressions by enforcer", "drift.ignore"],
    );
    assert_eq!(webhook()["clientConfig"]["caBundle"], "Y2E=");

    fleet.patch_live("cm/web", json!({"data": {"message": "edited"}}));
    fleet.await_message("web", "hello");
}
