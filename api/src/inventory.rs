//! The record of what a ClusterAddon has installed, or was about to.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{DeletionPolicy, Duration, HeldPrune, ObjectRef, Placement, ReleaseRef, is_default};

/// One release, EKS add-on or set of objects, with all that its removal needs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InventoryEntry {
    /// The component that it belongs to.
    pub component: String,
    /// Where it is.
    pub placement: Placement,
    /// For the hub, the ServiceAccount that installed it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_account: String,
    /// The Helm release, if it is one.
    #[serde(skip_serializing_if = "is_default")]
    pub release: Option<ReleaseRef>,
    /// The Sveltos Profile that delivers the release, in this namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub profile: Option<String>,
    /// The EKS add-on, if it is one.
    #[serde(skip_serializing_if = "is_default")]
    pub eks_addon: Option<String>,
    #[serde(flatten, with = "crate::packed::objects")]
    #[schemars(with = "crate::packed::objects::Stored")]
    pub objects: Vec<ObjectRef>,
    /// What must outlast it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub depends_on: Vec<String>,
    /// The component's own deletion policy, if it had one.
    #[serde(skip_serializing_if = "is_default")]
    pub deletion_policy: Option<DeletionPolicy>,
    /// How long its removal may take before that counts as failed.
    pub timeout: Duration,
    /// Its chart's hooks are not to run when it is uninstalled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_hooks: bool,
    /// Ownership marks of earlier holders that the release may still carry, during a handover.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inherited_marks: Vec<String>,
    /// It is to be uninstalled, and has asked the guard to clear that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: bool,
    /// It is to lose objects, and has asked the guard to clear that.
    #[serde(skip_serializing_if = "is_default")]
    pub held_prune: Option<HeldPrune>,
    /// A change may have reached the cluster, and has not been proved.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unproved: bool,
}
