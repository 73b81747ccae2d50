//! A rollout's next moves, from how each cluster stands. Time comes in as an argument.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{LAST_WAVE, Progress, Rollout, RolloutFailurePolicy, RolloutPhase, Wave, brief_list};

use crate::short_hash;

const FAILURES_KEPT: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// It has no ClusterAddon.
    Missing,
    /// It has another revision, which it may be busy applying.
    Behind {
        busy: bool,
    },
    Updating,
    Ready {
        soaked: bool,
    },
    Failed,
}

#[derive(Debug, Clone)]
pub(super) struct Member<'a> {
    pub(super) name: &'a str,
    /// One past the last wave for the rest.
    pub(super) wave: usize,
    pub(super) state: State,
    /// Unreachable or suspended.
    pub(super) deferred: bool,
    /// The revision would remove something from it, and that is held.
    pub(super) held: bool,
    /// Why it is failing.
    pub(super) failure: String,
}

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
    pub(super) check_again: Vec<usize>,
    pub(super) revert_later: Vec<usize>,
}

pub(super) fn wave_of(policy: &Rollout, labels: &BTreeMap<String, String>) -> usize {
    policy.waves.iter().position(|wave| wave.selector.matches(labels)).unwrap_or(policy.waves.len())
}

/// Whether a reverted rollout is to stay so.
pub fn stays_reverted(progress: &Progress, reconcile_at: &str) -> bool {
    progress.phase == RolloutPhase::Reverted && progress.attempt == short_hash(reconcile_at, 8)
}

impl Member<'_> {
    fn has_begun(&self) -> bool {
        !matches!(self.state, State::Missing | State::Behind { .. })
    }

    fn takes_a_slot(&self) -> bool {
        !self.deferred && matches!(self.state, State::Updating | State::Behind { busy: true })
    }

    fn is_ready(&self) -> bool {
        matches!(self.state, State::Ready { .. })
    }
}

