//! What may happen to clusters, going by what the operator has asked for and approved. It uses nothing of the guard's.

use std::collections::{BTreeSet, HashMap, HashSet};

use outfitter_api::{
    Clearance, ClusterAddon, ClusterAddonSpec, HeldRemoval, HoldReason, InventoryEntry, ManagedCluster, ManagedService,
    ObjectRef, RolloutPhase, Spec,
};
use outfitter_plan::history::History;
use serde_json::Value;

use super::{
    hub::{Api, NAMESPACE, SERVICE, installation},
    world::{Release, World, index_of},
};

pub(super) const REMOVAL_LIMIT: usize = 2;
pub(super) const DELETION_LIMIT: usize = 2;

/// A ManagedCluster's name, and a release's.
type Installed = (String, String);

pub(super) struct Rules {
    pub(super) api: Api,
    /// The concurrency, plus `maxFailures`.
    pub(super) blast_radius: usize,
    /// Nobody has touched the objects since they were restored.
    pub(super) is_as_restored: bool,
    approved: HashSet<Installed>,
    /// To be left in place, for as long as they are unwanted.
    kept: HashSet<Installed>,
    asked_for: HashSet<Installed>,
    /// Those that have been seen Ready. Replacing any other loses nothing.
    proved: HashSet<Installed>,
    /// The versions whose prunes are approved.
    approved_prunes: HashSet<String>,
    /// By version, since the operator last changed which clusters have failed with it.
    cut_off: HashMap<String, BTreeSet<usize>>,
}

fn installed(addon: &ClusterAddon, entry: &InventoryEntry) -> Installed {
    (addon.spec.cluster_ref.name.clone(), entry.release.as_ref().unwrap().name.clone())
}

impl Rules {
    pub(super) fn new(api: Api, blast_radius: usize) -> Self {
        let (approved, kept, asked_for, proved, approved_prunes, cut_off) = Default::default();
        Self { api, blast_radius, is_as_restored: false, approved, kept, asked_for, proved, approved_prunes, cut_off }
    }

    pub(super) fn replace_store(&mut self, api: Api) {
        *self = Self::new(api, self.blast_radius);
    }

    pub(super) fn forget_failures(&mut self) {
        self.cut_off.clear();
    }

    /// The operator has read this hold, and answered with its token.
    pub(super) fn answer(&mut self, held: &HeldRemoval, clearance: Clearance) {
        // Until a controller has filled it in, the hold of a backup stands for every deletion in it.
        let is_blank = held.why == HoldReason::Restore && held.clusters.is_empty();
        let is_deleted =
            |name: &str| self.api.clusters().find(name).is_some_and(|cluster| cluster.metadata.is_deleting());
        let mut addons = self.api.addons().all();
        addons.retain(|addon| {
            held.clusters.contains(&addon.spec.cluster_ref.name) || is_blank && is_deleted(&addon.spec.cluster_ref.name)
        });
        for addon in &addons {
            for entry in
                addon.status.inventory.iter().filter(|entry| is_blank || held.components.contains(&entry.component))
            {
                if clearance == Clearance::Keep {
                    self.kept.insert(installed(addon, entry));
                    continue;
                }
                self.approved.insert(installed(addon, entry));
                let digest = entry.held_prune.as_ref().filter(|_| !held.objects.is_empty()).map(|prune| &prune.digest);
                self.approved_prunes.extend(digest.and_then(|digest| Some(digest.split_once(' ')?.1.to_owned())));
            }
        }
    }

    /// The operator has been told what the backup would uninstall, and has approved it.
    pub(super) fn approve_restore(&mut self) {
        for addon in self.api.addons().all().iter().filter(|addon| addon.metadata.is_deleting()) {
            self.approved.extend(addon.status.inventory.iter().map(|entry| installed(addon, entry)));
        }
    }

