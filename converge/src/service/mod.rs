//! The ManagedService controller: one ClusterAddon for each selected cluster, and their sum in the status.

mod decide;
mod revision;
mod summary;

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use outfitter_api::{
    Bundle, CLEARED_REMOVALS, Cause, ClusterAddon, ClusterAddonSpec, ManagedClusterSpec, ManagedService,
    ManagedServiceSpec, ManagedServiceStatus, NamespacedName, Readiness, Reason,
};
use outfitter_apiserver::registry::{ApiError, Filter};
use outfitter_plan::{
    Installation,
    fleet::{ChildWrite, Fleet},
    guard::{self, Removals},
    rollout,
};
use outfitter_remote::Hub;
use outfitter_sources::Sources;
use tokio::time::Instant;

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
            return self.services.remove_finalizer(service).await.map(|()| None);
        }
        let waker = self.queue.waker(Key::Service(service.metadata.namespaced_name()));
        let revisions = Revisions {
            service: &service,
            hub: &self.hub,
            sources: &self.sources,
            installation: &self.installation,
            waker,
        };
        let (current, outage) = revisions.current(&fleet).await;
        let (observed, charts) =
            (self.observe(&fleet, &current, &revisions).await?, revisions.known_charts(&current).await);
        let plan = Observed { outage, charts, ..observed }.decide(clock::now());
        self.commit(service.clone(), plan, limit).await
    }

    async fn observe<'a>(
        &self,
        fleet: &'a Fleet<'a>,
        current: &'a Current,
        revisions: &Revisions<'_>,
    ) -> Result<Observed<'a>, ApiError> {
        let mut observed = Observed {
            fleet,
            current,
            outage: None,
            charts: Vec::new(),
            removals: Vec::new(),
            rollout: RolloutFacts::default(),
        };
        if !fleet.may_act() {
            return Ok(observed);
        }
        let (service, current) = (fleet.service, current.as_ref().ok());
        let reverted = current.and_then(|current| rollout::reverted_to(service, current));
        observed.removals =
            removals(&self.addons, fleet, reverted.map_or(&service.spec.bundle, |good| &good.bundle)).await?;
        if let Some(current) = current.filter(|_| service.spec.rollout.is_some()) {
            let edited = rollout::edited_children(&self.installation, fleet);
            let last_good = rollout::last_good(fleet, current, &edited);
            let is_last_good_usable = match &last_good {
                Some(good) => revisions.is_usable(&good.revision).await,
                None => false,
            };
            observed.rollout = RolloutFacts { edited, last_good, is_last_good_usable };
        }
        Ok(observed)
    }

    async fn commit(&self, mut service: ManagedService, plan: Plan<'_>, limit: &mut RateLimit) -> Reconciled {
        let Plan { status, mut readiness, must_record_first, writes, soak_left } = plan;
        if must_record_first
            && let Some(pause) = self.record(&mut service, status.clone(), readiness.clone(), limit).await?
        {
            return Ok(Some(pause));
        }
        let next_pass = match writes.is_empty() && !must_record_first {
            true => soak_left.map_or(self.resync_interval, |left| if left.is_zero() { STATUS_INTERVAL } else { left }),
            false => STATUS_INTERVAL,
        };
        let writes: Vec<_> = writes.into_iter().map(|write| self.write(write)).collect();
        let outcomes: Vec<_> = stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).collect().await;
        let failure = outcomes.into_iter().filter_map(Result::err).min_by_key(ApiError::is_stale);
        if let Some(error) = failure.as_ref().filter(|error| !error.is_stale()) {
            readiness =
                (Readiness::Stalled, Cause::new(Reason::AddonRefused, format!("cannot write a ClusterAddon: {error}")));
        }
        let pause = self.record(&mut service, status, readiness, limit).await?;
        failure.map_or(Ok(pause.or(Some(next_pass))), Err)
    }

    /// Writes the status, or says how long it is until it may be written.
    async fn record(
        &self,
        service: &mut ManagedService,
        status: ManagedServiceStatus,
        readiness: (Readiness, Cause),
        limit: &mut RateLimit,
    ) -> Result<Option<Duration>, ApiError> {
        // Someone may be waiting for this one, and it can come only once for each of the others.
        let was_ready =
            matches!(service.status.conditions.readiness(service.metadata.generation), Some((Readiness::Ready, _)));
        let is_news = readiness.0 == Readiness::Ready && !was_ready;
        let pause = Some(limit.next_status - Instant::now()).filter(|pause| !pause.is_zero() && !is_news);
        if pause.is_none() && self.services.write_status(service, status, readiness).await? {
            limit.next_status = Instant::now() + STATUS_INTERVAL;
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
