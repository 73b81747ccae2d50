//! A service's status, from its children's.

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{
    Cause, ClusterAddon, ClusterCounts, ManagedCluster, ManagedServiceStatus, Problem, REMOVAL_HELD, Readiness, Reason,
    RolloutPhase, RolloutStatus, brief_list, shorten,
};
use outfitter_plan::{fleet::Fleet, guard, rollout::is_deferred};

use super::revision::Current;
use crate::store::PROBLEM_LIMIT;

/// Fills in the counts, the problems and RemovalHeld, and says what Ready is to be.
pub(super) fn summarize(
    fleet: &Fleet,
    current: &Current,
    status: &mut ManagedServiceStatus,
    now: Timestamp,
) -> (Readiness, Cause) {
    let (counts, problems, of_clusters) = count(fleet, current.as_ref().map_or("", |current| &current.revision.id));
    (status.clusters, status.problems) = (Some(counts), problems);
    let metadata = &fleet.service.metadata;
    let hold = status
        .held_removal
        .as_ref()
        .map(|held| Cause::new(Reason::RemovalHeld, guard::describe(held, &metadata.name, metadata)));
    if hold.is_some() || status.conditions.get(REMOVAL_HELD).is_some() {
        let cause = hold.clone().unwrap_or(Cause::new(Reason::NothingHeld, ""));
        status.conditions.set(REMOVAL_HELD, hold.is_some().into(), &cause, status.observed_generation, now);
    }
    match (hold, current, &status.rollout) {
        _ if of_clusters.0 == Readiness::Suspended => of_clusters,
        _ if status.restored.is_some()
            && let Some(cause) = differences_from_backup(fleet) =>
        {
            (Readiness::Stalled, cause)
        }
        (Some(hold), ..) => (Readiness::Stalled, hold),
        _ if fleet.service.metadata.is_deleting() => of_clusters,
        (_, Err(unresolved), _) => unresolved.clone(),
        (.., Some(rollout)) if counts.matched > 0 && status.restored.is_none() => {
            of_rollout(rollout).unwrap_or(of_clusters)
        }
        _ => of_clusters,
    }
}

fn differences_from_backup(fleet: &Fleet) -> Option<Cause> {
    let metadata = &fleet.service.metadata;
    let (object, approve) = (format!("-n {} {}", metadata.namespace, metadata.name), "outfitter approve");
    let differing = fleet.children().filter(|child| child.has_reason(&Reason::WaitingForRollout));
    let differing: Vec<_> = differing.chain(fleet.leftovers.iter().copied()).collect();
    let clusters = brief_list(differing.iter().map(|child| &child.spec.cluster_ref.name));
    let first = differing.first()?.readiness().filter(|(_, cause)| cause.reason == Reason::WaitingForRollout);
    let first = first.map_or("it would be uninstalled".into(), |(_, cause)| shorten(&cause.message, 300));
    let way_on = match metadata.is_deleting() {
        true => format!(
            "run `kubectl delete msvc {object} --cascade=orphan` to keep it all, or `{approve} {object}` to go on"
        ),
        false => format!("apply the current spec, or run `{approve} {object}` to take the clusters back to this one"),
    };
    Some(Cause::new(Reason::Restored, format!("it is from a backup, and would change {clusters} ({first}); {way_on}")))
}

fn of_rollout(RolloutStatus { progress, .. }: &RolloutStatus) -> Option<(Readiness, Cause)> {
    let (readiness, reason) = match progress.phase {
        RolloutPhase::Complete => return None,
        RolloutPhase::Progressing => (Readiness::Reconciling, Reason::Progressing),
        RolloutPhase::Soaking => (Readiness::Reconciling, Reason::Soaking),
        RolloutPhase::WaitingForApproval => (Readiness::Reconciling, Reason::WaitingForApproval),
        RolloutPhase::Halted => (Readiness::Stalled, Reason::RolloutHalted),
        RolloutPhase::Reverted => (Readiness::Stalled, Reason::RolloutReverted),
    };
    Some((readiness, Cause::new(reason, format!("wave {}: {}", progress.wave, progress.message))))
}

