//! Which revision each of a service's clusters is to have now.

mod member;
mod slots;
mod waves;

use std::collections::HashSet;

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{
    APPROVE_WAVE, ClusterAddon, LAST_WAVE, ManagedCluster, ManagedService, PlannedWave, Progress, Reason, Revision,
    RevisionContent, Rollout, RolloutFailurePolicy, RolloutPhase,
};

use self::{
    member::{Deferral, Member, State},
    slots::Slots,
    waves::{LastGood, Observed, wave_of},
};
pub use self::{
    member::{awaited_window, is_deferred},
    waves::stays_reverted,
};
use crate::{
    Installation,
    fleet::{ChildWrite, Fleet},
    revision::is_intact,
};

/// Whether the rollout of `current` has been reverted to the last good revision.
pub fn is_reverted(service: &ManagedService, current: &RevisionContent) -> bool {
    service.spec.rollout.is_some()
        && service.status.rollout.as_ref().is_some_and(|rollout| {
            rollout.revision.id == current.revision.id
                && stays_reverted(&rollout.progress, service.metadata.reconcile_at())
        })
}

/// The service's policy. A pinned revision is never reverted, since the last good one may be what the pin gets away from.
pub fn policy(service: &ManagedService, skips_gates: bool) -> Option<Rollout> {
    let mut policy = service.spec.rollout.clone()?;
    if service.pin().is_some() {
        policy.on_failure = RolloutFailurePolicy::Halt;
    }
    for wave in policy.waves.iter_mut().filter(|_| skips_gates) {
        (wave.manual, wave.soak.0) = (false, "0s".into());
    }
    Some(policy)
}

/// The waves that have clusters, in order. The gate of one that has none stands before the next.
pub fn waves<'a>(policy: &Rollout, clusters: impl Iterator<Item = &'a ManagedCluster>) -> Vec<PlannedWave> {
    let named = policy.waves.iter().map(|wave| PlannedWave {
        name: wave.name.clone(),
        clusters: Vec::new(),
        manual: wave.manual,
        soak: if wave.soak.span().is_zero() { String::new() } else { wave.soak.0.clone() },
    });
    let (mut all, mut is_manual) =
        (Vec::from_iter(named.chain([PlannedWave { name: LAST_WAVE.into(), ..PlannedWave::default() }])), false);
    clusters.for_each(|cluster| all[wave_of(policy, &cluster.labels())].clusters.push(cluster.metadata.name.clone()));
    all.retain_mut(|wave| {
        wave.manual |= is_manual;
        is_manual = wave.manual && wave.clusters.is_empty();
        !wave.clusters.is_empty()
    });
    all
}

/// What is likely a mistake in a service's waves.
pub fn warnings(fleet: &Fleet) -> Vec<String> {
    let Some(policy) = &fleet.service.spec.rollout else { return Vec::new() };
    let used: HashSet<_> = fleet.targets.iter().map(|(cluster, _)| wave_of(policy, &cluster.labels())).collect();
    let empty = policy.waves.iter().enumerate().filter(|(index, _)| !used.contains(index) && !used.is_empty());
    let gate = |is_manual| if is_manual { ", and the next wave that has clusters waits for its approval" } else { "" };
    empty
        .map(|(_, wave)| format!("the wave {} selects no cluster, so it is skipped{}", wave.name, gate(wave.manual)))
        .collect()
}

/// Whether the revision has yet to reach a cluster that answers, or to be applied on one.
pub fn is_under_way(fleet: &Fleet, revision: &str) -> bool {
    let mut members = fleet.targets.iter().map(|(cluster, child)| Member::new(cluster, *child, revision, false));
    members.any(|member| member.deferred.is_none() && !member.is_ready() && member.state != State::Failed)
}

/// The names of the children that someone other than their service has edited.
pub fn edited_children<'a>(installation: &Installation, fleet: &Fleet<'a>) -> HashSet<&'a str> {
    fleet.children().filter(|child| !is_intact(installation, child)).map(|child| child.metadata.name.as_str()).collect()
}

