//! From a service's fleet to its status and the writes that are due. It is pure.

use std::{collections::HashSet, time::Duration};

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{
    Cause, ClusterAddon, KnownChart, ManagedService, ManagedServiceStatus, Readiness, RevisionContent, RolloutPhase,
    RolloutStatus, ServiceRevision,
};
use outfitter_plan::{
    fleet::{ChildWrite, Fleet},
    guard::{self, Assessment, Removals},
    history::History,
    restore::Restorable,
    rollout::{self, Planner},
};

use super::{events, revision::Current, summary::summarize};

pub(super) struct Observed<'a> {
    pub(super) fleet: &'a Fleet<'a>,
    pub(super) history: &'a History<'a>,
    /// The pinned revision, or else the spec's.
    pub(super) current: &'a Current,
    /// Why a source cannot be asked for anything newer.
    pub(super) outage: Option<Cause>,
    pub(super) charts: Vec<KnownChart>,
    pub(super) removals: Removals<'a>,
    pub(super) rollout: RolloutFacts<'a>,
}

/// What only a service with a rollout needs.
#[derive(Default)]
pub(super) struct RolloutFacts<'a> {
    /// The children that someone else has edited.
    pub(super) edited: HashSet<&'a str>,
    pub(super) last_good: Option<RevisionContent>,
    /// The values that it pinned can still be had.
    pub(super) is_last_good_usable: bool,
}

impl RolloutFacts<'_> {
    /// `current`, unless that has been reverted.
    pub(super) fn in_force<'c>(
        &'c self,
        service: &ManagedService,
        current: &'c RevisionContent,
    ) -> &'c RevisionContent {
        self.last_good.as_ref().filter(|_| rollout::is_reverted(service, current)).unwrap_or(current)
    }
}

pub(super) struct Plan<'a> {
    pub(super) status: ManagedServiceStatus,
    pub(super) readiness: (Readiness, Cause),
    /// What the guard has let go, or how far the rollout has come, has changed. That must outlast a restart.
    pub(super) must_record_first: bool,
    pub(super) writes: Vec<Write<'a>>,
    /// Until a soak ends, or a window opens.
    pub(super) wake_after: Option<Duration>,
    /// To be sent once the status is stored.
    pub(super) events: Vec<Cause>,
    /// Records with a new status, and those that are to go.
    pub(super) outcomes: Vec<ServiceRevision>,
    pub(super) surplus: Vec<&'a ServiceRevision>,
}

pub(super) enum Write<'a> {
    /// A new value for a child's annotation `cleared-removals`.
    Clearance(&'a ClusterAddon, String),
    Child(Box<ChildWrite>),
}

impl<'a> Observed<'a> {
    pub(super) fn decide(self, now: Timestamp) -> Plan<'a> {
        let Self { fleet, history, current, outage, charts, removals, rollout: facts } = self;
        let service = fleet.service;
        let mut status =
            ManagedServiceStatus { observed_generation: service.metadata.generation, charts, ..service.status.clone() };
        let (mut writes, mut children) = (Vec::new(), Vec::new());
        let content = current.as_ref().ok().filter(|_| !service.metadata.is_deleting());
        status.restored = service.restored().cloned();
        if fleet.may_act() && status.restored.is_some() {
            let content = content.map(|current| facts.in_force(service, current));
            children.extend(content.iter().flat_map(|content| rollout::after_restore(fleet, content)));
            let is_as_restored =
                children.is_empty() && fleet.leftovers.is_empty() && !fleet.children().any(ClusterAddon::is_paused);
            status.restored.take_if(|_| content.is_some() && is_as_restored);
        } else if fleet.may_act() {
            let Assessment { held, recent, mut approved_prunes, uncleared, clearances } =
                guard::assess(fleet, &removals, now);
            if let Some(current) = content {
                let planner = Planner {
                    fleet,
                    current,
                    uncleared: &uncleared,
                    is_removal_held: held.is_some(),
                    edited: &facts.edited,
                    now,
                };
                status.revision = history.active().or(status.revision);
                (status.rollout, children) = match rollout::policy(service, history.skips_gates()) {
                    Some(policy) => {
                        let (progress, writes) =
                            planner.in_waves(&policy, facts.last_good.as_ref(), facts.is_last_good_usable);
                        let good = if progress.phase == RolloutPhase::Complete {
                            Some(current)
                        } else {
                            facts.last_good.as_ref()
                        };
                        let last_good = good.map(|good| history.reference(&good.revision.id));
                        (Some(RolloutStatus { revision: current.revision.clone(), progress, last_good }), writes)
                    }
                    None => (None, planner.slow_start()),
                };
                approved_prunes.retain(|approved| {
                    approved.revision == current.revision.id && rollout::is_under_way(fleet, &approved.revision)
                });
            }
            children.extend(fleet.deletions(&uncleared));
            (status.held_removal, status.recent_removals, status.approved_prunes) = (held, recent, approved_prunes);
            writes.extend(clearances.into_iter().map(|(child, value)| Write::Clearance(child, value)));
        }
        // The children's writes were chosen without any new clearances, and follow those in the next pass.
        if writes.is_empty() {
            writes.extend(children.into_iter().map(|write| Write::Child(write.into())));
        }
        status.conditions.report_charts(&status.charts, status.observed_generation, now);
        let (readiness, opening) = summarize((fleet, history), current, &mut status, now);
        let readiness = match (readiness, outage) {
            ((Readiness::Ready, _), Some(cause)) => (Readiness::Stalled, cause),
            (readiness, _) => readiness,
        };
        let must_record_first = checkpoint(&status) != checkpoint(&service.status);
        let (outcomes, surplus) = match content.is_some() && fleet.may_act() && status.restored.is_none() {
            true => (history.outcomes(fleet, &status, now), history.surplus(fleet, &status)),
            false => Default::default(),
        };
        let until_opening = opening.map(|opening| opening.duration_since(now).unsigned_abs());
        Plan {
            wake_after: soak_left(service, &status, now).into_iter().chain(until_opening).min(),
            events: events::between(fleet, history, &status),
            status,
            readiness,
            must_record_first,
            writes,
            outcomes,
            surplus,
        }
    }
}

