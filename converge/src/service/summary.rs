//! A service's status, from its children's.

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{
    Cause, ClusterAddon, ClusterCounts, ConditionStatus, HEALTHY, ManagedCluster, ManagedServiceStatus, Metadata,
    Problem, REMOVAL_HELD, Readiness, Reason, RevisionContent, RolloutPhase, RolloutStatus, brief_list, shorten,
};
use outfitter_plan::{
    fleet::Fleet,
    guard,
    history::History,
    rollout::{awaited_window, is_deferred},
    windows,
};

use super::revision::Current;
use crate::store::PROBLEM_LIMIT;

/// How the clusters stand, taken together.
struct Tally {
    counts: ClusterCounts,
    problems: Vec<Problem>,
    readiness: (Readiness, Cause),
    /// The first window that a cluster waits for.
    opening: Option<Timestamp>,
}

/// Fills in the counts, the problems, Healthy and RemovalHeld. Says what Ready is to be, and when a window that it waits for opens.
pub(super) fn summarize(
    (fleet, history): (&Fleet, &History),
    current: &Current,
    status: &mut ManagedServiceStatus,
    now: Timestamp,
) -> ((Readiness, Cause), Option<Timestamp>) {
    let Tally { counts, problems, readiness: of_clusters, opening } = count(fleet, current.as_ref().ok(), now);
    (status.clusters, status.problems) = (Some(counts), problems);
    let (is_healthy, cause) = health(fleet);
    status.conditions.set(HEALTHY, is_healthy, &cause, status.observed_generation, now);
    let metadata = &fleet.service.metadata;
    let hold = status
        .held_removal
        .as_ref()
        .map(|held| Cause::new(Reason::RemovalHeld, guard::describe(held, &metadata.name, metadata)));
    if hold.is_some() || status.conditions.get(REMOVAL_HELD).is_some() {
        let cause = hold.clone().unwrap_or(Cause::new(Reason::NothingHeld, ""));
        status.conditions.set(REMOVAL_HELD, hold.is_some().into(), &cause, status.observed_generation, now);
    }
    let readiness = match (hold, current, &status.rollout) {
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
            let waits_for_a_window =
                of_clusters.1.reason == Reason::OutsideWindow && rollout.progress.phase == RolloutPhase::Progressing;
            of_rollout(rollout, history).filter(|_| !waits_for_a_window).unwrap_or(of_clusters)
        }
        _ => of_clusters,
    };
    (of_pin(fleet, history, status).filter(|_| readiness.0 == Readiness::Ready).unwrap_or(readiness), opening)
}

/// Once the clusters have the pinned revision. That is not Ready if something has come since, which they lack.
fn of_pin(fleet: &Fleet, history: &History, status: &ManagedServiceStatus) -> Option<(Readiness, Cause)> {
    let (active, latest) = (status.revision.as_ref()?, &history.latest()?.spec);
    let Metadata { namespace, name, .. } = &fleet.service.metadata;
    let (readiness, waiting) = match active.pinned_over? == latest.number && latest.content == fleet.service.spec.bundle
    {
        true => (Readiness::Ready, ""),
        false => (Readiness::Suspended, ", and a later change waits"),
    };
    let message = format!(
        "the clusters are held at revision {}{waiting}; to follow the spec again, run `outfitter rollback -n {namespace} {name} --release`",
        active.number
    );
    Some((readiness, Cause::new(Reason::Pinned, message)))
}

