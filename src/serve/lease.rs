//! The election of the replica that runs the loop, by a Lease on the hub.

use std::{convert::Infallible, sync::Arc, time::Duration};

use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use kube::{Api, Client, api::PostParams};
use outfitter_apiserver::describe;
use outfitter_converge::Fence;
use outfitter_storage::Store;
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout, timeout_at},
};

const NAME: &str = "outfitter";
/// A Lease is free once it has been seen unchanged for this long. No two clocks are ever compared.
pub(super) const DURATION: Duration = Duration::from_secs(15);
/// A leader steps down this long after it sent its last renewal that succeeded, which leaves it time to stop.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
/// After this nothing of its reaches a cluster, even if it has been paused and could not stop.
const FENCE_DEADLINE: Duration = Duration::from_secs(14);
pub(super) const RETRY_PERIOD: Duration = Duration::from_secs(2);
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);
const READ_TIMEOUT: Duration = Duration::from_secs(1);
/// After an election, etcd 3.4 can keep every read waiting for seven seconds. That costs no Lease, and a second
/// election in a row neither.
const READ_STALL: Duration = Duration::from_secs(25);

pub(super) struct LeaderElector {
    leases: Api<Lease>,
    store: Arc<dyn Store>,
    identity: String,
    fence: Fence,
    last_read: Mutex<Instant>,
}

/// A resourceVersion of the Lease, and when it was first seen.
type ObservedRecord = (Option<String>, Instant);

impl LeaderElector {
    pub(super) fn new(hub: &Client, namespace: &str, store: Arc<dyn Store>, fence: Fence) -> Self {
        let identity = format!("{}_{}", std::env::var("HOSTNAME").unwrap_or(NAME.into()), uuid::Uuid::new_v4());
        Self {
            leases: Api::namespaced(hub.clone(), namespace),
            store,
            identity,
            fence,
            last_read: Instant::now().into(),
        }
    }

    /// Keeps `leadership` true to whether this replica holds the Lease.
    pub(super) async fn run(&self, leadership: &watch::Sender<bool>) -> Infallible {
        let (mut observed, mut term_end) = ((None, Instant::now()), None::<Instant>);
        loop {
            let started = Instant::now();
            let within_term = |end: Option<Instant>, wait| end.map_or(started + wait, |end| end.min(started + wait));
            match timeout_at(within_term(term_end, REQUEST_TIMEOUT), self.try_acquire_or_renew(&mut observed)).await {
                Ok(Ok(true)) => {
                    term_end = Some(started + RENEW_DEADLINE);
                    self.fence.close_at(started + FENCE_DEADLINE);
                }
                Ok(Ok(false)) => term_end = None,
                // Another write got in first, and the next try shows whose.
                Ok(Err(error)) if matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 409) =>
                    {}
                Ok(Err(error)) => tracing::warn!(error = ?describe(&*error), "cannot take or renew the Lease"),
                Err(_) => tracing::warn!("cannot take or renew the Lease: etcd or the hub does not answer"),
            }
            term_end = term_end.filter(|end| Instant::now() < *end);
            if leadership.send_replace(term_end.is_some()) != term_end.is_some() {
                tracing::info!(
                    identity = self.identity,
                    "{} the Lease",
                    if term_end.is_some() { "took" } else { "lost" }
                );
            }
            sleep_until(within_term(term_end, RETRY_PERIOD)).await;
        }
    }

    /// A leader that cannot read the store would go on working towards outdated goals.
    async fn check_store(&self) -> anyhow::Result<()> {
        match timeout(READ_TIMEOUT, self.store.snapshot()).await {
            Ok(read) => *self.last_read.lock() = read.map(|_| Instant::now())?,
            Err(_) if self.last_read.lock().elapsed() < READ_STALL => self.store.ping().await?,
            Err(_) => *self.last_read.lock() = self.store.snapshot().await.map(|_| Instant::now())?,
        }
        Ok(())
    }

    async fn try_acquire_or_renew(&self, observed: &mut ObservedRecord) -> anyhow::Result<bool> {
        self.check_store().await?;
        let mut lease = self.leases.get_opt(NAME).await?.unwrap_or_default();
        let (version, spec) = (lease.metadata.resource_version.clone(), lease.spec.get_or_insert_default());
        // A Lease that was deleted may still have a holder at work.
        let is_vacant = spec.holder_identity.as_deref().unwrap_or_default().is_empty()
            && (version.is_some() || observed.0.is_none());
        if version.is_some() && observed.0 != version {
            *observed = (version.clone(), Instant::now());
        }
        let now = Some(MicroTime(Timestamp::now()));
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            if !is_vacant && observed.1.elapsed() < DURATION + RETRY_PERIOD * u32::from(version.is_none()) {
                return Ok(false);
            }
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
            (spec.holder_identity, spec.acquire_time) = (Some(self.identity.clone()), now.clone());
        }
        (spec.renew_time, spec.lease_duration_seconds) = (now, Some(DURATION.as_secs() as i32));
        lease.metadata.name = Some(NAME.into());
        match version {
            Some(_) => self.leases.replace(NAME, &PostParams::default(), &lease).await?,
            None => self.leases.create(&PostParams::default(), &lease).await?,
        };
        Ok(true)
    }

    /// Spares the next leader the wait. If this fails, the Lease runs out.
    pub(super) async fn release(&self) {
        let release = async {
            let Some(mut lease) = self.leases.get_opt(NAME).await? else { return Ok(()) };
            if lease.spec.get_or_insert_default().holder_identity.take_if(|holder| *holder == self.identity).is_some() {
                self.leases.replace(NAME, &PostParams::default(), &lease).await?;
            }
            Ok::<_, kube::Error>(())
        };
        match timeout(REQUEST_TIMEOUT, release).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!(error = ?describe(&error), "cannot release the Lease"),
            Err(_) => tracing::warn!("cannot release the Lease: the hub does not answer"),
        }
    }
}
