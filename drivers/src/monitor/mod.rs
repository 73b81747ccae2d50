//! Follows what one job has installed: which objects need comparing again, and how healthy they are.

pub(crate) mod health;
mod stamp;
mod tracked;
mod vitals;

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, future::OptionFuture, stream};
use outfitter_api::{Cause, ComponentHealth, HealthCheck, ObjectRef};
use outfitter_plan::Manifest;
use outfitter_remote::{CallError, Connection, Listener, ObjectWatches, Subscription};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};

use self::{
    health::Health,
    stamp::Stamp,
    tracked::{Slot, Tracked},
    vitals::Vitals,
};
pub(crate) use self::{stamp::INSTALLERS, tracked::Role};

/// A `kubectl apply` of several objects, and the echo of our own write, are over by then.
const SETTLING_TIME: Duration = Duration::from_millis(200);
/// However often its objects change, a job looks no more often.
const SHORTEST_ROUND: Duration = Duration::from_secs(1);
const READS_AT_ONCE: usize = 8;

pub struct Monitor {
    /// `None` leaves everything to the resync.
    watches: Option<Arc<ObjectWatches>>,
    checks: Vec<HealthCheck>,
    /// How long an object may take to start.
    grace: Duration,
    /// An earlier job has written its objects, which had yet to start.
    is_starting: bool,
    tracked: Mutex<Arc<Tracked>>,
    subscription: Mutex<Option<Arc<Subscription>>>,
    next_round: Mutex<Instant>,
}

/// What ends a wait between two attempts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum News {
    Drift,
    Health,
}

impl Monitor {
    pub fn new(
        watches: Option<Arc<ObjectWatches>>,
        checks: Vec<HealthCheck>,
        grace: Duration,
        is_starting: bool,
    ) -> Self {
        Self {
            watches,
            checks,
            grace,
            is_starting,
            tracked: Mutex::default(),
            subscription: Mutex::default(),
            next_round: Instant::now().into(),
        }
    }

    fn tracked(&self) -> Arc<Tracked> {
        self.tracked.lock().clone()
    }

    fn subscription(&self) -> Option<Arc<Subscription>> {
        self.subscription.lock().clone()
    }

    pub(crate) fn checks(&self) -> &[HealthCheck] {
        &self.checks
    }

    /// To be called before the objects are read. `are_new` says that they have just been written.
    pub(crate) async fn track(&self, objects: Vec<(&Manifest, Role)>, signals: Vec<ObjectRef>, are_new: bool) {
        let slot = |(manifest, role): (&Manifest, Role)| {
            let id = &manifest.id;
            let is_awaited = health::is_checked(id, &self.checks);
            let has_health = is_awaited || health::may_have_conditions(id);
            let vitals = (has_health && (are_new || self.is_starting)).then(|| Vitals::starting(Instant::now()));
            let slot = Slot::new(role, has_health, is_awaited && !health::expires(manifest), vitals);
            (role != Role::Health || has_health).then(|| (id.clone(), slot))
        };
        let signals = signals.into_iter().map(|id| (id, Slot::new(Role::Signal, false, false, None)));
        if let Some(tracked) = self.tracked().replaced_by(objects.into_iter().filter_map(slot).chain(signals).collect())
        {
            *self.tracked.lock() = Arc::new(tracked);
            self.subscribe();
        }
        self.open().await;
        if !self.subscription().is_some_and(|subscription| subscription.is_open()) {
            self.forget();
        }
    }

    fn subscribe(&self) {
        let tracked = self.tracked();
        let listener: Arc<dyn Listener> = tracked.clone();
        *self.subscription.lock() =
            self.watches.as_ref().map(|watches| watches.subscribe(&tracked.ids, &listener).into());
    }

    async fn open(&self) {
        let Some(subscription) = self.subscription() else { return };
        subscription.open().await;
        if subscription.is_too_wide() {
            self.subscribe();
            self.forget();
            OptionFuture::from(self.subscription().as_ref().map(|narrower| narrower.open())).await;
        }
    }

    /// Has the next attempt compare every object.
    pub fn forget(&self) {
        self.tracked().slots.lock().iter_mut().for_each(Slot::forget);
    }

