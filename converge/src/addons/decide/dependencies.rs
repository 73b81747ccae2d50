//! What a component waits for, by `dependsOn`.

use std::collections::HashSet;

use outfitter_api::{Cause, Component, InventoryEntry, Phase, Reason};

use super::snapshot::Snapshot;
use crate::addons::addon::{Addon, DesiredState, Intent, service_of};

/// `dependsOn`, and the holders that stand in for its superseded entries, which must outlast the component too.
pub(super) fn to_record<'a>(snapshot: &Snapshot<'a>, addon: &'a Addon, component: &Component) -> Vec<String> {
    let holders = component.depends_on.iter().filter_map(|dependency| {
        let (other, name) = snapshot.dependency(addon, dependency)?;
        let holder = other.stored(name)?.contested.as_ref()?;
        Some(format!("{}/{}", service_of(&holder.addon), holder.component))
    });
    component.depends_on.iter().cloned().chain(holders).collect()
}

pub(super) fn blocked_by<'a>(snapshot: &Snapshot<'a>, addon: &'a Addon, component: &Component) -> Option<Cause> {
    component.depends_on.iter().find_map(|dependency| {
        let why = match snapshot.dependency(addon, dependency) {
            None => "whose service is not on this cluster",
            // The stages say when it goes, and nothing would bring it back.
            Some((other, name)) if other.ends_with_cluster(name) => return None,
            Some((other, name)) => why_not_ready(other, name)?,
        };
        Some(Cause::new(Reason::DependencyNotReady, format!("waiting for {dependency}, {why}")))
    })
}

/// It goes by the stored status, and only if that speaks of the current inputs.
pub(super) fn why_not_ready(addon: &Addon, name: &str) -> Option<&'static str> {
    let stored = addon.stored(name).filter(|stored| matches!(stored.phase, Phase::Ready | Phase::Superseded));
    let is_ready = match (&addon.intent, addon.desired_named(name).map(|desired| &desired.state)) {
        _ if addon.object.metadata.is_deleting() => return Some("which is being deleted"),
        (Intent::Converge(_), None) => return Some("which does not exist"),
        (_, Some(DesiredState::Absent)) => return Some("which is not to be installed"),
        (_, Some(DesiredState::Present(_, content))) => stored.is_some_and(|stored| {
            stored.phase == Phase::Superseded || content.as_ref().is_ok_and(|content| stored.digest == content.digest)
        }),
        (Intent::Hold(..), _) => stored.is_some(),
        _ => false,
    };
    (!is_ready).then_some("which is not Ready")
}

/// The addons and components that `entry` was recorded to depend on.
pub(super) fn recorded<'a, 'e>(
    snapshot: &Snapshot<'a>,
    addon: &'a Addon,
    entry: &'e InventoryEntry,
) -> impl Iterator<Item = (&'a Addon, &'e str)> {
    entry.depends_on.iter().filter_map(move |dependency| snapshot.dependency(addon, dependency))
}

/// Whether `entry` depends, at any remove, on this addon's component.
pub(super) fn depends_on<'a>(
    snapshot: &Snapshot<'a>,
    addon: &'a Addon,
    entry: &'a InventoryEntry,
    wanted: (&str, &str),
) -> bool {
    let (mut unvisited, mut seen) = (vec![(addon, entry)], HashSet::new());
    while let Some((addon, entry)) = unvisited.pop() {
        for (owner, name) in recorded(snapshot, addon, entry) {
            if (owner.name(), name) == wanted {
                return true;
            } else if seen.insert((owner.name(), name)) {
                unvisited.extend(
                    owner.inventory().iter().filter(|record| record.component == name).map(|record| (owner, record)),
                );
            }
        }
    }
    false
}
