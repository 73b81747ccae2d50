use std::{borrow::Cow, collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AksAccess, Column, Conditioned, Conditions, DeletionPolicy, Eks, EksState, EksStatus, Faults, GkeAccess,
    HeldRemoval, Hook, Management, NameRef, Object, Ownership, RecentDeletion, Restored, Spec, Teardown, Use, Values,
    Window, is_default, names, schema::free_form,
};

pub type ManagedCluster = Object<ManagedClusterSpec>;

/// The condition on which add-ons start. It needs no node, because nodes need the CNI.
pub const CONTROL_PLANE_READY: &str = "ControlPlaneReady";

/// The subresource that an agent opens.
pub const TUNNEL: &str = "tunnel";

/// With the value `true` on a kubeconfig's Secret, has its ServiceAccount token renewed.
pub const RENEW_TOKEN: &str = "outfitter.dev/renew-token";
/// What is asked for such a token. A cluster may grant less.
pub const TOKEN_LIFETIME: Duration = Duration::from_hours(90 * 24);

/// How to reach the cluster.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ManagedClusterSpec {
    /// Anything that templates should know about this cluster, as `.Cluster.spec.vars`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "free_form")]
    pub vars: Values,
    /// What deleting this object does to the add-ons on the cluster: Delete uninstalls them, and Orphan leaves them.
    /// Orphan also leaves an EKS cluster, unless `eks.deletionPolicy` is Delete.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
    /// Refuses the deletion of this object, unless its namespace is deleted. On EKS it sets EKS's own protection too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deletion_protection: bool,
    /// Stops installs, upgrades, drift correction and stages on this cluster. A deletion goes on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// When what is installed may be changed. With none, at any time.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 16))]
    pub windows: Vec<Window>,
    /// A cluster that a kubeconfig leads to. Give one of `kubeconfig`, `agent`, `clusterAPI`, `hub`, `eks`, `gke` and `aks`.
    #[serde(skip_serializing_if = "is_default")]
    pub kubeconfig: Option<KubeconfigAccess>,
    /// A cluster that dials in, by `outfitter agent`. The hub holds no credential of it.
    #[serde(skip_serializing_if = "is_default")]
    pub agent: Option<AgentAccess>,
    /// A Cluster of Cluster API. Its kubeconfig is the Secret `<name>-kubeconfig`, and its labels carry over.
    #[serde(rename = "clusterAPI", skip_serializing_if = "is_default")]
    pub cluster_api: Option<NameRef>,
    /// The hub itself.
    #[serde(skip_serializing_if = "is_default")]
    pub hub: Option<HubAccess>,
    /// A cluster of Amazon EKS.
    #[serde(skip_serializing_if = "is_default")]
    pub eks: Option<Eks>,
    /// A cluster of Google Kubernetes Engine.
    #[serde(skip_serializing_if = "is_default")]
    pub gke: Option<GkeAccess>,
    /// A cluster of Azure Kubernetes Service, with tokens of Microsoft Entra ID.
    #[serde(skip_serializing_if = "is_default")]
    pub aks: Option<AksAccess>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KubeconfigAccess {
    /// The Secret with the kubeconfig. Its server, CA, and token or client certificate must be inline.
    pub secret_ref: SecretKeyRef,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AgentAccess {}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKeyRef {
    /// The name of the Secret, in this object's namespace.
    pub name: String,
    /// The key. By default `value`, or else `kubeconfig`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HubAccess {
    /// The ServiceAccount of this namespace to act as.
    pub service_account_name: String,
}

/// What Outfitter has seen of the cluster. Only Outfitter writes it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ManagedClusterStatus {
    /// The generation that this status speaks of.
    #[serde(default)]
    pub observed_generation: i64,
    /// Ready, Reconciling, Stalled and ControlPlaneReady; and EKSReady for a cluster of EKS.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Conditions,
    /// The version of the control plane, without the leading `v`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubernetes_version: String,
    /// Where the API server is, unless it is reached by an agent.
    #[serde(skip_serializing_if = "is_default")]
    pub api_server: Option<Endpoint>,
    /// The UID of the cluster's `kube-system` namespace, if the credentials may read it.
    #[serde(default, rename = "clusterID", skip_serializing_if = "is_default")]
    pub cluster_id: String,
    /// While another cluster answers: its ID, which is the value for the annotation `outfitter.dev/approve-cluster`.
    #[serde(default, rename = "newClusterID", skip_serializing_if = "is_default")]
    pub new_cluster_id: String,
    /// When the token or the client certificate of its kubeconfig expires, if that says so.
    #[serde(skip_serializing_if = "is_default")]
    pub credentials_expire_at: Option<String>,
    /// The upgrade that is under way.
    #[serde(skip_serializing_if = "is_default")]
    pub upgrade: Option<Upgrade>,
    /// What its Cluster of Cluster API last said.
    #[serde(rename = "clusterAPI", skip_serializing_if = "is_default")]
    pub cluster_api: Option<ClusterApiStatus>,
    /// What EKS last said.
    #[serde(skip_serializing_if = "is_default")]
    pub eks: Option<EksStatus>,
    /// Whether the ClusterDiscovery that owns it is suspended, which suspends it too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub discovery_suspended: bool,
    /// Once it is deleted, what the guard has said: Cleared within the limit, Approved, or Kept to leave everything.
    #[serde(skip_serializing_if = "is_default")]
    pub teardown: Option<Teardown>,
    /// The deletions that wait for approval, this one among them.
    #[serde(skip_serializing_if = "is_default")]
    pub held_removal: Option<HeldRemoval>,
    /// The namespace's deletions of the last ten minutes. Its first ManagedCluster by name holds them for all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recent_deletions: Vec<RecentDeletion>,
    /// Set by a restore, until EKS is found to match, the spec changes, or someone approves.
    #[serde(skip_serializing_if = "is_default")]
    pub restored: Option<Restored>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Upgrade {
    /// The version before it.
    pub from: String,
    /// The announced version, which overrides now match.
    pub to: String,
    /// The hook that it has come to.
    pub step: Hook,
    /// The first 20 ClusterAddons that this step waits for. With none, the upgrade may go on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held_by: Vec<String>,
}

impl Upgrade {
    /// Whether every add-on is through with `hook`.
    pub fn has_passed(&self, hook: Hook) -> bool {
        self.step > hook || (self.step == hook && self.held_by.is_empty())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterApiStatus {
    /// Whether the Cluster is there, is being deleted, or has disappeared.
    pub presence: Presence,
    /// The Cluster's UID. With another, the cluster has been made again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uid: String,
    /// Whether it is paused, which suspends its add-ons.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
    /// Its labels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Presence {
    Present,
    Deleting,
    Gone,
}

impl ManagedCluster {
    /// What selectors see. A Cluster's labels count even if an edit has just dropped their copies.
    pub fn labels(&self) -> Cow<'_, BTreeMap<String, String>> {
        match &self.status.cluster_api {
            Some(theirs) => Cow::Owned(theirs.labels.clone().into_iter().chain(self.metadata.labels.clone()).collect()),
            None => Cow::Borrowed(&self.metadata.labels),
        }
    }

    /// `None` for a Cluster of Cluster API that has never been seen.
    pub fn presence(&self) -> Option<Presence> {
        match (&self.spec.cluster_api, &self.status.eks) {
            (Some(_), _) => self.status.cluster_api.as_ref().map(|theirs| theirs.presence),
            (None, Some(eks)) if eks.state == EksState::Gone => Some(Presence::Gone),
            _ if self.is_deletion_cleared() && !self.is_being_torn_down() => Some(Presence::Deleting),
            _ => Some(Presence::Present),
        }
    }

    /// Whether deleting this object deletes an EKS cluster.
    pub fn takes_eks_along(&self) -> bool {
        let Some(eks) = self.spec.eks.as_ref().filter(|eks| eks.management == Management::Manage) else { return false };
        let adopted = self.status.eks.as_ref().is_some_and(|seen| seen.ownership == Some(Ownership::Adopted));
        let by_default = if adopted { DeletionPolicy::Orphan } else { self.spec.deletion_policy };
        eks.settings.deletion_policy.unwrap_or(by_default) == DeletionPolicy::Delete && !self.is_kept()
    }

    /// It is deleted, and the guard has let that begin.
    pub fn has_passed_the_guard(&self) -> bool {
        self.metadata.is_deleting() && self.status.teardown.is_some()
    }

    /// It has passed the guard, and is not about to run into EKS's own protection.
    pub fn is_deletion_cleared(&self) -> bool {
        let is_unchecked =
            |seen: &EksStatus| seen.state == EksState::Active && seen.ownership.is_some() && !seen.protection_checked;
        self.has_passed_the_guard() && !(self.takes_eks_along() && self.status.eks.as_ref().is_some_and(is_unchecked))
    }

    /// Its deletion is to leave everything in place.
    pub fn is_kept(&self) -> bool {
        self.status.teardown == Some(Teardown::Kept)
    }

    /// It is deleted, and its add-ons are to go. Before an EKS cluster is deleted, their stages come first.
    pub fn is_being_torn_down(&self) -> bool {
        let has_stages_ahead =
            |seen: &EksStatus| seen.state == EksState::Active && seen.ownership.is_some() && !seen.cleared_for_deletion;
        let lingers = self.takes_eks_along()
            && self.spec.deletion_policy == DeletionPolicy::Delete
            && self.status.eks.as_ref().is_some_and(has_stages_ahead);
        self.is_deletion_cleared() && !lingers
    }

    pub fn is_gone(&self) -> bool {
        self.presence() == Some(Presence::Gone)
    }

    pub fn is_reachable(&self) -> bool {
        self.status.conditions.is_true(CONTROL_PLANE_READY)
    }

    /// Whether EKS has a control plane to connect to.
    pub fn has_eks_control_plane(&self) -> bool {
        let exists = |seen: &EksStatus| ![EksState::Creating, EksState::Gone].contains(&seen.state);
        self.status.eks.as_ref().is_some_and(|seen| !seen.endpoint.is_empty() && exists(seen))
    }

    /// Where Outfitter keeps the kubeconfig that it makes for a cluster of a cloud.
    pub fn issued_kubeconfig_secret(&self) -> String {
        format!("{}-kubeconfig", self.metadata.name)
    }

    pub fn is_suspended(&self) -> bool {
        self.spec.suspend
            || self.status.discovery_suspended
            || self.status.cluster_api.as_ref().is_some_and(|theirs| theirs.paused && theirs.presence != Presence::Gone)
    }
}

impl ManagedClusterSpec {
    /// Whether a cloud issues its tokens.
    pub fn is_in_cloud(&self) -> bool {
        self.eks.is_some() || self.gke.is_some() || self.aks.is_some()
    }

    /// Whether it is reached with a token of the server's own that serves beyond this cluster, and so goes in no Secret.
    pub fn uses_servers_token(&self) -> bool {
        self.hub.is_some()
            || self.gke.as_ref().is_some_and(|gke| gke.credentials_secret_ref.is_none())
            || self.aks.as_ref().is_some_and(|aks| aks.subscription.credentials_secret_ref.is_none())
    }

    pub fn kubeconfig_secret(&self) -> Option<SecretKeyRef> {
        let by_convention =
            |cluster: &NameRef| SecretKeyRef { name: format!("{}-kubeconfig", cluster.name), key: "value".into() };
        self.kubeconfig
            .as_ref()
            .map(|access| access.secret_ref.clone())
            .or(self.cluster_api.as_ref().map(by_convention))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Endpoint {
    /// The whole URL.
    pub url: String,
    /// Its host.
    pub host: String,
    /// Its port.
    pub port: i32,
}

impl Conditioned for ManagedClusterSpec {
    fn conditions(status: &mut Self::Status) -> &mut Conditions {
        &mut status.conditions
    }
}

impl Spec for ManagedClusterSpec {
    type Status = ManagedClusterStatus;

    const KIND: &str = "ManagedCluster";
    const PLURAL: &str = "managedclusters";
    const SHORT_NAMES: &[&str] = &["mcl"];
    const DESCRIPTION: &str = "A cluster that add-ons can be installed on. ManagedServices select it by its labels.";

    fn columns() -> Vec<Column<Self>> {
        let server = |cluster: &ManagedCluster| {
            cluster.status.api_server.as_ref().map(|server| server.url.clone()).unwrap_or_default()
        };
        let own = [
            Column::text("Version", "Its Kubernetes version.", |cluster: &ManagedCluster| {
                cluster.status.kubernetes_version.clone()
            }),
            Column::text("Server", "Its API server.", server).wide(),
        ];
        Column::around_ready(|cluster| &cluster.status.conditions, own)
    }

    fn validate(cluster: &ManagedCluster, old: Option<&ManagedCluster>, faults: &mut Faults) {
        let Self { kubeconfig, agent, cluster_api, hub, eks, gke, aks, .. } = &cluster.spec;
        faults.check("metadata.name", &cluster.metadata.name, names::dns_label);
        faults.exactly_one(
            "spec",
            &[
                ("kubeconfig", kubeconfig.is_some()),
                ("agent", agent.is_some()),
                ("clusterAPI", cluster_api.is_some()),
                ("hub", hub.is_some()),
                ("eks", eks.is_some()),
                ("gke", gke.is_some()),
                ("aks", aks.is_some()),
            ],
        );
        if let Some(reference) = cluster_api {
            faults.check("spec.clusterAPI.name", &reference.name, names::dns_subdomain);
        }
        // Naming a Cluster that does not exist would pass for the disappearance of the one that does.
        let named = old.and_then(|old| old.spec.cluster_api.as_ref());
        cluster_api
            .as_ref()
            .inspect(|new| faults.immutable("spec.clusterAPI", *new, named, "create another ManagedCluster"));
        let was_hub = old.map(|old| old.spec.hub.is_some());
        faults.immutable(
            "spec.hub",
            &hub.is_some(),
            was_hub.as_ref(),
            "a cluster cannot become the hub, or stop being it",
        );
        let was_eks = old.map(|old| old.spec.eks.is_some());
        faults.immutable(
            "spec.eks",
            &eks.is_some(),
            was_eks.as_ref(),
            "a cluster cannot become one of EKS, or stop being one",
        );
        if let Some(eks) = eks {
            eks.validate(
                old.and_then(|old| old.spec.eks.as_ref()),
                old.and_then(|old| old.status.eks.as_ref()),
                faults,
            );
        }
        gke.iter().for_each(|gke| gke.validate(faults));
        aks.iter().for_each(|aks| aks.validate(faults));
        if let Some(access) = kubeconfig {
            faults.check("spec.kubeconfig.secretRef.name", &access.secret_ref.name, names::dns_subdomain);
        }
        if let Some(access) = hub {
            faults.check("spec.hub.serviceAccountName", &access.service_account_name, names::dns_subdomain);
        }
    }

    fn deletion_protection(&self) -> Option<&'static str> {
        self.deletion_protection.then_some("spec.deletionProtection is set; set it to false first")
    }

    /// A cluster receives whatever Secrets the namespace's add-ons send it.
    fn uses(&self) -> Vec<Use> {
        self.hub
            .iter()
            .map(|hub| Use::ServiceAccount(hub.service_account_name.clone()))
            .chain([Use::EverySecret])
            .collect()
    }
}
