//! What a bundle would change on one cluster. It writes nothing.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use outfitter_api::{
    AdoptPolicy, Bundle, Cause, ClusterAddon, ClusterAddonSpec, ComponentStatus, HeldPrune, InventoryEntry, KnownChart,
    ManagedCluster, Metadata, NameRef, NamespaceMetadata, ObjectRef, Phase, Placement, PlannedAction, Reason, Revision,
    split_dependency, version_label,
};
use outfitter_drivers::{AnyContent, ClusterInfo, Resolved, Unresolved};
use outfitter_plan::{Identity, Scope, components_for, guard};
use outfitter_remote::Waker;
use serde_json::Value;

use super::{
    addon::{Addon, Content, Desired, DesiredState, Intent, service_of},
    claims::{Claims, Rival},
    resolve::{Destination, Resolver},
};

const LOOKUP_PAUSE: Duration = Duration::from_millis(20);

/// A service's spec, as it concerns one cluster.
pub(crate) struct Proposal<'a> {
    pub(crate) cluster: &'a ManagedCluster,
    /// The same, without what the plan's file would change of it.
    pub(crate) stored_cluster: &'a ManagedCluster,
    /// The values that the plan's file would change.
    pub(crate) pins: &'a Revision,
    pub(crate) known_charts: &'a [KnownChart],
    /// Another value has repositories asked anew.
    pub(crate) reconcile_at: &'a str,
    pub(crate) info: &'a ClusterInfo,
    pub(crate) capi: Option<&'a Value>,
    pub(crate) child_name: String,
    pub(crate) bundle: &'a Bundle,
    pub(crate) is_selected: bool,
    pub(crate) removed: &'a [&'a InventoryEntry],
    /// All that the cluster has now, the service's child included.
    pub(crate) addons: Vec<ClusterAddon>,
}

pub(crate) struct Change {
    pub(crate) component: String,
    pub(crate) action: PlannedAction,
    pub(crate) from: String,
    pub(crate) to: String,
    pub(crate) identity: Identity,
    pub(crate) placement: Placement,
    pub(crate) service_account: String,
    pub(crate) mark: String,
    pub(crate) adopt: AdoptPolicy,
    pub(crate) recreate_on_immutable: bool,
    /// As it is, and as it would be.
    pub(crate) namespace_metadata: [NamespaceMetadata; 2],
    /// Another component of the cluster has it, and would hand it over.
    pub(crate) is_handed_over: bool,
    /// Its `dependsOn` that the cluster does not have yet.
    pub(crate) missing_dependencies: Vec<String>,
    pub(crate) namespaces_in_use: BTreeSet<String>,
    /// Of plain objects that are Ready: those that it has, and those of them that it would delete.
    objects: Option<[Vec<ObjectRef>; 2]>,
    /// What the child's own spec gives, as far as that can still be known.
    pub(crate) old: Option<Arc<Resolved<AnyContent>>>,
    pub(crate) new: Option<Arc<Resolved<AnyContent>>>,
}

impl Change {
    /// What the guard would hold, as far as the inventory tells.
    pub(crate) fn held_prune(&self) -> Option<HeldPrune> {
        let [before, unwanted] = self.objects.as_ref()?;
        let change = guard::Change { digest: "", before, after: self.identity.objects(), unwanted };
        change.permit_prune(&self.namespaces_in_use, None).err()
    }
}

