//! A workload cluster that records what Outfitter writes to it.

use outfitter_lab::{Command, ControlPlane, Scratch};
use serde_json::{Value, json};

/// Outfitter's user, which the test itself never is.
const USER: &str = "alice";

pub(super) struct Cluster {
    pub(super) plane: ControlPlane,
    files: Scratch,
}

impl Cluster {
    pub(super) fn start() -> Self {
        let files = Scratch::new("audit");
        let verbs = ["create", "update", "patch", "delete", "deletecollection"];
        let rule = json!({"level": "Metadata", "users": [USER], "verbs": verbs, "omitStages": ["ResponseComplete"]});
        let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]});
        // With the aggregator's routing, a webhook's Service without endpoints is not dialled at its cluster IP.
        let plane = ControlPlane::workload_with(&format!(
            "--enable-aggregator-routing --audit-policy-file {} --audit-log-path {}",
            files.write("policy", policy.to_string()).display(),
            files.path().join("log").display(),
        ));
        plane.kubectl(&format!("create clusterrolebinding outfitter --clusterrole cluster-admin --user {USER}")).ok();
        Self { plane, files }
    }

    pub(super) fn outfitter_kubeconfig(&self) -> String {
        self.plane.kubeconfig_with_token(USER)
    }

    /// The verb and the URI of each write that Outfitter has sent, but for dry runs.
    pub(super) fn writes(&self) -> Vec<String> {
        let log = std::fs::read_to_string(self.files.path().join("log")).unwrap();
        let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let events = whole_lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
        let writes = events.map(|event| format!("{} {}", event["verb"], event["requestURI"]));
        writes.filter(|write| !write.contains("dryRun=All")).collect()
    }

    /// Each release as the helm CLI sees it, such as `keda 1 deployed`.
    pub(super) fn releases(&self) -> Vec<String> {
        let list: Vec<Value> = serde_json::from_str(&self.plane.helm("list -A -o json").ok()).unwrap();
        let row = |release: &Value| ["name", "revision", "status"].map(|field| crate::text(&release[field])).join(" ");
        list.iter().map(row).collect()
    }

    /// The `kubectl get` of the names of a release's objects, which fails if one is missing.
    pub(super) fn get_objects(&self, namespace: &str, manifest: &str) -> Command {
        // `-n` would refuse an object that names another namespace.
        let kubeconfig =
            self.plane.kubeconfig_text().replace("user: lab", &format!("user: lab\n    namespace: {namespace}"));
        let get = self.plane.kubectl("get -o name -f - --kubeconfig");
        get.arg(self.files.write(&format!("{namespace}.kubeconfig"), kubeconfig)).stdin(manifest)
    }
}
