//! The record of what a component has installed, and which of its objects may be pruned.

use outfitter_api::{Component, DeletionPolicy, Delivery, InventoryEntry, ObjectRef, Placement};
use outfitter_plan::{profile_name, removal};

use super::{
    decide::{Addon, World},
    desire::{Desired, Things, Want},
};

impl<'a> World<'a> {
    pub(super) fn is_inheriting(&self, addon: &Addon, component: &Component, things: &Things) -> bool {
        let target = addon.target_for(component, things);
        let siblings = addon
            .inventory()
            .iter()
            .filter(|entry| entry.placement == component.placement && entry.component != component.name);
        self.claims.holder(&target).is_some_and(|holder| !self.claims.predecessors(&target, holder).is_empty())
            || siblings.flat_map(|entry| &entry.objects).any(|object| contains(&things.objects, object))
    }

    /// The entry to store before acting: what is wanted now, and what was there before and is not pruned yet.
    pub(super) fn entry(
        &self,
        addon: &'a Addon,
        component: &Component,
        things: &Things,
        stored: Option<InventoryEntry>,
    ) -> InventoryEntry {
        // Pruning all that a component had is as good as uninstalling it.
        let is_replaced = stored
            .as_ref()
            .is_some_and(|old| old.held || !old.objects.iter().any(|object| contains(&things.objects, object)));
        let (old_release, old_objects, inherited_marks) =
            stored.map(|old| (old.release, old.objects, old.inherited_marks)).unwrap_or_default();
        let stale = old_objects.into_iter().filter(|object| !contains(&things.objects, object));
        let on_hub = component.placement == Placement::Hub;
        let mut entry = InventoryEntry {
            component: component.name.clone(),
            placement: component.placement,
            service_account: if on_hub {
                addon.object.spec.bundle.hub_service_account_name.clone()
            } else {
                String::new()
            },
            release: things.release.clone(),
            profile: things
                .release
                .as_ref()
                .filter(|_| component.delivery() == Delivery::Sveltos)
                .map(|release| profile_name(&addon.object.spec.cluster_ref.name, release)),
            eks_addon: things.eks_addon.clone(),
            objects: things.objects.iter().cloned().chain(stale).collect(),
            depends_on: self.prerequisites(addon, component),
            deletion_policy: component.deletion_policy,
            timeout: component.timeout.clone(),
            inherited_marks,
            held: false,
        };
        entry.held = is_replaced
            && prunes(addon, component)
            && unwanted_objects(addon, &entry).next().is_some()
            && addon.guards(&entry);
        self.inherit(addon, &mut entry);
        // The entry must lead to the records, so it names their old place until they have moved.
        let target = addon.target_for(component, things);
        let predecessors =
            self.claims.holder(&target).map(|holder| self.claims.predecessors(&target, holder)).unwrap_or_default();
        let old_release = old_release.or_else(|| predecessors.first().and_then(|(_, record)| record.release.clone()));
        entry.release = old_release.filter(|old| old.storage_namespace.is_some()).or(entry.release);
        entry
    }
}

pub(super) fn prunes(addon: &Addon, component: &Component) -> bool {
    component.deletion_policy.unwrap_or(addon.object.spec.bundle.deletion_policy) == DeletionPolicy::Delete
}

pub(super) fn may_prune(addon: &Addon, entry: &InventoryEntry) -> bool {
    addon.unrendered_objects().is_none() && (!entry.held || removal::is_cleared(&addon.object, entry))
}

pub(super) fn contains(objects: &[ObjectRef], wanted: &ObjectRef) -> bool {
    objects.iter().any(|object| object.name == wanted.name && object.identity() == wanted.identity())
}

/// Each object that `components` want at `placement`, with its component's name.
pub(super) fn wanted_objects<'d>(
    components: impl Iterator<Item = &'d Desired>,
    placement: Placement,
) -> impl Iterator<Item = (&'d str, &'d ObjectRef)> {
    components.filter(move |desired| desired.component.placement == placement).flat_map(
        |Desired { component, want }| {
            let objects = if let Want::Present(things, _) = want { things.objects.as_slice() } else { &[] };
            objects.iter().map(|object| (component.name.as_str(), object))
        },
    )
}

/// The objects of an entry that no component of the addon wants.
pub(super) fn unwanted_objects<'e>(
    addon: &'e Addon,
    entry: &'e InventoryEntry,
) -> impl Iterator<Item = ObjectRef> + 'e {
    let wanted: std::collections::HashSet<_> =
        wanted_objects(addon.desired().iter(), entry.placement).map(|(_, object)| object.identity()).collect();
    entry.objects.iter().filter(move |object| !wanted.contains(&object.identity())).cloned()
}
