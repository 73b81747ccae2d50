//! Why a ClusterAddon would be changed now, and whether its cluster's windows allow that. It is pure.

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{Admitted, ChangeAction, ClusterAddon, ManagedCluster, ManagedService, Presence, RolloutPhase};
use outfitter_plan::windows;

#[derive(Default)]
pub(super) struct Occasion {
    pub(super) now: Timestamp,
    /// What a change of something that is installed would be, unless it is an upgrade.
    pub(super) way_back: Option<ChangeAction>,
    pub(super) service_revision: Option<i32>,
    pub(super) by: String,
    /// The next opening, if what is installed may not be changed until then.
    pub(super) closed_until: Option<Timestamp>,
    /// What its `status.admitted` is to be, but for becoming Ready.
    pub(super) admitted: Option<Admitted>,
}

impl Occasion {
    pub(super) fn new(
        addon: &ClusterAddon,
        service: Option<&ManagedService>,
        cluster: Option<&ManagedCluster>,
        now: Timestamp,
    ) -> Self {
        let (closed_until, admitted) = cluster.map(|cluster| window(addon, cluster, now)).unwrap_or_default();
        let own = Self { now, closed_until, admitted, ..Self::default() };
        let Some((service, revision)) = service.zip(addon.spec.revision.as_ref()) else {
            return Self { by: addon.status.changed_by.spec.clone(), ..own };
        };
        let is_reverted =
            service.status.rollout.as_ref().is_some_and(|rollout| rollout.progress.phase == RolloutPhase::Reverted);
        match service.status.revision.as_ref().filter(|active| active.id == revision.id) {
            Some(active) => Self {
                way_back: active.pinned_over.map(|_| ChangeAction::Rollback),
                service_revision: Some(active.number),
                by: active.by.clone(),
                ..own
            },
            None => Self {
                way_back: is_reverted.then_some(ChangeAction::Revert),
                service_revision: service
                    .last_good()
                    .filter(|good| good.revision.id == revision.id)
                    .map(|good| good.number),
                ..own
            },
        }
    }
}

/// A service hands out a revision only when it may, so that is let in. So is what a cluster's upgrade or deletion waits for.
fn window(addon: &ClusterAddon, cluster: &ManagedCluster, now: Timestamp) -> (Option<Timestamp>, Option<Admitted>) {
    let (revision, last) = (addon.spec.revision.as_ref(), addon.status.admitted.as_ref());
    if cluster.spec.windows.is_empty() || addon.is_paused() {
        return (None, last.filter(|_| addon.is_paused()).cloned());
    }
    let change = revision.map_or_else(|| addon.metadata.generation.to_string(), |revision| revision.id.clone());
    let is_let_in = last.filter(|last| last.change == change).map_or(revision.is_some(), |last| !last.finished);
    match windows::closed_until(&cluster.spec, now) {
        Some(opening)
            if !is_let_in && cluster.status.upgrade.is_none() && cluster.presence() != Some(Presence::Deleting) =>
        {
            (Some(opening), last.cloned())
        }
        Some(_) | None => (None, Some(Admitted { change, finished: false })),
    }
}
