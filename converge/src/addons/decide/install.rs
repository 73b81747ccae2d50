//! The decision for one component of the spec: whether its job may run, the job, and its status.

use outfitter_api::{
    Cause, Component, ComponentStatus, Drift, HealthState, InventoryEntry, Phase, Reason, Run, brief_list,
};
use outfitter_drivers::{ApplyPolicy, Checkpoint, Request, Unresolved};
use outfitter_plan::{Identity, guard::prune_clearance, windows};

use super::{
    change, dependencies,
    draft::{Draft, task_spec, with_phase},
    inventory,
    snapshot::Snapshot,
    stages,
};
use crate::addons::{
    addon::{Addon, Content, Desired, DesiredState},
    claims::Rival,
    job::{Apply, Job, Report, Resume, Site, Task, TaskKey},
};

pub(super) fn decide<'a>(
    snapshot: &Snapshot<'a>,
    addon: &'a Addon,
    Desired { component, state }: &Desired,
    draft: &mut Draft,
) {
    let name = &component.name;
    let mut current =
        addon.inventory().iter().filter(|entry| entry.component == *name && snapshot.is_current(addon, entry));
    // Until the window opens, the task of what is installed goes on correcting it, also while the next content is built.
    if addon.occasion.closed_until.is_some() {
        draft.kept.extend(current.clone().map(|entry| TaskKey::of_entry(addon.name(), entry)));
    }
    let status = match state {
        DesiredState::Absent => {
            with_phase(addon, name, Phase::Absent, Cause::new(Reason::NotInstalled, "it is not to be installed"))
        }
        DesiredState::Unrendered(why) => {
            draft.inventory.extend(current.map(|stored| {
                let mut entry = InventoryEntry { deletion_policy: component.deletion_policy, ..stored.clone() };
                snapshot.claims.inherit_marks(addon, &mut entry);
                entry
            }));
            unrendered(addon, name, why)
        }
        DesiredState::Present(identity, content) => {
            let install = Install { snapshot, addon, component, identity };
            match snapshot.claims.rival(addon, component, identity) {
                Some(rival) => {
                    draft.inventory.extend(current.cloned());
                    install.lost_to(rival)
                }
                None => install.decide(content, current.next(), draft),
            }
        }
    };
    draft.components.push(status);
}

/// What is Ready stays so during a build, which may well give the same objects. The addon's conditions tell of the build.
fn unrendered(addon: &Addon, name: &str, why: &Unresolved) -> ComponentStatus {
    let stands =
        |stored: &&ComponentStatus| why.is_under_way() && (stored.phase == Phase::Ready || addon.is_unedited());
    let phase = if matches!(why, Unresolved::Failed(_)) { Phase::Failed } else { Phase::Pending };
    addon.stored(name).filter(stands).cloned().unwrap_or_else(|| {
        let contested = addon.stored(name).and_then(|stored| stored.contested.clone());
        ComponentStatus { contested, ..with_phase(addon, name, phase, why.cause().clone()) }
    })
}

struct Install<'s, 'a> {
    snapshot: &'s Snapshot<'a>,
    addon: &'a Addon,
    component: &'s Component,
    identity: &'s Identity,
}

impl Install<'_, '_> {
    fn in_phase(&self, phase: Phase, cause: Cause) -> ComponentStatus {
        with_phase(self.addon, &self.component.name, phase, cause)
    }

    /// The stored status, if it speaks of this content.
    fn stored_for(&self, content: &Content) -> Option<&ComponentStatus> {
        let is_rechecked = |stored: &&ComponentStatus| ["", &stored.recheck].contains(&self.addon.recheck());
        self.addon.stored(&self.component.name).filter(|stored| stored.digest == content.digest).filter(is_rechecked)
    }

    fn lost_to(&self, rival: Rival) -> ComponentStatus {
        let (holder, phase, reason, priority) = match rival {
            Rival::Sibling { component, object } => {
                let cause = Cause::new(Reason::WantedTwice, format!("the component {component} has {object} too"));
                return self.in_phase(Phase::Conflict, cause);
            }
            Rival::SamePriority(holder) => (holder, Phase::Conflict, Reason::WantedTwice, "the same priority".into()),
            Rival::HigherPriority(holder) => {
                (holder, Phase::Superseded, Reason::Superseded, format!("priority {}", holder.addon.bundle().priority))
            }
        };
        let (identity, addon, component) = (self.identity, holder.addon.name(), holder.component);
        let cause =
            Cause::new(reason, format!("{identity} is held by the component {component} of {addon}, at {priority}"));
        let contested = Some(identity.contested(self.component.placement, addon, component));
        ComponentStatus { contested, ..self.in_phase(phase, cause) }
    }

