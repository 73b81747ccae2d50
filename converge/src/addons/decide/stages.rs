//! The run of a hook's stages: which one is current, and so which components may change.

use std::time::Duration;

use outfitter_api::{Action, Cause, Hook, Phase, Placement, Reason, Run, Stage, StageStatus, WaitCondition};
use outfitter_drivers::Owner;
use outfitter_plan::{revision::resolving, run_digest};

use super::{dependencies, snapshot::Snapshot};
use crate::addons::{
    addon::{Addon, DesiredState, Lifecycle},
    job::{Job, Report, StageStep, Task, TaskKey, TaskSpec},
};

/// Why a component that the run has not reached must wait. `None` if it may be changed.
pub(super) fn blocked_by<'a>(
    snapshot: &Snapshot<'a>,
    addon: &'a Addon,
    run: Option<&Run>,
    component: &str,
) -> Option<Cause> {
    // Which run is due is not known until all inputs are.
    if !addon.bundle().stages.is_empty() && addon.is_resolving() {
        return Some(resolving());
    }
    let (run, current) = run.and_then(|run| Some((run, run.current()?)))?;
    let has_begun = |stage: &&StageStatus| ![Phase::Pending, Phase::WaitingForPreCondition].contains(&stage.phase);
    // A stage takes along what it cannot be done without.
    let covers = |stage: &StageStatus| match stage.action {
        _ if stage.component == component => true,
        Action::Apply => {
            let components = addon.desired().iter().map(|desired| &desired.component);
            !addon.is_unwanted(component) && outfitter_plan::depends_on(components, &stage.component, component)
        }
        Action::Delete => {
            let mut entries = addon.inventory().iter().filter(|entry| entry.component == component);
            addon.is_unwanted(component)
                && entries
                    .any(|entry| dependencies::depends_on(snapshot, addon, entry, (addon.name(), &stage.component)))
        }
    };
    let waiting =
        || Cause::new(Reason::WaitingForStage, format!("{:?} is at the stage of {}", run.hook, current.component));
    (!run.stages.iter().filter(has_begun).any(covers)).then(waiting)
}

/// Takes the run as far as the stored statuses and the tasks' reports allow.
pub(super) fn advance(snapshot: &Snapshot, addon: &Addon, tasks: &mut Vec<Task>) -> Option<Run> {
    let mut run = due_run(addon)?;
    for (stage, status) in addon.bundle().stages.of(run.hook).iter().zip(&mut run.stages) {
        while let Some((condition, next)) = next_phase(addon, stage, status) {
            let step = StageStep {
                hook: run.hook,
                kubernetes_version: run.kubernetes_version.clone(),
                run_digest: run.digest.clone(),
                component: stage.component.clone(),
                phase: status.phase,
            };
            if condition
                .is_some_and(|condition| !has_held(snapshot, addon, condition, step, &mut status.message, tasks))
            {
                break;
            }
            (status.phase, status.message) = (next, String::new());
        }
        if status.phase != Phase::Ready {
            break;
        }
    }
    Some(run)
}

/// The phase that a stage goes to once the condition has held. With none it stays, and `status` says how its action goes.
fn next_phase<'s>(
    addon: &Addon,
    stage: &'s Stage,
    status: &mut StageStatus,
) -> Option<(Option<&'s WaitCondition>, Phase)> {
    let acting = if stage.action == Action::Apply { Phase::Applying } else { Phase::Deleting };
    match status.phase {
        Phase::Ready => None,
        Phase::Pending => Some((None, Phase::WaitingForPreCondition)),
        Phase::WaitingForPreCondition => Some((stage.wait_for_pre_condition.as_ref(), acting)),
        Phase::WaitingForPostCondition => Some((stage.wait_for_post_condition.as_ref(), Phase::Ready)),
        _ if is_done(addon, stage) => Some((None, Phase::WaitingForPostCondition)),
        _ => {
            let failure = addon.stored(&stage.component).filter(|stored| stored.phase.is_failing());
            (status.phase, status.message) =
                failure.map_or((acting, String::new()), |stored| (Phase::Failed, stored.message.clone()));
            None
        }
    }
}

