//! From a mark on a cluster to the component that left it.

use futures::{FutureExt, future::BoxFuture};
use outfitter_api::{Cause, ClusterAddon, ClusterAddonSpec, InventoryEntry, NamespacedName, Phase, Reason, Spec};
use outfitter_drivers::Owners;
use outfitter_plan::{Identity, Installation};

use crate::store::Store;

#[derive(Clone)]
pub(crate) struct StoredOwners {
    pub(crate) addons: Store<ClusterAddonSpec>,
    pub(crate) installation: Installation,
}

impl Owners for StoredOwners {
    fn holder<'a>(&'a self, mark: &'a str, thing: &'a Identity) -> BoxFuture<'a, Result<Option<String>, Cause>> {
        let mut owner = None;
        self.addons.for_each_cached_name(|namespace, name| {
            if owner.is_none() && self.installation.mark(ClusterAddonSpec::KIND, namespace, name) == mark {
                owner = Some(NamespacedName::new(namespace, name));
            }
        });
        async move {
            let Some(NamespacedName { namespace, name }) = owner else { return Ok(None) };
            let addon =
                self.addons.get(&namespace, &name).await.map_err(|error| Cause::new(Reason::InternalError, error))?;
            let entry = addon.iter().flat_map(wanted_entries).find(|entry| thing.overlaps(entry));
            Ok(entry.map(|entry| format!("the component {} of the ClusterAddon {namespace}/{name}", entry.component)))
        }
        .boxed()
    }
}

/// Going by its stored status alone.
pub(super) fn wanted_entries(addon: &ClusterAddon) -> impl Iterator<Item = &InventoryEntry> {
    addon.status.inventory.iter().filter(|entry| !is_letting_go(addon, entry))
}

pub(super) fn is_letting_go(addon: &ClusterAddon, entry: &InventoryEntry) -> bool {
    addon.metadata.is_deleting()
        || addon.component_status(&entry.component).is_some_and(|status| {
            status.reason == Reason::HandingOver
                || [Phase::Deleting, Phase::Absent, Phase::Superseded].contains(&status.phase)
        })
}