fn count(fleet: &Fleet, revision: &str) -> (ClusterCounts, Vec<Problem>, (Readiness, Cause)) {
    let mut counts = ClusterCounts {
        matched: fleet.targets.len() as i32,
        removing: fleet.leftovers.len() as i32,
        ..ClusterCounts::default()
    };
    let (mut failed, mut unreachable, mut awaited) = (Vec::new(), Vec::new(), Vec::new());
    let problem = |cluster: &String, Cause { reason, message }| Problem { cluster: cluster.clone(), reason, message };
    let has_rollout = fleet.service.spec.rollout.is_some();
    let is_connecting = |cluster: &ManagedCluster| {
        matches!(cluster.status.conditions.latest(), None | Some((Readiness::Reconciling, _)))
    };
    for (cluster, child) in &fleet.targets {
        let name = &cluster.metadata.name;
        let current = child.filter(|child| {
            child.spec.revision.as_ref().is_some_and(|own| own.id == revision)
                && child.spec.bundle == fleet.service.spec.bundle
                && !child.metadata.is_deleting()
                && !child.is_paused()
        });
        let readiness = current.and_then(ClusterAddon::readiness);
        counts.updated += i32::from(readiness.is_some());
        match readiness {
            Some((Readiness::Ready, _)) => counts.ready += 1,
            Some((Readiness::Stalled, cause)) if cause.reason == Reason::ClusterUnreachable => {
                unreachable.push(problem(name, cause))
            }
            Some((Readiness::Stalled, cause)) => failed.push(problem(name, cause)),
            Some((Readiness::Suspended, _)) => {
                counts.deferred += 1;
                awaited.push(format!("{name} (suspended)"));
            }
            None if is_deferred(cluster, *child) && (has_rollout || !is_connecting(cluster)) => {
                match cluster.status.conditions.latest() {
                    Some((Readiness::Stalled, cause)) => {
                        unreachable.push(problem(name, Cause::new(Reason::ClusterUnreachable, cause.message)))
                    }
                    _ => {
                        counts.deferred += 1;
                        awaited.push(format!("{name} (deferred)"));
                    }
                }
            }
            Some((Readiness::Reconciling, _)) | None => awaited.push(name.clone()),
        }
    }
    counts.failed = failed.len() as i32;
    counts.deferred += unreachable.len() as i32;
    let mut problems: Vec<_> = failed.into_iter().chain(unreachable).collect();
    let on_targets = problems.len();
    for child in &fleet.leftovers {
        let stalled = child.readiness().filter(|(readiness, _)| *readiness == Readiness::Stalled);
        problems.extend(stalled.map(|(_, cause)| problem(&child.spec.cluster_ref.name, cause)));
    }

    // Leftovers do not count against a service that goes on.
    let deleting = fleet.service.metadata.is_deleting();
    let relevant = if deleting { &problems[..] } else { &problems[..on_targets] };
    let of_clusters = match relevant {
        _ if fleet.service.spec.suspend && !deleting => {
            (Readiness::Suspended, Cause::new(Reason::Suspended, "spec.suspend is set"))
        }
        [first, ..] => {
            let clusters = brief_list(relevant.iter().map(|problem| &problem.cluster));
            (Readiness::Stalled, Cause::new(first.reason.clone(), format!("{clusters}: {}", first.message)))
        }
        [] if deleting => {
            let clusters = brief_list(fleet.leftovers.iter().map(|child| &child.spec.cluster_ref.name));
            (Readiness::Reconciling, Cause::new(Reason::Deleting, format!("uninstalling from {clusters}")))
        }
        [] if !awaited.is_empty() => {
            (Readiness::Reconciling, Cause::new(Reason::Progressing, format!("waiting for {}", brief_list(awaited))))
        }
        [] if counts.matched == 0 => (
            Readiness::Ready,
            Cause::new(Reason::NoClustersMatch, "the selector matches no ManagedCluster of this namespace"),
        ),
        [] => (Readiness::Ready, Cause::new(Reason::Converged, "every matching cluster has its components")),
    };
    problems.truncate(PROBLEM_LIMIT);
    (counts, problems, of_clusters)
}
