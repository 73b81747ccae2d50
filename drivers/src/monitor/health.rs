//! Whether an object has done what its spec asks.

use outfitter_api::{HealthCheck, ObjectRef};
use outfitter_plan::{Manifest, evaluate_health};
use serde_json::Value;

const NOT_SEEN: &str = "its controller has not seen the change";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Health {
    Good,
    NotYet(String),
    /// Waiting will not help.
    Failed(String),
}

/// A change waits for no object of another kind.
pub(crate) fn is_checked(id: &ObjectRef, checks: &[HealthCheck]) -> bool {
    has_rule(id) || checks.iter().any(|check| check.covers(id))
}

/// Whether it can have a condition `Ready`, which counts for an object that nothing else checks.
pub(super) fn may_have_conditions(id: &ObjectRef) -> bool {
    const WITHOUT: [&str; 8] = [
        "admissionregistration",
        "coordination",
        "flowcontrol.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "scheduling",
        "storage",
    ];
    id.group().contains('.') && id.group().strip_suffix(".k8s.io").is_none_or(|group| !WITHOUT.contains(&group))
}

fn has_rule(id: &ObjectRef) -> bool {
    id.is_crd()
        || matches!(
            (id.group(), id.kind.as_str()),
            ("apps", "Deployment" | "DaemonSet" | "StatefulSet" | "ReplicaSet") | ("batch", "Job") | ("", "Pod")
        )
}

/// A Job that deletes itself when it is done is not missed.
pub(crate) fn expires(manifest: &Manifest) -> bool {
    manifest.id.kind == "Job" && manifest.body["spec"]["ttlSecondsAfterFinished"].is_number()
}

/// Its words may have a condition's message.
pub(crate) async fn assess(id: &ObjectRef, live: &Value, checks: &[HealthCheck]) -> Health {
    let Some(HealthCheck { current, failed, .. }) = checks.iter().find(|check| check.covers(id)).cloned() else {
        return if has_rule(id) { by_rule(id, live) } else { by_ready_condition(live) };
    };
    let live = live.clone();
    let evaluation = tokio::task::spawn_blocking(move || match is_behind(&live) {
        true => Health::NotYet(NOT_SEEN.into()),
        false if !failed.is_empty() && evaluate_health(&failed, &live).is_ok() => {
            Health::Failed(format!("`{failed}` is true"))
        }
        false => evaluate_health(&current, &live).map_or_else(Health::NotYet, |()| Health::Good),
    });
    evaluation.await.unwrap_or_else(|error| Health::NotYet(error.to_string()))
}

fn is_behind(live: &Value) -> bool {
    live["status"]["observedGeneration"]
        .as_i64()
        .is_some_and(|seen| Some(seen) < live["metadata"]["generation"].as_i64())
}

fn by_ready_condition(live: &Value) -> Health {
    match live["status"]["conditions"].as_array().into_iter().flatten().find(|condition| condition["type"] == "Ready") {
        Some(ready) if ready["status"] != "True" => {
            let words = ["status", "reason", "message"].into_iter().filter_map(|field| ready[field].as_str());
            Health::NotYet(format!("Ready is {}", Vec::from_iter(words).join(": ")))
        }
        Some(_) | None => Health::Good,
    }
}

/// How many of a workload's pods serve, and whether they are being replaced. `None` for any other object.
pub(super) fn pods(id: &ObjectRef, live: &Value) -> Option<(i64, bool)> {
    let count = |field: &str| live["status"][field].as_i64().unwrap_or(0);
    let (serving, updated, all) = match (id.group(), id.kind.as_str()) {
        ("apps", "DaemonSet") => ("numberAvailable", "updatedNumberScheduled", "desiredNumberScheduled"),
        ("apps", "Deployment") => ("availableReplicas", "updatedReplicas", "replicas"),
        ("apps", "ReplicaSet") => ("availableReplicas", "replicas", "replicas"),
        ("apps", "StatefulSet") => ("readyReplicas", "updatedReplicas", "replicas"),
        _ => return None,
    };
    Some((count(serving), is_behind(live) || count(updated) < count(all)))
}

