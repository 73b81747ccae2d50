//! The removal guard. A child uninstalls only what its service has cleared, by an annotation on it.

use std::collections::{BTreeSet, HashSet};

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{
    Bundle, CLEARED_REMOVALS, ClusterAddon, HeldRemoval, InventoryEntry, ManagedCluster, Presence, RecentRemoval,
    Standing,
};
use outfitter_plan::removal;

use super::{children::Fleet, standing};

pub(crate) type Removals<'a> = Vec<(&'a ClusterAddon, Vec<&'a InventoryEntry>)>;

pub(crate) struct Guard<'a> {
    pub(crate) held: Option<HeldRemoval>,
    pub(super) recent: Vec<RecentRemoval>,
    /// The clusters that have a removal which is not cleared.
    pub(super) uncleared: HashSet<&'a str>,
    /// Children whose annotation is to change, with its value.
    pub(super) marks: Vec<(&'a ClusterAddon, String)>,
}

/// What goes with a cluster was not asked for by a service, and is not guarded.
pub(crate) fn is_guarded(cluster: &ManagedCluster) -> bool {
    !cluster.is_being_torn_down() && cluster.presence() != Some(Presence::Gone)
}

/// Nor is what a cluster's upgrade or deletion makes a child uninstall.
pub(crate) fn by_transition<'a>(child: &'a ClusterAddon, cluster: &ManagedCluster) -> Vec<&'a InventoryEntry> {
    match &cluster.status.upgrade {
        _ if child.metadata.is_deleting() => Vec::new(),
        _ if cluster.presence() == Some(Presence::Deleting) => child.status.inventory.iter().collect(),
        None => Vec::new(),
        Some(upgrade) => {
            let mut before = cluster.clone();
            (before.status.upgrade, before.status.kubernetes_version) = (None, upgrade.from.clone());
            let [mut entries, anyway] =
                [cluster, &before].map(|cluster| removal::by_update(child, &child.spec.bundle, cluster));
            entries.retain(|entry| !anyway.contains(entry));
            entries
        }
    }
}

impl<'a> Fleet<'a> {
    /// What each child would uninstall, if those that stay had `bundle` and the others were deleted.
    pub(crate) fn removals(&self, bundle: &Bundle) -> Removals<'a> {
        let staying = self.targets.iter().filter_map(|(cluster, child)| {
            let child = child.filter(|child| !child.metadata.is_deleting())?;
            let is_at_rest = child.spec.bundle == *bundle && matches!(standing(child), Some((Standing::Ready, _)));
            let mut entries = if is_at_rest { Vec::new() } else { removal::by_update(child, bundle, cluster) };
            if !entries.is_empty() {
                let planned = by_transition(child, cluster);
                entries.retain(|entry| !planned.contains(entry));
            }
            Some((child, entries, child.spec.bundle == *bundle))
        });
        let leaving = self.leftovers.iter().filter_map(|child| {
            let cluster = self.cluster(child).filter(|cluster| is_guarded(cluster))?;
            Some((
                *child,
                removal::by_deletion(child, &self.service.spec.bundle, cluster),
                child.metadata.is_deleting(),
            ))
        });
        // What a child itself asks for counts too, since it may know more.
        let with_its_own = |(child, mut entries, is_informed): (&'a ClusterAddon, Vec<&'a InventoryEntry>, bool)| {
            let is_asking = is_informed && standing(child).is_some_and(|(standing, _)| standing != Standing::Suspended);
            let asked: Vec<_> = child
                .status
                .inventory
                .iter()
                .filter(|entry| is_asking && entry.held && !entries.contains(entry))
                .collect();
            entries.extend(asked);
            (child, entries)
        };
        staying.chain(leaving).map(with_its_own).collect()
    }
}

/// Takes out what another ClusterAddon of the namespace is waiting for, and so would take over in place.
pub(crate) fn spare_handovers(removals: &mut Removals, addons: &[ClusterAddon]) {
    let claims = addons.iter().filter(|addon| !addon.metadata.is_deleting()).flat_map(|addon| {
        let contested = addon.status.components.iter().filter_map(|component| component.contested.as_ref());
        contested.filter(|holder| holder.addon != addon.metadata.name).map(|holder| (&holder.addon, &holder.component))
    });
    let claims: HashSet<_> = claims.collect();
    for (child, entries) in removals {
        entries.retain(|entry| entry.held || !claims.contains(&(&child.metadata.name, &entry.component)));
    }
}

pub(crate) fn assess<'a>(fleet: &Fleet<'a>, removals: &Removals<'a>, now: Timestamp) -> Guard<'a> {
    let uncleared = |(child, entries): &(&'a ClusterAddon, Vec<&'a InventoryEntry>)| {
        let entries: Vec<_> = entries.iter().copied().filter(|entry| !removal::is_cleared(child, entry)).collect();
        (!entries.is_empty()).then_some((child.spec.cluster_ref.name.as_str(), entries))
    };
    let pending: Vec<_> = removals.iter().filter_map(uncleared).collect();
    let (held, recent) = removal::judge(fleet.service, &pending, now);
    let mark = |(child, entries): &(&'a ClusterAddon, Vec<&'a InventoryEntry>)| {
        let tokens = entries
            .iter()
            .filter(|entry| held.is_none() || removal::is_cleared(child, entry))
            .map(|entry| removal::token_of(entry));
        Some((*child, Vec::from_iter(BTreeSet::from_iter(tokens)).join(",")))
            .filter(|(_, value)| value != child.metadata.annotation(CLEARED_REMOVALS))
    };
    let marks = removals.iter().filter_map(mark).collect();
    Guard { uncleared: pending.iter().map(|(cluster, _)| *cluster).collect(), held, recent, marks }
}

pub(crate) fn describe(held: &HeldRemoval) -> String {
    let components = crate::context::brief_list(&held.components);
    format!(
        "uninstalling {components} from {} clusters waits for approval, by spec.removalLimit; run `outfitter approve`",
        held.count
    )
}
