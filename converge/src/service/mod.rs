//! The ManagedService controller: one ClusterAddon for each selected cluster, and their sum in the status.

mod decide;
mod events;
mod records;
mod revision;
mod summary;

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use outfitter_api::{
    Bundle, CLEARED_REMOVALS, Cause, ClusterAddon, ClusterAddonSpec, ManagedClusterSpec, ManagedService,
    ManagedServiceSpec, ManagedServiceStatus, NamespacedName, Readiness, Reason, ServiceRevisionSpec,
};
use outfitter_apiserver::registry::{ApiError, Filter};
use outfitter_plan::{
    Installation,
    fleet::{ChildWrite, Fleet},
    guard::{self, Removals},
    history::History,
    rollout,
};
use outfitter_remote::Hub;
use outfitter_sources::Sources;
use tokio::time::Instant;

pub(crate) use self::revision::Values;
use self::{
    decide::{Observed, Plan, RolloutFacts, Write},
    revision::{Current, Revisions},
};
use crate::{
    clock,
    queue::{Key, PerObject, Queue, Reconciled},
    store::{Store, WRITES_AT_ONCE},
};

const STATUS_INTERVAL: Duration = Duration::from_secs(1);
/// A pass reads every child. Resting this many times as long as that took keeps the cost of a large service linear.
const REST_FACTOR: u32 = 10;

pub(crate) struct ServiceController {
    pub(crate) services: Store<ManagedServiceSpec>,
    pub(crate) clusters: Store<ManagedClusterSpec>,
    pub(crate) addons: Store<ClusterAddonSpec>,
    pub(crate) records: Store<ServiceRevisionSpec>,
    pub(crate) hub: Arc<Hub>,
    pub(crate) sources: Sources,
    pub(crate) installation: Installation,
    pub(crate) queue: Queue,
    pub(crate) resync_interval: Duration,
    pub(crate) rate_limits: PerObject<RateLimit>,
}

#[derive(Clone, Copy)]
pub(crate) struct RateLimit {
    next_pass: Instant,
    next_status: Instant,
}

impl ServiceController {
    pub(crate) async fn reconcile(&self, name: &NamespacedName) -> Reconciled {
        let Some(mut service) = self.services.get(&name.namespace, &name.name).await? else {
            self.rate_limits.lock().remove(name);
            return Ok(None);
        };
        let now = Instant::now();
        let mut limit =
            self.rate_limits.lock().get(name).copied().unwrap_or(RateLimit { next_pass: now, next_status: now });
        if now < limit.next_pass {
            return Ok(Some(limit.next_pass - now));
        }
        self.services.add_finalizer(&mut service).await?;
        let outcome = Box::pin(self.pass(service, &mut limit)).await;
        self.rate_limits.lock().insert(name.clone(), limit);
        outcome
    }

    async fn pass(&self, service: ManagedService, limit: &mut RateLimit) -> Reconciled {
        let started = Instant::now();
        let clusters = self.clusters.list(&service.metadata.namespace, Filter::All).await?;
        let children = self.addons.of_service(&service.metadata).await?;
        limit.next_pass = Instant::now() + (REST_FACTOR * started.elapsed()).min(5 * STATUS_INTERVAL);
        let fleet = Fleet::new(&service, &clusters, &children);
        if fleet.is_released() {
            records::forget(&self.records, &service).await?;
            return self.services.remove_finalizer(service).await.map(|()| None);
        }
        let mut history = records::load(&self.records, &service).await?;
        let last = history.latest().map(|latest| &latest.spec.revision);
        let revisions = Revisions {
            service: &service,
            hub: &self.hub,
            sources: &self.sources,
            installation: &self.installation,
            waker: self.queue.waker(Key::Service(service.metadata.namespaced_name())),
            last: last.or(service.status.rollout.as_ref().map(|rollout| &rollout.revision)).cloned(),
        };
        let (mut current, mut outage) = revisions.current(&fleet).await;
        if let Ok(content) = &current
            && fleet.may_act()
            && !service.metadata.is_deleting()
        {
            let refusal = records::complete(&self.records, &mut history, (&self.installation, &fleet), content).await?;
            current = refusal.map_or(current, |cause| Err((Readiness::Stalled, cause)));
        }
        if let Some(pinned) = history.pinned() {
            let content = async { revisions.values().restore(&pinned?.spec).await }.await;
            (current, outage) = (content.map_err(|cause| (Readiness::Stalled, cause)), None);
        }
        let observed = self.observe((&fleet, &history), &current, &revisions).await?;
        let charts = revisions.known_charts(&current, history.last_good()).await;
        let plan = Observed { outage, charts, ..observed }.decide(clock::now());
        records::update(&self.records, &plan.outcomes, &plan.surplus).await?;
        self.commit(service.clone(), plan, limit).await
    }

