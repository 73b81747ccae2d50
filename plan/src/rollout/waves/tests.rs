//! Random fleets under random events. A model that knows nothing of the implementation checks every move.

use std::{collections::HashSet, time::Duration};

use outfitter_api::Concurrency;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;

#[derive(Default)]
struct Model {
    members: Vec<Member<'static>>,
    progress: Option<Progress>,
    last_good: Option<LastGood>,
    approval: String,
    approved: HashSet<usize>,
    /// For each wave, when one of its clusters was first Ready.
    first_success: BTreeMap<usize, u64>,
    seconds: u64,
    ticks: u64,
}

fn policy(random: &mut StdRng) -> Rollout {
    let wave = |index| Wave {
        name: format!("{index}"),
        selector: Default::default(),
        soak: outfitter_api::Duration(["0s", "30s"][random.random_range(0..2)].into()),
        manual: random.random_ratio(1, 3),
    };
    Rollout {
        waves: (0..3).map(wave).collect(),
        max_concurrent: Concurrency::Count(random.random_range(1..5)),
        max_failures: random.random_range(0..3),
        on_failure: [RolloutFailurePolicy::Halt, RolloutFailurePolicy::Revert][random.random_range(0..2)],
    }
}

impl Model {
    fn phase(&self) -> Option<RolloutPhase> {
        self.progress.as_ref().map(|progress| progress.phase)
    }

    fn approve(&mut self) {
        if let Some(progress) = self.progress.as_ref().filter(|progress| !progress.token.is_empty()) {
            self.approval = progress.token.clone();
            self.approved.insert(progress.wave.parse().unwrap());
        }
    }

    fn edit(&mut self) {
        for member in self.members.iter_mut().filter(|member| member.state != State::Missing) {
            member.state = State::Behind { busy: member.takes_a_slot() };
        }
        let last_good = self.last_good.map(|_| LastGood::Usable);
        *self = Self {
            members: std::mem::take(&mut self.members),
            approval: self.approval.clone(),
            last_good,
            seconds: self.seconds,
            ticks: self.ticks,
            ..Self::default()
        };
    }

    fn finish(&mut self, index: usize, outcome: State) {
        let member = &mut self.members[index];
        member.state = match member.state {
            State::Updating | State::Failed => outcome,
            State::Behind { .. } => State::Behind { busy: false },
            other => other,
        };
        if member.is_ready() {
            self.first_success.entry(member.wave).or_insert(self.seconds);
        }
    }

    fn write(&mut self, policy: &Rollout) {
        self.ticks += 1;
        let now = Timestamp::UNIX_EPOCH + Duration::from_secs(self.seconds);
        let (last_good, nonce) = (self.last_good.unwrap_or(LastGood::None), self.ticks.to_string());
        let observed = Observed {
            policy,
            members: &self.members,
            last_good,
            removal_held: false,
            approval: &self.approval,
            reconcile_at: "",
            nonce: &nonce,
            now,
        };
        let (progress, moves) = observed.advance(self.progress.as_ref());
        let count = |members: &[Member], test: fn(&Member) -> bool| {
            members.iter().filter(|member| !member.deferred && test(member)).count()
        };
        let in_flight = |members: &[Member]| {
            count(members, |member| matches!(member.state, State::Updating | State::Behind { busy: true }))
        };
        let (before, failing) =
            (in_flight(&self.members), count(&self.members, |member| member.state == State::Failed));
        let is_rolling = last_good != LastGood::Current;
        let mut joined = 0;
        for index in moves.start {
            let member = self.members[index].clone();
            joined += usize::from(!is_rolling && member.state == State::Missing && !member.deferred);
            assert!(
                !member.deferred || (!is_rolling && member.state == State::Missing),
                "a deferred cluster was started"
            );
            if is_rolling {
                assert!(
                    failing <= policy.max_failures as usize && self.phase() != Some(RolloutPhase::Reverted),
                    "it went on after failures"
                );
                assert!(
                    policy
                        .waves
                        .get(member.wave)
                        .is_none_or(|wave| !wave.manual || self.approved.contains(&member.wave)),
                    "a gate was skipped"
                );
                for (earlier, wave) in policy.waves.iter().enumerate().take(member.wave) {
                    let soaked = self
                        .first_success
                        .get(&earlier)
                        .is_some_and(|since| self.seconds >= since + wave.soak.span().as_secs());
                    assert!(
                        soaked || self.members.iter().all(|other| other.wave != earlier),
                        "wave {earlier} was skipped"
                    );
                }
            }
            self.members[index].state = State::Updating;
        }
        assert!(
            in_flight(&self.members) - joined <= before.max(policy.max_concurrent.of(0).unwrap()),
            "too many at once"
        );
        moves.check_again.iter().for_each(|index| self.members[*index].state = State::Ready { soaked: true });
        assert!(
            progress.phase == RolloutPhase::Complete || !progress.message.is_empty(),
            "it does not say what it waits for"
        );
        if progress.phase == RolloutPhase::Complete {
            assert!(
                !is_rolling || (failing <= policy.max_failures as usize && !self.first_success.is_empty()),
                "a bad revision became the good one"
            );
            self.last_good = Some(LastGood::Current);
        }
        self.progress = Some(progress);
    }
}

