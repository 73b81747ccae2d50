//! Which revision each of a service's clusters is to have now.

mod waves;

use std::collections::HashSet;

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{
    APPROVE_WAVE, ClusterAddon, ManagedCluster, ManagedService, Phase, Readiness, Reason, Revision, RevisionContent,
    Rollout, RolloutPhase, RolloutStatus,
};

pub use self::waves::stays_reverted;
use self::waves::{LastGood, Member, Observed, State, wave_of};
use crate::{
    Installation,
    fleet::{ChildWrite, Fleet},
    guard::Assessment,
    revision::is_intact,
};

/// The last good revision, if the rollout of `current` has been reverted to it.
pub fn reverted_to<'a>(service: &'a ManagedService, current: &RevisionContent) -> Option<&'a RevisionContent> {
    let rollout = service
        .status
        .rollout
        .as_ref()
        .filter(|rollout| service.spec.rollout.is_some() && rollout.revision.id == current.revision.id)?;
    rollout.last_good.as_ref().filter(|_| stays_reverted(&rollout.progress, service.metadata.reconcile_at()))
}

pub fn is_deferred(cluster: &ManagedCluster, child: Option<&ClusterAddon>) -> bool {
    cluster.is_suspended() || !cluster.is_reachable() || child.is_some_and(|child| child.spec.suspend)
}

/// The names of the children that someone other than their service has edited.
pub fn edited_children<'a>(installation: &Installation, fleet: &Fleet<'a>) -> HashSet<&'a str> {
    fleet.children().filter(|child| !is_intact(installation, child)).map(|child| child.metadata.name.as_str()).collect()
}

/// The recorded one. A service that has only now been given a rollout takes it from a child that is Ready.
pub fn last_good(fleet: &Fleet, current: &RevisionContent, edited: &HashSet<&str>) -> Option<RevisionContent> {
    if let Some(rollout) = &fleet.service.status.rollout {
        return rollout.last_good.clone();
    }
    let mut ready = fleet.children().filter(|child| child.is_ready() && !edited.contains(child.metadata.name.as_str()));
    ready.find_map(|child| {
        let revision = child.spec.revision.clone().filter(|revision| revision.id != current.revision.id)?;
        Some(RevisionContent { revision: Revision { soaked: false, ..revision }, bundle: child.spec.bundle.clone() })
    })
}

pub struct Planner<'a> {
    pub fleet: &'a Fleet<'a>,
    pub current: &'a RevisionContent,
    pub guard: &'a Assessment<'a>,
    /// Children that someone else has edited.
    pub edited: &'a HashSet<&'a str>,
}

impl Planner<'_> {
    fn is_held(&self, cluster: &ManagedCluster) -> bool {
        self.guard.uncleared.contains(cluster.metadata.name.as_str())
    }

    /// With no rollout, every cluster gets the current revision at once.
    pub fn all_at_once(&self) -> Vec<ChildWrite> {
        let writes = self.fleet.targets.iter().map(|(cluster, child)| {
            self.fleet.write(cluster, *child, Some(self.current).filter(|_| !self.is_held(cluster)))
        });
        writes.flatten().collect()
    }

    fn member<'m>(&self, policy: &Rollout, cluster: &'m ManagedCluster, child: Option<&ClusterAddon>) -> Member<'m> {
        let (mut deferred, mut failure) = (is_deferred(cluster, child), String::new());
        let state = child.map_or(State::Missing, |child| match (child.spec.revision.as_ref(), child.readiness()) {
            (revision, readiness) if revision.is_none_or(|revision| revision.id != self.current.revision.id) => {
                State::Behind {
                    busy: readiness.is_none()
                        || child.status.components.iter().any(|component| component.phase == Phase::Applying),
                }
            }
            _ if child.metadata.is_deleting() => State::Updating,
            (revision, Some((Readiness::Ready, _))) => {
                State::Ready { soaked: revision.is_some_and(|revision| revision.soaked) }
            }
            (_, Some((Readiness::Stalled, cause))) => {
                // The revision may be what has cut it off.
                let last = self
                    .fleet
                    .service
                    .status
                    .rollout
                    .as_ref()
                    .filter(|last| last.revision.id == self.current.revision.id);
                let has_failed = last.is_some_and(|last| last.progress.failed.contains(&cluster.metadata.name));
                deferred =
                    (deferred || cause.reason == Reason::ClusterUnreachable) && (!has_failed || cluster.is_suspended());
                failure = cause.message;
                State::Failed
            }
            _ => State::Updating,
        });
        Member {
            name: &cluster.metadata.name,
            wave: wave_of(policy, &cluster.labels()),
            state,
            deferred,
            held: self.is_held(cluster),
            failure,
        }
    }

    /// The status must be stored before the writes are taken.
    pub fn in_waves(
        &self,
        policy: &Rollout,
        good: Option<RevisionContent>,
        is_usable: bool,
        now: Timestamp,
    ) -> (RolloutStatus, Vec<ChildWrite>) {
        let (service, id) = (self.fleet.service, &self.current.revision.id);
        let members: Vec<_> =
            self.fleet.targets.iter().map(|(cluster, child)| self.member(policy, cluster, *child)).collect();
        let observed = Observed {
            policy,
            members: &members,
            last_good: match &good {
                None => LastGood::None,
                Some(good) if good.revision.id == *id => LastGood::Current,
                Some(_) if is_usable => LastGood::Usable,
                Some(_) => LastGood::Lost,
            },
            removal_held: self.guard.held.is_some(),
            approval: service.metadata.annotation(APPROVE_WAVE),
            reconcile_at: service.metadata.reconcile_at(),
            nonce: &service.metadata.resource_version,
            now,
        };
        let (progress, moves) = observed
            .advance(service.status.rollout.as_ref().filter(|last| last.revision.id == *id).map(|last| &last.progress));
        // The guard has judged the way back only if the revert was already stored.
        let reverted = reverted_to(service, self.current);
        let soaked = RevisionContent {
            revision: Revision { soaked: true, ..self.current.revision.clone() },
            ..self.current.clone()
        };
        let (start, check_again): (HashSet<_>, HashSet<_>) =
            (HashSet::from_iter(moves.start), HashSet::from_iter(moves.check_again));
        let write = |(index, (cluster, child)): (usize, &(&ManagedCluster, Option<&ClusterAddon>))| {
            let is_edited = child.is_some_and(|child| self.edited.contains(child.metadata.name.as_str()));
            let content = match members[index].state {
                _ if self.is_held(cluster) => None,
                _ if reverted.is_some() => reverted.filter(|_| moves.revert_later.binary_search(&index).is_err()),
                _ if start.contains(&index) => Some(self.current),
                _ if check_again.contains(&index) => Some(&soaked),
                State::Missing => good.as_ref(),
                State::Behind { .. } => good.as_ref().filter(|_| is_edited),
                _ => is_edited.then_some(self.current),
            };
            self.fleet.write(cluster, *child, content)
        };
        let writes = self.fleet.targets.iter().enumerate().filter_map(write).collect();
        let last_good = if progress.phase == RolloutPhase::Complete { Some(self.current.clone()) } else { good };
        (RolloutStatus { revision: self.current.revision.clone(), progress, last_good }, writes)
    }
}
