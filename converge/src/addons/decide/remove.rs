//! The decision for an inventory entry that is no longer wanted: hand it over, leave it, or remove it in its turn.

use outfitter_api::{
    Cause, Clearance, Component, ComponentStatus, InventoryEntry, ObjectSet, Phase, Placement, Readiness, Reason,
};
use outfitter_drivers::{AnyTarget, ProfileTarget};
use outfitter_plan::{
    Claim, Identity,
    guard::{Guard, HoldEvent, is_orphaned, removal_clearance},
    windows,
};

use super::{
    dependencies,
    draft::{Draft, task_spec, with_phase},
    snapshot::Snapshot,
    stages,
};
use crate::addons::{
    addon::{Addon, Desired, Intent, Leave},
    claims::has_marks_of,
    job::{Job, Report, Site, Task, TaskKey, TaskSpec},
};

pub(super) fn decide<'a>(snapshot: &Snapshot<'a>, addon: &'a Addon, entry: &'a InventoryEntry, draft: &mut Draft) {
    let mut removal = Removal { snapshot, addon, entry, kept: InventoryEntry { held_prune: None, ..entry.clone() } };
    removal.kept.disable_hooks = removal.disables_hooks();
    HoldEvent::Unwanted { needs_clearance: removal.is_newly_replaced() }.apply_to(&mut removal.kept);
    let Some((phase, cause)) = removal.decide(draft) else { return };
    HoldEvent::Unwanted { needs_clearance: cause.reason == Reason::RemovalHeld }.apply_to(&mut removal.kept);
    draft.inventory.push(removal.kept);
    let status = with_phase(addon, &entry.component, phase, cause);
    match draft.components.iter_mut().find(|other| other.name == entry.component) {
        None => draft.components.push(status),
        Some(own) if own.phase == Phase::Absent => *own = status,
        // The component has moved on, and stays in its phase so that its dependents are not disturbed.
        Some(own) if own.phase.is_settled() => (own.reason, own.message) = (status.reason, status.message),
        Some(_) => {}
    }
}

/// Where an entry's removal stands. `None` when the entry can be forgotten.
type Progress = Option<(Phase, Cause)>;

struct Removal<'s, 'a> {
    snapshot: &'s Snapshot<'a>,
    addon: &'a Addon,
    entry: &'a InventoryEntry,
    /// As it is to be stored, unless it can be forgotten.
    kept: InventoryEntry,
}

