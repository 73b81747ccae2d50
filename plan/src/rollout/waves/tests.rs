//! Random fleets under random events. A model that knows nothing of the implementation checks every move.

use std::{collections::HashSet, time::Duration};

use outfitter_api::{Concurrency, Wave};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;

use super::*;

const UPDATING: State = State::Updating { waiting: false };

fn member(wave: usize, state: State) -> Member<'static> {
    Member { name: "c", wave, state, deferred: None, held: false, recheck: "", failure: "x".into(), ailment: None }
}

fn advance(policy: &Rollout, members: &[Member], last: Option<&Progress>) -> (Progress, Moves) {
    let (last_good, now) = (LastGood::Usable, Timestamp::UNIX_EPOCH);
    Observed { policy, members, last_good, removal_held: false, approval: "", reconcile_at: "", nonce: "42", now }
        .advance(last)
}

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
        max_concurrent: Some(Concurrency::Count(random.random_range(1..5))),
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
            self.approved.insert(progress.wave.parse().unwrap_or(3));
        }
    }

    fn edit(&mut self) {
        for member in self.members.iter_mut().filter(|member| member.state != State::Missing) {
            member.state = State::Behind { busy: [UPDATING, State::Behind { busy: true }].contains(&member.state) };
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
            State::Updating { .. } | State::Failed => outcome,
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
            members.iter().filter(|member| member.deferred.is_none() && test(member)).count()
        };
        let in_flight = |members: &[Member]| {
            count(members, |member| matches!(member.state, UPDATING | State::Behind { busy: true }))
        };
        let (before, failing) =
            (in_flight(&self.members), count(&self.members, |member| member.state == State::Failed));
        let is_rolling = last_good != LastGood::Current;
        let mut joined = 0;
        for index in moves.start {
            let member = self.members[index].clone();
            joined += usize::from(!is_rolling && member.state == State::Missing && member.deferred.is_none());
            assert!(
                member.deferred.is_none() || (!is_rolling && member.state == State::Missing),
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
            self.members[index].state = UPDATING;
        }
        assert!(
            in_flight(&self.members) - joined <= before.max(policy.max_concurrent.as_ref().unwrap().of(0).unwrap()),
            "too many at once"
        );
        moves.end_soak.iter().for_each(|index| self.members[*index].state = State::Ready { soaked: true });
        moves.recheck.iter().for_each(|index| self.members[*index].recheck = progress.recheck.clone().leak());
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
        let member = |wave| member(wave, State::Missing);
        model.members = (0..random.random_range(1..12)).map(|_| member(random.random_range(0..4))).collect();
        for _ in 0..300 {
            let index = random.random_range(0..model.members.len());
            match random.random_range(0..100) {
                0 => model.edit(),
                1..4 => model.members[index].deferred = model.members[index].deferred.xor(Some(Deferral::Unreachable)),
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
        model.members.iter_mut().for_each(|member| member.deferred = None);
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

fn policy_of(value: serde_json::Value) -> Rollout {
    serde_json::from_value(value).unwrap()
}

#[test]
fn a_revert_and_a_new_edit_keep_to_max_concurrent() {
    let policy = policy_of(json!({"maxConcurrent": 2, "onFailure": "Revert"}));
    assert_eq!(
        advance(&policy, &[State::Behind { busy: true }; 4].map(|state| member(0, state)), None).1.start,
        [0, 1]
    );
    let ready = State::Ready { soaked: false };
    let members = [State::Failed, ready, ready, ready].map(|state| member(0, state));
    assert_eq!(advance(&policy, &members, Some(&advance(&policy, &members, None).0)).1.revert_later, [2, 3]);
}

#[test]
fn without_max_concurrent_three_clusters_have_a_revision_until_one_has_proved_it() {
    let unreachable = |state| Member { deferred: Some(Deferral::Unreachable), ..member(0, state) };
    for (first, limit, expected) in [
        (member(0, State::Missing), json!(null), 3),
        (member(0, State::Missing), json!("100%"), 6),
        (member(0, UPDATING), json!(null), 2),
        (member(0, State::Failed), json!(null), 2),
        (member(0, State::Updating { waiting: true }), json!(null), 3),
        (member(0, State::Updating { waiting: true }), json!(3), 2),
        (unreachable(State::Behind { busy: false }), json!(null), 3),
        (unreachable(UPDATING), json!(null), 2),
        (member(0, State::Ready { soaked: false }), json!(null), 5),
    ] {
        let members = [vec![first.clone()], vec![member(0, State::Missing); 5]].concat();
        let (_, moves) = advance(&policy_of(json!({"maxConcurrent": limit, "maxFailures": 9})), &members, None);
        assert_eq!(moves.start.len(), expected, "{first:?} {limit}");
    }
}

#[test]
fn the_gate_of_an_empty_wave_stands_before_the_next() {
    let waves = json!([{"name": "a", "selector": {}}, {"name": "b", "selector": {}, "manual": true}]);
    let (progress, moves) = advance(&policy_of(json!({"waves": waves})), &[member(2, State::Missing)], None);
    assert_eq!(
        (progress.phase, progress.wave.as_str(), moves),
        (RolloutPhase::WaitingForApproval, "rest", Moves::default())
    );
}

#[test]
fn a_wave_starts_only_once_the_earlier_ones_have_proved_their_health_anew() {
    let policy = policy_of(json!({"waves": [{"name": "canary", "selector": {}}]}));
    let (canary, next) = (member(0, State::Ready { soaked: false }), member(1, State::Missing));
    let (due, moves) = advance(&policy, &[canary.clone(), next.clone()], None);
    assert_eq!(moves, Moves { recheck: vec![0], ..Moves::default() });
    let checked = Member { recheck: &due.recheck, ..canary };
    for (canary, phase, start) in [
        (Member { state: UPDATING, ..checked.clone() }, RolloutPhase::Progressing, vec![]),
        (Member { state: State::Failed, ..checked.clone() }, RolloutPhase::Halted, vec![]),
        (Member { deferred: Some(Deferral::Unreachable), ..checked.clone() }, RolloutPhase::Halted, vec![]),
        (Member { deferred: Some(Deferral::Suspended), ..checked.clone() }, RolloutPhase::Progressing, vec![1]),
        (checked, RolloutPhase::Progressing, vec![1]),
    ] {
        let (progress, moves) = advance(&policy, &[canary.clone(), next.clone()], Some(&due));
        assert_eq!((progress.phase, moves.start), (phase, start), "{canary:?}");
    }
}

#[test]
fn a_cluster_that_stops_answering_within_its_soak_has_failed() {
    let lost = Member { deferred: Some(Deferral::Unreachable), ..member(0, State::Ready { soaked: false }) };
    for (soak, expected) in [("1h", RolloutPhase::Halted), ("0s", RolloutPhase::Complete)] {
        let policy = policy_of(json!({"waves": [{"name": "canary", "selector": {}, "soak": soak}]}));
        assert_eq!(advance(&policy, std::slice::from_ref(&lost), None).0.phase, expected);
    }
}

#[test]
fn tokens_are_as_released() {
    let policy = policy_of(json!({"waves": [{"name": "canary", "selector": {}, "manual": true}]}));
    assert_eq!(advance(&policy, &[member(0, State::Missing)], None).0.token, "fa8f86387e51");
    let reverted = Progress { phase: RolloutPhase::Reverted, attempt: "ed5eb9a3".into(), ..Progress::default() };
    assert!(stays_reverted(&reverted, "now") && !stays_reverted(&reverted, "later"));
}
