//! What helm and kubectl take, as it really comes.

mod false_drift;
mod handover;
mod kubeconfigs;
mod manifests;
mod over_time;
mod repositories;
mod switches;

use serde_json::{Value, json};

use super::fleet::{Fleet, WORKLOAD, assert_mentions, text, until, with};

impl Fleet {
    /// A component `web` of the sample chart with one more template. `$` in that stands for this fleet's name.
    fn web_with(&self, version: &str, template: &str, changes: Value) -> Value {
        let chart = self.chart(version, &[("templates/more.yaml", &template.replace('$', &self.namespace))]);
        self.helm("web", with(chart, changes))
    }

    /// Makes it the one component of `cad/a`, and returns its message once it has this reason.
    fn set(&self, component: Value, reason: &str) -> String {
        let name = text(&component["name"]).to_owned();
        self.addon("a", json!([component]));
        text(&self.await_component("cad/a", &name, reason)["message"]).into()
    }

    /// An object on the workload cluster, as `kubectl get` takes it. Null if there is none.
    fn on_cluster(&self, object: &str) -> Value {
        let get =
            format!("get {} -n {} -o json --ignore-not-found", object.replace('$', &self.namespace), self.namespace);
        serde_json::from_str(&WORKLOAD.kubectl(&get).ok()).unwrap_or_default()
    }

    /// For a fleet that is alone, with one component.
    fn await_resyncs(&self, count: usize) {
        let enough = crate::checks(&self.hub.server) + count;
        until("resyncs", || crate::checks(&self.hub.server) >= enough);
    }
}

const CLUSTER_ROLE: &str = "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: $}\n";
