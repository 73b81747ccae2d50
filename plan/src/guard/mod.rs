//! The removal guard. A child uninstalls only what its service has cleared, by an annotation on it.

mod clearance;
mod hold;
mod limit;
mod removals;

use std::collections::{BTreeSet, HashSet};

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{
    CLEARED_REMOVALS, ClusterAddon, HeldRemoval, InventoryEntry, ManagedService, RecentRemoval, brief_list,
};

pub use self::{
    clearance::{is_cleared, token_of},
    hold::{Hold, HoldEvent},
    removals::{Removals, by_transition, is_guarded, is_orphaned, removals, spare_handovers},
};

pub struct Assessment<'a> {
    pub held: Option<HeldRemoval>,
    pub recent: Vec<RecentRemoval>,
    /// The clusters that have a removal which is not cleared.
    pub uncleared: HashSet<&'a str>,
    /// Children whose annotation is to change, with its value.
    pub clearances: Vec<(&'a ClusterAddon, String)>,
}

pub fn assess<'a>(service: &ManagedService, removals: &Removals<'a>, now: Timestamp) -> Assessment<'a> {
    let uncleared = |(child, entries): &(&'a ClusterAddon, Vec<&'a InventoryEntry>)| {
        let entries: Vec<_> = entries.iter().copied().filter(|entry| !is_cleared(child, entry)).collect();
        (!entries.is_empty()).then_some((child.spec.cluster_ref.name.as_str(), entries))
    };
    let pending: Vec<_> = removals.iter().filter_map(uncleared).collect();
    let (held, recent) = limit::judge(service, &pending, now);
    let clearance = |(child, entries): &(&'a ClusterAddon, Vec<&'a InventoryEntry>)| {
        let tokens = entries.iter().filter(|entry| held.is_none() || is_cleared(child, entry)).copied().map(token_of);
        Some((*child, Vec::from_iter(BTreeSet::from_iter(tokens)).join(",")))
            .filter(|(_, value)| value != child.metadata.annotation(CLEARED_REMOVALS))
    };
    let clearances = removals.iter().filter_map(clearance).collect();
    Assessment { uncleared: pending.iter().map(|(cluster, _)| *cluster).collect(), held, recent, clearances }
}

pub fn describe(held: &HeldRemoval) -> String {
    let components = brief_list(&held.components);
    format!(
        "uninstalling {components} from {} clusters waits for approval, by spec.removalLimit; run `outfitter approve`",
        held.count
    )
}
