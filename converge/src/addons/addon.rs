//! A ClusterAddon, with all that was observed of it.

use std::{collections::HashSet, sync::Arc};

use outfitter_api::{
    Action, Bundle, Cause, ClusterAddon, ClusterAddonSpec, Component, ComponentStatus, DeletionPolicy, Hook,
    InventoryEntry, KnownChart, ManagedCluster, ObjectRef, Placement, Presence, Readiness, Spec,
};
use outfitter_drivers::{AnyContent, Resolved, Unresolved};
use outfitter_plan::{Identity, Installation, guard::Guard, has_plain_objects};

use super::occasion::Occasion;

pub(super) struct Addon {
    pub(super) object: ClusterAddon,
    /// The ownership mark of what it installs.
    pub(super) mark: String,
    pub(super) reconcile_at: String,
    pub(super) intent: Intent<Vec<Desired>>,
    pub(super) guard: Guard,
    pub(super) lifecycle: Lifecycle,
    /// What its `status.charts` is to be.
    pub(super) charts: Vec<KnownChart>,
    pub(super) occasion: Occasion,
}

/// `C` holds the components.
pub(super) enum Intent<C> {
    Converge(C),
    /// Compare the cluster with the components, and change nothing.
    Inspect(C),
    /// Stop its jobs, touch nothing, and say why.
    Hold(Readiness, Cause),
    /// Leave even its status and its jobs, because it is about to change.
    Wait,
    Uninstall {
        policies: Box<Bundle>,
        leave: Leave,
    },
    /// Let the object go, and leave everything.
    Orphan,
    /// It is another ManagedCluster's, and counts only for what it holds or awaits.
    Peer,
}

/// What an uninstallation leaves, whatever the addon's policies say.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Leave {
    Nothing,
    WhatIsOnTheCluster,
    Everything,
}

/// The hook that a cluster has come to, if any, and the Kubernetes version that goes with it.
#[derive(Clone, Default)]
pub(super) struct Lifecycle {
    pub(super) hook: Option<Hook>,
    pub(super) kubernetes_version: String,
}

impl Lifecycle {
    pub(super) fn of(cluster: &ManagedCluster) -> Self {
        let (hook, version) = match &cluster.status.upgrade {
            _ if cluster.presence() == Some(Presence::Deleting) => {
                (Some(Hook::BeforeClusterDelete), &cluster.status.kubernetes_version)
            }
            Some(upgrade) => (Some(upgrade.step), &upgrade.to),
            None => (None, &cluster.status.kubernetes_version),
        };
        Self { hook, kubernetes_version: version.clone() }
    }
}

pub(super) struct Desired {
    pub(super) component: Component,
    pub(super) state: DesiredState,
}

pub(super) enum DesiredState {
    Absent,
    /// Not even the names of what it installs are known, so nothing that it has may be touched.
    Unrendered(Unresolved),
    Present(Identity, Result<Content, Unresolved>),
}

pub(super) struct Content {
    pub(super) resolved: Arc<Resolved<AnyContent>>,
    /// Of the content and of where it goes. A phase in the status speaks of this.
    pub(super) digest: String,
}

impl Desired {
    pub(super) fn identity(&self) -> Option<&Identity> {
        if let DesiredState::Present(identity, _) = &self.state { Some(identity) } else { None }
    }

    pub(super) fn content(&self) -> Option<&Content> {
        if let DesiredState::Present(_, Ok(content)) = &self.state { Some(content) } else { None }
    }

    pub(super) fn is_absent(&self) -> bool {
        matches!(self.state, DesiredState::Absent)
    }

    pub(super) fn is_unrendered(&self) -> bool {
        matches!(self.state, DesiredState::Unrendered(_))
    }

    pub(super) fn unresolved(&self) -> Option<&Unresolved> {
        if let DesiredState::Present(_, Err(why)) | DesiredState::Unrendered(why) = &self.state {
            Some(why)
        } else {
            None
        }
    }

    pub(super) fn objects_at(&self, placement: Placement) -> &[ObjectRef] {
        self.identity().filter(|_| self.component.placement == placement).map_or(&[], Identity::objects)
    }
}

impl Addon {
    /// For one that is not reconciled in this pass.
    pub(super) fn as_stored(installation: &Installation, object: ClusterAddon, intent: Intent<Vec<Desired>>) -> Self {
        let mark = installation.mark(ClusterAddonSpec::KIND, &object.metadata.namespace, &object.metadata.name);
        Self {
            charts: object.status.charts.clone(),
            object,
            mark,
            reconcile_at: String::new(),
            intent,
            guard: Guard::Own,
            lifecycle: Lifecycle::default(),
            occasion: Occasion::default(),
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.object.metadata.name
    }

    pub(super) fn bundle(&self) -> &Bundle {
        &self.object.spec.bundle
    }

    pub(super) fn inventory(&self) -> &[InventoryEntry] {
        &self.object.status.inventory
    }

    pub(super) fn stored(&self, component: &str) -> Option<&ComponentStatus> {
        self.object.component_status(component)
    }

    pub(super) fn desired(&self) -> &[Desired] {
        if let Intent::Converge(desired) | Intent::Inspect(desired) = &self.intent { desired } else { &[] }
    }

    pub(super) fn desired_named(&self, component: &str) -> Option<&Desired> {
        self.desired().iter().find(|desired| desired.component.name == component)
    }

    pub(super) fn is_unwanted(&self, component: &str) -> bool {
        self.desired_named(component).is_none_or(Desired::is_absent)
    }

    pub(super) fn is_peer(&self) -> bool {
        matches!(self.intent, Intent::Peer)
    }

    /// What a rollout has last asked its health to be proved for.
    pub(super) fn recheck(&self) -> &str {
        self.object.spec.revision.as_ref().map_or("", |revision| &revision.recheck)
    }

    pub(super) fn prunes(&self, component: &Component) -> bool {
        component.deletion_policy.unwrap_or(self.bundle().deletion_policy) == DeletionPolicy::Delete
    }

    /// The objects of an entry that none of its components wants.
    pub(super) fn unwanted_objects(&self, entry: &InventoryEntry) -> Vec<ObjectRef> {
        let wanted = self.desired().iter().flat_map(|desired| desired.objects_at(entry.placement));
        let wanted: HashSet<_> = wanted.map(ObjectRef::identity).collect();
        entry.objects.iter().filter(|object| !wanted.contains(&object.identity())).cloned().collect()
    }

    /// A component of plain objects that cannot be rendered, and so may want any object.
    pub(super) fn unrendered_objects(&self) -> Option<&Desired> {
        self.desired().iter().find(|desired| desired.is_unrendered() && has_plain_objects(&desired.component))
    }

    /// Whether the cluster is being deleted, and a stage is to delete the component first.
    pub(super) fn ends_with_cluster(&self, component: &str) -> bool {
        let hook = Hook::BeforeClusterDelete;
        self.lifecycle.hook == Some(hook) && self.bundle().stages.action(hook, component) == Some(Action::Delete)
    }

    /// Whether the inputs of some component are yet to come.
    pub(super) fn is_resolving(&self) -> bool {
        self.desired().iter().any(|desired| matches!(desired.unresolved(), Some(Unresolved::Waiting(_))))
    }

    /// Whether the stored status speaks of the spec as it is.
    pub(super) fn is_unedited(&self) -> bool {
        self.object.status.observed_generation == self.object.metadata.generation
    }
}

/// What `<service>/<component>` calls the addon of this name.
pub(super) fn service_of(addon: &str) -> &str {
    addon.split_once('.').map_or(addon, |(service, _)| service)
}
