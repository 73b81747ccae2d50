//! The decision for an inventory entry that is no longer wanted: hand it over, leave it, or remove it in its turn.

use std::collections::HashSet;

use outfitter_api::{Cause, ComponentStatus, InventoryEntry, Phase, Placement, REMOVAL_HELD};
use outfitter_plan::removal;

use super::{
    claims::exclusive_of,
    decide::{Addon, Draft, Intent, Reach, World, with_phase},
    desire::{Desired, Want},
    inventory::unwanted_objects,
    job::{Goal, Job, Memory, Report, Site, Target},
    run::hold_on,
    summary::{CLUSTER_UNREACHABLE, describe},
};

impl<'a> World<'a> {
    pub(super) fn retire(&self, addon: &'a Addon, entry: &InventoryEntry, draft: &mut Draft) {
        let Some(status) = self.removal(addon, entry, draft) else { return };
        draft.inventory.push(InventoryEntry { held: entry.held || status.reason == REMOVAL_HELD, ..entry.clone() });
        match draft.components.iter_mut().find(|other| other.name == entry.component) {
            None => draft.components.push(status),
            Some(own) if own.phase == Phase::Absent => *own = status,
            // The component has moved on, and stays in its phase so that its dependents are not disturbed.
            Some(own) if own.phase.is_settled() => (own.reason, own.message) = (status.reason, status.message),
            Some(_) => {}
        }
    }

    /// `None` when the entry can be forgotten.
    fn removal(&self, addon: &'a Addon, entry: &InventoryEntry, draft: &mut Draft) -> Option<ComponentStatus> {
        let name = &entry.component;
        let deleting =
            |reason, message: String| Some(with_phase(addon, name, Phase::Deleting, Cause::new(reason, message)));
        let target = addon.target_of(entry);
        if let Some(holder) = self.claims.holder(&target) {
            // A holder that is not at work may take long, and Orphan is the way out of waiting for it.
            let will_take_it =
                holder.addon.desired().iter().any(|desired| {
                    desired.component.name == holder.component && matches!(desired.want, Want::Present(..))
                });
            if self.claims.has_inherited(&target, &holder, addon, entry) {
                // The Profile passes to a holder that Sveltos delivers for, and would fight with any other.
                let has_profile =
                    |record: &InventoryEntry| record.component == holder.component && record.profile == entry.profile;
                let passes_on = holder
                    .addon
                    .inventory()
                    .iter()
                    .any(|record| has_profile(record) && !self.is_leaving(holder.addon, record));
                return if passes_on { None } else { self.withdraw_profile(addon, entry, draft) };
            } else if will_take_it || !is_spared(addon, entry) {
                return deleting(
                    "HandingOver",
                    format!("{} stays until {} has taken it over", describe(entry), holder.addon.name()),
                );
            }
        }
        if is_spared(addon, entry) {
            let status = self.withdraw_profile(addon, entry, draft);
            draft.left_in_place.extend(status.is_none().then(|| describe(entry)));
            return status;
        }
        if let Some(cause) =
            hold_on(self, addon, draft.run.as_ref(), name).or_else(|| self.obstacle(addon, entry, &draft.components))
        {
            return Some(with_phase(addon, name, Phase::Deleting, cause));
        }
        let unwanted: Vec<_> = unwanted_objects(addon, entry).collect();
        if exclusive_of(entry).is_none() && unwanted.is_empty() {
            return None;
        }
        if addon.guards(entry) && !removal::is_cleared(&addon.object, entry) {
            return deleting(REMOVAL_HELD, format!("{} stays until its service clears the removal", describe(entry)));
        }
        let Some((site, server)) = self.site(entry) else {
            return match self.reach {
                Reach::Down(cause) => deleting(CLUSTER_UNREACHABLE, cause.message.clone()),
                _ => deleting("Connecting", "the cluster has not answered yet".into()),
            };
        };

        let goal = Goal { server, unwanted, ..removal_goal(addon, entry, false) };
        self.run_removal(
            addon,
            entry,
            Job { addon: addon.name().into(), target, site, goal, content: None, memory: Memory::default() },
            draft,
        )
    }

    /// Takes an entry's Profile away, if it has one, and leaves the release.
    fn withdraw_profile(&self, addon: &Addon, entry: &InventoryEntry, draft: &mut Draft) -> Option<ComponentStatus> {
        let (target, goal) = (Target::Profile(entry.profile.clone()?), removal_goal(addon, entry, true));
        self.run_removal(
            addon,
            entry,
            Job {
                addon: addon.name().into(),
                target,
                site: Site::Sveltos,
                goal,
                content: None,
                memory: Memory::default(),
            },
            draft,
        )
    }