    async fn observe<'a>(
        &self,
        (fleet, history): (&'a Fleet<'a>, &'a History<'a>),
        current: &'a Current,
        revisions: &Revisions<'_>,
    ) -> Result<Observed<'a>, ApiError> {
        let mut observed = Observed {
            fleet,
            history,
            current,
            outage: None,
            charts: Vec::new(),
            removals: Vec::new(),
            rollout: RolloutFacts::default(),
        };
        if !fleet.may_act() {
            return Ok(observed);
        }
        let (service, current, facts) = (fleet.service, current.as_ref().ok(), &mut observed.rollout);
        if service.spec.rollout.is_some() || fleet.targets.iter().any(|(cluster, _)| !cluster.spec.windows.is_empty()) {
            facts.edited = rollout::edited_children(&self.installation, fleet);
        }
        if let Some(current) = current.filter(|_| service.spec.rollout.is_some()) {
            facts.last_good = match service.status.rollout {
                Some(_) => history.last_good(),
                None => rollout::first_good(fleet, current, &facts.edited),
            };
            if let Some(good) = &facts.last_good {
                facts.is_last_good_usable = revisions.values().lost(&good.revision).await == Ok(None);
            }
        }
        let wanted = current.map(|current| facts.in_force(service, current));
        let pinned = || Some(&history.pinned()?.ok()?.spec.content);
        let bundle = wanted.map(|wanted| &wanted.bundle).or_else(pinned).unwrap_or(&service.spec.bundle);
        observed.removals = removals(&self.addons, fleet, bundle).await?;
        Ok(observed)
    }

    async fn commit(&self, mut service: ManagedService, plan: Plan<'_>, limit: &mut RateLimit) -> Reconciled {
        let Plan { status, mut readiness, must_record_first, writes, wake_after, mut events, .. } = plan;
        if must_record_first
            && let Some(pause) =
                self.record(&mut service, status.clone(), readiness.clone(), &mut events, limit).await?
        {
            return Ok(Some(pause));
        }
        let next_pass = match writes.is_empty() && !must_record_first {
            true => match wake_after {
                Some(Duration::ZERO) => STATUS_INTERVAL,
                other => other.map_or(self.resync_interval, |left| left.min(self.resync_interval)),
            },
            false => STATUS_INTERVAL,
        };
        let writes: Vec<_> = writes.into_iter().map(|write| self.write(write)).collect();
        let outcomes: Vec<_> = stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).collect().await;
        let failure = outcomes.into_iter().filter_map(Result::err).min_by_key(ApiError::is_stale);
        if let Some(error) = failure.as_ref().filter(|error| !error.is_stale()) {
            readiness =
                (Readiness::Stalled, Cause::new(Reason::AddonRefused, format!("cannot write a ClusterAddon: {error}")));
        }
        let pause = self.record(&mut service, status, readiness, &mut events, limit).await?;
        failure.map_or(Ok(pause.or(Some(next_pass))), Err)
    }

    /// Writes the status and sends its Events, or says how long it is until it may be written.
    async fn record(
        &self,
        service: &mut ManagedService,
        status: ManagedServiceStatus,
        readiness: (Readiness, Cause),
        events: &mut Vec<Cause>,
        limit: &mut RateLimit,
    ) -> Result<Option<Duration>, ApiError> {
        // Someone may be waiting for this one, and it can come only once for each of the others.
        let was_ready =
            matches!(service.status.conditions.readiness(service.metadata.generation), Some((Readiness::Ready, _)));
        let is_news = readiness.0 == Readiness::Ready && !was_ready;
        let pause = Some(limit.next_status - Instant::now()).filter(|pause| !pause.is_zero() && !is_news);
        if pause.is_none() && self.services.write_status(service, status, readiness).await? {
            limit.next_status = Instant::now() + STATUS_INTERVAL;
            events.drain(..).for_each(|cause| self.services.record_event(service, false, &cause));
        }
        Ok(pause)
    }

    async fn write(&self, write: Write<'_>) -> Result<(), ApiError> {
        match write {
            Write::Clearance(child, value) => self.clear(child, &value).await,
            Write::Child(write) => match &*write {
                ChildWrite::Create(child) => self.addons.create(child).await.map(drop),
                ChildWrite::Update(child) => self.addons.update(child).await.map(drop),
                ChildWrite::Delete(child) => self.addons.delete(child).await,
            },
        }
    }

    /// It outlasts a race with the child's status, since the rest of a half-cleared set would be held again.
    async fn clear(&self, ClusterAddon { metadata, .. }: &ClusterAddon, value: &str) -> Result<(), ApiError> {
        while let Some(mut child) = self
            .addons
            .get(&metadata.namespace, &metadata.name)
            .await?
            .filter(|child| child.metadata.uid == metadata.uid)
        {
            child.metadata.set_annotation(CLEARED_REMOVALS, value);
            let written = self.addons.update_annotations(&child).await;
            if !written.as_ref().is_err_and(ApiError::is_stale) {
                return written.map(drop);
            }
        }
        Ok(())
    }
}

/// What a service's children would uninstall if they had `bundle`, less what another addon takes over.
pub(crate) async fn removals<'a>(
    addons: &Store<ClusterAddonSpec>,
    fleet: &Fleet<'a>,
    bundle: &Bundle,
) -> Result<Removals<'a>, ApiError> {
    let mut removals = guard::removals(fleet, bundle);
    if removals.iter().any(|(_, entries)| !entries.is_empty()) {
        guard::spare_handovers(&mut removals, &addons.list(&fleet.service.metadata.namespace, Filter::All).await?);
    }
    Ok(removals)
}