/// The last good revision of a service that has only now been given a rollout: that of a child which is Ready.
pub fn first_good(fleet: &Fleet, current: &RevisionContent, edited: &HashSet<&str>) -> Option<RevisionContent> {
    let mut ready = fleet.children().filter(|child| child.is_ready() && !edited.contains(child.metadata.name.as_str()));
    ready.find_map(|child| {
        let revision = child.spec.revision.clone().filter(|revision| revision.id != current.revision.id)?;
        Some(RevisionContent { revision: revision.plain(), bundle: child.spec.bundle.clone() })
    })
}

fn with(content: &RevisionContent, change: impl FnOnce(&mut Revision)) -> RevisionContent {
    let mut content = content.clone();
    change(&mut content.revision);
    content
}

/// `content`, paused unless the cluster is known to have it.
fn without_change(content: &RevisionContent, child: Option<&ClusterAddon>) -> RevisionContent {
    let has_it = |child: &ClusterAddon| {
        child.spec.revision.as_ref().is_some_and(|own| own.id == content.revision.id)
            && (!child.is_paused() || child.has_reason(&Reason::AsSpecified))
    };
    with(content, |revision| revision.paused = !child.is_some_and(has_it))
}

/// After a restore, each cluster is compared with `content`, and only those that have it are looked after again.
pub fn after_restore(fleet: &Fleet, content: &RevisionContent) -> Vec<ChildWrite> {
    let write = |(cluster, child): &(&ManagedCluster, Option<&ClusterAddon>)| {
        fleet.write(cluster, *child, Some(&without_change(content, *child)))
    };
    fleet.targets.iter().filter_map(write).collect()
}

pub struct Planner<'a> {
    pub fleet: &'a Fleet<'a>,
    pub current: &'a RevisionContent,
    /// The clusters from which it would uninstall something that is not cleared.
    pub uncleared: &'a HashSet<&'a str>,
    pub is_removal_held: bool,
    /// Children that someone else has edited.
    pub edited: &'a HashSet<&'a str>,
    pub now: Timestamp,
}