#[test]
fn no_order_of_events_breaks_a_limit_and_a_calm_fleet_finishes() {
    let mut phases = Vec::new();
    for seed in 0..1000 {
        let mut random = StdRng::seed_from_u64(seed);
        let (policy, mut model) = (policy(&mut random), Model::default());
        let member =
            |wave| Member { name: "c", wave, state: State::Missing, deferred: false, held: false, failure: "x".into() };
        model.members = (0..random.random_range(1..12)).map(|_| member(random.random_range(0..4))).collect();
        for _ in 0..300 {
            let index = random.random_range(0..model.members.len());
            match random.random_range(0..100) {
                0 => model.edit(),
                1..4 => model.members[index].deferred ^= true,
                4..6 => model.members.push(member(model.members[index].wave)),
                6..10 => model.finish(index, State::Failed),
                10..20 => model.approve(),
                20..30 => model.seconds += 10,
                30..70 => model.finish(index, State::Ready { soaked: false }),
                _ => model.write(&policy),
            }
            phases.extend(model.phase().filter(|phase| !phases.contains(phase)));
        }
        model.edit();
        model.members.iter_mut().for_each(|member| member.deferred = false);
        for _ in 0..100 {
            model.write(&policy);
            model.approve();
            model.seconds += 10;
            (0..model.members.len()).for_each(|index| model.finish(index, State::Ready { soaked: false }));
        }
        assert!(
            model.phase() == Some(RolloutPhase::Complete) && model.members.iter().all(Member::is_ready),
            "seed {seed} does not finish"
        );
    }
    assert_eq!(phases.len(), 6, "some phase was never reached: {phases:?}");
}

#[test]
fn a_revert_and_a_new_edit_keep_to_max_concurrent() {
    let policy = Rollout {
        max_concurrent: Concurrency::Count(2),
        on_failure: RolloutFailurePolicy::Revert,
        ..Rollout::default()
    };
    let advance = |states: &[State], last: Option<&Progress>| {
        let member = |state: &State| Member {
            name: "c",
            wave: 0,
            state: *state,
            deferred: false,
            held: false,
            failure: String::new(),
        };
        let members: Vec<_> = states.iter().map(member).collect();
        Observed {
            policy: &policy,
            members: &members,
            last_good: LastGood::Usable,
            removal_held: false,
            approval: "",
            reconcile_at: "",
            nonce: "",
            now: Timestamp::UNIX_EPOCH,
        }
        .advance(last)
    };
    assert_eq!(advance(&[State::Behind { busy: true }; 4], None).1.start, [0, 1]);
    let ready = State::Ready { soaked: false };
    let states = [State::Failed, ready, ready, ready];
    assert_eq!(advance(&states, Some(&advance(&states, None).0)).1.revert_later, [2, 3]);
}

#[test]
fn tokens_are_as_released() {
    let policy = serde_json::json!({"waves": [{"name": "canary", "selector": {}, "manual": true}]});
    let member =
        Member { name: "c", wave: 0, state: State::Missing, deferred: false, held: false, failure: String::new() };
    let observed = Observed {
        policy: &serde_json::from_value(policy).unwrap(),
        members: &[member],
        last_good: LastGood::None,
        removal_held: false,
        approval: "",
        reconcile_at: "",
        nonce: "42",
        now: Timestamp::UNIX_EPOCH,
    };
    assert_eq!(observed.advance(None).0.token, "fa8f86387e51");
    let reverted = Progress { phase: RolloutPhase::Reverted, attempt: "ed5eb9a3".into(), ..Progress::default() };
    assert!(stays_reverted(&reverted, "now") && !stays_reverted(&reverted, "later"));
}
