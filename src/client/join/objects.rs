//! The objects that a join makes.

use base64::{Engine, prelude::BASE64_STANDARD};
use outfitter_api::{CLUSTER_LABEL, GROUP, ManagedClusterSpec, RENEW_TOKEN, Spec, TUNNEL};
use outfitter_plan::{merge, short_hash};
use serde_json::{Value, json};

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
const RBAC: &str = "rbac.authorization.k8s.io/v1";
/// Beside [`CLUSTER_LABEL`], on all that is made: the ManagedCluster's namespace, and which side the object is of.
const NAMESPACE_LABEL: &str = "outfitter.dev/cluster-namespace";
const SIDE_LABEL: &str = "outfitter.dev/join";

/// A cluster, by the name of its ManagedCluster.
pub(super) struct Member {
    pub(super) namespace: String,
    pub(super) name: String,
    /// With none, Outfitter has rights to the whole cluster.
    pub(super) confined_to: Vec<String>,
}

fn binding(role_kind: &str, role: &str, namespace: &str, account: &str) -> Value {
    json!({
        "roleRef": {"apiGroup": RBAC_GROUP, "kind": role_kind, "name": role},
        "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": account}],
    })
}

impl Member {
    /// Selects what is made on the cluster.
    pub(super) fn selector(&self) -> String {
        format!("{SIDE_LABEL}=cluster,{NAMESPACE_LABEL}={},{CLUSTER_LABEL}={}", self.namespace, self.name)
    }

    fn object(
        &self,
        side: &str,
        (api_version, kind): (&str, &str),
        place: (Option<&str>, &str),
        content: Value,
    ) -> Value {
        let labels = json!({SIDE_LABEL: side, NAMESPACE_LABEL: self.namespace, CLUSTER_LABEL: self.name});
        let mut object =
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": place.1, "labels": labels}});
        place.0.inspect(|namespace| object["metadata"]["namespace"] = (*namespace).into());
        merge(&mut object, content);
        object
    }

    /// Neither part has a dot, so no two members have one name.
    fn on_cluster(&self, kind: (&str, &str), namespace: Option<&str>, content: Value) -> Value {
        self.object("cluster", kind, (namespace, &self.account()), content)
    }

    fn account(&self) -> String {
        format!("outfitter.{}.{}", self.namespace, self.name)
    }

    fn home(&self) -> &str {
        self.confined_to.first().map_or("kube-system", String::as_str)
    }

    /// The ServiceAccount on the cluster, and then its bindings.
    pub(super) fn identity(&self) -> Vec<Value> {
        let binding = binding("ClusterRole", "cluster-admin", self.home(), &self.account());
        let mut objects = vec![self.on_cluster(("v1", "ServiceAccount"), Some(self.home()), json!({}))];
        let within = |namespace: &String| self.on_cluster((RBAC, "RoleBinding"), Some(namespace), binding.clone());
        objects.extend(self.confined_to.iter().map(within));
        objects
            .extend(self.confined_to.is_empty().then(|| self.on_cluster((RBAC, "ClusterRoleBinding"), None, binding)));
        objects
    }

    fn on_hub(&self, kind: (&str, &str), role: &str, content: Value) -> Value {
        self.object("hub", kind, (Some(&self.namespace), &format!("outfitter-{role}-{}", self.name)), content)
    }

    pub(super) fn kubeconfig_secret(&self, kubeconfig: &str) -> Value {
        let data = json!({"value": BASE64_STANDARD.encode(kubeconfig)});
        self.on_hub(("v1", "Secret"), "join", json!({"metadata": {"annotations": {RENEW_TOKEN: "true"}}, "data": data}))
    }

    /// On the hub: its ServiceAccount, its one right, and the Secret in which the hub issues its token.
    pub(super) fn agent_identity(&self) -> [Value; 3] {
        let account = self.on_hub(("v1", "ServiceAccount"), "agent", json!({"automountServiceAccountToken": false}));
        let resource = format!("{}/{TUNNEL}", ManagedClusterSpec::PLURAL);
        let rule = json!({"apiGroups": [GROUP], "resources": [resource], "resourceNames": [self.name], "verbs": ["create", "watch"]});
        let metadata = json!({"annotations": {"kubernetes.io/service-account.name": account["metadata"]["name"]}});
        let token = json!({"metadata": metadata, "type": "kubernetes.io/service-account-token"});
        [
            account,
            self.on_hub((RBAC, "Role"), "agent", json!({"rules": [rule]})),
            self.on_hub(("v1", "Secret"), "agent", token),
        ]
    }

    /// It goes with the token, so that deleting that or its account ends a tunnel that is open.
    pub(super) fn agent_binding(&self, token: &Value) -> Value {
        let (name, uid) = (token["metadata"]["name"].as_str().unwrap_or_default(), &token["metadata"]["uid"]);
        let mut content = binding("Role", name, &self.namespace, name);
        content["metadata"] =
            json!({"ownerReferences": [{"apiVersion": "v1", "kind": "Secret", "name": name, "uid": uid}]});
        self.on_hub((RBAC, "RoleBinding"), "agent", content)
    }

    /// On the cluster.
    pub(super) fn agent(&self, image: &str, hub_kubeconfig: &str) -> [Value; 2] {
        let name = format!("outfitter-agent-{}", short_hash(self.account(), 10));
        let selector = json!({"app.kubernetes.io/name": "outfitter-agent", "app.kubernetes.io/instance": name});
        let (cluster, namespace) = (format!("--cluster={}", self.name), format!("--namespace={}", self.namespace));
        let mut pod = json!({
            "serviceAccountName": self.account(),
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "runAsGroup": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": "agent",
                "image": image,
                "args": ["agent", "--hub-kubeconfig=/hub/kubeconfig", cluster, namespace, "--logging-format=json"],
                "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}},
                "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
                "volumeMounts": [{"name": "hub", "mountPath": "/hub", "readOnly": true}],
            }],
            "volumes": [{"name": "hub", "secret": {"secretName": name}}],
        });
        // It may be the one to install the CNI and the DNS, so it needs neither.
        if self.confined_to.is_empty() {
            let taints = [
                "node.kubernetes.io/not-ready",
                "node.kubernetes.io/network-unavailable",
                "node.cloudprovider.kubernetes.io/uninitialized",
                "node.cilium.io/agent-not-ready",
                "node-role.kubernetes.io/control-plane",
                "CriticalAddonsOnly",
            ];
            let tolerations = Value::from_iter(taints.map(|key| json!({"key": key, "operator": "Exists"})));
            merge(
                &mut pod,
                json!({"hostNetwork": true, "dnsPolicy": "Default", "priorityClassName": "system-cluster-critical", "tolerations": tolerations}),
            );
        }
        // The agent reads its kubeconfig once, so another one has to restart it.
        let metadata = json!({"labels": selector, "annotations": {"outfitter.dev/kubeconfig-hash": short_hash(hub_kubeconfig, 16)}});
        let spec = json!({"replicas": 1, "selector": {"matchLabels": selector}, "template": {"metadata": metadata, "spec": pod}});
        let (place, data) =
            ((Some(self.home()), name.as_str()), json!({"kubeconfig": BASE64_STANDARD.encode(hub_kubeconfig)}));
        [
            self.object("cluster", ("v1", "Secret"), place, json!({"data": data})),
            self.object("cluster", ("apps/v1", "Deployment"), place, json!({"spec": spec})),
        ]
    }
}