impl Proposal<'_> {
    /// The changes, and the errors. It waits for repositories, so the caller must bound it.
    pub(crate) async fn changes(mut self, resolver: &Resolver) -> (Vec<Change>, Vec<String>) {
        let (cluster, scope, waker) = (self.cluster, Scope::new(self.cluster, self.capi), Waker::noop());
        let at = Destination {
            cluster,
            info: self.info,
            scope: &scope,
            known_charts: self.known_charts,
            reconcile_at: self.reconcile_at,
            waker: &waker,
        };
        let child = self.addons.extract_if(.., |addon| addon.metadata.name == self.child_name).next();
        // What cannot be resolved any more only leaves the old side of a diff empty.
        let old = match &child {
            Some(child) => {
                let (cluster, scope) = (self.stored_cluster, &Scope::new(self.stored_cluster, self.capi));
                resolve(resolver, child, &Destination { cluster, scope, ..at }).await.unwrap_or_default()
            }
            None => Vec::new(),
        };
        let proposed = self.child(child);
        let new = if self.is_selected { resolve(resolver, &proposed, &at).await } else { Ok(Vec::new()) };
        let (new, failure) = match new {
            Ok(new) => (new, None),
            Err(cause) => (Vec::new(), Some(cause.message)),
        };
        let observed = |object, intent| Addon::as_stored(&resolver.installation, object, intent);
        let others = self.addons.into_iter().map(|addon| observed(addon, Intent::Wait));
        let addons: Vec<_> = [observed(proposed, Intent::Converge(new))].into_iter().chain(others).collect();
        let (changes, errors) = compare(&addons, &old, self.removed);
        (changes, failure.into_iter().chain(errors).collect())
    }

    /// The child as the service would write it.
    fn child(&self, existing: Option<ClusterAddon>) -> ClusterAddon {
        let Metadata { namespace, name, .. } = &self.cluster.metadata;
        let created = existing.as_ref().and_then(|child| child.metadata.creation_timestamp.clone());
        let metadata = Metadata {
            name: self.child_name.clone(),
            namespace: namespace.clone(),
            creation_timestamp: created.or_else(|| Some(Time(Timestamp::now()))),
            ..Metadata::default()
        };
        let (cluster_ref, bundle) = (NameRef { name: name.clone() }, self.bundle.clone());
        let spec = ClusterAddonSpec { cluster_ref, suspend: false, revision: Some(self.pins.clone()), bundle };
        ClusterAddon { metadata, spec, status: existing.map(|child| child.status).unwrap_or_default() }
    }
}

async fn resolve(resolver: &Resolver, addon: &ClusterAddon, at: &Destination<'_>) -> Result<Vec<Desired>, Cause> {
    loop {
        let desired = resolver.resolve(addon, components_for(&addon.spec.bundle, at.cluster)?, at).await;
        if !desired.iter().filter_map(Desired::unresolved).any(Unresolved::is_under_way) {
            return Ok(desired);
        }
        tokio::time::sleep(LOOKUP_PAUSE).await;
    }
}

