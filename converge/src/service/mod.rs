//! The ManagedService reconciler: one ClusterAddon for each selected cluster, and their sum in the status.

mod children;
pub(crate) mod guard;
pub(crate) mod revision;
mod rollout;
mod summary;

use std::{collections::HashSet, time::Duration};

use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use outfitter_api::{
    Bundle, CLEARED_REMOVALS, Cause, ClusterAddon, Edition, ManagedService, ManagedServiceStatus, RolloutPhase,
    SERVICE_LABEL, Standing,
};
use outfitter_apiserver::registry::{ApiError, Filter};
use tokio::time::Instant;

pub(crate) use self::children::{Fleet, orders_removal, wants};
use self::{children::Step, guard::Removals, rollout::Roller};
use crate::{
    context::{Context, WRITES_AT_ONCE, add_finalizer, remove_finalizer},
    queue::{Name, Reconciled},
};

const STATUS_INTERVAL: Duration = Duration::from_secs(1);
/// A pass reads every child. Resting this many times as long as that took keeps the cost of a large service linear.
const REST_FACTOR: u32 = 10;

/// When a service's next pass and its next status may come.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    pass: Instant,
    status: Instant,
}

fn standing(child: &ClusterAddon) -> Option<(Standing, Cause)> {
    child.status.conditions.standing(child.metadata.generation)
}

pub(crate) async fn reconcile(context: &Context, name: &Name) -> Reconciled {
    let Some(mut service) = context.services.get(&name.namespace, &name.name).await? else {
        context.service_paces.lock().remove(name);
        return Ok(None);
    };
    let started = Instant::now();
    let mut pace = context.service_paces.lock().get(name).copied().unwrap_or(Pace { pass: started, status: started });
    if started < pace.pass {
        return Ok(Some(pace.pass - started));
    }
    add_finalizer(&context.services, &mut service).await?;
    let outcome = Box::pin(pass(context, service, &mut pace)).await;
    context.service_paces.lock().insert(name.clone(), pace);
    outcome
}

/// What the service's children would uninstall if they had `bundle`.
pub(crate) async fn removals<'a>(
    context: &Context,
    fleet: &Fleet<'a>,
    bundle: &Bundle,
) -> Result<Removals<'a>, ApiError> {
    let mut removals = fleet.removals(bundle);
    if removals.iter().any(|(_, entries)| !entries.is_empty()) {
        guard::spare_handovers(
            &mut removals,
            &context.addons.list(&fleet.service.metadata.namespace, Filter::All).await?,
        );
    }
    Ok(removals)
}

async fn pass(context: &Context, service: ManagedService, pace: &mut Pace) -> Reconciled {
    let (metadata, now) = (&service.metadata, Timestamp::now());
    let current = revision::current(context, &service).await;
    let started = Instant::now();
    let clusters = context.clusters.list(&metadata.namespace, Filter::All).await?;
    let children =
        context.addons.list(&metadata.namespace, Filter::Label { key: SERVICE_LABEL, value: &metadata.name }).await?;
    pace.pass = Instant::now() + (REST_FACTOR * started.elapsed()).min(5 * STATUS_INTERVAL);
    let fleet = Fleet::new(&service, &clusters, &children);
    if fleet.is_released() {
        return remove_finalizer(&context.services, service).await.map(|()| None);
    }
    let mut status = ManagedServiceStatus { observed_generation: metadata.generation, ..service.status.clone() };
    let (mut steps, mut marks) = (Vec::new(), Vec::new());
    if fleet.may_act() {
        let reverted = current.as_ref().ok().and_then(|current| rollout::reverted_to(&service, current));
        let removals = removals(context, &fleet, reverted.map_or(&service.spec.bundle, |good| &good.bundle)).await?;
        let guard = guard::assess(&fleet, &removals, now);
        if let (Ok(current), false) = (&current, metadata.is_deleting()) {
            steps = roll(context, &fleet, current, &guard, &mut status, now).await;
        }
        steps.extend(fleet.deletions(&guard.uncleared));
        (status.held_removal, status.recent_removals, marks) = (guard.held, guard.recent, guard.marks);
    }
    let verdict = summary::summarize(&fleet, &current, &mut status, now);

    // Record, then act: what the guard has let go and how far the rollout has come must outlast a restart.
    let mut stored = service.clone();
    let must_record = essence(&status) != essence(&service.status);
    if must_record && let Some(pause) = record(context, &mut stored, &status, verdict.clone(), pace).await? {
        return Ok(Some(pause));
    }
    let acted = !steps.is_empty() || !marks.is_empty();
    // The steps were chosen without these marks, and follow in the next pass.
    let outcomes: Vec<_> = if marks.is_empty() {
        stream::iter(steps).map(|step| perform(context, step)).buffer_unordered(WRITES_AT_ONCE).collect().await
    } else {
        let writes: Vec<_> = marks.iter().map(|(child, value)| mark(context, child, value)).collect();
        stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).collect().await
    };
    let failure = outcomes.into_iter().filter_map(Result::err).min_by_key(ApiError::is_stale);
    let refusal = failure.as_ref().filter(|error| !error.is_stale());
    let verdict = refusal.map_or(verdict, |error| {
        (Standing::Stalled, Cause::new("AddonRefused", format!("cannot write a ClusterAddon: {error}")))
    });
    let pause = record(context, &mut stored, &status, verdict, pace).await?;
    let is_soaking = status.rollout.as_ref().is_some_and(|rollout| rollout.progress.phase == RolloutPhase::Soaking);
    let soak_pause = is_soaking.then(|| soak_left(&service, &status, now));
    failure.map_or(Ok(pause.or(acted.then_some(STATUS_INTERVAL)).or(soak_pause).or(Some(context.resync_interval))), Err)
}

