//! A rollout's next moves, from how each cluster stands. Time comes in as an argument.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{LAST_WAVE, Progress, Reason, Rollout, RolloutFailurePolicy, RolloutPhase, brief_list};

use super::{
    member::{Deferral, Member, State},
    slots::Slots,
};
use crate::short_hash;

const FAILURES_KEPT: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum LastGood {
    None,
    /// It is the revision that is being rolled out.
    Current,
    Usable,
    /// It needs values that have been overwritten.
    Lost,
}

pub(super) struct Observed<'a> {
    pub(super) policy: &'a Rollout,
    pub(super) members: &'a [Member<'a>],
    pub(super) last_good: LastGood,
    pub(super) removal_held: bool,
    /// The annotations `approve-wave` and `reconcile-at`.
    pub(super) approval: &'a str,
    pub(super) reconcile_at: &'a str,
    /// Differs for each new token, so that an old approval opens no gate.
    pub(super) nonce: &'a str,
    pub(super) now: Timestamp,
}

/// Indexes of members.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Moves {
    pub(super) start: Vec<usize>,
    /// To prove their health again: after their soak, and before a later wave starts.
    pub(super) end_soak: Vec<usize>,
    pub(super) recheck: Vec<usize>,
    pub(super) revert_later: Vec<usize>,
}

pub(super) fn wave_of(policy: &Rollout, labels: &BTreeMap<String, String>) -> usize {
    policy.waves.iter().position(|wave| wave.selector.matches(labels)).unwrap_or(policy.waves.len())
}

/// Whether a reverted rollout is to stay so.
pub fn stays_reverted(progress: &Progress, reconcile_at: &str) -> bool {
    progress.phase == RolloutPhase::Reverted && progress.attempt == short_hash(reconcile_at, 8)
}

