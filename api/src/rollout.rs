//! How a change of a ManagedService reaches its clusters.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{
    Bundle, Duration, FaultKind, Faults, LabelSelector, Revision, is_default, names, parse_duration, schema::opaque,
};

/// What the clusters that no wave selects are called.
pub const LAST_WAVE: &str = "rest";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// How many clusters may be changing at once: a number, or a percentage of those that match. Without it, a
    /// revision starts on three clusters, and goes to all others once one has proved it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "int_or_string")]
    pub max_concurrent: Option<Concurrency>,
    /// The clusters that go first, in order. A cluster is in the first wave that selects it, and the rest go last.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 32))]
    pub waves: Vec<Wave>,
    /// How many clusters may be failing before the rollout stops.
    #[serde(default)]
    #[schemars(range(min = 0))]
    pub max_failures: i32,
    /// Halt starts no more clusters while too many fail. Revert also takes them back to the last good revision.
    #[serde(default)]
    pub on_failure: RolloutFailurePolicy,
}

fn int_or_string(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true})
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Concurrency {
    Count(i64),
    Percentage(String),
}

impl Concurrency {
    /// A percentage is rounded down, and gives at least one. `None` if it is not valid.
    pub fn of(&self, clusters: usize) -> Option<usize> {
        match self {
            Self::Count(count) => usize::try_from(*count).ok().filter(|count| *count > 0),
            Self::Percentage(text) => {
                let percent =
                    text.strip_suffix('%')?.parse::<usize>().ok().filter(|percent| (1..=100).contains(percent))?;
                Some((clusters * percent / 100).max(1))
            }
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Wave {
    /// A DNS label that is unique among the waves.
    pub name: String,
    /// Its clusters.
    pub selector: LabelSelector,
    /// How long to wait after it. Its workloads are then checked again, before the next wave starts.
    #[serde(default = "no_time")]
    pub soak: Duration,
    /// Whether it starts only once it is approved. If it selects no cluster, that holds for the next wave that does.
    #[serde(default)]
    pub manual: bool,
}

fn no_time() -> Duration {
    Duration("0s".into())
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RolloutFailurePolicy {
    #[default]
    Halt,
    Revert,
}

impl Rollout {
    pub(crate) fn validate(&self, faults: &mut Faults) {
        if self.max_concurrent.as_ref().is_some_and(|limit| limit.of(1).is_none()) {
            faults.add(FaultKind::Invalid, "spec.rollout.maxConcurrent", "must be a number above zero, or 1% to 100%");
        }
        for (index, wave) in self.waves.iter().enumerate() {
            let path = format!("spec.rollout.waves[{index}]");
            faults.check(format_args!("{path}.name"), &wave.name, |name| match name {
                LAST_WAVE => Err("it is the name of the clusters that no wave selects"),
                _ if self.waves[..index].iter().any(|earlier| earlier.name == name) => {
                    Err("another wave has this name")
                }
                _ => names::dns_label(name),
            });
            wave.selector.validate(&format!("{path}.selector"), faults);
            if !["0", "0s", "0m", "0h"].contains(&wave.soak.0.as_str()) {
                faults.check(format_args!("{path}.soak"), &wave.soak.0, parse_duration);
            }
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutStatus {
    /// The revision that is being rolled out.
    pub revision: Revision,
    #[serde(flatten)]
    pub progress: Progress,
    /// The `number` and the `revision.id` of the last ServiceRevision whose rollout was completed.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "opaque")]
    pub last_good: Option<LastGood>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LastGood {
    #[serde(default)]
    pub number: i32,
    pub revision: Revision,
    /// Storage format 1 has the content here, until it is moved to a ServiceRevision.
    #[serde(skip_serializing_if = "is_default")]
    pub bundle: Option<Bundle>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// Where the rollout stands.
    pub phase: RolloutPhase,
    /// The wave that it is at.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wave: String,
    /// What it waits for, or why it stopped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// While a manual wave waits: the value for the annotation `outfitter.dev/approve-wave`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub token: String,
    /// The manual waves that have been approved.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approved_waves: Vec<String>,
    /// The waves that are over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub passed_waves: Vec<String>,
    /// The first 100 clusters that are failing. One of them that stops answering still counts as failing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: Vec<String>,
    /// While the earlier waves are checked, before the wave starts: what their ClusterAddons get as `revision.recheck`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recheck: String,
    /// The last wave at whose start the earlier ones were found healthy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub started_wave: String,
    /// When the wave's soak began.
    #[serde(skip_serializing_if = "is_default")]
    pub soaking_since: Option<String>,
    /// After a revert: a digest of `outfitter.dev/reconcile-at`, a change of which tries again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempt: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RolloutPhase {
    #[default]
    Progressing,
    Soaking,
    WaitingForApproval,
    Halted,
    Reverted,
    Complete,
}
