//! All that is known of a cluster's addons at one moment.

use std::collections::HashMap;

use outfitter_api::{Cause, InventoryEntry, Placement, Reason, split_dependency};
use outfitter_drivers::ClusterInfo;

use crate::addons::{
    addon::{Addon, Desired, DesiredState, service_of},
    claims::Claims,
    job::{Report, Site, TaskKey, TaskSpec, TaskState, TaskStates},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Connectivity {
    Up {
        connection: u64,
    },
    /// Not known yet, as just after a start.
    Probing,
    Down(Cause),
}

pub(super) struct Snapshot<'a> {
    pub(super) addons: &'a [Addon],
    pub(super) cluster: &'a ClusterInfo,
    pub(super) connectivity: &'a Connectivity,
    pub(super) claims: Claims<'a>,
    tasks: &'a TaskStates,
    by_service: HashMap<&'a str, &'a Addon>,
}

impl<'a> Snapshot<'a> {
    pub(super) fn new(
        addons: &'a [Addon],
        cluster: &'a ClusterInfo,
        connectivity: &'a Connectivity,
        tasks: &'a TaskStates,
    ) -> Self {
        let by_service =
            addons.iter().filter(|addon| !addon.is_peer()).map(|addon| (service_of(addon.name()), addon)).collect();
        Self { addons, cluster, connectivity, claims: Claims::new(addons), tasks, by_service }
    }

    /// Whether a stored entry is still its component's. One that is not has to be removed or handed over.
    pub(super) fn is_current(&self, addon: &Addon, entry: &InventoryEntry) -> bool {
        let Some(Desired { component, state }) = addon.desired_named(&entry.component) else { return false };
        match state {
            DesiredState::Absent => false,
            DesiredState::Unrendered(_) => true,
            DesiredState::Present(identity, _) => {
                let holder = identity.claim(component.placement).and_then(|claim| self.claims.holder(&claim));
                identity.is_same_thing(component.placement, entry)
                    && identity.has_same_driver(entry)
                    && holder.is_none_or(|holder| holder.is(addon, &component.name))
            }
        }
    }

    /// The addon and the component that an entry of `dependsOn` names, if the addon exists.
    pub(super) fn dependency<'d>(&self, addon: &'a Addon, dependency: &'d str) -> Option<(&'a Addon, &'d str)> {
        let (service, component) = split_dependency(dependency);
        Some((service.map_or(Some(addon), |service| self.by_service.get(service).copied())?, component))
    }

    /// What the task with exactly this spec has said.
    pub(super) fn report(&self, key: &TaskKey, spec: &TaskSpec) -> Option<&'a Report> {
        self.tasks.get(key).filter(|task| *task.spec == *spec)?.report.as_ref()
    }

    pub(super) fn task(&self, key: &TaskKey) -> Option<&'a TaskState> {
        self.tasks.get(key)
    }

    /// Whether a change of the entry's things has begun, and is not proved. With no task to ask, it is as was stored.
    pub(super) fn has_changed(&self, key: &TaskKey, entry: &InventoryEntry) -> bool {
        self.tasks.get(key).map_or(entry.unproved, |task| task.has_changed)
    }

    /// Where a job runs, or why it cannot just now.
    pub(super) fn site(&self, placement: Placement, service_account: &str) -> Result<Site, Cause> {
        match (placement, self.connectivity) {
            (Placement::Hub, _) => Ok(Site::Hub { service_account: service_account.into() }),
            (Placement::Cluster, Connectivity::Up { connection }) => Ok(Site::Cluster { connection: *connection }),
            (Placement::Cluster, Connectivity::Probing) => {
                Err(Cause::new(Reason::Connecting, "the cluster has not answered yet"))
            }
            (Placement::Cluster, Connectivity::Down(cause)) => {
                Err(Cause::new(Reason::ClusterUnreachable, &cause.message))
            }
        }
    }
}
