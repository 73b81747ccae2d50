//! The decision for an inventory entry that is no longer wanted: hand it over, leave it, or remove it in its turn.

use outfitter_api::{Cause, ComponentStatus, DeletionPolicy, InventoryEntry, Phase, Placement};

use super::{
    decide::{Addon, Draft, Intent, Reach, World, target_of, with_phase},
    desire::Want,
    install::unwanted_objects,
    job::{Goal, Job, Memory, Report},
    summary::{CLUSTER_UNREACHABLE, describe},
};

impl<'a> World<'a> {
    pub(super) fn retire(&self, addon: &'a Addon, entry: &InventoryEntry, draft: &mut Draft) {
        let Some(status) = self.removal(addon, entry, draft) else { return };
        draft.inventory.push(entry.clone());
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
        let target = target_of(addon, name, entry.placement, entry.release.as_ref());
        if let Some(holder) = self.claims.holder(&target) {
            let handed_over = self.claims.has_inherited(&target, &holder, addon, entry);
            return deleting("HandingOver", format!("handing {} over to {}", describe(entry), holder.addon.name()))
                .filter(|_| !handed_over);
        }
        if is_spared(addon, entry) {
            draft.left_in_place.push(describe(entry));
            return None;
        }
        if let Some(cause) = self.obstacle(addon, entry, &draft.components) {
            return Some(with_phase(addon, name, Phase::Deleting, cause));
        }
        let unwanted: Vec<_> = unwanted_objects(addon, entry).collect();
        if entry.release.is_none() && unwanted.is_empty() {
            return None;
        }
        let Some((site, server)) = self.site(entry) else {
            return match self.reach {
                Reach::Down(cause) => deleting(CLUSTER_UNREACHABLE, cause.message.clone()),
                _ => deleting("Connecting", "the cluster has not answered yet".into()),
            };
        };

        let goal = Goal {
            server,
            release: entry.release.clone(),
            unwanted,
            mark: addon.mark.clone(),
            inherited_marks: entry.inherited_marks.clone(),
            reconcile_at: addon.reconcile_at.clone(),
            timeout: entry.timeout.span(),
            ..Goal::default()
        };
        let status = match self.report(&target, &goal) {
            Some(Report::Removed) => return None,
            Some(Report::Failed(cause) | Report::Conflict(cause)) => {
                Some(with_phase(addon, name, Phase::Failed, cause.clone()))
            }
            Some(Report::Working(cause)) => Some(with_phase(addon, name, Phase::Deleting, cause.clone())),
            Some(Report::Installed { .. }) | None => deleting("Uninstalling", format!("removing {}", describe(entry))),
        };
        draft.jobs.push(Job {
            addon: addon.name().into(),
            target,
            site,
            goal,
            content: None,
            memory: Memory::default(),
        });
        status
    }

    /// What has to happen before an entry is removed.
    fn obstacle(&self, addon: &'a Addon, entry: &InventoryEntry, decided: &[ComponentStatus]) -> Option<Cause> {
        // Its objects, or its release under a new name, may belong to a component that cannot be rendered just now.
        let unidentified = addon.desired().iter().find(|desired| {
            matches!(desired.want, Want::Unidentified(_))
                && addon.inventory().iter().all(|other| other.component != desired.component.name)
        });
        if let Some(desired) = unidentified {
            return Some(Cause::new(
                "WaitingForReplacement",
                format!("it stays until the new component {} can be rendered", desired.component.name),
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
        // One edit is atomic, so a dependent that stays in this addon is meant to. Another addon's may be next to go.
        let depends_on_it = |other: &'a Addon, record: &InventoryEntry| {
            let names_it = |dependency: &String| {
                self.dependency(other, dependency)
                    .is_some_and(|(owner, name)| owner.name() == addon.name() && name == entry.component)
            };
            record.depends_on.iter().any(names_it) && (other.name() != addon.name() || !self.is_current(other, record))
        };
        let (other, dependent) = self
            .addons
            .iter()
            .find_map(|other| Some((other, other.inventory().iter().find(|record| depends_on_it(other, record))?)))?;
        Some(Cause::new(
            "WaitingForDependents",
            format!("the component {} of {} depends on it, and goes first", dependent.component, other.name()),
        ))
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
    let listed = bundle.components.iter().find(|component| component.name == entry.component);
    let own = match rendered {
        Some(component) => component.deletion_policy,
        // The recorded policy may have come from an override, and leaving is the safer of two answers.
        None if entry.deletion_policy == Some(DeletionPolicy::Orphan) => entry.deletion_policy,
        None => listed.and_then(|component| component.deletion_policy).or(entry.deletion_policy),
    };
    own.unwrap_or(bundle.deletion_policy) == DeletionPolicy::Orphan
        || (hub_only && entry.placement == Placement::Cluster)
}
