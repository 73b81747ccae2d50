//! Whether a workload has done what its spec asks.

use outfitter_api::ObjectRef;
use outfitter_plan::Manifest;
use serde_json::Value;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Health {
    Good,
    NotYet(String),
    /// Waiting will not help.
    Failed(String),
}

/// Objects of other kinds are healthy once they are applied.
pub(super) fn is_checked(id: &ObjectRef) -> bool {
    id.is_crd()
        || matches!(
            (id.group(), id.kind.as_str()),
            ("apps", "Deployment" | "DaemonSet" | "StatefulSet" | "ReplicaSet") | ("batch", "Job") | ("", "Pod")
        )
}

/// A Job that deletes itself when it is done is not missed.
pub(super) fn expires(manifest: &Manifest) -> bool {
    manifest.id.kind == "Job" && manifest.body["spec"]["ttlSecondsAfterFinished"].is_number()
}

pub(super) fn assess(manifest: &Manifest, live: Option<&Value>) -> Health {
    let Some(live) = live else {
        return if expires(manifest) { Health::Good } else { Health::NotYet("it does not exist".into()) };
    };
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
    match manifest.id.kind.as_str() {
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
            Health::NotYet("its controller has not seen the change".into())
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
            assert_eq!(assess(&Manifest::new(object.clone()).unwrap(), Some(&object)), expected, "{object}");
        }
    }
}
