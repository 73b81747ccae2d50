//! What a task is asked to do, and what it tells of how that goes.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use outfitter_api::{
    Cause, ComponentHealth, HeldPrune, Hook, InventoryEntry, LastCheck, Phase, Placement, Reason, WaitCondition,
};
use outfitter_drivers::{AnyTarget, Applied, Checkpoint, Owner, ProfileTarget, Removal, Request};
use outfitter_plan::{Claim, guard::Permit};

/// Each variant is an order in so many words: nothing is removed for the lack of one. Match on it with no wildcard.
#[derive(PartialEq)]
pub(super) enum Job {
    Apply(Box<Apply>),
    /// Say how the cluster differs from the request.
    Inspect(Box<Request>),
    Remove(AnyTarget, Permit),
    /// Take a Profile away, and leave its release.
    Detach(ProfileTarget),
    Await(WaitCondition, StageStep),
}

impl Job {
    pub(super) fn request(&self) -> Option<&Request> {
        match self {
            Self::Apply(apply) => Some(&apply.request),
            Self::Inspect(request) => Some(request),
            Self::Remove(..) | Self::Detach(_) | Self::Await(..) => None,
        }
    }
}

#[derive(PartialEq)]
pub(super) struct Apply {
    pub(super) request: Request,
    pub(super) precondition: Option<WaitCondition>,
    pub(super) postcondition: Option<WaitCondition>,
    /// A rollout asks for health to be proved again.
    pub(super) soaked: bool,
    pub(super) recheck: String,
}

/// The point of a run that a condition guards. Its having held at one point says nothing of another.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct StageStep {
    pub(super) hook: Hook,
    pub(super) kubernetes_version: String,
    pub(super) run_digest: String,
    pub(super) component: String,
    pub(super) phase: Phase,
}

/// Where a job runs, and with whose rights.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Site {
    Cluster { connection: u64 },
    Hub { service_account: String },
    HubAsOutfitter,
}

/// A task is replaced when this changes, and its reports speak of this alone.
#[derive(PartialEq)]
pub(super) struct TaskSpec {
    pub(super) job: Job,
    pub(super) site: Site,
    pub(super) owner: Owner,
    pub(super) timeout: Duration,
    pub(super) disable_hooks: bool,
    pub(super) reconcile_at: String,
}

/// What a task works on. At most one does.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum TaskKey {
    Claim(Claim),
    Objects {
        placement: Placement,
        addon: String,
        component: String,
    },
    Profile(String),
    /// The condition of an addon's current stage.
    Condition {
        addon: String,
    },
}

impl TaskKey {
    pub(super) fn of_entry(addon: &str, entry: &InventoryEntry) -> Self {
        let objects =
            || Self::Objects { placement: entry.placement, addon: addon.into(), component: entry.component.clone() };
        Claim::of_entry(entry).map_or_else(objects, Self::Claim)
    }
}

/// A task that is to be running.
pub(super) struct Task {
    pub(super) key: TaskKey,
    pub(super) spec: TaskSpec,
    pub(super) resume: Resume,
    pub(super) namespaces_in_use: Arc<BTreeSet<String>>,
}

impl Task {
    pub(super) fn new(key: TaskKey, spec: TaskSpec) -> Self {
        Self { key, spec, resume: Resume::default(), namespaces_in_use: Arc::default() }
    }
}

/// What the status says of earlier tasks for the same inputs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Resume {
    pub(super) checkpoint: Checkpoint,
    /// The pre-condition has held, and is not asked again.
    pub(super) is_past_precondition: bool,
    /// What they wrote had yet to become healthy.
    pub(super) is_starting: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Report {
    Working(Cause),
    Installed {
        revision: Option<i32>,
        /// If only the driver knows it.
        version: Option<String>,
        /// Tells of drift.
        note: Option<Cause>,
    },
    /// It is removed or detached, or the condition has held. The task has ended.
    Done,
    Failed(Cause),
    /// What is there belongs to someone else.
    Conflict(Cause),
    Held(HeldPrune),
    /// With the difference, if there is one.
    Inspected(Option<String>),
}

pub(super) struct TaskState {
    pub(super) spec: Arc<TaskSpec>,
    /// Its last word.
    pub(super) report: Option<Report>,
    /// It has begun a change that is not proved, or has taken one over.
    pub(super) has_changed: bool,
    pub(super) findings: Findings,
}

/// What a task has seen of the objects that it installs.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) health: Option<ComponentHealth>,
    /// Without its `request`.
    pub(super) check: Option<LastCheck>,
}

pub(super) type TaskStates = HashMap<TaskKey, TaskState>;

pub(super) fn lost_after_change(unreachable: &Cause) -> Cause {
    Cause::new(
        Reason::LostAfterChange,
        format!("the cluster stopped answering after its change began: {}", unreachable.message),
    )
}

impl From<Applied> for Report {
    fn from(applied: Applied) -> Self {
        match applied {
            Applied::Installed { revision, version, note } => Self::Installed { revision, version, note },
            Applied::Pending(cause) => Self::Working(cause),
            Applied::Conflict(cause) => Self::Conflict(cause),
            Applied::Held(held) => Self::Held(held),
        }
    }
}

impl From<Removal> for Report {
    fn from(removal: Removal) -> Self {
        match removal {
            Removal::Done => Self::Done,
            Removal::Pending(cause) => Self::Working(cause),
        }
    }
}
