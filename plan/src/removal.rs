//! Which inventory entries a bundle would uninstall, and whether that many may go unasked.

use std::{collections::BTreeSet, time::Duration};

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{
    APPROVE_REMOVAL, Bundle, CLEARED_REMOVALS, ClusterAddon, Component, DeletionPolicy, HeldRemoval, InventoryEntry,
    ManagedCluster, ManagedService, ObjectRef, Payload, RecentRemoval,
};
use serde_json::json;

use crate::{Scope, components_for, copy_identity, digest::hash, manifests, release_identity, short_hash};

const WINDOW: Duration = Duration::from_secs(600);
const LISTED: usize = 20;

/// What stands for an entry in the annotation `cleared-removals`.
pub fn token_of(entry: &InventoryEntry) -> String {
    let release = entry.release.as_ref().map(|release| [&release.namespace, &release.name]);
    hash(&json!([entry.component, entry.placement, release, entry.eks_addon]), 10)
}

pub fn is_cleared(addon: &ClusterAddon, entry: &InventoryEntry) -> bool {
    addon.metadata.annotation(CLEARED_REMOVALS).contains(&token_of(entry))
}

/// Whether a policy says to leave the entry in place. `rendered` is its component with the cluster's overrides.
pub fn is_orphaned(bundle: &Bundle, rendered: Option<&Component>, entry: &InventoryEntry) -> bool {
    let listed = bundle.components.iter().find(|component| component.name == entry.component);
    let own = match rendered {
        Some(component) => component.deletion_policy,
        // Of two answers, leaving is the safer.
        None if entry.deletion_policy == Some(DeletionPolicy::Orphan) => entry.deletion_policy,
        None => listed.and_then(|component| component.deletion_policy).or(entry.deletion_policy),
    };
    own.unwrap_or(bundle.deletion_policy) == DeletionPolicy::Orphan
}

/// What deleting `addon` would uninstall under the policies of `bundle`.
pub fn by_deletion<'a>(addon: &'a ClusterAddon, bundle: &Bundle, cluster: &ManagedCluster) -> Vec<&'a InventoryEntry> {
    let components = components_for(bundle, cluster).unwrap_or_else(|_| bundle.components.clone());
    let policies = Bundle { components, ..bundle.clone() };
    addon.status.inventory.iter().filter(|entry| !is_orphaned(&policies, None, entry)).collect()
}

/// What giving `bundle` to `addon` would uninstall.
pub fn by_update<'a>(addon: &'a ClusterAddon, bundle: &Bundle, cluster: &ManagedCluster) -> Vec<&'a InventoryEntry> {
    let Ok(components) = components_for(bundle, cluster) else { return Vec::new() };
    let scope = std::cell::LazyCell::new(|| Scope::new(cluster, None));
    let keeps = |entry: &InventoryEntry, component: &Component| match (component.payload(), &entry.release) {
        _ if !component.install || component.placement != entry.placement => false,
        (Some(Payload::Helm(helm)), Some(had)) => match release_identity(component, helm, &scope) {
            Ok(release) => (release.namespace, release.name) == (had.namespace.clone(), had.name.clone()),
            // Cluster API's objects are not at hand, so a name that is made from them is known only by its template.
            Err(_) => {
                let names = |component: &Component| {
                    component.helm.as_ref().map(|helm| format!("{}\n{}", helm.release_name, helm.namespace))
                };
                let before = components_for(&addon.spec.bundle, cluster).unwrap_or_default();
                let is_new = before.iter().all(|old| names(old) != names(component));
                component.name == entry.component
                    && !(is_new && names(component).is_some_and(|names| names.contains(".CAPI")))
            }
        },
        (Some(Payload::EksAddon(wanted)), _) => entry.eks_addon.as_ref() == Some(&wanted.name),
        (Some(Payload::Helm(_)) | None, _) | (_, Some(_)) => false,
        _ if entry.eks_addon.is_some() => false,
        (Some(Payload::Manifests(source)), _) => lives_on(
            entry,
            component,
            manifests(source, &scope).ok().map(|all| all.into_iter().map(|object| object.id).collect()),
        ),
        (Some(Payload::SecretCopy(copy)), _) => {
            lives_on(entry, component, copy_identity(copy, &scope).ok().map(|id| vec![id]))
        }
    };
    let goes = |entry: &&InventoryEntry| {
        !components.iter().any(|component| keeps(entry, component))
            && !is_orphaned(bundle, components.iter().find(|component| component.name == entry.component), entry)
    };
    addon.status.inventory.iter().filter(goes).collect()
}