impl<'a> Removal<'_, 'a> {
    fn decide(&self, draft: &mut Draft) -> Progress {
        let Self { snapshot, addon, entry, .. } = *self;
        let (identity, claim) = (Identity::recorded(entry), Claim::of_entry(entry));
        let waiting = |reason, until: &str| {
            Some((Phase::Deleting, Cause::new(reason, format!("{identity} stays until {until}"))))
        };
        if let Some((claim, holder)) = claim.as_ref().and_then(|claim| Some((claim, snapshot.claims.holder(claim)?))) {
            if snapshot.claims.has_inherited(claim, holder, (addon, entry)) {
                // The Profile passes to a holder that Sveltos delivers for, and would fight with any other.
                let takes_profile = |record: &InventoryEntry| {
                    record.component == holder.component
                        && record.profile == entry.profile
                        && !self.is_leaving(holder.addon, record)
                };
                return if holder.addon.inventory().iter().any(takes_profile) { None } else { self.detach(draft) };
            }
            let is_at_work = match holder.addon.is_peer() {
                true => {
                    matches!(holder.addon.object.readiness(), Some((Readiness::Stalled | Readiness::Reconciling, _)))
                        && !holder.addon.object.is_paused()
                }
                false => holder.addon.desired_named(holder.component).and_then(Desired::identity).is_some(),
            };
            // A holder that is not at work may take long, and Orphan is the way out of waiting for it.
            if is_at_work || !self.is_orphaned() {
                return waiting(Reason::HandingOver, &format!("{} has taken it over", holder.addon.name()));
            }
        }
        let heirs = snapshot.claims.heirs(addon, entry);
        if let Some((heir, _)) = heirs.iter().find(|heir| !has_marks_of(**heir, (addon, entry))) {
            return waiting(Reason::HandingOver, &format!("{} has taken it over", heir.name()));
        }
        if self.is_orphaned() {
            let progress = self.detach(draft);
            draft.left_in_place.extend(progress.is_none().then_some(identity));
            return progress;
        }
        let stage = stages::blocked_by(snapshot, addon, draft.run.as_ref(), &entry.component);
        if let Some(cause) = stage.or_else(|| self.blocked_by(&draft.components)) {
            return Some((Phase::Deleting, cause));
        }
        if let (Some(opening), Intent::Converge(_)) = (addon.occasion.closed_until, &addon.intent) {
            return Some((Phase::Deleting, windows::outside(opening)));
        }
        let mut unwanted = addon.unwanted_objects(entry);
        let inherited = ObjectSet::new(heirs.iter().flat_map(|(_, record)| &record.objects));
        unwanted.retain(|object| !inherited.contains(object));
        if claim.is_none() && unwanted.is_empty() {
            return None;
        }
        let Some(permit) = addon.guard.permit_removal(&addon.object, &self.kept) else {
            return waiting(Reason::RemovalHeld, "the guard clears its removal");
        };
        match snapshot.site(entry.placement, &entry.service_account) {
            Ok(site) => {
                let job = Job::Remove(AnyTarget::new(identity.clone().narrowed_to(unwanted), snapshot.cluster), permit);
                self.run(
                    TaskKey::of_entry(addon.name(), entry),
                    task_spec(addon, &self.kept, site, job),
                    &identity,
                    draft,
                )
            }
            Err(cause) => Some((Phase::Deleting, cause)),
        }
    }

    /// Takes the entry's Profile away, if it has one, and leaves the release.
    fn detach(&self, draft: &mut Draft) -> Progress {
        let Identity::Profile(profile) = Identity::recorded(self.entry) else { return None };
        let key = TaskKey::Profile(profile.name.clone());
        let job = Job::Detach(ProfileTarget::new(profile, self.snapshot.cluster));
        self.run(key, task_spec(self.addon, self.entry, Site::HubAsOutfitter, job), &"its Profile", draft)
    }

    fn run(&self, key: TaskKey, spec: TaskSpec, what: &dyn std::fmt::Display, draft: &mut Draft) -> Progress {
        let progress = match self.snapshot.report(&key, &spec) {
            Some(Report::Done) => return None,
            Some(Report::Failed(cause)) if cause.reason == Reason::ClusterUnreachable => {
                (Phase::Deleting, cause.clone())
            }
            Some(Report::Failed(cause) | Report::Conflict(cause)) => (Phase::Failed, cause.clone()),
            Some(Report::Working(cause)) => (Phase::Deleting, cause.clone()),
            Some(Report::Installed { .. } | Report::Held(_) | Report::Inspected(_)) | None => {
                (Phase::Deleting, Cause::new(Reason::Uninstalling, format!("removing {what}")))
            }
        };
        draft.tasks.push(Task::new(key, spec));
        Some(progress)
    }

    /// What has to happen before the entry is removed.
    fn blocked_by(&self, decided: &[ComponentStatus]) -> Option<Cause> {
        let Self { addon, entry, .. } = *self;
        // A component that cannot be rendered just now may want the same things.
        let is_new =
            |desired: &Desired| addon.inventory().iter().all(|other| other.component != desired.component.name);
        let unrendered = match Claim::of_entry(entry) {
            Some(_) => addon.desired().iter().find(|desired| desired.is_unrendered() && is_new(desired)),
            None => addon.unrendered_objects(),
        };
        if let Some(Desired { component, .. }) = unrendered {
            let message = format!("it stays until the component {} can be rendered", component.name);
            return Some(Cause::new(Reason::WaitingForReplacement, message));
        }
        let is_successor = |status: &&ComponentStatus| {
            status.name == entry.component && ![Phase::Absent, Phase::Deleting].contains(&status.phase)
        };
        if let Some(successor) = decided.iter().find(is_successor) {
            let message = format!("{} stays until its replacement is Ready", Identity::recorded(entry));
            return (!successor.phase.is_settled()).then(|| Cause::new(Reason::WaitingForReplacement, message));
        }
        let mut records =
            self.snapshot.addons.iter().flat_map(|other| other.inventory().iter().map(move |record| (other, record)));
        let (other, dependent) = records.find(|(other, record)| self.must_outlast(other, record))?;
        let message =
            format!("the component {} of {} depends on it, and goes first", dependent.component, other.name());
        Some(Cause::new(Reason::WaitingForDependents, message))
    }

    fn must_outlast(&self, other: &'a Addon, record: &InventoryEntry) -> bool {
        let Self { snapshot, addon, entry, .. } = *self;
        !other.is_peer()
            && dependencies::recorded(snapshot, other, record)
                .any(|(owner, name)| owner.name() == addon.name() && name == entry.component)
            && match self.is_leaving(other, record) {
                // The members of a cycle go together.
                true => !dependencies::depends_on(snapshot, addon, entry, (other.name(), &record.component)),
                // One edit is atomic, so a dependent that stays in this addon is meant to. Another's may be next to go.
                false => other.name() != addon.name() && !addon.ends_with_cluster(&entry.component),
            }
    }

    fn is_leaving(&self, addon: &Addon, entry: &InventoryEntry) -> bool {
        matches!(addon.intent, Intent::Converge(_) | Intent::Uninstall { .. })
            && !self.snapshot.is_current(addon, entry)
    }

    /// The spec's last word counts, so that changing it frees a removal that a hook holds up.
    fn disables_hooks(&self) -> bool {
        let Self { addon, entry, .. } = *self;
        let component = match &addon.intent {
            Intent::Uninstall { policies, .. } => {
                policies.components.iter().find(|other| other.name == entry.component)
            }
            _ => addon.desired_named(&entry.component).map(|desired| &desired.component),
        };
        component.filter(|component| component.helm.is_some()).map_or(entry.disable_hooks, Component::disables_hooks)
    }

    /// Whether a policy says to leave it in place.
    fn is_orphaned(&self) -> bool {
        let Self { addon, entry, .. } = *self;
        let (bundle, leave) = match &addon.intent {
            Intent::Uninstall { policies, leave } => (&**policies, *leave),
            _ => (addon.bundle(), Leave::Nothing),
        };
        let rendered = addon.desired_named(&entry.component).map(|desired| &desired.component);
        is_orphaned(bundle, rendered, entry)
            || removal_clearance(&addon.object, entry) == Some(Clearance::Keep)
            || matches!(
                (leave, entry.placement),
                (Leave::Everything, _) | (Leave::WhatIsOnTheCluster, Placement::Cluster)
            )
    }

    /// Whether its component, which no service answers for, has just been told to have something else in its place.
    fn is_newly_replaced(&self) -> bool {
        let Self { snapshot, addon, entry, .. } = *self;
        let is_recorded =
            |other: &InventoryEntry| other.component == entry.component && snapshot.is_current(addon, other);
        matches!(addon.guard, Guard::Own)
            && addon.desired_named(&entry.component).and_then(Desired::identity).is_some()
            && addon.object.has_been_ready(entry)
            && !addon.inventory().iter().any(is_recorded)
            && Claim::of_entry(entry).is_none_or(|claim| snapshot.claims.holder(&claim).is_none())
            && !self.is_orphaned()
    }
}
