//! All the ClusterAddons of one cluster: `observe` says what each wants, `decide` turns that into statuses and jobs,
//! and `tasks` keeps the jobs running.

mod claims;
mod decide;
mod dependencies;
mod desire;
mod install;
mod inventory;
mod job;
mod observe;
mod preview;
mod retire;
mod run;
mod summary;
mod tasks;
#[cfg(test)]
mod tests;

use std::{collections::HashSet, sync::Arc};

use futures::future::join_all;
use outfitter_api::{Cause, ClusterAddon, ClusterAddonStatus, ComponentStatus, FINALIZER, Phase, Standing};
use outfitter_apiserver::registry::ApiError;

use self::decide::{Addon, Decision, Verdict, World};
pub(crate) use self::{
    decide::Reach,
    job::{Content, DRIFT_CORRECTED, DRIFTED, Goal, Outcome, ROLLED_BACK, Report, Site},
    observe::Subject,
    preview::{Foreseen, foresee},
    summary::{CLUSTER_UNREACHABLE, resolving},
    tasks::{Attempt, Drivers, Tasks},
};
use crate::{
    connection::Connection,
    context::{Context, remove_finalizer},
    queue::Key,
};

/// One addon's failed write holds back its own jobs only. The first such failure is returned at the end.
pub(crate) async fn converge(
    context: &Context,
    subject: Subject<'_>,
    reach: Reach,
    addons: Vec<ClusterAddon>,
    tasks: &mut Tasks,
    mut connect: impl FnMut(&Site) -> Option<Arc<Connection>>,
) -> Result<(), ApiError> {
    let addons = observe::observe(context, subject, addons).await?;
    let decisions = World::new(&addons, &reach, &tasks.reports()).decide();
    let writes: Vec<_> =
        addons.iter().zip(&decisions).map(|(addon, decision)| record(context, addon, decision)).collect();
    let written = join_all(writes).await;

    let (mut jobs, mut undisturbed, mut failure) = (Vec::new(), HashSet::new(), None);
    for ((addon, decision), written) in addons.iter().zip(decisions).zip(written) {
        match (written, decision.verdict) {
            (Ok(()), Verdict::Record(..) | Verdict::Release) => jobs.extend(decision.jobs),
            (written, _) => {
                undisturbed.insert(addon.object.metadata.name.as_str());
                failure = failure.or(written.err());
            }
        }
    }
    // Of two addons that are both to remove a release, the first goes first.
    let mut targets = HashSet::new();
    jobs.retain(|job| targets.insert(job.target.clone()));
    tasks.stop_all_but(&jobs, &undisturbed);
    for job in jobs {
        if !tasks.has(&job.target)
            && let Some(connection) = connect(&job.site)
        {
            tasks.start(context, Key::Cluster(subject.name.clone()), job, connection);
        }
    }
    failure.map_or(Ok(()), Err)
}

/// The inventory is stored here, before any job that it covers starts.
async fn record(context: &Context, addon: &Addon, decision: &Decision) -> Result<(), ApiError> {
    let mut object = addon.object.clone();
    match &decision.verdict {
        Verdict::Wait => {}
        Verdict::Release => {
            // Another finalizer may keep the object, and its entries must not go on counting.
            if !object.status.inventory.is_empty() && object.metadata.finalizers != [FINALIZER] {
                let status = ClusterAddonStatus {
                    observed_generation: object.metadata.generation,
                    components: Vec::new(),
                    inventory: Vec::new(),
                    ..object.status.clone()
                };
                let verdict =
                    (Standing::Reconciling, Cause::new("Deleting", "only other controllers' finalizers are left"));
                context
                    .write_status(&context.addons, &mut object, status, |status| &mut status.conditions, verdict)
                    .await?;
            }
            remove_finalizer(&context.addons, object.clone()).await?;
        }
        Verdict::Record(status, verdict) => {
            context
                .write_status(
                    &context.addons,
                    &mut object,
                    (**status).clone(),
                    |status| &mut status.conditions,
                    verdict.clone(),
                )
                .await?;
            for component in &status.components {
                let before = addon.object.status.components.iter().find(|before| before.name == component.name);
                // The addon's own Event already tells of the failure that its conditions show.
                let cause = summary::cause_of(component);
                if is_news(component, before) && cause != verdict.1 {
                    context.events.record(&object, component.phase.is_failing() || component.reason == DRIFTED, &cause);
                }
            }
        }
    }
    for left in &decision.left_in_place {
        context.events.record(&object, false, &Cause::new("Orphaned", format!("left in place: {left}")));
    }
    Ok(())
}

fn is_news(component: &ComponentStatus, before: Option<&ComponentStatus>) -> bool {
    let noteworthy = component.phase.is_failing() || component.phase.is_settled();
    noteworthy && before.map_or(component.phase != Phase::Absent, |before| before != component)
}