    /// Whether watches vouch that nothing has changed since it was compared.
    pub(crate) fn is_quiet(&self) -> bool {
        self.subscription().is_some_and(|subscription| subscription.is_open())
            && self.tracked().slots.lock().iter().all(|slot| slot.role == Role::Health || !slot.is_due())
    }

    pub(crate) fn is_due(&self, id: &ObjectRef) -> bool {
        self.tracked().with(id, |slot| slot.is_due()).unwrap_or(true)
    }

    /// Reads an object in order to compare it.
    pub(crate) async fn get(&self, connection: &Connection, id: &ObjectRef) -> Result<Option<Value>, CallError> {
        let live = self.look(connection, id).await?.0;
        self.tracked().with(id, |slot| {
            slot.compared(live.as_ref().map_or(Stamp::default(), |live| Stamp::of(id, &live["metadata"])))
        });
        Ok(live)
    }

    pub(crate) async fn read(&self, connection: &Connection, id: &ObjectRef) -> Result<Option<Value>, Cause> {
        self.get(connection, id).await.map_err(|error| error.about(id))
    }

    /// Reads an object for its health, which it gives if the object exists.
    pub(crate) async fn look(
        &self,
        connection: &Connection,
        id: &ObjectRef,
    ) -> Result<(Option<Value>, Option<Health>), CallError> {
        let tracked = self.tracked();
        tracked.with(id, |slot| slot.is_unread = false);
        let live = connection.get(id).await?;
        let found = OptionFuture::from(live.as_ref().map(|live| health::assess(id, live, &self.checks))).await;
        tracked.with(id, |slot| slot.note_health(found.clone(), live.as_ref().and_then(|live| health::pods(id, live))));
        Ok((live, found))
    }

    /// `written` is the cluster's answer.
    pub(crate) fn wrote(&self, id: &ObjectRef, written: &Value) {
        self.tracked().with(id, |slot| slot.written(Stamp::of(id, &written["metadata"])));
    }

    /// It differs, and has been left so.
    pub(crate) fn leave(&self, id: &ObjectRef) {
        self.tracked().with(id, |slot| slot.differs = true);
    }

    /// Ends an attempt that has succeeded. Its CRDs may have brought kinds that could not be watched before.
    pub async fn finish(&self, connection: &Connection) {
        self.open().await;
        self.refresh(connection).await;
    }

    /// What cannot be read keeps its health until its next change, or the resync.
    async fn refresh(&self, connection: &Connection) {
        let tracked = self.tracked();
        let read = async |id| {
            if self.look(connection, id).await.is_err() {
                tracked.with(id, Slot::forget);
            }
        };
        let reads = Vec::from_iter(tracked.unread().into_iter().map(read));
        stream::iter(reads).buffer_unordered(READS_AT_ONCE).collect::<()>().await;
    }

    /// Keeps the health up to date, until that changes or some object may have drifted.
    pub async fn next(&self, connection: &Connection, minds_drift: bool) -> News {
        let (tracked, before) = (self.tracked(), (self.health(), self.coverage()));
        loop {
            tokio::select! {
                () = tracked.changed.notified() => sleep(SETTLING_TIME).await,
                Some(()) = OptionFuture::from(tracked.next_deadline(self.grace).map(sleep_until)) => {}
            }
            let next_round = *self.next_round.lock();
            sleep_until(next_round).await;
            let has_drifted = minds_drift && tracked.take_suspicions();
            if has_drifted || !tracked.unread().is_empty() {
                *self.next_round.lock() = Instant::now() + SHORTEST_ROUND;
            }
            if has_drifted {
                return News::Drift;
            }
            Box::pin(self.refresh(connection)).await;
            if (self.health(), self.coverage()) != before {
                return News::Health;
            }
        }
    }

    /// `None` until each object has been read. Its message has yet to be redacted.
    pub fn health(&self) -> Option<ComponentHealth> {
        self.tracked().health(self.grace)
    }

    /// Whether its objects are watched, or else why they cannot be. With neither, they are not meant to be.
    pub fn coverage(&self) -> Result<bool, String> {
        self.subscription().map_or(Ok(false), |subscription| subscription.failure().map_or(Ok(true), Err))
    }
}