    /// `None` once the job is done.
    fn run_removal(
        &self,
        addon: &Addon,
        entry: &InventoryEntry,
        job: Job,
        draft: &mut Draft,
    ) -> Option<ComponentStatus> {
        let (phase, cause) = match self.report(&job.target, &job.goal) {
            Some(Report::Removed) => return None,
            Some(Report::Failed(cause) | Report::Conflict(cause)) => (Phase::Failed, cause.clone()),
            Some(Report::Working(cause)) => (Phase::Deleting, cause.clone()),
            Some(Report::Installed { .. }) | None if job.site == Site::Sveltos => {
                (Phase::Deleting, Cause::new("Uninstalling", "removing its Profile"))
            }
            Some(Report::Installed { .. }) | None => {
                (Phase::Deleting, Cause::new("Uninstalling", format!("removing {}", describe(entry))))
            }
        };
        draft.jobs.push(job);
        Some(with_phase(addon, &entry.component, phase, cause))
    }

    /// What has to happen before an entry is removed.
    fn obstacle(&self, addon: &'a Addon, entry: &InventoryEntry, decided: &[ComponentStatus]) -> Option<Cause> {
        // A component that cannot be rendered just now may want the same things.
        let is_new_release = |desired: &&Desired| {
            matches!(desired.want, Want::Unidentified(_))
                && addon.inventory().iter().all(|other| other.component != desired.component.name)
        };
        let unrendered = match exclusive_of(entry) {
            Some(_) => addon.desired().iter().find(is_new_release).map(|desired| desired.component.name.as_str()),
            None => addon.unrendered_objects(),
        };
        if let Some(name) = unrendered {
            return Some(Cause::new(
                "WaitingForReplacement",
                format!("it stays until the component {name} can be rendered"),
            ));
        }
        if let Some(successor) = decided
            .iter()
            .find(|status| status.name == entry.component && ![Phase::Absent, Phase::Deleting].contains(&status.phase))
        {
            let waiting = Cause::new(
                "WaitingForReplacement",
                format!("{} stays until its replacement is Ready", describe(entry)),
            );
            return (!successor.phase.is_settled()).then_some(waiting);
        }
        let blocks = |other: &'a Addon, record: &InventoryEntry| {
            let needs_it =
                self.needs(other, record).any(|(owner, name)| owner.name() == addon.name() && name == entry.component);
            needs_it
                && match self.is_leaving(other, record) {
                    // The members of a cycle go together.
                    true => !self.leads_to(addon, entry, (other.name(), &record.component), &mut HashSet::new()),
                    // One edit is atomic, so a dependent that stays in this addon is meant to. Another's may be next to go.
                    false => other.name() != addon.name() && !addon.ends_with_cluster(&entry.component),
                }
        };
        let (other, dependent) = self
            .addons
            .iter()
            .find_map(|other| Some((other, other.inventory().iter().find(|record| blocks(other, record))?)))?;
        Some(Cause::new(
            "WaitingForDependents",
            format!("the component {} of {} depends on it, and goes first", dependent.component, other.name()),
        ))
    }

    fn is_leaving(&self, addon: &Addon, entry: &InventoryEntry) -> bool {
        matches!(addon.intent, Intent::Converge(_) | Intent::Uninstall { .. }) && !self.is_current(addon, entry)
    }

    fn needs<'e>(&self, addon: &'a Addon, entry: &'e InventoryEntry) -> impl Iterator<Item = (&'a Addon, &'e str)> {
        entry.depends_on.iter().filter_map(move |dependency| self.dependency(addon, dependency))
    }

    /// Whether `entry` depends, at any remove, on the addon and component that `goal` names.
    pub(super) fn leads_to(
        &self,
        addon: &'a Addon,
        entry: &InventoryEntry,
        goal: (&str, &str),
        visited: &mut HashSet<(&'a str, &'a str)>,
    ) -> bool {
        self.needs(addon, entry).any(|(owner, name)| {
            let mut records = owner.inventory().iter().filter(|record| record.component == name);
            (owner.name(), name) == goal
                || records.any(|record| {
                    visited.insert((owner.name(), &record.component)) && self.leads_to(owner, record, goal, visited)
                })
        })
    }
}

fn removal_goal(addon: &Addon, entry: &InventoryEntry, leave_release: bool) -> Goal {
    Goal {
        release: entry.release.clone(),
        eks_addon: addon.eks_goal(entry),
        profile: addon.profile_goal(entry, leave_release),
        mark: addon.mark.clone(),
        inherited_marks: entry.inherited_marks.clone(),
        reconcile_at: addon.reconcile_at.clone(),
        timeout: entry.timeout.span(),
        ..Goal::default()
    }
}

/// Whether a policy says to leave the entry's things in place.
fn is_spared(addon: &Addon, entry: &InventoryEntry) -> bool {
    let (bundle, hub_only) = match &addon.intent {
        Intent::Uninstall { policies, hub_only } => (&**policies, *hub_only),
        _ => (&addon.object.spec.bundle, false),
    };
    let rendered =
        addon.desired().iter().map(|desired| &desired.component).find(|component| component.name == entry.component);
    removal::is_orphaned(bundle, rendered, entry) || (hub_only && entry.placement == Placement::Cluster)
}
