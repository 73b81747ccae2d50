//! Whether what is installed is well now.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{EXPRESSION_LIMIT, ObjectRef, is_default, recipe::recipe};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HealthCheck {
    /// The API group and version of the objects. Only the group has to match.
    pub api_version: String,
    /// Their kind.
    pub kind: String,
    /// CEL that is true while one is healthy. It sees `apiVersion`, `kind`, `metadata`, `spec`, `status` and `data`.
    #[schemars(length(max = EXPRESSION_LIMIT))]
    pub current: String,
    /// CEL that is true once waiting will not help.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = EXPRESSION_LIMIT))]
    pub failed: String,
}

recipe!(HealthCheck { if_set { api_version: "apiVersion", kind: "kind", current: "current", failed: "failed" } });

impl HealthCheck {
    pub fn covers(&self, id: &ObjectRef) -> bool {
        self.kind == id.kind && self.api_version.split_once('/').map_or("", |(group, _)| group) == id.group()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ComponentHealth {
    /// That of its worst object. Progressing means that one has yet to become healthy after a change.
    pub state: HealthState,
    /// That object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub object: String,
    /// What ails it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
}

// From the best to the worst.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum HealthState {
    #[default]
    Healthy,
    Progressing,
    Unhealthy,
}

impl ComponentHealth {
    pub fn describe(&self) -> String {
        if self.object.is_empty() { self.message.clone() } else { format!("{}: {}", self.object, self.message) }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LastCheck {
    /// When it was compared with the cluster. While it is watched, a check that finds nothing new is not recorded.
    pub time: String,
    /// Whether watches have followed its objects since.
    #[serde(default)]
    pub watched: bool,
    /// Why the cluster cannot be watched.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// A digest of the annotations `outfitter.dev/reconcile-at` that it has answered.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request: String,
}