impl Observed<'_> {
    /// `last` is the progress of the same revision. What is returned must be stored before the moves are made.
    pub(super) fn advance(&self, last: Option<&Progress>) -> (Progress, Moves) {
        if self.last_good == LastGood::Current {
            // A cluster that joins now has nothing to lose, and waits for no slot.
            let (mut start, behind): (Vec<_>, Vec<_>) =
                (0..self.members.len()).partition(|index| self.members[*index].state == State::Missing);
            start.extend(self.slots().fill(behind));
            return (
                Progress { phase: RolloutPhase::Complete, ..Progress::default() },
                Moves { start, ..Moves::default() },
            );
        }
        let mut progress = match last {
            Some(last) if stays_reverted(last, self.reconcile_at) => return (last.clone(), self.reverting()),
            Some(last) if last.phase != RolloutPhase::Reverted => last.clone(),
            _ => Progress::default(),
        };
        let (mut moves, mut is_manual) = (Moves::default(), false);
        for index in 0..=self.policy.waves.len() {
            let wave = self.policy.waves.get(index);
            let name = wave.map_or(LAST_WAVE, |wave| &wave.name);
            // The gate of a wave that selects nothing stands before the next.
            is_manual |= wave.is_some_and(|wave| wave.manual);
            if progress.passed_waves.iter().any(|passed| passed == name) {
                is_manual = false;
                continue;
            } else if self.members.iter().all(|member| member.wave != index) {
                continue;
            }
            if progress.wave != name {
                (progress.wave, progress.token, progress.soaking_since) = (name.into(), String::new(), None);
                progress.recheck.clear();
            }
            let (soaks, is_rechecking) =
                (wave.is_some_and(|wave| !wave.soak.span().is_zero()), !progress.recheck.is_empty());
            let must_answer =
                |member: &Member| (soaks && member.wave == index) || (is_rechecking && member.wave < index);
            if self.stop(&mut progress, must_answer)
                || !self.run_wave(index, std::mem::take(&mut is_manual), &mut progress, &mut moves)
            {
                return (progress, moves);
            }
            progress.passed_waves.extend(wave.map(|wave| wave.name.clone()));
        }
        let unproven = match self.members.iter().any(Member::is_ready) {
            _ if self.stop(&mut progress, |_| false) => return (progress, moves),
            _ if self.removal_held => "waiting for a held removal",
            false => "waiting for one cluster to be Ready",
            true => return (Progress { phase: RolloutPhase::Complete, ..Progress::default() }, moves),
        };
        moves.start = self.slots().fill(self.among(|_| true));
        (Progress { phase: RolloutPhase::Progressing, message: unproven.into(), ..progress }, moves)
    }

    fn slots(&self) -> Slots<'_> {
        Slots::new(self.members, self.policy.max_concurrent.as_ref(), self.last_good == LastGood::Current)
    }

    fn among(&self, test: impl Fn(&Member) -> bool) -> Vec<usize> {
        (0..self.members.len()).filter(|index| test(&self.members[*index])).collect()
    }

    fn names(&self, indexes: &[usize]) -> String {
        brief_list(indexes.iter().map(|index| self.members[*index].name))
    }

    /// A revert takes the clusters in trouble back at once, and those that are Ready as there is room.
    fn reverting(&self) -> Moves {
        let ready = self.among(|member| member.is_ready() && member.deferred.is_none());
        Moves { revert_later: ready.into_iter().skip(self.slots().free_for_revert()).collect(), ..Moves::default() }
    }

    /// Halts or reverts if too many clusters fail. One that has proved the revision fails too if it `must_answer`, and does
    /// not, or is unhealthy.
    fn stop(&self, progress: &mut Progress, must_answer: impl Fn(&Member) -> bool) -> bool {
        let is_lost = |member: &Member| {
            member.is_ready() && member.deferred == Some(Deferral::Unreachable) && must_answer(member)
        };
        let is_unwell = |member: &Member| {
            member.is_ready() && member.deferred.is_none() && member.ailment.is_some() && must_answer(member)
        };
        let failed = self.among(|member| member.is_failing() || is_lost(member) || is_unwell(member));
        progress.failed = failed.iter().take(FAILURES_KEPT).map(|index| self.members[*index].name.into()).collect();
        if failed.len() <= self.policy.max_failures as usize {
            return false;
        }
        let (phase, note) = match (self.policy.on_failure, self.last_good) {
            (RolloutFailurePolicy::Halt, _) => (RolloutPhase::Halted, ""),
            (_, LastGood::Usable) => (RolloutPhase::Reverted, ""),
            (_, LastGood::Lost) => {
                (RolloutPhase::Halted, "it cannot be reverted, since valuesFrom no longer has the old content; ")
            }
            _ => (RolloutPhase::Halted, "there is no good revision to revert to; "),
        };
        let why = match &self.members[failed[0]] {
            first if is_lost(first) => format!("{}: it stopped answering after its change", Reason::LostAfterChange),
            first if is_unwell(first) => format!("{}: {}", Reason::Unhealthy, first.ailment.unwrap_or_default()),
            first => first.failure.clone(),
        };
        progress.message = format!("{note}failed on {}: {why}", self.names(&failed));
        progress.attempt =
            if phase == RolloutPhase::Reverted { short_hash(self.reconcile_at, 8) } else { String::new() };
        (progress.phase, progress.soaking_since, progress.token) = (phase, None, String::new());
        progress.recheck.clear();
        true
    }

    /// True when the wave is over. Clusters of earlier waves that have joined or come back go along with it.
    fn run_wave(&self, index: usize, is_manual: bool, progress: &mut Progress, moves: &mut Moves) -> bool {
        let has_more = self.members.iter().any(|member| member.wave == index && !member.has_begun());
        let blocked = if has_more && is_manual && !self.pass_gate(progress) {
            Some((RolloutPhase::WaitingForApproval, "waiting for approval".into()))
        } else if has_more && !self.recheck_earlier_waves(index, progress, moves) {
            let is_awaited = |member: &Member| {
                member.wave < index
                    && member.deferred.is_none()
                    && (!member.is_ready() || member.recheck != progress.recheck)
            };
            Some((RolloutPhase::Progressing, format!("checking the health of {}", self.names(&self.among(is_awaited)))))
        } else {
            None
        };
        moves.start =
            self.slots().fill(self.among(|member| member.wave < index || (member.wave == index && blocked.is_none())));
        let Some(waiting) = blocked.or_else(|| self.unfinished(index)).or_else(|| self.soak(index, progress, moves))
        else {
            return true;
        };
        (progress.phase, progress.message) = waiting;
        false
    }

    /// True once each cluster of an earlier wave has proved its health since this wave was due.
    fn recheck_earlier_waves(&self, index: usize, progress: &mut Progress, moves: &mut Moves) -> bool {
        let is_earlier = |member: &Member| member.wave < index && member.has_begun();
        if progress.started_wave == progress.wave || !self.members.iter().any(is_earlier) {
            return true;
        }
        let has_just_begun = progress.recheck.is_empty();
        if has_just_begun {
            progress.recheck = short_hash(format!("{} {}", self.nonce, progress.wave), 8);
        }
        let is_due = |member: &Member| is_earlier(member) && member.deferred.is_none() && member.state != State::Failed;
        moves.recheck = self.among(|member| is_due(member) && member.is_ready() && member.recheck != progress.recheck);
        let is_done = !has_just_begun
            && moves.recheck.is_empty()
            && self.members.iter().filter(|member| is_due(member)).all(Member::is_ready);
        if is_done {
            (progress.started_wave, progress.recheck) = (progress.wave.clone(), String::new());
        }
        is_done
    }

    fn unfinished(&self, index: usize) -> Option<(RolloutPhase, String)> {
        let is_pending =
            |member: &Member| member.deferred.is_none() && !member.is_ready() && member.state != State::Failed;
        let awaited = self.among(|member| member.wave <= index && (is_pending(member) || member.is_stranded()));
        let is_last = self.members.iter().all(|member| member.wave <= index);
        let message = if awaited.iter().any(|index| self.members[*index].held) {
            "waiting for a held removal".into()
        } else if !awaited.is_empty() {
            format!("waiting for {}", self.names(&awaited))
        } else if !self.members.iter().any(|member| member.is_ready() && (member.wave == index || is_last)) {
            format!("waiting for one success among {}", self.names(&self.among(|member| member.wave == index)))
        } else {
            return None;
        };
        Some((RolloutPhase::Progressing, message))
    }

    fn soak(&self, index: usize, progress: &mut Progress, moves: &mut Moves) -> Option<(RolloutPhase, String)> {
        let soak = Some(self.policy.waves.get(index)?.soak.span()).filter(|soak| !soak.is_zero())?;
        let since = progress.soaking_since.as_deref().and_then(|since| since.parse().ok()).unwrap_or(self.now);
        progress.soaking_since = Some(since.to_string());
        let end = since.saturating_add(soak).unwrap_or(Timestamp::MAX);
        if self.now < end {
            return Some((RolloutPhase::Soaking, format!("soaking until {end:.0}")));
        }
        moves.end_soak = self.among(|member| {
            member.wave == index && member.deferred.is_none() && member.state == State::Ready { soaked: false }
        });
        (!moves.end_soak.is_empty())
            .then(|| (RolloutPhase::Progressing, format!("waiting for {}", self.names(&moves.end_soak))))
    }

    fn pass_gate(&self, progress: &mut Progress) -> bool {
        if !progress.token.is_empty() && progress.token == self.approval {
            progress.approved_waves.push(progress.wave.clone());
        }
        let is_open = progress.approved_waves.contains(&progress.wave);
        if is_open {
            progress.token.clear();
        } else if progress.token.is_empty() {
            progress.token = short_hash(format!("{} {}", self.nonce, progress.wave), 12);
        }
        is_open
    }
}
