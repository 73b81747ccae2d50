//! A service's status, from its children's.

use outfitter_api::{Cause, ClusterAddon, ClusterCounts, Problem, Standing};

use super::children::Fleet;
use crate::{
    addons::CLUSTER_UNREACHABLE,
    context::{PROBLEM_LIMIT, brief_list},
};

fn standing(child: &ClusterAddon) -> Option<(Standing, Cause)> {
    child.status.conditions.standing(child.metadata.generation)
}

pub(super) fn summarize(fleet: &Fleet) -> (ClusterCounts, Vec<Problem>, (Standing, Cause)) {
    let mut counts = ClusterCounts {
        matched: fleet.targets.len() as i32,
        removing: fleet.leftovers.len() as i32,
        ..ClusterCounts::default()
    };
    let (mut failed, mut unreachable, mut awaited) = (Vec::new(), Vec::new(), Vec::new());
    let problem = |cluster: &String, Cause { reason, message }| Problem { cluster: cluster.clone(), reason, message };
    for (cluster, child) in &fleet.targets {
        let name = &cluster.metadata.name;
        let current =
            child.filter(|child| child.spec.bundle == fleet.service.spec.bundle && !child.metadata.is_deleting());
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
