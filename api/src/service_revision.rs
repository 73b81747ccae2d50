use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Bundle, Column, Faults, Object, Revision, RevisionContent, Spec, Use, is_default, schema::opaque};

pub type ServiceRevision = Object<ServiceRevisionSpec>;

/// What the service was to have. It never changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServiceRevisionSpec {
    /// The ManagedService.
    pub service: String,
    /// Its place in the history of that service, from 1.
    pub number: i32,
    /// What led to it. Found means that clusters had it before it was recorded.
    pub cause: RevisionCause,
    /// The user who caused it, if one did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: String,
    /// How it differs from the one before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changes: String,
    /// Its id, and the versions, commits and values that it has resolved.
    pub revision: Revision,
    /// The components, overrides, stages and policies, as the service's spec had them.
    #[schemars(schema_with = "opaque")]
    pub content: Bundle,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RevisionCause {
    Created,
    Edited,
    NewVersion,
    NewCommit,
    NewValues,
    Found,
}

/// How its rollout went.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceRevisionStatus {
    /// The generation that this status speaks of.
    #[serde(default)]
    pub observed_generation: i64,
    /// Superseded means that another revision came before it had ended. Complete is final.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outcome: Outcome,
    /// When it came to that, unless it is Pending or Progressing.
    #[serde(skip_serializing_if = "is_default")]
    pub finished_at: Option<String>,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Outcome {
    #[default]
    Pending,
    Progressing,
    Complete,
    Failed,
    Reverted,
    Superseded,
}

impl ServiceRevisionSpec {
    pub fn whole(&self) -> RevisionContent {
        RevisionContent { revision: self.revision.clone(), bundle: self.content.clone() }
    }

    /// Such as `revision 4 (ingress 1.0.0 -> 1.1.0)`.
    pub fn title(&self) -> String {
        let changes = if self.changes.is_empty() { String::new() } else { format!(" ({})", self.changes) };
        format!("revision {}{changes}", self.number)
    }
}

impl Spec for ServiceRevisionSpec {
    type Status = ServiceRevisionStatus;

    const KIND: &str = "ServiceRevision";
    const PLURAL: &str = "servicerevisions";
    const SHORT_NAMES: &[&str] = &["srev"];
    const DESCRIPTION: &str = "One revision of a ManagedService, and how it ended. Only Outfitter writes it.";
    const IS_RECORD: bool = true;

    fn columns() -> Vec<Column<Self>> {
        vec![
            Column::count("Revision", "Its number.", |record: &ServiceRevision| record.spec.number),
            Column::text("Outcome", "How its rollout went.", |record: &ServiceRevision| {
                format!("{:?}", record.status.outcome)
            }),
            Column::text("Cause", "What led to it.", |record: &ServiceRevision| format!("{:?}", record.spec.cause)),
            Column::text("By", "The user who caused it.", |record: &ServiceRevision| record.spec.by.clone()),
            Column::text("Changes", "How it differs from the one before.", |record: &ServiceRevision| {
                record.spec.changes.clone()
            }),
            Column::text("Message", "Why it failed.", |record: &ServiceRevision| record.status.message.clone()).wide(),
        ]
    }

    /// Its content was checked as its service's spec.
    fn validate(_: &ServiceRevision, _: Option<&ServiceRevision>, _: &mut Faults) {}

    fn uses(&self) -> Vec<Use> {
        self.content.uses()
    }
}
