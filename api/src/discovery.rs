use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AwsAccess, AzureSubscription, Column, Conditioned, Conditions, Duration, FaultKind, Faults, LabelSelector, NameRef,
    Object, Spec, Use, cloud::check_segment, is_default, names, parse_duration,
};

pub type ClusterDiscovery = Object<ClusterDiscoverySpec>;

/// Where to look for clusters, and which of them to take.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterDiscoverySpec {
    /// The EKS clusters of some regions. Give one of `eks`, `gke`, `aks` and `clusterAPI`.
    #[serde(skip_serializing_if = "is_default")]
    pub eks: Option<EksInventory>,
    /// The GKE clusters of some projects.
    #[serde(skip_serializing_if = "is_default")]
    pub gke: Option<GkeInventory>,
    /// The AKS clusters of a subscription.
    #[serde(skip_serializing_if = "is_default")]
    pub aks: Option<AzureSubscription>,
    /// The Clusters of Cluster API in this namespace.
    #[serde(rename = "clusterAPI", skip_serializing_if = "is_default")]
    pub cluster_api: Option<ClusterApiInventory>,
    /// How often to list.
    #[serde(default = "Duration::five_minutes")]
    pub interval: Duration,
    /// Labels for every ManagedCluster. They go over those that tags become.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// Only clusters whose tags, as labels, match.
    #[serde(skip_serializing_if = "is_default")]
    pub selector: Option<LabelSelector>,
    /// Stops listing, creating and pruning, and suspends the ManagedClusters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct EksInventory {
    /// The AWS regions.
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "set"))]
    pub regions: Vec<String>,
    #[serde(flatten)]
    pub access: AwsAccess,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GkeInventory {
    /// The IDs of the projects.
    #[schemars(length(max = 256), extend("x-kubernetes-list-type" = "set"))]
    pub projects: Vec<String>,
    /// A Secret with a service account's key under `credentials.json`. Without it, the server's workload identity is used, if `--ambient-credentials-namespaces` lists this namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub credentials_secret_ref: Option<NameRef>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterApiInventory {}

/// What the last listing found. Only Outfitter writes it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterDiscoveryStatus {
    /// The generation that this status speaks of.
    #[serde(default)]
    pub observed_generation: i64,
    /// Ready, Reconciling and Stalled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Conditions,
    /// How many ManagedClusters it owns.
    #[serde(default)]
    pub clusters: i32,
    /// How many of the clusters that it found have a ManagedCluster of someone else's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skipped: i32,
    /// The first 20 regions or clusters that could not be read or written.
    #[serde(default, skip_serializing_if = "is_default")]
    pub problems: Vec<String>,
}

impl ClusterDiscoverySpec {
    pub fn credentials_secret(&self) -> Option<&NameRef> {
        let of_aws = self.eks.as_ref().map(|eks| &eks.access.credentials_secret_ref);
        let of_google = self.gke.as_ref().map(|gke| &gke.credentials_secret_ref);
        of_aws.or(of_google).or(self.aks.as_ref().map(|aks| &aks.credentials_secret_ref))?.as_ref()
    }
}

impl Conditioned for ClusterDiscoverySpec {
    fn conditions(status: &mut Self::Status) -> &mut Conditions {
        &mut status.conditions
    }
}

impl Spec for ClusterDiscoverySpec {
    type Status = ClusterDiscoveryStatus;
    const KIND: &str = "ClusterDiscovery";
    const PLURAL: &str = "clusterdiscoveries";
    const SHORT_NAMES: &[&str] = &["cdisc"];
    const DESCRIPTION: &str = "Keeps a ManagedCluster for each cluster that EKS, GKE, AKS or Cluster API lists.";

    fn columns() -> Vec<Column<Self>> {
        let own = [Column::count("Clusters", "The ManagedClusters that it owns.", |discovery: &ClusterDiscovery| {
            discovery.status.clusters
        })];
        Column::around_ready(|discovery| &discovery.status.conditions, own)
    }

    fn validate(discovery: &ClusterDiscovery, _: Option<&ClusterDiscovery>, faults: &mut Faults) {
        let Self { eks, gke, aks, cluster_api, interval, labels, selector, .. } = &discovery.spec;
        faults.check("metadata.name", &discovery.metadata.name, names::dns_label);
        faults.exactly_one(
            "spec",
            &[
                ("eks", eks.is_some()),
                ("gke", gke.is_some()),
                ("aks", aks.is_some()),
                ("clusterAPI", cluster_api.is_some()),
            ],
        );
        if parse_duration(&interval.0).is_ok_and(|interval| interval.as_secs() == 0) {
            faults.add(FaultKind::Invalid, "spec.interval", "must be at least 1s");
        }
        faults.check("spec.interval", &interval.0, parse_duration);
        for (key, value) in labels {
            faults.check("spec.labels", key, names::label_key);
            faults.check("spec.labels", value, names::label_value);
        }
        selector.iter().for_each(|selector| selector.validate("spec.selector", faults));
        if let Some(eks) = eks {
            if eks.regions.is_empty() {
                faults.add(FaultKind::Required, "spec.eks.regions", "give at least one");
            }
            eks.regions.iter().for_each(|region| faults.check("spec.eks.regions", region, names::aws_region));
            eks.access.validate(faults);
        }
        aks.iter().for_each(|aks| aks.validate(faults));
        if let Some(GkeInventory { projects, credentials_secret_ref }) = gke {
            if projects.is_empty() {
                faults.add(FaultKind::Required, "spec.gke.projects", "give at least one");
            }
            projects.iter().for_each(|project| faults.check("spec.gke.projects", project, check_segment));
            credentials_secret_ref.iter().for_each(|secret| secret.validate("spec.gke.credentialsSecretRef", faults));
        }
    }

    /// Its clusters receive whatever Secrets the namespace's add-ons send them.
    fn uses(&self) -> Vec<Use> {
        vec![Use::EverySecret]
    }
}
