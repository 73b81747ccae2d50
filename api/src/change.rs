//! What has changed, who changed it, and when a cluster may be changed.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Duration, is_default};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ChangedBy {
    /// The user who last changed the spec, but for `suspend`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spec: String,
    /// The user who last gave an approval.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approval: String,
    /// The user who last pinned a revision, or released one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pin: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LastChange {
    /// A Revert follows a failed rollout, and a Rollback a pin.
    pub action: ChangeAction,
    /// The version, commit or digest before it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from: String,
    /// The one that it installs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub to: String,
    /// The number of the service's revision.
    #[serde(skip_serializing_if = "is_default")]
    pub service_revision: Option<i32>,
    /// The user who caused it, if one did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: String,
    /// When it became Ready.
    #[serde(skip_serializing_if = "is_default")]
    pub finished_at: Option<String>,
    /// A digest of what it installs.
    pub digest: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ChangeAction {
    #[default]
    Install,
    Upgrade,
    Revert,
    Rollback,
}

/// Such as `upgraded from 1.0.0 to 1.1.0, in revision 4, by alice`.
impl fmt::Display for LastChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["installed", "upgraded", "reverted", "rolled back"][self.action as usize])?;
        match (self.from.as_str(), self.to.as_str()) {
            (_, "") => {}
            (from, to) if from.is_empty() || from == to => write!(f, " at {to}")?,
            (from, to) => write!(f, " from {from} to {to}")?,
        }
        self.service_revision.iter().try_for_each(|number| write!(f, ", in revision {number}"))?;
        if self.by.is_empty() { Ok(()) } else { write!(f, ", by {}", self.by) }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// When it opens, in the five fields of cron, such as `0 2 * * 6`.
    #[schemars(length(max = 256))]
    pub schedule: String,
    /// How long it stays open.
    pub duration: Duration,
    /// The time zone of the schedule, such as Europe/Berlin. By default UTC.
    #[serde(default, skip_serializing_if = "is_default")]
    pub time_zone: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Admitted {
    /// The id of the service's revision, or else the generation.
    pub change: String,
    /// Whether that has been Ready. Until then it goes on, also outside a window.
    #[serde(default)]
    pub finished: bool,
}
