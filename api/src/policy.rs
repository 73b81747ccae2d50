//! Where a component goes, and how it treats what it finds, leaves and shares.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    is_default,
    recipe::{recipe, verbatim},
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Placement {
    #[default]
    Cluster,
    Hub,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AdoptPolicy {
    #[default]
    Never,
    IfIdentical,
    Always,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    #[default]
    Delete,
    Orphan,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Drift {
    /// Correct puts objects back, Report only says what differs, and Ignore does not look.
    #[serde(default)]
    pub policy: DriftPolicy,
    /// Fields that are left to others, such as the replicas that an autoscaler sets. Upgrades keep them too.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 64))]
    pub ignore: Vec<IgnoreRule>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DriftPolicy {
    #[default]
    Correct,
    Report,
    Ignore,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct IgnoreRule {
    /// Only objects of this kind.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: String,
    /// Only objects of this name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// JSON pointers, such as `/spec/replicas`.
    pub paths: Vec<String>,
}

verbatim!(AdoptPolicy, DeletionPolicy, DriftPolicy, Placement);
recipe!(Drift { always { policy: "policy" } if_set { ignore: "ignore" } });
recipe!(IgnoreRule { always { paths: "paths" } if_set { kind: "kind", name: "name" } });
