//! A service's status, from its children's.

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{
    Cause, ClusterCounts, Edition, ManagedServiceStatus, Problem, REMOVAL_HELD, RolloutPhase, RolloutStatus, Standing,
};

use super::{children::Fleet, guard, rollout::is_deferred, standing};
use crate::{
    addons::CLUSTER_UNREACHABLE,
    context::{PROBLEM_LIMIT, brief_list},
};

/// Fills in the counts, the problems and RemovalHeld, and says what Ready is to be.
pub(super) fn summarize(
    fleet: &Fleet,
    current: &Result<Edition, (Standing, Cause)>,
    status: &mut ManagedServiceStatus,
    now: Timestamp,
) -> (Standing, Cause) {
    let (counts, problems, verdict) = count(fleet, current.as_ref().map_or("", |current| &current.revision.id));
    (status.clusters, status.problems) = (Some(counts), problems);
    let hold = status.held_removal.as_ref().map(|held| Cause::new(REMOVAL_HELD, guard::describe(held)));
    if hold.is_some() || status.conditions.get(REMOVAL_HELD).is_some() {
        let cause = hold.clone().unwrap_or(Cause::new("NothingHeld", ""));
        status.conditions.set(REMOVAL_HELD, hold.is_some().into(), &cause, status.observed_generation, now);
    }
    match (hold, current, &status.rollout) {
        _ if verdict.0 == Standing::Suspended => verdict,
        (Some(hold), ..) => (Standing::Stalled, hold),
        _ if fleet.service.metadata.is_deleting() => verdict,
        (_, Err(unresolved), _) => unresolved.clone(),
        (.., Some(rollout)) if counts.matched > 0 => of_rollout(rollout).unwrap_or(verdict),
        _ => verdict,
    }
}

fn of_rollout(RolloutStatus { progress, .. }: &RolloutStatus) -> Option<(Standing, Cause)> {
    let (standing, reason) = match progress.phase {
        RolloutPhase::Complete => return None,
        RolloutPhase::Progressing => (Standing::Reconciling, "Progressing"),
        RolloutPhase::Soaking => (Standing::Reconciling, "Soaking"),
        RolloutPhase::WaitingForApproval => (Standing::Reconciling, "WaitingForApproval"),
        RolloutPhase::Halted => (Standing::Stalled, "RolloutHalted"),
        RolloutPhase::Reverted => (Standing::Stalled, "RolloutReverted"),
    };
    Some((standing, Cause::new(reason, format!("wave {}: {}", progress.wave, progress.message))))
}

fn count(fleet: &Fleet, revision: &str) -> (ClusterCounts, Vec<Problem>, (Standing, Cause)) {
    let mut counts = ClusterCounts {
        matched: fleet.targets.len() as i32,
        removing: fleet.leftovers.len() as i32,
        ..ClusterCounts::default()
    };
    let (mut failed, mut unreachable, mut awaited) = (Vec::new(), Vec::new(), Vec::new());
    let problem = |cluster: &String, Cause { reason, message }| Problem { cluster: cluster.clone(), reason, message };
    for (cluster, child) in &fleet.targets {
        let name = &cluster.metadata.name;
        let current = child.filter(|child| {
            child.spec.revision.as_ref().is_some_and(|own| own.id == revision)
                && child.spec.bundle == fleet.service.spec.bundle
                && !child.metadata.is_deleting()
        });
        let standing = current.and_then(standing);
        counts.updated += i32::from(standing.is_some());
        match standing {
            Some((Standing::Ready, _)) => counts.ready += 1,
            Some((Standing::Stalled, cause)) if cause.reason == CLUSTER_UNREACHABLE => {
                unreachable.push(problem(name, cause))
            }
            Some((Standing::Stalled, cause)) => failed.push(problem(name, cause)),
            Some((Standing::Suspended, _)) => {
                counts.deferred += 1;
                awaited.push(format!("{name} (suspended)"));
            }
            None if fleet.service.spec.rollout.is_some() && is_deferred(cluster, *child) => {
                match cluster.status.conditions.latest() {
                    Some((Standing::Stalled, cause)) => {
                        unreachable.push(problem(name, Cause::new(CLUSTER_UNREACHABLE, cause.message)))
                    }
                    _ => {
                        counts.deferred += 1;
                        awaited.push(format!("{name} (deferred)"));
                    }
                }
            }
            Some((Standing::Reconciling, _)) | None => awaited.push(name.clone()),
        }
    }
    counts.failed = failed.len() as i32;
    counts.deferred += unreachable.len() as i32;
    let mut problems: Vec<_> = failed.into_iter().chain(unreachable).collect();
    let on_targets = problems.len();
    for child in &fleet.leftovers {
        let stalled = standing(child).filter(|(standing, _)| *standing == Standing::Stalled);
        problems.extend(stalled.map(|(_, cause)| problem(&child.spec.cluster_ref.name, cause)));
    }

    // Leftovers do not count against a service that goes on.
    let deleting = fleet.service.metadata.is_deleting();
    let relevant = if deleting { &problems[..] } else { &problems[..on_targets] };
    let verdict = match relevant {
        _ if fleet.service.spec.suspend && !deleting => {
            (Standing::Suspended, Cause::new("Suspended", "spec.suspend is set"))
        }
        [first, ..] => {
            let clusters = brief_list(relevant.iter().map(|problem| &problem.cluster));
            (Standing::Stalled, Cause::new(&first.reason, format!("{clusters}: {}", first.message)))
        }
        [] if deleting => {
            let clusters = brief_list(fleet.leftovers.iter().map(|child| &child.spec.cluster_ref.name));
            (Standing::Reconciling, Cause::new("Deleting", format!("uninstalling from {clusters}")))
        }
        [] if !awaited.is_empty() => {
            (Standing::Reconciling, Cause::new("Progressing", format!("waiting for {}", brief_list(awaited))))
        }
        [] if counts.matched == 0 => {
            (Standing::Ready, Cause::new("NoClustersMatch", "the selector matches no ManagedCluster of this namespace"))
        }
        [] => (Standing::Ready, Cause::new("Converged", "every matching cluster has its components")),
    };
    problems.truncate(PROBLEM_LIMIT);
    (counts, problems, verdict)
}