fn health(fleet: &Fleet) -> (ConditionStatus, Cause) {
    let is_well = |child: &ClusterAddon| child.status.conditions.is_true(HEALTHY);
    let ailing =
        Vec::from_iter(fleet.children().filter_map(|child| Some((&child.spec.cluster_ref.name, child.ailment()?))));
    let unknown = fleet
        .targets
        .iter()
        .filter(|(_, child)| !child.is_some_and(is_well))
        .map(|(cluster, _)| &cluster.metadata.name);
    match (ailing.first(), brief_list(unknown)) {
        (Some((_, why)), _) => (
            ConditionStatus::False,
            Cause::new(Reason::Unhealthy, format!("{}: {why}", brief_list(ailing.iter().map(|(name, _)| name)))),
        ),
        (None, unknown) if unknown.is_empty() => {
            (ConditionStatus::True, Cause::new(Reason::Healthy, "all that is installed is well"))
        }
        (None, unknown) => {
            (ConditionStatus::Unknown, Cause::new(Reason::HealthUnknown, format!("it is not known for {unknown}")))
        }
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

fn of_rollout(
    RolloutStatus { revision, progress, last_good }: &RolloutStatus,
    history: &History,
) -> Option<(Readiness, Cause)> {
    let (readiness, reason) = match progress.phase {
        RolloutPhase::Complete => return None,
        RolloutPhase::Progressing => (Readiness::Reconciling, Reason::Progressing),
        RolloutPhase::Soaking => (Readiness::Reconciling, Reason::Soaking),
        RolloutPhase::WaitingForApproval => (Readiness::Reconciling, Reason::WaitingForApproval),
        RolloutPhase::Halted => (Readiness::Stalled, Reason::RolloutHalted),
        RolloutPhase::Reverted => (Readiness::Stalled, Reason::RolloutReverted),
    };
    let title = history.with_id(&revision.id).map(|record| record.spec.title()).unwrap_or_default();
    let subject = match (progress.phase, last_good) {
        (RolloutPhase::Reverted, Some(good)) => format!("{title} was reverted to revision {}: ", good.number),
        (RolloutPhase::Halted, _) => format!("{title}: "),
        _ => String::new(),
    };
    Some((readiness, Cause::new(reason, format!("{subject}wave {}: {}", progress.wave, progress.message))))
}

fn count(fleet: &Fleet, content: Option<&RevisionContent>, now: Timestamp) -> Tally {
    let mut counts = ClusterCounts {
        matched: fleet.targets.len() as i32,
        removing: fleet.leftovers.len() as i32,
        unhealthy: fleet.children().filter_map(ClusterAddon::ailment).count() as i32,
        ..ClusterCounts::default()
    };
    let (mut failed, mut unreachable, mut awaited) = (Vec::new(), Vec::new(), Vec::new());
    let (mut outside, mut is_changing) = (Vec::new(), false);
    let problem = |cluster: &String, Cause { reason, message }| Problem { cluster: cluster.clone(), reason, message };
    let has_rollout = fleet.service.spec.rollout.is_some();
    let is_connecting = |cluster: &ManagedCluster| {
        matches!(cluster.status.conditions.latest(), None | Some((Readiness::Reconciling, _)))
    };
    for (cluster, child) in &fleet.targets {
        let name = &cluster.metadata.name;
        let current = child.filter(|child| {
            content.is_some_and(|RevisionContent { revision, bundle }| {
                child.spec.revision.as_ref().is_some_and(|own| own.id == revision.id) && child.spec.bundle == *bundle
            }) && !child.metadata.is_deleting()
                && !child.is_paused()
        });
        let readiness = current.and_then(ClusterAddon::readiness);
        counts.updated += i32::from(readiness.is_some());
        is_changing |= current.is_some() && matches!(readiness, None | Some((Readiness::Reconciling, _)));
        let may_wait = readiness.as_ref().map_or(current.is_none() && fleet.service.pin().is_none(), |(_, cause)| {
            cause.reason == Reason::OutsideWindow
        });
        match readiness {
            _ if may_wait && let Some(opening) = awaited_window(cluster, *child, now) => outside.push((opening, name)),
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
    counts.deferred += (unreachable.len() + outside.len()) as i32;
    outside.sort();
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
        // Any others that are awaited have yet to get their turn.
        [] if let Some((opening, _)) = outside.first()
            && !is_changing =>
        {
            let cause = windows::outside(*opening);
            (
                Readiness::Reconciling,
                Cause::new(
                    cause.reason,
                    format!("{}: {}", brief_list(outside.iter().map(|(_, name)| name)), cause.message),
                ),
            )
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
    Tally { counts, problems, readiness: of_clusters, opening: outside.first().map(|(opening, _)| *opening) }
}
