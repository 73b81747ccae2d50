//! The run of a hook's stages: which one is current, and so which components may change.

use outfitter_api::{Action, Cause, Hook, Phase, Placement, Run, Stage, StageStatus, WaitCondition};
use outfitter_plan::short_hash;
use serde_json::json;

use super::{
    decide::{Addon, Draft, World},
    dependencies::dissatisfaction,
    desire::{Resolution, Want},
    job::{Goal, Job, Memory, Report, Target},
    summary::resolving,
};

/// Why a component that the run has not reached must wait. `None` if it may be changed.
pub(super) fn hold_on<'a>(world: &World<'a>, addon: &'a Addon, run: Option<&Run>, component: &str) -> Option<Cause> {
    // Which run is due is not known until all inputs are.
    if !addon.object.spec.bundle.stages.is_empty() && addon.is_resolving() {
        return Some(resolving());
    }
    let (run, current) = run.and_then(|run| Some((run, run.current()?)))?;
    let components: Vec<_> = addon.desired().iter().map(|desired| &desired.component).collect();
    let has_begun = |stage: &&StageStatus| ![Phase::Pending, Phase::WaitingForPreCondition].contains(&stage.phase);
    // A stage takes along what it cannot be done without.
    let covers = |stage: &StageStatus| match stage.action {
        _ if stage.component == component => true,
        Action::Apply => {
            !addon.is_unwanted(component)
                && outfitter_plan::depends_on(components.iter().copied(), &stage.component, component)
        }
        Action::Delete => {
            addon.is_unwanted(component)
                && addon.inventory().iter().filter(|entry| entry.component == component).any(|entry| {
                    world.leads_to(addon, entry, (addon.name(), &stage.component), &mut Default::default())
                })
        }
    };
    let waiting = || Cause::new("WaitingForStage", format!("{:?} is at the stage of {}", run.hook, current.component));
    (!run.stages.iter().filter(has_begun).any(covers)).then(waiting)
}

/// A digest of all that the addon wants. While that is not known for a component, its last digest stands in.
fn inputs(addon: &Addon) -> String {
    let tokens = addon.desired().iter().map(|desired| match &desired.want {
        Want::Absent => (&desired.component.name, "absent"),
        Want::Present(_, Resolution::Done(resolved)) => (&desired.component.name, resolved.placed_digest.as_str()),
        _ => (&desired.component.name, addon.stored(&desired.component.name).map_or("", |stored| &stored.digest)),
    });
    short_hash(
        json!([tokens.collect::<std::collections::BTreeMap<_, _>>(), addon.object.spec.bundle.stages]).to_string(),
        32,
    )
}

/// The stored run if it is for the same hook, version and inputs, or else a new one.
fn due_run(addon: &Addon) -> Option<Run> {
    let (stages, stored, (announced, version)) =
        (&addon.object.spec.bundle.stages, addon.object.status.run.as_ref(), &addon.occasion);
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

impl<'a> World<'a> {
    /// Takes the run as far as the stored statuses and the tasks' reports allow.
    pub(super) fn advance_run(&self, addon: &'a Addon, draft: &mut Draft) -> Option<Run> {
        let mut run = due_run(addon)?;
        let occasion = format!("{:?} {} {}", run.hook, run.kubernetes_version, run.digest);
        for (stage, status) in addon.object.spec.bundle.stages.of(run.hook).iter().zip(&mut run.stages) {
            self.advance_stage(addon, stage, status, &occasion, draft);
            if status.phase != Phase::Ready {
                break;
            }
        }
        Some(run)
    }

    fn advance_stage(
        &self,
        addon: &'a Addon,
        stage: &Stage,
        status: &mut StageStatus,
        occasion: &str,
        draft: &mut Draft,
    ) {
        let name = &stage.component;
        let acting = if stage.action == Action::Apply { Phase::Applying } else { Phase::Deleting };
        loop {
            let (condition, next) = match status.phase {
                Phase::Ready => return status.message.clear(),
                Phase::Pending => (&None, Phase::WaitingForPreCondition),
                Phase::WaitingForPreCondition => (&stage.wait_for_pre_condition, acting),
                Phase::WaitingForPostCondition => (&stage.wait_for_post_condition, Phase::Ready),
                _ if is_accomplished(addon, stage) => (&None, Phase::WaitingForPostCondition),
                _ => {
                    let failure = addon.stored(name).filter(|stored| stored.phase.is_failing());
                    (status.phase, status.message) =
                        failure.map_or((acting, String::new()), |stored| (Phase::Failed, stored.message.clone()));
                    return;
                }
            };
            let step = format!("{occasion} {name} {:?}", status.phase);
            if condition
                .as_ref()
                .is_some_and(|condition| !self.holds(addon, stage, condition, step, &mut status.message, draft))
            {
                return;
            }
            (status.phase, status.message) = (next, String::new());
        }
    }

    /// Adds the job that watches the condition, until it has held.
    fn holds(
        &self,
        addon: &Addon,
        stage: &Stage,
        condition: &WaitCondition,
        step: String,
        message: &mut String,
        draft: &mut Draft,
    ) -> bool {
        let component = addon.desired_named(&stage.component);
        let placement = component.map_or(Placement::Cluster, |desired| desired.component.placement);
        let Some((site, server)) = self.site_for(placement, &addon.object.spec.bundle.hub_service_account_name) else {
            return false;
        };
        let target = Target::Condition { addon: addon.name().into() };
        let goal = Goal {
            server,
            precondition: Some(condition.clone()),
            circumstances: step,
            reconcile_at: addon.reconcile_at.clone(),
            ..Goal::default()
        };
        match self.report(&target, &goal) {
            Some(Report::Removed | Report::Installed { .. }) => return true,
            Some(Report::Working(cause) | Report::Failed(cause) | Report::Conflict(cause)) => {
                message.clone_from(&cause.message)
            }
            None => {}
        }
        // With nothing to install or remove, it ends as soon as the condition holds.
        draft.jobs.push(Job {
            addon: addon.name().into(),
            target,
            site,
            goal,
            content: None,
            memory: Memory::default(),
        });
        false
    }
}

/// A stage whose action does not fit what this cluster wants of the component has nothing to do.
fn is_accomplished(addon: &Addon, stage: &Stage) -> bool {
    let name = &stage.component;
    match stage.action {
        Action::Apply => addon.is_unwanted(name) || dissatisfaction(addon, name).is_none(),
        Action::Delete => !addon.is_unwanted(name) || addon.inventory().iter().all(|entry| entry.component != *name),
    }
}