    /// Notes what is asked to go in so many words, on few enough clusters. To be called around each of the operator's actions,
    /// and when an inventory grows.
    pub(super) fn look(&mut self) {
        let (service, addons, clusters) =
            (self.api.services().find(SERVICE), self.api.addons().all(), self.api.clusters().all());
        let recorded =
            addons.iter().flat_map(|addon| addon.status.inventory.iter().map(|entry| installed(addon, entry)));
        let recorded: HashSet<_> = recorded.collect();
        self.proved.retain(|key| recorded.contains(key));
        let (mut by_service, mut by_deletion) = (Vec::new(), Vec::new());
        for addon in &addons {
            let cluster = clusters.iter().find(|cluster| cluster.metadata.name == addon.spec.cluster_ref.name);
            let is_shared = addons
                .iter()
                .filter(|other| index_of(&other.spec.cluster_ref.name) == index_of(&addon.spec.cluster_ref.name))
                .count()
                > 1;
            for entry in &addon.status.inventory {
                let key = installed(addon, entry);
                let is_named = cluster.is_some_and(|cluster| {
                    cluster.spec.vars.get("release").is_some_and(|prefix| key.1.starts_with(prefix.as_str().unwrap()))
                });
                let is_ready =
                    addon.component_status(&entry.component).is_some_and(|status| !status.version.is_empty());
                if is_named && is_ready && addon.is_ready() {
                    self.proved.insert(key.clone());
                }
                if self.asked_for.contains(&key) || self.approved.contains(&key) {
                    continue;
                }
                let is_relabelled = cluster.is_some_and(|cluster| cluster.metadata.labels["env"] != "prod");
                let is_unwanted = is_relabelled
                    || !is_named && !self.proved.contains(&key)
                    || !service.as_ref().is_some_and(|service| lists(&self.api, service, entry));
                if !is_unwanted && is_named {
                    self.kept.remove(&key);
                }
                // What another ManagedCluster of the same cluster awaits is handed over, and counts for nothing.
                by_service
                    .extend(is_unwanted.then(|| (key.clone(), !is_shared && is_named && !self.kept.contains(&key))));
                by_deletion.extend(cluster.is_none_or(|cluster| cluster.metadata.is_deleting()).then_some((key, true)));
            }
        }
        by_service.iter_mut().for_each(|(key, counts)| *counts &= by_deletion.iter().all(|(other, _)| other != key));
        for (pending, limit) in [(by_service, REMOVAL_LIMIT), (by_deletion, DELETION_LIMIT)] {
            if BTreeSet::from_iter(pending.iter().filter(|(_, counts)| *counts).map(|((cluster, _), _)| cluster)).len()
                <= limit
            {
                self.asked_for.extend(pending.into_iter().map(|(key, _)| key));
            }
        }
    }

    pub(super) fn judge_uninstall(&mut self, world: &mut World, mark: &str, release: &str) {
        self.look();
        let is_its =
            |addon: &ClusterAddon| installation().mark(ClusterAddonSpec::KIND, NAMESPACE, &addon.metadata.name) == mark;
        let key = (
            self.api
                .addons()
                .all()
                .into_iter()
                .find(is_its)
                .map(|addon| addon.spec.cluster_ref.name)
                .unwrap_or_default(),
            release.into(),
        );
        world.note(format_args!("    {} loses {release}", key.0));
        self.proved.remove(&key);
        match (self.approved.remove(&key), self.asked_for.remove(&key)) {
            _ if self.is_as_restored => {
                world.violate(format!("after a restore, {release} was uninstalled from {}", key.0))
            }
            (true, _) => world.count("approved uninstall"),
            (false, true) => world.count("unasked uninstall"),
            (false, false) => world.violate(format!("{release} was uninstalled from {} without a token", key.0)),
        }
    }

    pub(super) fn judge_change(
        &mut self,
        world: &mut World,
        index: usize,
        release: &Release,
        version: &Value,
        pruned: &[ObjectRef],
    ) {
        world.note(format_args!(
            "    cluster {index} gets {}{}",
            release.digest,
            if release.breaks { ", and is cut off" } else { "" }
        ));
        if self.is_as_restored {
            world.violate(format!("after a restore, {} was changed on cluster {index}", release.name));
        }
        // Each release has one workload and one claim, so every prune is a guarded one.
        match pruned.first() {
            Some(_) if self.approved_prunes.contains(&version.to_string()) => world.count("approved prune"),
            Some(object) => world.violate(format!("{object} was pruned from cluster {index} without a token")),
            None => {}
        }
        let is_leaving = |cluster: &ManagedCluster| {
            index_of(&cluster.metadata.name) == index
                && (cluster.metadata.is_deleting() || cluster.metadata.labels["env"] != "prod")
        };
        // The operator may have taken it out of the service while its change was under way.
        if release.breaks && !self.api.clusters().all().iter().any(is_leaving) {
            let cut_off = self.cut_off.entry(version.to_string()).or_default();
            cut_off.insert(index);
            world.count("cut off");
            if cut_off.len() > self.blast_radius {
                world.violate(format!(
                    "version {version} has cut off the clusters {cut_off:?}, more than {}",
                    self.blast_radius
                ));
            }
        }
    }
}

/// A revert takes clusters back to the last good components.
fn lists(api: &Api, service: &ManagedService, entry: &InventoryEntry) -> bool {
    let is_reverted =
        service.status.rollout.as_ref().is_some_and(|rollout| rollout.progress.phase == RolloutPhase::Reverted);
    let good = History::new(service, api.revisions().all()).last_good().filter(|_| is_reverted);
    let mut bundles = good.iter().map(|good| &good.bundle).chain([&service.spec.bundle]);
    !service.metadata.is_deleting()
        && bundles.all(|bundle| {
            bundle.components.iter().any(|component| component.name == entry.component && component.install)
        })
}