/// Under its own name an entry lives on in any of its objects, and under another in all of them.
fn lives_on(entry: &InventoryEntry, component: &Component, wanted: Option<Vec<ObjectRef>>) -> bool {
    let is_its_own = component.name == entry.component;
    let Some(wanted) = wanted else { return is_its_own };
    let kept =
        entry.objects.iter().filter(|had| wanted.iter().any(|object| object.identity() == had.identity())).count();
    kept == entry.objects.len() || (is_its_own && kept > 0)
}

/// The guard's verdict on the removals that have not been cleared yet. With no hold, they may all be cleared, once the
/// recent removals are stored.
pub fn judge(
    service: &ManagedService,
    pending: &[(&str, Vec<&InventoryEntry>)],
    now: Timestamp,
) -> (Option<HeldRemoval>, Vec<RecentRemoval>) {
    let (last, mut recent) = (service.status.held_removal.as_ref(), service.status.recent_removals.clone());
    // Time releases no hold.
    recent.retain(|removal| {
        last.is_some() || removal.time.parse().is_ok_and(|time| now.duration_since(time).unsigned_abs() < WINDOW)
    });
    let is_an_edit = service.status.observed_generation != service.metadata.generation;
    let earlier: i32 = if is_an_edit && last.is_none() { 0 } else { recent.iter().map(|removal| removal.count).sum() };
    let count = pending.len() as i32;
    if count == 0 || count.saturating_add(earlier) <= service.spec.removal_limit {
        recent.extend((count > 0 && !is_an_edit).then(|| RecentRemoval { time: format!("{now:.0}"), count }));
        return (None, recent);
    }
    let set: BTreeSet<_> =
        pending.iter().flat_map(|(cluster, entries)| entries.iter().map(|entry| (*cluster, token_of(entry)))).collect();
    let digest = hash(&json!(set), 12);
    // The same set, held again at another time, has another token.
    let token = match last.filter(|last| last.token.starts_with(&digest)) {
        Some(last) if last.token == service.metadata.annotation(APPROVE_REMOVAL) => return (None, Vec::new()),
        Some(last) => last.token.clone(),
        None => format!("{digest}{}", short_hash(&service.metadata.resource_version, 6)),
    };
    let clusters: BTreeSet<_> = pending.iter().map(|(cluster, _)| cluster.to_string()).collect();
    let components: BTreeSet<_> =
        pending.iter().flat_map(|(_, entries)| entries).map(|entry| entry.component.clone()).collect();
    (
        Some(HeldRemoval {
            token,
            count,
            clusters: clusters.into_iter().take(LISTED).collect(),
            components: components.into_iter().collect(),
        }),
        recent,
    )
}

#[cfg(test)]
mod tests {
    use serde_json::from_value;

    use super::*;

    #[test]
    fn label_changes_count_together_for_ten_minutes_and_time_releases_no_hold() {
        let mut service: ManagedService =
            from_value(json!({"metadata": {}, "spec": {"clusterSelector": {}, "removalLimit": 2}})).unwrap();
        let entry: InventoryEntry =
            from_value(json!({"component": "cni", "placement": "Cluster", "timeout": "1m"})).unwrap();
        let mut holds = |minute: u64, clusters: &[&str], approve: bool| {
            let token = service.status.held_removal.as_ref().filter(|_| approve).map(|held| held.token.clone());
            service.metadata.annotations.extend(token.map(|token| (APPROVE_REMOVAL.into(), token)));
            service.metadata.resource_version += "1";
            let pending: Vec<_> = clusters.iter().map(|cluster| (*cluster, vec![&entry])).collect();
            (service.status.held_removal, service.status.recent_removals) =
                judge(&service, &pending, Timestamp::UNIX_EPOCH + Duration::from_secs(60 * minute));
            service.status.held_removal.is_some()
        };
        assert_eq!([holds(0, &["a"], false), holds(5, &["b"], false), holds(11, &["c"], false)], [false; 3]);
        assert!(holds(12, &["d"], false) && holds(99, &["d"], false));
        assert!(holds(99, &["d", "e", "f"], true), "an approval covers no more than its own set");
        assert!(!holds(99, &["d", "e", "f"], true));
        assert!(holds(100, &["d", "e", "f"], false) && holds(100, &["d", "e", "f"], false), "an approval is used once");
    }
}