    fn decide(
        &self,
        content: &Result<Content, Unresolved>,
        stored: Option<&InventoryEntry>,
        draft: &mut Draft,
    ) -> ComponentStatus {
        let Self { snapshot, addon, component, identity } = *self;
        let mut entry = inventory::entry(snapshot, addon, component, identity, stored);
        entry.held_prune.take_if(|held| content.as_ref().is_ok_and(|content| content.resolved.digest != held.digest));
        if let (Some(opening), Ok(content)) = (addon.occasion.closed_until, content)
            && addon
                .stored(&component.name)
                .is_some_and(|status| status.was_installed() && change::is_new(addon, status, content))
        {
            draft.inventory.extend(stored.cloned());
            return self.in_phase(Phase::Pending, windows::outside(opening));
        }
        let (content, site) = match self.gate(content, stored.is_some(), draft.run.as_ref()) {
            Ok(open) => open,
            Err(status) => {
                // Taking over from another entry cannot wait, or that entry could not be let go.
                if stored.is_some() || inventory::is_inheriting(snapshot, addon, component, identity) {
                    draft.inventory.push(entry);
                }
                return *status;
            }
        };
        let (key, spec) =
            (TaskKey::of_entry(addon.name(), &entry), task_spec(addon, &entry, site, self.job(content, &entry)));
        let report = snapshot.report(&key, &spec);
        // If this changes the entry, storing it brings another pass, which replaces the task.
        match report {
            Some(Report::Installed { .. }) => inventory::confirm(snapshot, addon, identity, &mut entry),
            Some(Report::Held(held)) => entry.held_prune = Some(held.clone()),
            _ => {}
        }
        if let (Some(held), Some(revision)) = (&mut entry.held_prune, &addon.object.spec.revision) {
            held.revision.clone_from(&revision.id);
        }
        let mut status = self.status(content, report, &entry);
        status.last_change = change::describe(addon, &status, content);
        if status.phase == Phase::Ready {
            status.source.clone_from(&content.resolved.source);
        }
        draft.tasks.push(Task { resume: self.resume(content, &status), ..Task::new(key, spec) });
        draft.inventory.push(entry);
        status
    }

