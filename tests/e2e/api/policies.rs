//! The hub's ValidatingAdmissionPolicies.

use outfitter_lab::Reply;
use serde_json::{Value, json};

use super::{
    hub::{Space, addon, contains, labelled, refused, space, until, until_code, with},
    webhooks::rule,
};

/// Binds a policy on ClusterAddons to this namespace. The policy and the binding have the namespace's name.
fn enact(space: &Space, policy: Value, binding: Value) {
    let policy = with(json!({"matchConstraints": {"resourceRules": [rule(&["*"], "clusteraddons")]}}), policy);
    let scope = json!({"namespaceSelector": space.selector()});
    let binding =
        with(json!({"policyName": space.name, "validationActions": ["Deny"], "matchResources": scope}), binding);
    for (resource, spec) in [("policies", policy), ("policybindings", binding)] {
        let path = format!("/apis/admissionregistration.k8s.io/v1/validatingadmission{resource}");
        space.api.post(&path, &json!({"metadata": {"name": space.name}, "spec": spec})).ok();
    }
}

fn try_priority(space: &Space, priority: u32) -> Reply {
    space.try_create(&with(addon("new"), json!({"spec": {"priority": priority}})))
}

#[test]
fn a_policy_denies_with_its_variables_messages_and_reasons() {
    let (space, elsewhere) = (space(), space());
    let policy = json!({
        "matchConditions": [{"name": "not-exempt", "expression": "!object.?metadata.?labels[?'exempt'].hasValue()"}],
        "variables": [
            {"name": "priority", "expression": "object.spec.priority"},
            {"name": "high", "expression": "variables.priority > 200"},
        ],
        "validations": [
            {"expression": "request.operation != 'DELETE'", "message": "keep it", "reason": "Forbidden"},
            {
                "expression": "!variables.high",
                "messageExpression": "string(variables.priority) + ' is high for ' + namespaceObject.metadata.name",
            },
            {"expression": "oldObject == null || oldObject.spec.priority <= variables.priority"},
        ],
    });
    space.create("a");
    enact(&space, policy, json!({}));
    let words =
        format!("ValidatingAdmissionPolicy '{0}' with binding '{0}' denied request: 300 is high for {0}", space.name);
    refused(until_code(422, || try_priority(&space, 300)), 422, &words);
    refused(
        space.api.merge(&space.addons("/a"), &json!({"spec": {"priority": 1}})),
        422,
        "failed expression: oldObject",
    );
    refused(space.api.delete(&space.addons("/a")), 403, "keep it");

    try_priority(&space, 200).ok();
    try_priority(&elsewhere, 300).ok();
    space.post(&with(labelled("b", "exempt"), json!({"spec": {"priority": 300}}))).ok();
}

#[test]
fn a_policy_reads_its_parameters() {
    for reference in [json!({"name": "limits"}), json!({"selector": {"matchLabels": {"limits": ""}}})] {
        let space = space();
        let policy = json!({
            "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
            "validations": [{"expression": "object.spec.priority <= int(params.data.most)", "message": "too high"}],
        });
        enact(&space, policy, json!({"paramRef": with(reference, json!({"parameterNotFoundAction": "Deny"}))}));
        refused(until_code(422, || try_priority(&space, 1)), 422, "no params found");

        let limits = json!({"metadata": {"name": "limits", "labels": {"limits": ""}}, "data": {"most": "5"}});
        space.api.post(&format!("/api/v1/namespaces/{}/configmaps", space.name), &limits).ok();
        try_priority(&space, 5).ok();
        refused(try_priority(&space, 6), 422, "too high");
    }
}

#[test]
fn a_policy_may_only_warn_and_audit() {
    let space = space();
    let policy = json!({"validations": [{"expression": "false", "message": space.name}]});
    enact(&space, policy, json!({"validationActions": ["Warn", "Audit"]}));
    until("a warning", || try_priority(&space, 1).header("warning").is_some());
    let reply = space.post(&addon("a"));
    assert_eq!(reply.code, 201);
    contains(reply.header("warning").unwrap(), "Validation failed for ValidatingAdmissionPolicy");
    contains(&space.hub.server.logs(), &format!("violation={:?}", space.name));
}

#[test]
fn the_failure_policy_decides_on_what_cannot_be_evaluated() {
    let loops = format!("{}true{} || true", format!("{:?}.all(x, ", [0; 120]).repeat(3), ")".repeat(3));
    let doubling = format!("[object]{}.size() == 1 || true", ".map(x, [x, x, x, x])".repeat(16));
    for expression in ["object.spec.absent == 1", &loops, &doubling] {
        for (failure_policy, code) in [("Fail", 422), ("Ignore", 201)] {
            let space = space();
            let validations = json!([{"expression": expression}, {"expression": "object.spec.priority != 0"}]);
            enact(&space, json!({"failurePolicy": failure_policy, "validations": validations}), json!({}));
            until_code(422, || try_priority(&space, 0));
            assert_eq!(try_priority(&space, 1).code, code, "{expression}");
        }
    }
}
