//! What the guard holds, and what it remembers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::is_default;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HeldRemoval {
    /// The value for the annotation `outfitter.dev/approve-removal`, or for `outfitter.dev/approve-keep`. It stands for
    /// exactly these removals.
    pub token: String,
    /// How many clusters would lose something.
    pub count: i32,
    /// The first 20 of them.
    pub clusters: Vec<String>,
    /// The components that they would lose, or lose objects of.
    pub components: Vec<String>,
    /// The first 20 objects that would be pruned, and clusters of a cloud that would be destroyed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub objects: Vec<String>,
    /// Why it is held. By default Limit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub why: HoldReason,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HoldReason {
    #[default]
    Limit,
    Selector,
    Replacement,
    Prune,
    ClusterLimit,
    CloudClusters,
    Restore,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RecentRemoval {
    /// When they were let go.
    pub time: String,
    /// From how many clusters.
    pub count: i32,
}

/// A change that has not been made, because of what it would prune.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HeldPrune {
    /// The digest of the content that would prune them.
    pub digest: String,
    /// The first 20 objects, with data and workloads first.
    pub objects: Vec<String>,
    /// A digest of the kinds of all of them, which is the same wherever a revision prunes alike.
    pub kinds: String,
    /// The id of the service's revision that has this content.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revision: String,
}

/// What is to become of something that was held.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Clearance {
    Remove,
    Keep,
}

/// An approval that holds for the clusters which its revision has yet to reach.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ApprovedPrune {
    /// The revision's id.
    pub revision: String,
    /// The component.
    pub component: String,
    /// The `kinds` of the prune.
    pub kinds: String,
    /// Whether the objects go or stay.
    pub clearance: Clearance,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Teardown {
    Cleared,
    Approved,
    Kept,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct RecentDeletion {
    /// When it was let go.
    pub time: String,
    /// The ManagedCluster's UID.
    pub uid: String,
    /// Whether it destroyed a cluster of a cloud.
    #[serde(default, skip_serializing_if = "is_default")]
    pub destroyed: bool,
}

/// The object is from a backup, and changes nothing that differs from it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Restored {
    /// The value for the annotation `outfitter.dev/approve-restore`.
    pub token: String,
    /// A digest of the spec as it was restored. A change of that ends the hold too.
    pub spec: String,
}
