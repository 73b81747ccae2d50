//! The answer to a dry-run apply of a ManagedService with the parameter `plan`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{ManagedCluster, ServiceTemplate};

/// On the service of such a request: its [`Companions`], as JSON.
pub const PLAN_WITH: &str = "outfitter.dev/plan-with";

/// Objects of the service's namespace that are to be applied with it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Companions {
    /// The `data` of each, by its name.
    pub config_maps: BTreeMap<String, BTreeMap<String, String>>,
    pub templates: Vec<ServiceTemplate>,
    pub clusters: Vec<ManagedCluster>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    /// In order of name. Those that match and have nothing to change are there too.
    pub clusters: Vec<ClusterPlan>,
    /// What the removal guard would hold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<String>,
    /// What is likely a mistake, such as a wave that selects no cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Why the revision that is pinned cannot be rolled out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// The waves that have clusters, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waves: Vec<PlannedWave>,
    /// If there is more: the value of `plan` that asks for it. That page may begin with the rest of this one's last cluster.
    #[serde(default, rename = "continue", skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlannedWave {
    pub name: String,
    pub clusters: Vec<String>,
    pub manual: bool,
    /// Empty if it has none.
    pub soak: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterPlan {
    pub name: String,
    pub changes: Vec<PlannedChange>,
    /// What would fail, each as `<component>: <cause>`.
    pub errors: Vec<String>,
    /// The changes that would wait for approval because of what they prune, each as `<component>: <objects>`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<String>,
}

impl ClusterPlan {
    /// Moves another part of the same cluster's plan into it.
    pub fn append(&mut self, part: &mut Self) {
        self.changes.append(&mut part.changes);
        self.errors.append(&mut part.errors);
        self.holds.append(&mut part.holds);
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlannedChange {
    pub component: String,
    pub action: PlannedAction,
    /// Versions, if the component has any.
    pub from: String,
    pub to: String,
    /// A unified diff of the rendered manifests, with the content of Secrets masked.
    pub diff: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum PlannedAction {
    Install,
    /// What is there already is taken over as it is.
    Adopt,
    Upgrade,
    Remove,
}

/// How many clusters have each action. One cluster can count under several, and an adoption counts as an install.
pub fn plan_summary(clusters: &[ClusterPlan]) -> String {
    use PlannedAction::{Adopt, Install, Remove, Upgrade};
    let [install, upgrade, remove] = [&[Install, Adopt][..], &[Upgrade], &[Remove]].map(|actions| {
        clusters.iter().filter(|cluster| cluster.changes.iter().any(|change| actions.contains(&change.action))).count()
    });
    let unchanged = clusters.iter().filter(|cluster| cluster.changes.is_empty() && cluster.errors.is_empty()).count();
    format!("clusters: {install} to install, {upgrade} to upgrade, {remove} to remove, {unchanged} unchanged")
}