/// Adds the task that watches the condition, until it has held.
fn has_held(
    snapshot: &Snapshot,
    addon: &Addon,
    condition: &WaitCondition,
    step: StageStep,
    message: &mut String,
    tasks: &mut Vec<Task>,
) -> bool {
    let placement =
        addon.desired_named(&step.component).map_or(Placement::Cluster, |desired| desired.component.placement);
    let Ok(site) = snapshot.site(placement, &addon.bundle().hub_service_account_name) else { return false };
    let (key, job) = (TaskKey::Condition { addon: addon.name().into() }, Job::Await(condition.clone(), step));
    let spec = TaskSpec {
        job,
        site,
        owner: Owner::default(),
        timeout: Duration::ZERO,
        disable_hooks: false,
        reconcile_at: addon.reconcile_at.clone(),
    };
    match snapshot.report(&key, &spec) {
        Some(Report::Done) => return true,
        Some(Report::Working(cause) | Report::Failed(cause) | Report::Conflict(cause)) => {
            message.clone_from(&cause.message)
        }
        Some(Report::Installed { .. } | Report::Held(_) | Report::Inspected(_)) | None => {}
    }
    tasks.push(Task::new(key, spec));
    false
}

/// A stage whose action does not fit what this cluster wants of the component has nothing to do.
fn is_done(addon: &Addon, stage: &Stage) -> bool {
    let name = &stage.component;
    match stage.action {
        Action::Apply => addon.is_unwanted(name) || dependencies::why_not_ready(addon, name).is_none(),
        Action::Delete => !addon.is_unwanted(name) || addon.inventory().iter().all(|entry| entry.component != *name),
    }
}

/// A digest of all that the addon wants. While that is not known for a component, its last digest stands in.
fn inputs(addon: &Addon) -> String {
    let digests = addon.desired().iter().map(|desired| {
        let name = desired.component.name.as_str();
        match &desired.state {
            DesiredState::Absent => (name, "absent"),
            DesiredState::Present(_, Ok(content)) => (name, content.digest.as_str()),
            DesiredState::Present(_, Err(_)) | DesiredState::Unrendered(_) => {
                (name, addon.stored(name).map_or("", |stored| &stored.digest))
            }
        }
    });
    run_digest(&digests.collect(), &addon.bundle().stages)
}

/// The stored run if it is for the same hook, version and inputs, or else a new one.
fn due_run(addon: &Addon) -> Option<Run> {
    let (stages, stored) = (&addon.bundle().stages, addon.object.status.run.as_ref());
    let Lifecycle { hook: announced, kubernetes_version: version } = &addon.lifecycle;
    if stages.is_empty() && announced.is_none() {
        return None;
    }
    // After a restart, ranges are resolved anew. That alone must not begin the run again.
    let digest = stored
        .filter(|_| addon.is_unedited() && addon.is_resolving())
        .map_or_else(|| inputs(addon), |run| run.digest.clone());
    let is_first = match stored {
        Some(run) if run.hook == Hook::AfterControlPlaneInitialized => {
            run.current().is_some() || (announced.is_none() && addon.inventory().is_empty())
        }
        Some(_) => false,
        None => addon.inventory().is_empty() && !stages.is_empty(),
    };
    let hook = match *announced {
        Some(Hook::BeforeClusterDelete) => Hook::BeforeClusterDelete,
        _ if is_first => Hook::AfterControlPlaneInitialized,
        Some(hook) => hook,
        None if stored.is_some_and(|run| run.digest == digest) => return stored.cloned(),
        // The components have changed, and no hook will come for that.
        None => Hook::BeforeClusterUpgrade,
    };
    let same =
        |run: &&Run| run.hook == hook && run.digest == digest && (is_first || run.kubernetes_version == *version);
    let pending = |stage: &Stage| StageStatus {
        component: stage.component.clone(),
        action: stage.action,
        phase: Phase::Pending,
        message: String::new(),
    };
    let stages =
        stored.filter(same).map_or_else(|| stages.of(hook).iter().map(pending).collect(), |run| run.stages.clone());
    Some(Run { hook, kubernetes_version: version.clone(), digest, stages })
}
