//! The removal guard, rollouts, plans, and the commands that show them.

mod approvers;
mod commands;
mod deletions;
mod fail_closed;
mod guard;
mod identity;
mod plan;
mod plan_at_random;
mod plan_truth;
mod prunes;
mod restore;
mod rollout;

use outfitter_lab::eventually;
use serde_json::{Value, json};

use super::fleet::{Fleet, Hub, WORKLOAD, assert_mentions, text, until, with};

const SERVICE: &str = "msvc/edge";

impl Fleet {
    /// Adds the clusters `c00` and on, which are all the one workload cluster. `c00` is the canary.
    pub(super) fn of(self, count: usize) -> Self {
        self.secret("shared", json!({"value": WORKLOAD.kubeconfig_text()}));
        (0..count).for_each(|index| self.join(index, "shared"));
        (0..count).for_each(|index| drop(self.await_reason(&format!("mcl/c{index:02}"), "Connected")));
        self
    }

    fn join(&self, index: usize, secret: &str) {
        let labels = json!({"env": "prod", "ring": if index == 0 { "canary" } else { "main" }});
        let cluster = json!({"metadata": {"labels": labels}, "spec": {"kubeconfig": {"secretRef": {"name": secret}}}});
        self.apply_object(&format!("mcl/c{index:02}"), cluster).ok();
    }

    /// A release for each cluster, named after it.
    pub(super) fn web(&self, changes: Value) -> Value {
        self.helm("web", with(json!({"releaseName": "{{ .Cluster.metadata.name }}"}), changes))
    }

    /// A ConfigMap for each cluster, which is quicker than a release.
    fn note(&self, says: &str) -> Value {
        let metadata = json!({"name": "note-{{ .Cluster.metadata.name }}", "namespace": self.namespace});
        json!({"name": "note", "manifests": {"template": json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"says": says}}).to_string()}})
    }

    fn service_spec(components: Value, more: Value) -> Value {
        with(json!({"clusterSelector": {"matchLabels": {"env": "prod"}}, "components": components}), more)
    }

    pub(super) fn serve(&self, components: Value, more: Value) {
        self.apply(SERVICE, Self::service_spec(components, more));
    }

    /// What `field` holds in each ConfigMap of this namespace on the workload cluster.
    fn all_say(&self, field: &str) -> Vec<String> {
        let maps = WORKLOAD.api().get(&format!("/api/v1/namespaces/{}/configmaps", self.namespace)).ok();
        maps["items"].as_array().unwrap().iter().filter_map(|map| map["data"][field].as_str().map(Into::into)).collect()
    }

    fn await_all(&self, field: &str, expected: &[&str]) {
        eventually(&format!("{expected:?}"), || {
            Some(self.all_say(field))
                .filter(|found| found != expected)
                .map_or(Ok(()), |found| Err(format!("{found:?}")))
        });
    }

    /// Returns the token, once removals from this many clusters are held.
    fn await_hold(&self, count: usize) -> String {
        self.await_status(SERVICE, "a hold", |status| {
            (status["heldRemoval"]["count"] == count).then(|| text(&status["heldRemoval"]["token"]).into())
        })
    }

    pub(in crate::converge) fn plan(&self, spec: Value, flags: &str) -> outfitter_lab::Output {
        self.outfitter(&format!("plan -f - {flags}")).stdin(&file_of(spec)).run()
    }
}

fn file_of(spec: Value) -> String {
    json!({"apiVersion": "outfitter.dev/v1alpha1", "kind": "ManagedService", "metadata": {"name": "edge"}, "spec": spec}).to_string()
}

fn with_notes(fleet: Fleet, count: usize, more: Value) -> Fleet {
    let fleet = fleet.of(count);
    WORKLOAD.create_namespace(&fleet.namespace);
    fleet.serve(json!([fleet.note("1")]), more);
    fleet.await_ready(SERVICE);
    fleet
}

fn canary_first(more: Value) -> Value {
    json!({"rollout": with(json!({"waves": [{"name": "canary", "selector": {"matchLabels": {"ring": "canary"}}}]}), more)})
}