/// For the first of a cluster's `addons`. `old` is what its stored spec resolves to.
pub(super) fn compare(addons: &[Addon], old: &[Desired], removed: &[&InventoryEntry]) -> (Vec<Change>, Vec<String>) {
    let (addon, claims) = (&addons[0], Claims::new(addons));
    let old_desired = |entry: &InventoryEntry| old.iter().find(|desired| desired.component.name == entry.component);
    let old_content = |entry: &InventoryEntry| old_desired(entry).and_then(Desired::content);
    let old_metadata =
        |entry: &InventoryEntry| old_desired(entry).map(|desired| desired.component.namespace_metadata.clone());
    let old_version = |entry: &InventoryEntry| {
        addon.stored(&entry.component).map(|stored| version_label(&stored.version, &stored.source))
    };
    let is_on_record = |dependency: &str| {
        let (service, component) = split_dependency(dependency);
        let owner =
            service.map_or(Some(addon), |service| addons.iter().find(|other| service_of(other.name()) == service));
        owner.and_then(|owner| owner.stored(component)).is_some_and(|stored| stored.phase.is_settled())
    };
    let (mut changes, mut errors) = (Vec::new(), Vec::new());
    for Desired { component, state } in addon.desired() {
        let mut fail = |why: &str| errors.push(format!("{}: {why}", component.name));
        let (identity, new) = match state {
            DesiredState::Present(identity, Ok(new)) => (identity, new),
            DesiredState::Absent => continue,
            DesiredState::Unrendered(why) | DesiredState::Present(_, Err(why)) => {
                fail(&why.cause().message);
                continue;
            }
        };
        if let Some(rival) = claims.rival(addon, component, identity) {
            match rival {
                Rival::HigherPriority(_) => {}
                Rival::SamePriority(holder) => fail(&format!("{} holds it at the same priority", holder.addon.name())),
                Rival::Sibling { component, object } => fail(&format!("the component {component} has {object} too")),
            }
            continue;
        }
        let claim = identity.claim(component.placement);
        let entry = addon.inventory().iter().find(|entry| {
            let has_its_objects = || {
                !removed.contains(entry) && (entry.component == component.name || entry.objects == identity.objects())
            };
            identity.is_same_thing(component.placement, entry) && (claim.is_some() || has_its_objects())
        });
        let before = entry.and_then(old_content);
        let namespace_metadata =
            [entry.and_then(old_metadata).unwrap_or_default(), component.namespace_metadata.clone()];
        let is_installed = |before: &Content| {
            let stored = entry.and_then(|entry| addon.stored(&entry.component));
            let has_failed = |stored: &ComponentStatus| {
                stored.phase == Phase::Conflict
                    || [Reason::InstallFailed, Reason::UpgradeFailed].contains(&stored.reason)
            };
            stored.is_some_and(|stored| stored.digest == before.digest && !has_failed(stored))
                && before.resolved.digest == new.resolved.digest
                && namespace_metadata[0] == namespace_metadata[1]
        };
        let action = match entry {
            None if *identity == Identity::Objects(Vec::new()) => continue,
            None if claims.predecessors(claim).is_empty() => PlannedAction::Install,
            Some(_) if before.is_some_and(is_installed) => continue,
            None | Some(_) => PlannedAction::Upgrade,
        };
        let is_ready =
            |entry: &&InventoryEntry| addon.stored(&entry.component).is_some_and(|stored| stored.phase == Phase::Ready);
        let pruning = entry.filter(is_ready).filter(|_| addon.prunes(component));
        changes.push(Change {
            component: component.name.clone(),
            action,
            from: entry.and_then(old_version).unwrap_or_default(),
            to: version_label(&new.resolved.version, &new.resolved.source),
            identity: identity.clone(),
            placement: component.placement,
            service_account: addon.bundle().hub_service_account_name.clone(),
            mark: addon.mark.clone(),
            adopt: component.adopt,
            recreate_on_immutable: component.recreate_on_immutable,
            namespace_metadata,
            is_handed_over: entry.map_or(action == PlannedAction::Upgrade, |entry| !entry.inherited_marks.is_empty()),
            missing_dependencies: component.depends_on.iter().filter(|name| !is_on_record(name)).cloned().collect(),
            namespaces_in_use: claims.namespaces_in_use(component.placement),
            objects: pruning.map(|entry| [entry.objects.clone(), addon.unwanted_objects(entry)]),
            old: before.map(|before| before.resolved.clone()),
            new: Some(new.resolved.clone()),
        });
    }
    changes.extend(removed.iter().map(|entry| Change {
        component: entry.component.clone(),
        action: PlannedAction::Remove,
        from: old_version(entry).unwrap_or_default(),
        to: String::new(),
        identity: Identity::recorded(entry),
        placement: entry.placement,
        service_account: entry.service_account.clone(),
        mark: addon.mark.clone(),
        adopt: AdoptPolicy::Never,
        recreate_on_immutable: false,
        namespace_metadata: [old_metadata(entry).unwrap_or_default(), NamespaceMetadata::default()],
        is_handed_over: false,
        missing_dependencies: Vec::new(),
        namespaces_in_use: BTreeSet::new(),
        objects: None,
        old: old_content(entry).map(|old| old.resolved.clone()),
        new: None,
    }));
    (changes, errors)
}
