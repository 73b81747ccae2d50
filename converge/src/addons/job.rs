//! What a task is asked to do, and what it tells of how that goes.

use std::time::Duration;

use outfitter_api::{AdoptPolicy, Cause, Drift, ObjectRef, Placement, ReleaseRef, WaitCondition};
use outfitter_plan::Redactor;

use crate::{
    eks::addon::{AddonContent, AddonGoal},
    helm::ReleaseContent,
    objects::ObjectsContent,
    sveltos::ProfileGoal,
};

/// Reasons that are phases too.
pub(super) const PRECONDITION: &str = "WaitingForPreCondition";
pub(super) const POSTCONDITION: &str = "WaitingForPostCondition";
/// Reasons of a Ready component.
pub(crate) const DRIFTED: &str = "Drifted";
pub(crate) const DRIFT_CORRECTED: &str = "DriftCorrected";
/// The reason of a failure that is not retried until the inputs change.
pub(crate) const ROLLED_BACK: &str = "RolledBack";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Site {
    Cluster,
    Hub {
        service_account: String,
    },
    /// The hub, with our own rights, for a job that leaves the cluster alone.
    Sveltos,
}

/// What a job works on. At most one task works on a target.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Target {
    Release {
        placement: Placement,
        namespace: String,
        name: String,
    },
    Objects {
        placement: Placement,
        addon: String,
        component: String,
    },
    EksAddon(String),
    /// A Profile to take away from a release that stays.
    Profile(String),
    /// The condition of an addon's current stage.
    Condition {
        addon: String,
    },
}

impl Target {
    /// The thing, if it is one that only one component of a cluster can hold.
    pub(super) fn exclusive(
        placement: Placement,
        release: Option<&ReleaseRef>,
        eks_addon: Option<&String>,
    ) -> Option<Self> {
        let release = release.map(|release| Self::Release {
            placement,
            namespace: release.namespace.clone(),
            name: release.name.clone(),
        });
        release.or(eks_addon.cloned().map(Self::EksAddon))
    }
}

/// What to install.
#[derive(Clone)]
pub(crate) enum Content {
    Release(Box<ReleaseContent>),
    Objects(ObjectsContent),
    EksAddon(AddonContent),
}

impl Content {
    pub(crate) fn redactor(&self) -> Option<&Redactor> {
        match self {
            Self::Release(release) => Some(&release.values.redactor),
            Self::Objects(objects) => Some(&objects.redactor),
            Self::EksAddon(_) => None,
        }
    }
}

/// Everything about a job but its content, for which `digest` stands. A task is replaced when its goal changes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Goal {
    /// The API server, unless it is the hub.
    pub(crate) server: String,
    pub(crate) release: Option<ReleaseRef>,
    pub(crate) eks_addon: Option<AddonGoal>,
    /// If Sveltos delivers the release.
    pub(crate) profile: Option<ProfileGoal>,
    /// Where the release's records may still be, after `storageNamespace` has changed.
    pub(crate) former_storage_namespace: Option<String>,
    /// Objects to delete: all of them for a removal, and those to prune for an installation.
    pub(crate) unwanted: Vec<ObjectRef>,
    pub(crate) mark: String,
    pub(crate) inherited_marks: Vec<String>,
    /// Empty for a removal.
    pub(crate) digest: String,
    /// Stands for the inputs that change how a job goes and not what it installs, such as credentials.
    pub(crate) circumstances: String,
    pub(crate) reconcile_at: String,
    /// A rollout asks for health to be proved again.
    pub(crate) soaked: bool,
    pub(crate) precondition: Option<WaitCondition>,
    pub(crate) postcondition: Option<WaitCondition>,
    pub(crate) adopt: AdoptPolicy,
    pub(crate) drift: Drift,
    pub(crate) wait: bool,
    pub(crate) timeout: Duration,
}

impl Goal {
    /// Whether what carries `mark` is this job's to change.
    pub(crate) fn answers_for(&self, mark: &str) -> bool {
        mark == self.mark || self.inherited_marks.iter().any(|inherited| inherited == mark)
    }
}

/// What the status said when the job was made.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Memory {
    /// These inputs have been Ready, so their health needs no second proof.
    pub(crate) proven: bool,
    /// These inputs were being applied, so a failure is theirs and may be rolled back.
    pub(crate) under_way: bool,
    /// The pre-condition has held for these inputs, and is not asked again.
    pub(crate) cleared: bool,
    /// The revision that was last Ready.
    pub(crate) good_revision: Option<i32>,
    /// The revision that this job first found deployed. It is the one to return to if no better is known.
    pub(crate) prior_revision: Option<i32>,
    /// Earlier inputs were tried and were never Ready, so what is deployed is nothing to return to.
    pub(crate) never_worked: bool,
}

pub(crate) struct Job {
    pub(crate) addon: String,
    pub(crate) target: Target,
    pub(crate) site: Site,
    pub(crate) goal: Goal,
    /// `None` for a removal.
    pub(crate) content: Option<Content>,
    pub(crate) memory: Memory,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Report {
    Working(Cause),
    /// `note` tells of drift.
    Installed {
        revision: Option<i32>,
        /// If only the driver knows it.
        version: Option<String>,
        note: Option<Cause>,
    },
    Removed,
    Failed(Cause),
    /// What is there belongs to someone else.
    Conflict(Cause),
}

/// How an attempt ends. An error is a `Report::Failed`.
pub(crate) type Outcome = Result<Report, Cause>;