impl Observed<'_> {
    /// `last` is the progress of the same revision. What is returned must be stored before the moves are made.
    pub(super) fn advance(&self, last: Option<&Progress>) -> (Progress, Moves) {
        if self.last_good == LastGood::Current {
            // A cluster that joins now has nothing to lose, and waits for no slot.
            let (mut start, behind): (Vec<_>, Vec<_>) =
                (0..self.members.len()).partition(|index| self.members[*index].state == State::Missing);
            start.extend(self.startable(behind));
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
        let mut moves = Moves::default();
        for index in 0..=self.policy.waves.len() {
            let wave = self.policy.waves.get(index);
            let name = wave.map_or(LAST_WAVE, |wave| &wave.name);
            if progress.passed_waves.iter().any(|passed| passed == name)
                || self.members.iter().all(|member| member.wave != index)
            {
                continue;
            }
            if progress.wave != name {
                (progress.wave, progress.token, progress.soaking_since) = (name.into(), String::new(), None);
            }
            if self.stop(&mut progress) || !self.run_wave(index, wave, &mut progress, &mut moves) {
                return (progress, moves);
            }
            progress.passed_waves.extend(wave.map(|wave| wave.name.clone()));
        }
        let unproven = match self.members.iter().any(Member::is_ready) {
            _ if self.stop(&mut progress) => return (progress, moves),
            _ if self.removal_held => "waiting for a held removal",
            false => "waiting for one cluster to be Ready",
            true => return (Progress { phase: RolloutPhase::Complete, ..Progress::default() }, moves),
        };
        moves.start = self.startable((0..self.members.len()).collect());
        (Progress { phase: RolloutPhase::Progressing, message: unproven.into(), ..progress }, moves)
    }

    /// Those of `candidates` for which there is room, earlier waves first.
    fn startable(&self, mut candidates: Vec<usize>) -> Vec<usize> {
        let count = |test: fn(&Member) -> bool| {
            self.members.iter().filter(|member| member.takes_a_slot() && test(member)).count()
        };
        let (limit, mut busy, mut updating) = (self.limit(), count(|_| true), count(|member| member.has_begun()));
        candidates.sort_by_key(|index| self.members[*index].wave);
        candidates.retain(|index| {
            let member = &self.members[*index];
            // One that is busy with an earlier revision has its slot already.
            let has_room = updating < limit && (member.takes_a_slot() || busy < limit);
            let starts = has_room && !(member.has_begun() || member.deferred || member.held);
            updating += usize::from(starts);
            busy += usize::from(starts && !member.takes_a_slot());
            starts
        });
        candidates
    }

    fn limit(&self) -> usize {
        self.policy.max_concurrent.of(self.members.len()).unwrap_or(1)
    }

    /// A revert takes the clusters in trouble back at once, and those that are Ready as there is room.
    fn reverting(&self) -> Moves {
        let is_changing =
            |member: &&Member| member.takes_a_slot() || (member.state == State::Failed && !member.deferred);
        let free = self.limit().saturating_sub(self.members.iter().filter(is_changing).count());
        let ready =
            (0..self.members.len()).filter(|index| self.members[*index].is_ready() && !self.members[*index].deferred);
        Moves { revert_later: ready.skip(free).collect(), ..Moves::default() }
    }

    /// Halts or reverts if too many clusters fail.
    fn stop(&self, progress: &mut Progress) -> bool {
        let failed: Vec<_> =
            self.members.iter().filter(|member| member.state == State::Failed && !member.deferred).collect();
        progress.failed = failed.iter().take(FAILURES_KEPT).map(|member| member.name.into()).collect();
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
        let clusters = brief_list(failed.iter().map(|member| member.name));
        progress.message = format!("{note}failed on {clusters}: {}", failed[0].failure);
        progress.attempt =
            if phase == RolloutPhase::Reverted { short_hash(self.reconcile_at, 8) } else { String::new() };
        (progress.phase, progress.soaking_since, progress.token) = (phase, None, String::new());
        true
    }

    /// True when the wave is over. Clusters of earlier waves that have joined or come back go along with it.
    fn run_wave(&self, index: usize, wave: Option<&Wave>, progress: &mut Progress, moves: &mut Moves) -> bool {
        let among = |test: &dyn Fn(&Member) -> bool| -> Vec<_> {
            (0..self.members.len()).filter(|index| test(&self.members[*index])).collect()
        };
        let names = |indexes: &[usize]| brief_list(indexes.iter().map(|index| self.members[*index].name));
        let is_gated = wave.is_some_and(|wave| wave.manual)
            && !among(&|member| member.wave == index && !member.has_begun()).is_empty();
        let is_shut = is_gated && !self.pass_gate(progress);
        moves.start = self.startable(among(&|member| member.wave < index || (member.wave == index && !is_shut)));
        let awaited = among(&|member| {
            member.wave <= index && !member.deferred && !member.is_ready() && member.state != State::Failed
        });
        let is_last = self.members.iter().all(|member| member.wave <= index);
        let (phase, message) = if is_shut {
            (RolloutPhase::WaitingForApproval, "waiting for approval".into())
        } else if awaited.iter().any(|index| self.members[*index].held) {
            (RolloutPhase::Progressing, "waiting for a held removal".into())
        } else if !awaited.is_empty() {
            (RolloutPhase::Progressing, format!("waiting for {}", names(&awaited)))
        } else if among(&|member| member.is_ready() && (member.wave == index || is_last)).is_empty() {
            (
                RolloutPhase::Progressing,
                format!("waiting for one success among {}", names(&among(&|member| member.wave == index))),
            )
        } else if let Some(soak) = wave.map(|wave| wave.soak.span()).filter(|soak| !soak.is_zero()) {
            let since = progress.soaking_since.as_deref().and_then(|since| since.parse().ok()).unwrap_or(self.now);
            progress.soaking_since = Some(since.to_string());
            let end = since.saturating_add(soak).unwrap_or(Timestamp::MAX);
            let unchecked = among(&|member| {
                member.wave == index && !member.deferred && member.state == State::Ready { soaked: false }
            });
            if self.now < end {
                (RolloutPhase::Soaking, format!("soaking until {end:.0}"))
            } else if unchecked.is_empty() {
                return true;
            } else {
                let message = format!("waiting for {}", names(&unchecked));
                moves.check_again = unchecked;
                (RolloutPhase::Progressing, message)
            }
        } else {
            return true;
        };
        (progress.phase, progress.message) = (phase, message);
        false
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
