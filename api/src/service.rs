use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ApprovedPrune, Bundle, ChangedBy, Column, Conditioned, Conditions, Faults, HeldRemoval, KnownChart, LabelSelector,
    LastGood, ManagedCluster, Object, PIN_REVISION, Reason, RecentRemoval, Restored, Rollout, RolloutStatus, Spec, Use,
    is_default, names,
};

pub type ManagedService = Object<ManagedServiceSpec>;

/// The components, and the clusters to keep them on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ManagedServiceSpec {
    /// The ManagedClusters of this namespace to install on. `{}` means all of them but the hub.
    pub cluster_selector: LabelSelector,
    /// Stops the rollout, and suspends the service's ClusterAddons. A deletion goes on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// Removals from more clusters than this, by one edit or by ten minutes of label changes, wait for approval.
    #[serde(default = "default_removal_limit")]
    #[schemars(range(min = 0))]
    pub removal_limit: i32,
    /// How changes reach the clusters. Without it, they start on three, and go to all others once one has proved them.
    #[serde(skip_serializing_if = "is_default")]
    pub rollout: Option<Rollout>,
    /// How many ServiceRevisions to keep: 10 by default. Those that a cluster has, the last good one and a pinned one always stay.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 0, max = 100))]
    pub revision_history_limit: Option<i32>,
    #[serde(flatten)]
    pub bundle: Bundle,
}

fn default_removal_limit() -> i32 {
    5
}

/// How the clusters stand. Each one's ClusterAddon has the details. Only Outfitter writes it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ManagedServiceStatus {
    /// The generation that this status speaks of.
    #[serde(default)]
    pub observed_generation: i64,
    /// Ready, Reconciling, Stalled and Healthy; and RemovalHeld and ChartChanged, once either has held.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Conditions,
    /// The revision that the clusters are to have.
    #[serde(skip_serializing_if = "is_default")]
    pub revision: Option<ActiveRevision>,
    /// Who has changed the service. The API server records that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changed_by: ChangedBy,
    /// How many clusters are in each state.
    #[serde(skip_serializing_if = "is_default")]
    pub clusters: Option<ClusterCounts>,
    /// The first 20 clusters that are failing or unreachable.
    #[serde(default, skip_serializing_if = "is_default")]
    pub problems: Vec<Problem>,
    /// How far the rollout has come, if the spec asks for one.
    #[serde(skip_serializing_if = "is_default")]
    pub rollout: Option<RolloutStatus>,
    /// The removals that wait for approval.
    #[serde(skip_serializing_if = "is_default")]
    pub held_removal: Option<HeldRemoval>,
    /// Removals that changes of labels have led to in the last ten minutes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recent_removals: Vec<RecentRemoval>,
    /// Prunes that were approved, while their revision is on its way to more clusters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approved_prunes: Vec<ApprovedPrune>,
    /// The charts in use, each as it was first downloaded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub charts: Vec<KnownChart>,
    /// Set by a restore, until every cluster is found to match, the spec changes, or someone approves.
    #[serde(skip_serializing_if = "is_default")]
    pub restored: Option<Restored>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ActiveRevision {
    /// The number of its ServiceRevision.
    pub number: i32,
    /// Its id.
    pub id: String,
    /// The user who caused it, or who pinned it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: String,
    /// While it is pinned: the number of the newest revision when the pin was set.
    #[serde(skip_serializing_if = "is_default")]
    pub pinned_over: Option<i32>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ClusterCounts {
    /// Clusters that the selector matches.
    pub matched: i32,
    /// Matched clusters whose ClusterAddon has taken up the current revision.
    pub updated: i32,
    /// Matched clusters where every component is in place.
    pub ready: i32,
    /// Matched clusters where a component is failing.
    pub failed: i32,
    /// Matched clusters where something that is installed is not well.
    pub unhealthy: i32,
    /// Matched clusters that are unreachable, suspended, or waiting for a window.
    pub deferred: i32,
    /// Clusters that no longer match, and still have components. They do not count towards Ready.
    pub removing: i32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    /// The ManagedCluster.
    pub cluster: String,
    /// The cause, as one word.
    pub reason: Reason,
    /// The cause, as a sentence.
    pub message: String,
}

impl ManagedService {
    /// The name of its ClusterAddon for a cluster.
    pub fn child_name(&self, cluster: &str) -> String {
        format!("{}.{cluster}", self.metadata.name)
    }

    pub fn last_good(&self) -> Option<&LastGood> {
        self.status.rollout.as_ref()?.last_good.as_ref()
    }

    /// The annotation's value, which need not be a number.
    pub fn pin(&self) -> Option<&str> {
        Some(self.metadata.annotation(PIN_REVISION).trim()).filter(|pin| !pin.is_empty())
    }
}

impl ManagedServiceSpec {
    pub fn selects(&self, cluster: &ManagedCluster) -> bool {
        self.cluster_selector.matches(&cluster.labels())
            && !(self.cluster_selector.is_empty() && cluster.spec.hub.is_some())
    }
}

impl Conditioned for ManagedServiceSpec {
    fn conditions(status: &mut Self::Status) -> &mut Conditions {
        &mut status.conditions
    }
}

impl Spec for ManagedServiceSpec {
    type Status = ManagedServiceStatus;

    const KIND: &str = "ManagedService";
    const PLURAL: &str = "managedservices";
    const SHORT_NAMES: &[&str] = &["msvc"];
    const DESCRIPTION: &str = "Components to keep installed on every cluster that a selector matches.";
    const NAMES_WRITERS: bool = true;

    fn columns() -> Vec<Column<Self>> {
        fn counts(service: &ManagedService) -> ClusterCounts {
            service.status.clusters.unwrap_or_default()
        }
        let own = [
            Column::text("Clusters", "How many are ready, of those that match.", |service| {
                format!("{}/{}", counts(service).ready, counts(service).matched)
            }),
            Column::count("Failed", "Clusters where a component is failing.", |service| counts(service).failed),
            Column::count("Unhealthy", "Clusters where something is not well.", |service| counts(service).unhealthy),
            Column::text("Revision", "The revision that they are to have.", |service: &ManagedService| match &service
                .status
                .revision
            {
                Some(ActiveRevision { number, pinned_over: Some(_), .. }) => format!("{number} (pinned)"),
                active => active.iter().map(|active| active.number.to_string()).collect(),
            }),
            Column::count(
                "Deferred",
                "Clusters that are unreachable, suspended, or waiting for a window.",
                |service| counts(service).deferred,
            )
            .wide(),
            Column::count("Removing", "Clusters that no longer match.", |service| counts(service).removing).wide(),
        ];
        Column::around_ready(|service| &service.status.conditions, own)
    }

    fn validate(service: &ManagedService, old: Option<&ManagedService>, faults: &mut Faults) {
        faults.check("metadata.name", &service.metadata.name, names::dns_label);
        service.spec.cluster_selector.validate("spec.clusterSelector", faults);
        service.spec.rollout.iter().for_each(|rollout| rollout.validate(faults));
        service.spec.bundle.validate(old.map(|old| &old.spec.bundle), faults);
    }

    fn uses(&self) -> Vec<Use> {
        self.bundle.uses()
    }
}
