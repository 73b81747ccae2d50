//! The hub's admission, and the loop's own writes.

use serde_json::json;

use super::fleet::{Fleet, assert_mentions, until};

#[test]
fn a_policy_holds_for_a_services_children_and_hangs_no_deletion() {
    let fleet = Fleet::new();
    let namespace = &fleet.namespace;
    fleet.service("early", json!([fleet.helm("web", json!({}))]));
    fleet.await_ready("msvc/early");
    let rule = json!({"apiGroups": ["outfitter.dev"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": ["clusteraddons/*"]});
    let only_here = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
    let validation = json!({"expression": "false", "messageExpression": "'not for ' + request.userInfo.username"});
    let policy = json!({"matchConstraints": {"resourceRules": [rule], "namespaceSelector": only_here}, "validations": [validation]});
    for (plural, spec) in [
        ("validatingadmissionpolicies", policy),
        ("validatingadmissionpolicybindings", json!({"policyName": namespace, "validationActions": ["Deny"]})),
    ] {
        fleet
            .hub
            .plane
            .api()
            .post(
                &format!("/apis/admissionregistration.k8s.io/v1/{plural}"),
                &json!({"metadata": {"name": namespace}, "spec": spec}),
            )
            .ok();
    }
    until("the policy to hold", || {
        fleet.hub.plane.api().merge(&fleet.path("cad/early.one?dryRun=All"), &json!({})).code == 422
    });

    fleet.service("late", json!([]));
    assert_mentions(&fleet.await_reason("msvc/late", "AddonRefused"), &["not for system:outfitter"]);
    fleet.delete("msvc/early");
    fleet.await_gone("msvc/early");
    assert!(fleet.history("web").is_empty());
}
