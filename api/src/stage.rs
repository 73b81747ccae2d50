//! Changes that are tied to a cluster's lifecycle.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Phase, WaitCondition, is_default,
    recipe::{Recipe, recipe, verbatim},
};

/// In the order in which they come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Hook {
    AfterControlPlaneInitialized,
    BeforeClusterUpgrade,
    AfterControlPlaneUpgrade,
    AfterClusterUpgrade,
    BeforeClusterDelete,
}

impl Hook {
    pub const ALL: [Self; 5] = [
        Self::AfterControlPlaneInitialized,
        Self::BeforeClusterUpgrade,
        Self::AfterControlPlaneUpgrade,
        Self::AfterClusterUpgrade,
        Self::BeforeClusterDelete,
    ];
    pub const OF_AN_UPGRADE: [Self; 3] =
        [Self::BeforeClusterUpgrade, Self::AfterControlPlaneUpgrade, Self::AfterClusterUpgrade];
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Stages {
    /// For the first installation, on any kind of cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub after_control_plane_initialized: StageList,
    /// When an upgrade is announced, which waits for them; and when components change without one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub before_cluster_upgrade: StageList,
    /// Once the control plane has the new version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub after_control_plane_upgrade: StageList,
    /// Once the whole cluster has the new version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub after_cluster_upgrade: StageList,
    /// When Cluster API or Outfitter deletes the cluster itself, which waits for them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub before_cluster_delete: StageList,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("maxItems" = 100))]
pub struct StageList(pub Vec<Stage>);

impl Stages {
    pub fn of(&self, hook: Hook) -> &[Stage] {
        match hook {
            Hook::AfterControlPlaneInitialized => &self.after_control_plane_initialized.0,
            Hook::BeforeClusterUpgrade => &self.before_cluster_upgrade.0,
            Hook::AfterControlPlaneUpgrade => &self.after_control_plane_upgrade.0,
            Hook::AfterClusterUpgrade => &self.after_cluster_upgrade.0,
            Hook::BeforeClusterDelete => &self.before_cluster_delete.0,
        }
    }

    pub fn is_empty(&self) -> bool {
        is_default(self)
    }

    pub fn action(&self, hook: Hook, component: &str) -> Option<Action> {
        self.of(hook).iter().find(|stage| stage.component == component).map(|stage| stage.action)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stage {
    /// The component's name.
    pub component: String,
    /// Apply installs or upgrades it. Delete uninstalls it, and needs `install: false` except under BeforeClusterDelete.
    #[serde(default)]
    pub action: Action,
    /// What must hold before the action.
    #[serde(skip_serializing_if = "is_default")]
    pub wait_for_pre_condition: Option<WaitCondition>,
    /// What must hold after the action, before the next stage.
    #[serde(skip_serializing_if = "is_default")]
    pub wait_for_post_condition: Option<WaitCondition>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Action {
    #[default]
    Apply,
    Delete,
}

verbatim!(Action);
recipe!(Stages {
    if_set {
        after_control_plane_initialized: "AfterControlPlaneInitialized",
        before_cluster_upgrade: "BeforeClusterUpgrade",
        after_control_plane_upgrade: "AfterControlPlaneUpgrade",
        after_cluster_upgrade: "AfterClusterUpgrade",
        before_cluster_delete: "BeforeClusterDelete",
    }
});
recipe!(Stage {
    always { component: "component", action: "action" }
    if_set { wait_for_pre_condition: "waitForPreCondition", wait_for_post_condition: "waitForPostCondition" }
});

impl Recipe for StageList {
    fn recipe(&self) -> serde_json::Value {
        self.0.recipe()
    }
}

/// One hook's stages, as they are taken for one Kubernetes version and one set of inputs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    /// The hook.
    pub hook: Hook,
    /// The version that the cluster has, or is being upgraded to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubernetes_version: String,
    /// A digest of the inputs.
    pub digest: String,
    /// The stages, in order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stages: Vec<StageStatus>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StageStatus {
    /// The component's name.
    pub component: String,
    /// What is done to it.
    pub action: Action,
    /// Ready once the stage is done.
    pub phase: Phase,
    /// What the stage waits for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
}

impl Run {
    /// The first stage that is not done.
    pub fn current(&self) -> Option<&StageStatus> {
        self.stages.iter().find(|stage| stage.phase != Phase::Ready)
    }
}