    /// What to install and where, or else the status that says why no job may run.
    fn gate<'c>(
        &self,
        content: &'c Result<Content, Unresolved>,
        is_recorded: bool,
        run: Option<&Run>,
    ) -> Result<(&'c Content, Site), Box<ComponentStatus>> {
        let Self { snapshot, addon, component, .. } = *self;
        let stored_or_pending = |stored: Option<&ComponentStatus>, cause| {
            Box::new(stored.cloned().unwrap_or_else(|| self.in_phase(Phase::Pending, cause)))
        };
        let content = content.as_ref().map_err(|unresolved| match unresolved {
            Unresolved::Failed(cause) => Box::new(self.in_phase(Phase::Failed, cause.clone())),
            Unresolved::Waiting(cause) => {
                // What was being applied is taken up again after a restart, and not when its values have gone.
                let stands = |stored: &&ComponentStatus| unresolved.is_under_way() || stored.phase != Phase::Applying;
                let is_building =
                    |stored: &ComponentStatus| cause.reason == Reason::Building && stored.phase == Phase::Ready;
                let stored = addon
                    .stored(&component.name)
                    .filter(|stored| is_recorded && (addon.is_unedited() || is_building(stored)));
                stored_or_pending(stored.filter(stands), cause.clone())
            }
        })?;
        let stored = self.stored_for(content);
        let ready = stored.filter(|stored| stored.phase == Phase::Ready);
        let blocked_by = stages::blocked_by(snapshot, addon, run, &component.name)
            .or_else(|| dependencies::blocked_by(snapshot, addon, component));
        match (snapshot.site(component.placement, &addon.bundle().hub_service_account_name), blocked_by) {
            // What was said before a restart stands until the cluster has answered.
            (Err(cause), blocked_by) if cause.reason == Reason::Connecting => {
                Err(stored_or_pending(stored, blocked_by.unwrap_or(cause)))
            }
            (Err(cause), _) => Err(stored_or_pending(ready, cause)),
            (Ok(_), Some(cause)) if ready.is_none() => Err(stored_or_pending(None, cause)),
            (Ok(site), _) => Ok((content, site)),
        }
    }

    fn job(&self, content: &Content, entry: &InventoryEntry) -> Job {
        let Self { snapshot, addon, component, .. } = *self;
        let target = inventory::target(snapshot, addon, component, entry);
        let drift =
            component.drift.clone().unwrap_or(Drift { policy: target.default_drift_policy(), ignore: Vec::new() });
        let policy = ApplyPolicy {
            adopt: component.adopt,
            drift,
            wait: component.wait,
            health_checks: component.health_checks.clone(),
            prune: prune_clearance(&addon.object, entry),
            recreate_on_immutable: component.recreate_on_immutable,
            namespace_metadata: component.namespace_metadata.clone(),
            replaces: inventory::replaced_releases(snapshot, addon, component),
        };
        Job::Apply(Box::new(Apply {
            request: Request { target, resolved: content.resolved.clone(), policy },
            precondition: component.wait_for_pre_condition.clone(),
            postcondition: component.wait_for_post_condition.clone(),
            soaked: addon.object.spec.revision.as_ref().is_some_and(|revision| revision.soaked),
            recheck: addon.recheck().into(),
        }))
    }

    fn status(&self, content: &Content, report: Option<&Report>, entry: &InventoryEntry) -> ComponentStatus {
        let is_cleared = prune_clearance(&self.addon.object, entry).is_some();
        let stored = self.stored_for(content).filter(|stored| !(is_cleared && stored.reason == Reason::RemovalHeld));
        let in_phase = |phase, cause| ComponentStatus {
            digest: content.digest.clone(),
            recheck: self.addon.recheck().into(),
            ..self.in_phase(phase, cause)
        };
        let stored_cause = |reason| {
            stored.filter(|stored| stored.reason == reason).map(|stored| Cause::new(reason.clone(), &stored.message))
        };
        match report {
            None | Some(Report::Done | Report::Inspected(_)) => {
                // A recheck proves health again, and asks for no pre-condition.
                let has_it = |stored: &ComponentStatus| stored.digest == content.digest && stored.phase == Phase::Ready;
                let is_recheck = self.addon.stored(&self.component.name).is_some_and(has_it);
                stored.cloned().unwrap_or_else(|| match self.component.wait_for_pre_condition {
                    Some(_) if !is_recheck => in_phase(
                        Phase::WaitingForPreCondition,
                        Cause::new(Reason::WaitingForPreCondition, "looking at its objects"),
                    ),
                    _ => in_phase(Phase::Applying, Cause::new(Reason::Applying, "starting")),
                })
            }
            Some(Report::Working(cause)) => match cause.reason {
                Reason::WaitingForPreCondition => in_phase(Phase::WaitingForPreCondition, cause.clone()),
                Reason::WaitingForPostCondition => in_phase(Phase::WaitingForPostCondition, cause.clone()),
                _ => in_phase(Phase::Applying, cause.clone()),
            },
            // The cluster's own status is about to say so.
            Some(Report::Failed(cause)) if cause.reason == Reason::ClusterUnreachable => {
                in_phase(Phase::Applying, cause.clone())
            }
            // Only the first report of a rollback has its cause.
            Some(Report::Failed(cause)) if cause.reason == Reason::RolledBack => {
                in_phase(Phase::Failed, stored_cause(Reason::RolledBack).unwrap_or_else(|| cause.clone()))
            }
            Some(Report::Failed(cause)) => in_phase(Phase::Failed, cause.clone()),
            Some(Report::Conflict(cause)) => in_phase(Phase::Conflict, cause.clone()),
            Some(Report::Held(held)) => {
                let message = format!("its change would prune {}, and waits for approval", brief_list(&held.objects));
                in_phase(Phase::Pending, Cause::new(Reason::RemovalHeld, message))
            }
            Some(Report::Installed { revision, version, note }) => {
                let cause = note.clone().or_else(|| stored_cause(Reason::DriftCorrected));
                let cause = cause.unwrap_or_else(|| Cause::new(Reason::Installed, Identity::recorded(entry)));
                let version = version.as_ref().unwrap_or(&content.resolved.version).clone();
                ComponentStatus { version, revision: *revision, ..in_phase(Phase::Ready, cause) }
            }
        }
    }

    fn resume(&self, content: &Content, status: &ComponentStatus) -> Resume {
        let was_never_ready = |stored: &ComponentStatus| {
            stored.revision.is_none() && [Phase::Applying, Phase::Failed].contains(&stored.phase)
        };
        let checkpoint = Checkpoint {
            proven: status.phase == Phase::Ready,
            in_progress: self.stored_for(content).is_some_and(|stored| stored.phase == Phase::Applying),
            good_revision: status.revision,
            never_ready: self.addon.stored(&self.component.name).is_some_and(was_never_ready),
            ..Checkpoint::default()
        };
        let is_past_precondition =
            [Phase::Applying, Phase::WaitingForPostCondition, Phase::Ready].contains(&status.phase);
        let health = self
            .addon
            .stored(&self.component.name)
            .filter(|stored| stored.phase == Phase::Ready)
            .and_then(|stored| stored.health.as_ref());
        let is_starting = health.is_some_and(|health| health.state == HealthState::Progressing);
        Resume { checkpoint, is_past_precondition, is_starting }
    }
}
