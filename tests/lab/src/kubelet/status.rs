//! The status of each kind of workload, as kstatus reads it.

use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Deployment,
    DaemonSet,
    StatefulSet,
    Job,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Health {
    Healthy,
    Held,
    Broken,
}

impl Kind {
    pub(super) const ALL: [Self; 4] = [Self::Deployment, Self::DaemonSet, Self::StatefulSet, Self::Job];

    pub(super) fn collection(self) -> String {
        let (group, plural) = self.resource();
        format!("/apis/{group}/v1/{plural}")
    }

    pub(super) fn path(self, namespace: &str, name: &str) -> String {
        let (group, plural) = self.resource();
        format!("/apis/{group}/v1/namespaces/{namespace}/{plural}/{name}")
    }

    fn resource(self) -> (&'static str, &'static str) {
        match self {
            Self::Deployment => ("apps", "deployments"),
            Self::DaemonSet => ("apps", "daemonsets"),
            Self::StatefulSet => ("apps", "statefulsets"),
            Self::Job => ("batch", "jobs"),
        }
    }

    /// The status to write, or `None` if the present one is right.
    pub(super) fn next_status(self, workload: &Value, health: Health) -> Option<Value> {
        let healthy = health == Health::Healthy;
        let generation = &workload["metadata"]["generation"];
        // A DaemonSet has no replicas, and runs on the one imaginary node.
        let replicas = workload["spec"]["replicas"].as_u64().unwrap_or(1);
        let ready = if healthy { replicas } else { 0 };
        let wanted = match self {
            Self::Deployment => json!({
                "observedGeneration": generation, "replicas": replicas, "updatedReplicas": replicas,
                "readyReplicas": ready, "availableReplicas": ready, "unavailableReplicas": replicas - ready,
                "conditions": deployment_conditions(workload, healthy),
            }),
            Self::DaemonSet => json!({
                "observedGeneration": generation, "desiredNumberScheduled": replicas,
                "currentNumberScheduled": replicas, "updatedNumberScheduled": replicas,
                "numberReady": ready, "numberAvailable": ready, "numberUnavailable": replicas - ready,
            }),
            Self::StatefulSet => json!({
                "observedGeneration": generation, "replicas": replicas, "currentReplicas": replicas,
                "updatedReplicas": replicas, "readyReplicas": ready, "availableReplicas": ready,
                "currentRevision": generation.to_string(), "updateRevision": generation.to_string(),
            }),
            Self::Job => return finished_job(workload, health),
        };
        // The API server leaves out most zeros.
        let present = &workload["status"];
        let is_right = |(field, value): (&String, &Value)| present.get(field).unwrap_or(&json!(0)) == value;
        (!wanted.as_object()?.iter().all(is_right)).then_some(wanted)
    }
}

/// Every time in a status is the workload's creation, so that the same state always gives the same status.
fn created(workload: &Value) -> &Value {
    &workload["metadata"]["creationTimestamp"]
}

fn deployment_conditions(deployment: &Value, healthy: bool) -> Value {
    let time = created(deployment);
    let condition = |kind: &str, status: &str, reason: &str| {
        json!({
            "type": kind, "status": status, "reason": reason,
            "lastUpdateTime": time, "lastTransitionTime": time,
        })
    };
    let (available, availability, progress) = match healthy {
        true => ("True", "MinimumReplicasAvailable", "NewReplicaSetAvailable"),
        false => ("False", "MinimumReplicasUnavailable", "ReplicaSetUpdated"),
    };
    json!([condition("Available", available, availability), condition("Progressing", "True", progress)])
}

/// A held Job does not even start, because kstatus counts a running Job as ready.
fn finished_job(job: &Value, health: Health) -> Option<Value> {
    if !job["status"]["startTime"].is_null() || job["spec"]["suspend"] == true {
        return None;
    }
    let time = created(job);
    // The API server accepts a final condition only beside the one that announces it.
    let conditions = |kinds: [&str; 2], reason: &str| {
        kinds.map(|kind| json!({"type": kind, "status": "True", "reason": reason, "lastTransitionTime": time}))
    };
    match health {
        Health::Held => None,
        Health::Healthy => Some(json!({
            "startTime": time, "completionTime": time, "succeeded": job["spec"]["completions"].as_u64().unwrap_or(1),
            "conditions": conditions(["SuccessCriteriaMet", "Complete"], "CompletionsReached"),
        })),
        Health::Broken => Some(json!({
            "startTime": time, "failed": 1,
            "conditions": conditions(["FailureTarget", "Failed"], "BackoffLimitExceeded"),
        })),
    }
}