/// All of a status that steers the next pass.
fn checkpoint(status: &ManagedServiceStatus) -> impl PartialEq {
    let mut rollout = status.rollout.clone();
    rollout.iter_mut().for_each(|rollout| rollout.progress.message.clear());
    (
        rollout,
        &status.revision,
        &status.held_removal,
        &status.recent_removals,
        &status.approved_prunes,
        &status.restored,
    )
}

fn soak_left(service: &ManagedService, status: &ManagedServiceStatus, now: Timestamp) -> Option<Duration> {
    let progress =
        Some(&status.rollout.as_ref()?.progress).filter(|progress| progress.phase == RolloutPhase::Soaking)?;
    let wave = service.spec.rollout.as_ref()?.waves.iter().find(|wave| wave.name == progress.wave)?;
    let soaked = now.duration_since(progress.soaking_since.as_ref()?.parse().ok()?).unsigned_abs();
    Some(wave.soak.span().saturating_sub(soaked))
}

#[cfg(test)]
mod tests {
    use outfitter_api::{CLEARED_REMOVALS, ManagedCluster, Reason};
    use outfitter_plan::{Installation, revision::with_pins};
    use serde_json::{Value, from_value, json};

    use super::*;

    /// The service selects `new`, and no longer the two clusters on which it has a release.
    fn plan(spec: &Value, is_cleared: bool, is_resolved: bool) -> String {
        let selector = json!({"matchLabels": {"env": "prod"}});
        let mut service =
            json!({"metadata": {"name": "s", "uid": "u", "generation": 0}, "spec": {"clusterSelector": selector}});
        outfitter_plan::merge(&mut service["spec"], spec.clone());
        let service: ManagedService = from_value(service).unwrap();
        let cluster = |(name, env)| json!({"metadata": {"name": name, "labels": {"env": env}}, "spec": {}});
        let clusters: Vec<ManagedCluster> =
            from_value([("a", "dev"), ("b", "dev"), ("new", "prod")].map(cluster).into()).unwrap();
        let children = ["a", "b"].map(|cluster| {
            let entry = json!({"component": "r", "placement": "Cluster", "timeout": "1m", "release": {"name": "r", "namespace": "n"}});
            let metadata = json!({"name": service.child_name(cluster), "ownerReferences": [service.as_owner(true)]});
            let child = json!({"metadata": metadata, "spec": {"clusterRef": {"name": cluster}}, "status": {"inventory": [entry]}});
            let mut child: ClusterAddon = from_value(child).unwrap();
            let token = guard::token_of(&child.status.inventory[0]);
            child.metadata.annotations.extend(is_cleared.then(|| (CLEARED_REMOVALS.into(), token)));
            child
        });
        let current = match is_resolved {
            true => Ok(with_pins(&Installation("i".into()), &service, Default::default())),
            false => Err((Readiness::Stalled, Cause::new(Reason::ChartNotFound, ""))),
        };
        let fleet = Fleet::new(&service, &clusters, &children);
        let removals = guard::removals(&fleet, &service.spec.bundle);
        let history = History::new(&service, Vec::new());
        let observed = Observed {
            fleet: &fleet,
            history: &history,
            outage: None,
            charts: Vec::new(),
            current: &current,
            removals,
            rollout: RolloutFacts::default(),
        };
        let plan = observed.decide(Timestamp::UNIX_EPOCH);
        let writes = plan.writes.into_iter().map(|write| match write {
            Write::Clearance(child, _) => format!("clear {}", child.metadata.name),
            Write::Child(write) => match *write {
                ChildWrite::Create(child) | ChildWrite::Update(child) => format!("write {}", child.metadata.name),
                ChildWrite::Delete(child) => format!("delete {}", child.metadata.name),
            },
        });
        let steps = plan.must_record_first.then(|| "record".into()).into_iter().chain(writes);
        format!("{}: {}", plan.readiness.1.reason, Vec::from_iter(steps).join(", "))
    }

    #[test]
    fn a_removal_is_cleared_before_its_child_goes_and_what_steers_the_next_pass_is_stored_first() {
        for (spec, is_cleared, is_resolved, expected) in [
            (json!({"removalLimit": 2}), false, true, "Progressing: record, clear s.a, clear s.b"),
            (json!({"removalLimit": 2}), true, true, "Progressing: write s.new, delete s.a, delete s.b"),
            (json!({"removalLimit": 1}), false, true, "RemovalHeld: record, write s.new"),
            (json!({"removalLimit": 2}), true, false, "ChartNotFound: delete s.a, delete s.b"),
            (json!({"suspend": true}), true, true, "Suspended: "),
            (json!({"rollout": {}}), true, true, "Progressing: record, delete s.a, delete s.b"),
        ] {
            assert_eq!(plan(&spec, is_cleared, is_resolved), expected, "{spec} {is_cleared} {is_resolved}");
        }
    }
}
