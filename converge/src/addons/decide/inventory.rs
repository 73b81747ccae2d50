//! The record of what a component has installed, and which of its objects may be pruned.

use std::collections::HashSet;

use outfitter_api::{Component, DeletionPolicy, InventoryEntry, ObjectRef, Placement};
use outfitter_plan::{
    Claim, Identity,
    guard::{Hold, HoldEvent, is_cleared},
};

use super::{dependencies, snapshot::Snapshot};
use crate::addons::addon::Addon;

/// Whether the component takes something over from another entry.
pub(super) fn is_inheriting(snapshot: &Snapshot, addon: &Addon, component: &Component, identity: &Identity) -> bool {
    let is_sibling =
        |entry: &&InventoryEntry| entry.placement == component.placement && entry.component != component.name;
    !snapshot.claims.predecessors(identity.claim(component.placement)).is_empty()
        || addon
            .inventory()
            .iter()
            .filter(is_sibling)
            .flat_map(|entry| &entry.objects)
            .any(|object| identity.contains(object))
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
        inherited_marks: stored.map(|stored| stored.inherited_marks.clone()).unwrap_or_default(),
        held: stored.is_some_and(|stored| stored.held),
        release: None,
        profile: None,
        eks_addon: None,
        objects: Vec::new(),
    };
    let predecessors = snapshot.claims.predecessors(identity.claim(component.placement));
    identity.record(&mut entry, stored.or(predecessors.first().map(|(_, record)| *record)));
    let event = HoldEvent::Rendered {
        replaces_all: stored.is_some_and(|stored| !stored.objects.iter().any(|object| identity.contains(object))),
        prunes_under_guard: prunes(addon, component)
            && !unwanted_objects(addon, &entry).is_empty()
            && addon.guards(&entry),
    };
    Hold::update(&mut entry, event);
    snapshot.claims.inherit_marks(addon, &mut entry);
    entry
}

/// Forgets what is no longer there, once `identity` is installed.
pub(super) fn confirm(snapshot: &Snapshot, addon: &Addon, identity: &Identity, entry: &mut InventoryEntry) {
    let is_pruned = may_prune(addon, entry);
    identity.confirm(entry, is_pruned);
    if is_pruned {
        Hold::update(entry, HoldEvent::Pruned);
    }
    if snapshot.claims.predecessors(Claim::of_entry(entry)).is_empty() {
        entry.inherited_marks.clear();
    }
}

pub(super) fn objects_to_prune(addon: &Addon, component: &Component, entry: &InventoryEntry) -> Vec<ObjectRef> {
    if prunes(addon, component) && may_prune(addon, entry) { unwanted_objects(addon, entry) } else { Vec::new() }
}

fn prunes(addon: &Addon, component: &Component) -> bool {
    component.deletion_policy.unwrap_or(addon.bundle().deletion_policy) == DeletionPolicy::Delete
}

fn may_prune(addon: &Addon, entry: &InventoryEntry) -> bool {
    addon.unrendered_objects().is_none() && (Hold::of(entry, true) == Hold::None || is_cleared(&addon.object, entry))
}

/// The objects of an entry that no component of the addon wants.
pub(super) fn unwanted_objects(addon: &Addon, entry: &InventoryEntry) -> Vec<ObjectRef> {
    let wanted = addon.desired().iter().flat_map(|desired| desired.objects_at(entry.placement));
    let wanted: HashSet<_> = wanted.map(ObjectRef::identity).collect();
    entry.objects.iter().filter(|object| !wanted.contains(&object.identity())).cloned().collect()
}
