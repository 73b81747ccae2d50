//! The record of what a component has installed, and which of its objects may be pruned.

use outfitter_api::{Clearance, Component, InventoryEntry, ObjectSet, Placement, ReleaseRef};
use outfitter_drivers::AnyTarget;
use outfitter_plan::{
    Claim, Identity,
    guard::{HoldEvent, removal_clearance},
};

use super::{dependencies, snapshot::Snapshot};
use crate::addons::addon::Addon;

/// Whether the component takes something over from another entry.
pub(super) fn is_inheriting(snapshot: &Snapshot, addon: &Addon, component: &Component, identity: &Identity) -> bool {
    let is_sibling =
        |entry: &&InventoryEntry| entry.placement == component.placement && entry.component != component.name;
    !snapshot.claims.predecessors(identity.claim(component.placement)).is_empty()
        || ObjectSet::new(identity.objects())
            .first_of(addon.inventory().iter().filter(is_sibling).flat_map(|entry| &entry.objects))
            .is_some()
}

/// The entry to store before acting: what is wanted now, and what was there before and is not pruned yet.
pub(super) fn entry<'a>(
    snapshot: &Snapshot<'a>,
    addon: &'a Addon,
    component: &Component,
    identity: &Identity,
    stored: Option<&InventoryEntry>,
) -> InventoryEntry {
    let mut entry = InventoryEntry {
        component: component.name.clone(),
        placement: component.placement,
        service_account: match component.placement {
            Placement::Hub => addon.bundle().hub_service_account_name.clone(),
            Placement::Cluster => String::new(),
        },
        depends_on: dependencies::to_record(snapshot, addon, component),
        deletion_policy: component.deletion_policy,
        timeout: component.timeout.clone(),
        disable_hooks: component.disables_hooks(),
        inherited_marks: stored.map(|stored| stored.inherited_marks.clone()).unwrap_or_default(),
        held: stored.is_some_and(|stored| stored.held),
        held_prune: stored.and_then(|stored| stored.held_prune.clone()),
        unproved: stored.is_some_and(|stored| stored.unproved),
        release: None,
        profile: None,
        eks_addon: None,
        objects: Vec::new(),
    };
    let predecessors = snapshot.claims.predecessors(identity.claim(component.placement));
    identity.record(&mut entry, stored.or(predecessors.first().map(|(_, record)| *record)));
    HoldEvent::Wanted { has_objects_to_prune: entry.held && !addon.unwanted_objects(&entry).is_empty() }
        .apply_to(&mut entry);
    snapshot.claims.inherit_marks(addon, &mut entry);
    entry
}

/// Forgets what is no longer there, once `identity` is installed.
pub(super) fn confirm(snapshot: &Snapshot, addon: &Addon, identity: &Identity, entry: &mut InventoryEntry) {
    let is_pruned = may_prune(addon, entry);
    identity.confirm(entry, is_pruned);
    if is_pruned {
        HoldEvent::Pruned.apply_to(entry);
    }
    entry.held_prune = None;
    if snapshot.claims.donors(addon, entry).is_empty() {
        entry.inherited_marks.clear();
    }
}

/// What a driver is to work on: the entry's release or add-on, or the objects to prune.
pub(super) fn target(snapshot: &Snapshot, addon: &Addon, component: &Component, entry: &InventoryEntry) -> AnyTarget {
    let is_kept = entry.held && removal_clearance(&addon.object, entry) == Some(Clearance::Keep);
    let prunes = addon.prunes(component) && may_prune(addon, entry) && !is_kept;
    let unwanted = if prunes { addon.unwanted_objects(entry) } else { Vec::new() };
    AnyTarget::new(Identity::recorded(entry).narrowed_to(unwanted), snapshot.cluster)
}

/// The component's earlier releases that nothing else wants, and that the guard lets go.
pub(super) fn replaced_releases(snapshot: &Snapshot, addon: &Addon, component: &Component) -> Vec<ReleaseRef> {
    let own = addon
        .inventory()
        .iter()
        .filter(|entry| entry.component == component.name && entry.placement == component.placement);
    let (current, mut earlier): (Vec<_>, Vec<_>) = own.partition(|entry| snapshot.is_current(addon, entry));
    // An entry asks the guard in the pass that records its replacement.
    earlier.retain(|entry| {
        !current.is_empty()
            && Claim::of_entry(entry).is_some_and(|claim| snapshot.claims.holder(&claim).is_none())
            && addon.guard.permit_removal(&addon.object, entry).is_some()
    });
    earlier.into_iter().filter_map(|entry| entry.release.clone()).collect()
}

fn may_prune(addon: &Addon, entry: &InventoryEntry) -> bool {
    addon.unrendered_objects().is_none() && (!entry.held || removal_clearance(&addon.object, entry).is_some())
}