impl<'a> Planner<'a> {
    fn members(&self, policy: Option<&Rollout>) -> Vec<Member<'_>> {
        let id = &self.current.revision.id;
        let last =
            self.fleet.service.status.rollout.as_ref().filter(|last| policy.is_some() && last.revision.id == *id);
        let member = |(cluster, child): &(&'a ManagedCluster, Option<&'a ClusterAddon>)| {
            let has_failed = last.is_some_and(|last| last.progress.failed.contains(&cluster.metadata.name));
            let member = Member::new(cluster, *child, id, has_failed);
            let is_outside = !member.has_begun()
                && self.fleet.service.pin().is_none()
                && awaited_window(cluster, *child, self.now).is_some();
            Member {
                wave: policy.map_or(0, |policy| wave_of(policy, &cluster.labels())),
                held: self.uncleared.contains(cluster.metadata.name.as_str())
                    || (cluster.metadata.is_deleting() && !cluster.is_deletion_cleared()),
                deferred: if is_outside { Some(Deferral::OutsideWindow) } else { member.deferred },
                ..member
            }
        };
        self.fleet.targets.iter().map(member).collect()
    }

    fn is_edited(&self, child: Option<&ClusterAddon>) -> bool {
        child.is_some_and(|child| self.edited.contains(child.metadata.name.as_str()))
    }

    /// With no rollout, the revision starts on a few clusters, and goes to all others once one has proved it.
    pub fn slow_start(&self) -> Vec<ChildWrite> {
        let members = self.members(None);
        let slots = Slots::new(&members, None, false);
        let start: HashSet<_> = match slots.is_slow_start() {
            true => slots.fill((0..members.len()).collect()).into_iter().chain(slots.spare()).collect(),
            false => (0..members.len()).collect(),
        };
        let paused = with(self.current, |revision| revision.paused = true);
        let write = |(index, (cluster, child)): (usize, &(&ManagedCluster, Option<&ClusterAddon>))| {
            let content = match &members[index] {
                member if member.held => None,
                // It keeps what it has, and so is still looked after.
                member if member.deferred == Some(Deferral::OutsideWindow) => {
                    Some(&paused).filter(|_| self.is_edited(*child) || child.is_some_and(ClusterAddon::is_paused))
                }
                member if start.contains(&index) || (member.has_begun() && !member.is_stranded()) => Some(self.current),
                member => {
                    Some(&paused).filter(|_| member.deferred.is_some() || child.is_some_and(ClusterAddon::is_paused))
                }
            };
            self.fleet.write(cluster, *child, content)
        };
        self.fleet.targets.iter().enumerate().filter_map(write).collect()
    }

    /// The progress must be stored before the writes are made.
    pub fn in_waves(
        &self,
        policy: &Rollout,
        good: Option<&RevisionContent>,
        is_usable: bool,
    ) -> (Progress, Vec<ChildWrite>) {
        let (service, current, members) = (self.fleet.service, self.current, self.members(Some(policy)));
        let observed = Observed {
            policy,
            members: &members,
            last_good: match good {
                None => LastGood::None,
                Some(good) if good.revision.id == current.revision.id => LastGood::Current,
                Some(_) if is_usable => LastGood::Usable,
                Some(_) => LastGood::Lost,
            },
            removal_held: self.is_removal_held,
            approval: service.metadata.annotation(APPROVE_WAVE),
            reconcile_at: service.metadata.reconcile_at(),
            nonce: &service.metadata.resource_version,
            now: self.now,
        };
        let last = service.status.rollout.as_ref().filter(|last| last.revision.id == current.revision.id);
        let (progress, moves) = observed.advance(last.map(|last| &last.progress));
        let is_complete = progress.phase == RolloutPhase::Complete;
        // The guard has judged the way back only if the revert was already stored.
        let reverted = good.filter(|_| is_reverted(service, current));
        let start: HashSet<_> = HashSet::from_iter(&moves.start);
        let write = |(index, (cluster, child)): (usize, &(&ManagedCluster, Option<&ClusterAddon>))| {
            let (member, is_in) = (&members[index], |moves: &[usize]| moves.binary_search(&index).is_ok());
            let is_edited = self.is_edited(*child);
            let proving =
                |soaked, recheck: &str| with(current, |own| (own.soaked, own.recheck) = (soaked, recheck.into()));
            let content = match member.state {
                _ if member.held => None,
                _ if start.contains(&index) => Some(current.clone()),
                _ if child.is_some_and(ClusterAddon::is_paused) => {
                    Some(without_change(reverted.unwrap_or(current), *child))
                }
                _ if reverted.is_some() => reverted.filter(|_| !is_in(&moves.revert_later)).cloned(),
                _ if member.is_stranded() && !is_complete => Some(with(current, |own| own.paused = true)),
                // Once it is repaired, it must not apply again what has cut it off.
                State::Behind { .. }
                    if is_deferred(cluster, *child) && child.is_some_and(ClusterAddon::has_unproved_change) =>
                {
                    Some(with(current, |own| own.paused = true))
                }
                _ if is_in(&moves.end_soak) => Some(proving(true, member.recheck)),
                State::Ready { soaked } if is_in(&moves.recheck) => Some(proving(soaked, &progress.recheck)),
                State::Missing => good.cloned(),
                State::Behind { .. } => good.filter(|_| is_edited).cloned(),
                _ => is_edited.then(|| current.clone()),
            };
            self.fleet.write(cluster, *child, content.as_ref())
        };
        let writes = self.fleet.targets.iter().enumerate().filter_map(write).collect();
        (progress, writes)
    }
}
