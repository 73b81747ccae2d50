//! Whether so many removals may go unasked.

use std::{collections::BTreeSet, time::Duration};

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{APPROVE_REMOVAL, HeldRemoval, InventoryEntry, ManagedService, RecentRemoval};
use serde_json::json;

use super::clearance::token_of;
use crate::{digest::hash, short_hash};

const WINDOW: Duration = Duration::from_secs(600);
const LISTED: usize = 20;

/// The guard's verdict on the removals that have not been cleared yet. With no hold, they may all be cleared, once the
/// recent removals are stored.
pub(super) fn judge(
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
    fn tokens_are_as_released() {
        let entries = [
            json!({"release": {"name": "app", "namespace": "apps", "storageNamespace": "s"}}),
            json!({"eksAddon": "vpc-cni"}),
            json!({"placement": "Hub", "objects": [{"apiVersion": "v1", "kind": "Secret", "name": "a"}]}),
        ];
        let entries = entries.map(|fields| {
            let mut entry = json!({"component": "app", "placement": "Cluster", "timeout": "5m"});
            crate::merge(&mut entry, fields);
            from_value::<InventoryEntry>(entry).unwrap()
        });
        assert_eq!(entries.each_ref().map(token_of), ["3ee2ab1a16", "36383033d0", "5336f4058d"]);

        let service =
            json!({"metadata": {"resourceVersion": "42"}, "spec": {"clusterSelector": {}, "removalLimit": 0}});
        let pending = [("prod-1", entries.iter().collect()), ("prod-2", vec![&entries[0]])];
        let (held, _) = judge(&from_value(service).unwrap(), &pending, Timestamp::UNIX_EPOCH);
        assert_eq!(held.unwrap().token, "4b8e21b3f84873475c");
    }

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
