//! How a service tells a child what it may uninstall: by an annotation on it, with a token for each entry.

use outfitter_api::{CLEARED_REMOVALS, ClusterAddon, InventoryEntry};
use serde_json::json;

use crate::digest::hash;

/// What stands for an entry in the annotation `cleared-removals`.
pub fn token_of(entry: &InventoryEntry) -> String {
    let release = entry.release.as_ref().map(|release| [&release.namespace, &release.name]);
    hash(&json!([entry.component, entry.placement, release, entry.eks_addon]), 10)
}

pub fn is_cleared(addon: &ClusterAddon, entry: &InventoryEntry) -> bool {
    addon.metadata.annotation(CLEARED_REMOVALS).contains(&token_of(entry))
}
