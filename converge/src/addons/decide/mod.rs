//! From what was observed to statuses and tasks. It is pure.

mod dependencies;
mod draft;
mod install;
mod inventory;
mod remove;
mod snapshot;
mod stages;
mod summary;

use outfitter_api::{Cause, ClusterAddonStatus, Readiness};
use outfitter_drivers::ClusterInfo;
use outfitter_plan::Identity;

pub(crate) use self::snapshot::Connectivity;
pub(super) use self::summary::cause_of;
use self::{draft::Draft, snapshot::Snapshot};
use super::{
    addon::{Addon, Intent},
    job::{Reports, Task},
};

pub(super) struct Decision {
    pub(super) write: Write,
    /// They may start once the write has succeeded.
    pub(super) tasks: Vec<Task>,
    pub(super) left_in_place: Vec<Identity>,
}

pub(super) enum Write {
    Nothing,
    Status(Box<ClusterAddonStatus>, (Readiness, Cause)),
    /// Nothing is left to wait for.
    RemoveFinalizer,
}

/// One decision for each addon, in order.
pub(super) fn decide(
    addons: &[Addon],
    cluster: &ClusterInfo,
    connectivity: &Connectivity,
    reports: &Reports,
) -> Vec<Decision> {
    let snapshot = Snapshot::new(addons, cluster, connectivity, reports);
    addons.iter().map(|addon| decide_for(&snapshot, addon)).collect()
}

fn decide_for<'a>(snapshot: &Snapshot<'a>, addon: &'a Addon) -> Decision {
    let mut status =
        ClusterAddonStatus { observed_generation: addon.object.metadata.generation, ..addon.object.status.clone() };
    let mut draft = Draft::default();
    let write = match &addon.intent {
        Intent::Wait => Write::Nothing,
        Intent::Hold(readiness, cause) => {
            status.inventory.iter_mut().for_each(|entry| snapshot.claims.inherit_marks(addon, entry));
            Write::Status(Box::new(status), (*readiness, cause.clone()))
        }
        Intent::Orphan => {
            draft.left_in_place = addon.inventory().iter().map(Identity::recorded).collect();
            Write::RemoveFinalizer
        }
        Intent::Converge(_) | Intent::Uninstall { .. } => {
            if matches!(addon.intent, Intent::Converge(_)) {
                draft.run = stages::advance(snapshot, addon, &mut draft.tasks);
            }
            for desired in addon.desired() {
                install::decide(snapshot, addon, desired, &mut draft);
            }
            for entry in addon.inventory().iter().filter(|entry| !snapshot.is_current(addon, entry)) {
                remove::decide(snapshot, addon, entry, &mut draft);
            }
            (status.run, status.components, status.inventory) = (draft.run, draft.components, draft.inventory);
            if addon.object.metadata.is_deleting() && status.inventory.is_empty() {
                Write::RemoveFinalizer
            } else {
                let readiness = summary::readiness(addon, &status, snapshot.connectivity);
                Write::Status(Box::new(status), readiness)
            }
        }
    };
    Decision { write, tasks: draft.tasks, left_in_place: draft.left_in_place }
}
