//! From what was observed to statuses and tasks. It is pure.

mod change;
mod dependencies;
mod draft;
mod health;
mod inspect;
mod install;
mod inventory;
mod remove;
mod snapshot;
mod stages;
mod summary;

use std::sync::Arc;

use outfitter_api::{Cause, ClusterAddonStatus, Phase, Placement, Readiness, Reason};
use outfitter_drivers::ClusterInfo;
use outfitter_plan::{
    Claim, Identity,
    guard::{Guard, assess_own},
    restore::Restorable,
};

pub(crate) use self::snapshot::Connectivity;
pub(super) use self::summary::cause_of;
use self::{draft::Draft, snapshot::Snapshot};
use super::{
    addon::{Addon, Intent},
    job::{Job, Report, Site, Task, TaskKey, TaskStates},
};

pub(super) struct Decision {
    pub(super) write: Write,
    /// They may start once the write has succeeded.
    pub(super) tasks: Vec<Task>,
    /// While the cluster is away: the tasks that may see their change to its end, as a helm that is run by hand would.
    pub(super) spared: Vec<TaskKey>,
    /// The tasks that go on with what they have, while its change waits for a window.
    pub(super) kept: Vec<TaskKey>,
    pub(super) left_in_place: Vec<Identity>,
    /// A new value for its annotation `cleared-removals`.
    pub(super) clearances: Option<String>,
}

pub(super) enum Write {
    Nothing,
    Status(Box<ClusterAddonStatus>, (Readiness, Cause)),
    /// Nothing is left to wait for.
    RemoveFinalizer,
}

impl Decision {
    fn statuses<'a>(&'a self, addon: &'a Addon) -> impl Iterator<Item = &'a ClusterAddonStatus> {
        let decided = if let Write::Status(status, _) = &self.write { Some(&**status) } else { None };
        decided.into_iter().chain([&addon.object.status])
    }

    /// Whether it gives something up, or contends for something.
    pub(super) fn concerns_peers(&self, addon: &Addon) -> bool {
        let is_contending = |status: &ClusterAddonStatus| {
            let mut components = status.components.iter();
            components.any(|component| {
                component.contested.is_some() || [Phase::Conflict, Phase::Deleting].contains(&component.phase)
            }) || status.inventory.iter().any(|entry| !entry.inherited_marks.is_empty())
        };
        let is_removal = |task: &Task| matches!(task.spec.job, Job::Remove(..) | Job::Detach(_));
        !self.left_in_place.is_empty() || self.tasks.iter().any(is_removal) || self.statuses(addon).any(is_contending)
    }

    /// Whether the peer holds or awaits something that the addon does.
    pub(super) fn concerns(&self, addon: &Addon, peer: &Addon) -> bool {
        let claims = |status: &ClusterAddonStatus| {
            let awaited =
                status.components.iter().filter_map(|component| Claim::of_contested(component.contested.as_ref()?));
            Vec::from_iter(status.inventory.iter().filter_map(Claim::of_entry).chain(awaited))
        };
        let theirs = claims(&peer.object.status);
        self.statuses(addon).any(|status| {
            claims(status).iter().any(|claim| theirs.contains(claim))
                || status
                    .inventory
                    .iter()
                    .map(Identity::recorded)
                    .any(|ours| peer.inventory().iter().any(|entry| ours.overlaps(entry)))
        })
    }
}

/// One decision for each addon, in order. Those of peers come last, and get none.
pub(super) fn decide(
    addons: &[Addon],
    cluster: &ClusterInfo,
    connectivity: &Connectivity,
    tasks: &TaskStates,
) -> Vec<Decision> {
    let snapshot = Snapshot::new(addons, cluster, connectivity, tasks);
    let mut decisions: Vec<_> =
        addons.iter().filter(|addon| !addon.is_peer()).map(|addon| decide_for(&snapshot, addon)).collect();
    let [on_cluster, on_hub] =
        [Placement::Cluster, Placement::Hub].map(|placement| Arc::new(snapshot.claims.namespaces_in_use(placement)));
    for task in decisions.iter_mut().flat_map(|decision| &mut decision.tasks) {
        task.namespaces_in_use =
            if matches!(task.spec.site, Site::Cluster { .. }) { on_cluster.clone() } else { on_hub.clone() };
    }
    decisions
}