fn by_rule(id: &ObjectRef, live: &Value) -> Health {
    let (spec, status) = (&live["spec"], &live["status"]);
    let count = |field: &str| status[field].as_i64().unwrap_or(0);
    let condition = |kind: &str| {
        status["conditions"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|condition| condition["type"] == kind && condition["status"] == "True")
    };
    let unless = |good: bool, why: &str| if good { Health::Good } else { Health::NotYet(why.into()) };
    let counts = |checks: &[(&str, i64, &str)]| match checks.iter().find(|(field, wanted, _)| count(field) < *wanted) {
        Some((field, wanted, state)) => Health::NotYet(format!("{} of {wanted} pods are {state}", count(field))),
        None => Health::Good,
    };
    let replicas = spec["replicas"].as_i64().unwrap_or(1);
    // Pods that are replaced only when someone deletes them, or that a partition holds back, are not waited for.
    let to_update = |all: i64| match spec["updateStrategy"]["type"] == "OnDelete" || spec["paused"] == true {
        true => 0,
        false => all - spec["updateStrategy"]["rollingUpdate"]["partition"].as_i64().unwrap_or(0),
    };
    match id.kind.as_str() {
        "CustomResourceDefinition" => unless(condition("Established").is_some(), "it is not established"),
        "Job" => match condition("Failed") {
            Some(failure) => {
                Health::Failed(format!("it failed: {}", failure["reason"].as_str().unwrap_or("no reason is given")))
            }
            None => unless(condition("Complete").is_some() || spec["suspend"] == true, "it has not completed"),
        },
        "Pod" if status["phase"] == "Failed" => Health::Failed("it failed".into()),
        "Pod" => unless(status["phase"] == "Succeeded" || condition("Ready").is_some(), "it is not ready"),
        _ if Some(count("observedGeneration")) < live["metadata"]["generation"].as_i64() => {
            Health::NotYet(NOT_SEEN.into())
        }
        "DaemonSet" => {
            let nodes = count("desiredNumberScheduled");
            counts(&[
                ("updatedNumberScheduled", to_update(nodes), "up to date"),
                ("numberAvailable", nodes, "available"),
            ])
        }
        "StatefulSet" => {
            counts(&[("updatedReplicas", to_update(replicas), "up to date"), ("readyReplicas", replicas, "ready")])
        }
        "Deployment" if let Some(why) = condition("ReplicaFailure").and_then(|failure| failure["message"].as_str()) => {
            Health::NotYet(why.into())
        }
        "Deployment" => match counts(&[
            ("updatedReplicas", to_update(replicas), "up to date"),
            ("availableReplicas", replicas, "available"),
        ]) {
            // While old pods remain, they may be the ones that are available.
            Health::Good => unless(
                spec["paused"] == true || count("replicas") <= count("updatedReplicas"),
                "old pods are still running",
            ),
            other => other,
        },
        _ => counts(&[("availableReplicas", replicas, "available")]),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_is_judged_by_its_own_counts() {
        let not_yet = |why: &str| Health::NotYet(why.into());
        let rolled = |old: i64| json!({"replicas": 2 + old, "updatedReplicas": 2, "availableReplicas": 2});
        for (kind, spec, mut status, expected) in [
            ("Deployment", json!({"replicas": 2}), rolled(0), Health::Good),
            ("Deployment", json!({"replicas": 2}), rolled(1), not_yet("old pods are still running")),
            ("Deployment", json!({"replicas": 3}), rolled(0), not_yet("2 of 3 pods are up to date")),
            ("Deployment", json!({"replicas": 0}), json!({}), Health::Good),
            (
                "Deployment",
                json!({"replicas": 0}),
                json!({"observedGeneration": 1}),
                not_yet("its controller has not seen the change"),
            ),
            ("DaemonSet", json!({}), json!({}), Health::Good),
            (
                "DaemonSet",
                json!({"updateStrategy": {"type": "OnDelete"}}),
                json!({"desiredNumberScheduled": 2}),
                not_yet("0 of 2 pods are available"),
            ),
            (
                "StatefulSet",
                json!({"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}}),
                json!({"updatedReplicas": 1, "readyReplicas": 2}),
                Health::Good,
            ),
            ("Job", json!({}), json!({"active": 1}), not_yet("it has not completed")),
            (
                "Job",
                json!({}),
                json!({"conditions": [{"type": "Failed", "status": "True", "reason": "Why"}]}),
                Health::Failed("it failed: Why".into()),
            ),
        ] {
            status.as_object_mut().unwrap().entry("observedGeneration").or_insert(2.into());
            let object = json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "a", "generation": 2}, "spec": spec, "status": status});
            assert_eq!(by_rule(&Manifest::new(object.clone()).unwrap().id, &object), expected, "{object}");
        }
    }
}
