//! How many clusters may be changing at once.

use outfitter_api::Concurrency;

use super::member::{Member, State};

/// Without `maxConcurrent`, how many clusters get a revision that none has proved.
const SLOW_START: usize = 3;

pub(super) struct Slots<'a> {
    members: &'a [Member<'a>],
    limit: usize,
    is_slow_start: bool,
    /// The revision is the last good one, so a cluster that comes back to it needs no slot.
    is_good: bool,
}

impl<'a> Slots<'a> {
    pub(super) fn new(members: &'a [Member<'a>], max_concurrent: Option<&Concurrency>, is_good: bool) -> Self {
        let is_slow_start = max_concurrent.is_none() && !members.iter().any(Member::is_ready);
        let limit = match max_concurrent {
            Some(limit) => limit.of(members.len()).unwrap_or(1),
            None if is_slow_start => SLOW_START,
            None => usize::MAX,
        };
        Self { members, limit, is_slow_start, is_good }
    }

    pub(super) fn is_slow_start(&self) -> bool {
        self.is_slow_start
    }

    fn is_taken_by(&self, member: &Member) -> bool {
        match member.state {
            _ if member.deferred.is_some() => member.is_stranded() && !self.is_good,
            State::Updating { waiting } => !(waiting && self.is_slow_start),
            State::Behind { busy } => busy,
            State::Failed => self.is_slow_start,
            State::Missing | State::Ready { .. } => false,
        }
    }

    fn taken(&self, by: impl Fn(&Member) -> bool) -> usize {
        self.members.iter().filter(|member| self.is_taken_by(member) && by(member)).count()
    }

    /// Those of `candidates` for which there is room, earlier waves first.
    pub(super) fn fill(&self, mut candidates: Vec<usize>) -> Vec<usize> {
        let (mut busy, mut updating) = (self.taken(|_| true), self.taken(|member| member.has_begun()));
        candidates.sort_by_key(|index| self.members[*index].wave);
        candidates.retain(|index| {
            let member = &self.members[*index];
            // One that is busy with an earlier revision has its slot already.
            let has_room = updating < self.limit && (self.is_taken_by(member) || busy < self.limit);
            let starts = has_room && !(member.has_begun() || member.deferred.is_some() || member.held);
            updating += usize::from(starts);
            busy += usize::from(starts && !self.is_taken_by(member));
            starts
        });
        candidates
    }

    /// The deferred clusters that may have the slots which no other wants. Their components on the hub need no answer.
    pub(super) fn spare(&self) -> Vec<usize> {
        let wanted = self
            .members
            .iter()
            .filter(|member| member.deferred.is_none() && (self.is_taken_by(member) || !member.has_begun()));
        let mut deferred =
            Vec::from_iter((0..self.members.len()).filter(|index| self.members[*index].deferred.is_some()));
        deferred.sort_by_key(|index| !self.members[*index].has_begun());
        deferred.truncate(self.limit.saturating_sub(wanted.count()));
        deferred
    }

    /// How many more a revert may take back, beside those that are changing or failing.
    pub(super) fn free_for_revert(&self) -> usize {
        let is_changing =
            |member: &&Member| member.deferred.is_none() && (self.is_taken_by(member) || member.is_failing());
        self.limit.saturating_sub(self.members.iter().filter(is_changing).count())
    }
}