fn decide_for<'a>(snapshot: &Snapshot<'a>, addon: &'a Addon) -> Decision {
    let mut status =
        ClusterAddonStatus { observed_generation: addon.object.metadata.generation, ..addon.object.status.clone() };
    status.restored = addon.object.restored().cloned();
    let (mut draft, mut clearances) = (Draft::default(), None);
    let mut write = match &addon.intent {
        Intent::Wait | Intent::Peer => Write::Nothing,
        Intent::Inspect(_) => {
            status.inventory.iter_mut().for_each(|entry| snapshot.claims.inherit_marks(addon, entry));
            let found = inspect::decide(snapshot, addon, &mut status.components, &mut draft.tasks);
            status.restored.take_if(|_| found.1.reason == Reason::AsSpecified);
            let readiness = summary::unreachable(addon, &status, snapshot.connectivity).unwrap_or(found);
            Write::Status(Box::new(status), readiness)
        }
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
            note_unproved_changes(snapshot, addon, &mut draft);
            health::note_findings(snapshot, addon, &mut draft);
            (status.run, status.components, status.inventory) = (draft.run, draft.components, draft.inventory);
            (status.held_removal, clearances) = match addon.guard {
                Guard::Own => assess_own(&addon.object, &status.inventory),
                Guard::Service { .. } | Guard::Cluster => (None, None),
            };
            if addon.object.metadata.is_deleting() && status.inventory.is_empty() {
                Write::RemoveFinalizer
            } else {
                let readiness = summary::unreachable(addon, &status, snapshot.connectivity)
                    .unwrap_or_else(|| summary::readiness(addon, &status));
                status.admitted.clone_from(&addon.occasion.admitted);
                status.admitted.iter_mut().for_each(|admitted| admitted.finished |= readiness.0 == Readiness::Ready);
                Write::Status(Box::new(status), readiness)
            }
        }
    };
    if let Write::Status(status, _) = &mut write {
        health::set_condition(addon, status, snapshot.connectivity);
    }
    let is_away = matches!(snapshot.connectivity, Connectivity::Down(_))
        && matches!(addon.intent, Intent::Converge(_) | Intent::Uninstall { .. });
    let spared =
        addon.inventory().iter().filter(|_| is_away).map(|entry| TaskKey::of_entry(addon.name(), entry)).collect();
    Decision { write, spared, tasks: draft.tasks, kept: draft.kept, left_in_place: draft.left_in_place, clearances }
}

/// A change counts as begun from before its task starts, so that a restart cannot forget it. Only a task that is known to
/// have changed nothing takes that back.
fn note_unproved_changes(snapshot: &Snapshot, addon: &Addon, Draft { inventory, tasks, components, .. }: &mut Draft) {
    for entry in inventory.iter_mut().filter(|entry| entry.placement == Placement::Cluster) {
        let key = TaskKey::of_entry(addon.name(), entry);
        entry.unproved = snapshot.has_changed(&key, entry);
        let Some(task) = tasks.iter_mut().find(|task| task.key == key) else { continue };
        task.resume.checkpoint.has_changed = entry.unproved;
        let phase = components.iter().find(|status| status.name == entry.component).map(|status| status.phase);
        entry.unproved = match (snapshot.report(&key, &task.spec), &task.spec.job) {
            (Some(Report::Installed { .. }), _) => false,
            (None | Some(Report::Working(_)), Job::Remove(..)) => true,
            (None | Some(Report::Working(_)), _) => {
                entry.unproved || matches!(phase, Some(Phase::Applying | Phase::WaitingForPreCondition))
            }
            (Some(_), _) => entry.unproved,
        };
    }
}