async fn roll(
    context: &Context,
    fleet: &Fleet<'_>,
    current: &Edition,
    guard: &guard::Guard<'_>,
    status: &mut ManagedServiceStatus,
    now: Timestamp,
) -> Vec<Step> {
    let Some(policy) = &fleet.service.spec.rollout else {
        status.rollout = None;
        return Roller { fleet, current, guard, edited: &HashSet::new() }.all_at_once();
    };
    let children = fleet.targets.iter().filter_map(|(_, child)| *child);
    let edited = children
        .filter(|child| !revision::is_intact(&context.installation, child))
        .map(|child| child.metadata.name.as_str());
    let roller = Roller { fleet, current, guard, edited: &edited.collect() };
    let good = roller.last_good();
    let is_usable = match &good {
        Some(good) => revision::is_usable(context, fleet.service, &good.revision).await,
        None => false,
    };
    let (rollout, steps) = roller.in_waves(policy, good, is_usable, now);
    status.rollout = Some(rollout);
    steps
}

/// All of a status that steers the next pass.
fn essence(status: &ManagedServiceStatus) -> impl PartialEq {
    let rollout = status.rollout.clone().map(|mut rollout| {
        rollout.progress.message.clear();
        rollout
    });
    (rollout, status.held_removal.clone(), status.recent_removals.clone())
}

fn soak_left(service: &ManagedService, status: &ManagedServiceStatus, now: Timestamp) -> Duration {
    let left = || {
        let progress = &status.rollout.as_ref()?.progress;
        let wave = service.spec.rollout.as_ref()?.waves.iter().find(|wave| wave.name == progress.wave)?;
        wave.soak.span().checked_sub(now.duration_since(progress.soaking_since.as_ref()?.parse().ok()?).unsigned_abs())
    };
    left().unwrap_or(STATUS_INTERVAL)
}

/// Writes the status, or says how long it is until it may be written.
async fn record(
    context: &Context,
    service: &mut ManagedService,
    status: &ManagedServiceStatus,
    verdict: (Standing, Cause),
    pace: &mut Pace,
) -> Result<Option<Duration>, ApiError> {
    if let Some(pause) = pace.status.checked_duration_since(Instant::now()) {
        return Ok(Some(pause));
    }
    if context
        .write_status(&context.services, service, status.clone(), |status| &mut status.conditions, verdict)
        .await?
    {
        pace.status = Instant::now() + STATUS_INTERVAL;
    }
    Ok(None)
}

async fn perform(context: &Context, step: Step) -> Result<(), ApiError> {
    match step {
        Step::Create(child) => context.addons.create(&child).await.map(drop),
        Step::Update(child) => context.addons.update(&child).await.map(drop),
        Step::Delete(child) => context.addons.delete(&child).await,
    }
}

/// It outlasts a race with the child's status, since the rest of a half-cleared set would be held again.
async fn mark(context: &Context, ClusterAddon { metadata, .. }: &ClusterAddon, value: &str) -> Result<(), ApiError> {
    while let Some(mut child) = context
        .addons
        .get(&metadata.namespace, &metadata.name)
        .await?
        .filter(|child| child.metadata.uid == metadata.uid)
    {
        child.metadata.annotations.remove(CLEARED_REMOVALS);
        child.metadata.annotations.extend((!value.is_empty()).then(|| (CLEARED_REMOVALS.into(), value.into())));
        let written = context.addons.update_annotations(&child).await;
        if !written.as_ref().is_err_and(ApiError::is_stale) {
            return written.map(drop);
        }
    }
    Ok(())
}
