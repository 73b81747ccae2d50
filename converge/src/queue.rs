//! The work queue: a key runs once at a time, and all the requests that come meanwhile make one more run.

use std::{collections::HashMap, fmt, panic::AssertUnwindSafe, time::Duration};

use futures::{FutureExt, StreamExt};
use outfitter_api::NamespacedName;
use outfitter_apiserver::registry::ApiError;
use outfitter_remote::{Backoff, Waker};
use parking_lot::Mutex;
use tokio::{sync::mpsc, task::JoinSet, time::Instant};
use tokio_util::time::{DelayQueue, delay_queue};

use crate::metrics::QUEUE_DEPTH;

const RETRY_CAP: Duration = Duration::from_secs(60);
/// After losing a race with another write.
const STALE_PAUSE: Duration = Duration::from_millis(100);

/// What a controller keeps between passes. None of it is needed after a restart: the loop's state is in `status`.
pub(crate) type PerObject<T> = Mutex<HashMap<NamespacedName, T>>;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    /// A ManagedCluster and all of its ClusterAddons.
    Cluster(NamespacedName),
    /// The deleted ManagedClusters of a namespace.
    Deletions(String),
    Discovery(NamespacedName),
    /// What a ManagedCluster has in EKS.
    Eks(NamespacedName),
    /// The token and the kubeconfig Secrets of a ManagedCluster in a cloud.
    CloudToken(NamespacedName),
    Service(NamespacedName),
    Template(NamespacedName),
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, NamespacedName { namespace, name }) = match self {
            Self::Cluster(name) => ("cluster", name),
            Self::Deletions(namespace) => return write!(f, "deletions/{namespace}"),
            Self::Discovery(name) => ("discovery", name),
            Self::Eks(name) => ("eks", name),
            Self::CloudToken(name) => ("cloud-token", name),
            Self::Service(name) => ("service", name),
            Self::Template(name) => ("template", name),
        };
        write!(f, "{kind}/{namespace}/{name}")
    }
}

/// When to run again even if nothing asks for it.
pub(crate) type Reconciled = Result<Option<Duration>, ApiError>;

#[derive(Clone)]
pub(crate) struct Queue(mpsc::UnboundedSender<(Key, Duration)>);

pub(crate) struct Inbox(mpsc::UnboundedReceiver<(Key, Duration)>);

pub(crate) fn channel() -> (Queue, Inbox) {
    let (sender, receiver) = mpsc::unbounded_channel();
    (Queue(sender), Inbox(receiver))
}

impl Queue {
    pub(crate) fn add(&self, key: Key) {
        self.add_after(key, Duration::ZERO);
    }

    /// Of several requests for one key, the earliest counts.
    pub(crate) fn add_after(&self, key: Key, delay: Duration) {
        // The inbox goes with its term, and the next term starts from the store.
        let _ = self.0.send((key, delay));
    }

    pub(crate) fn waker(&self, key: Key) -> Waker {
        let queue = self.clone();
        Waker::new(&key.to_string(), move |delay| queue.add_after(key.clone(), delay))
    }
}

#[derive(Default)]
struct Slot {
    running: bool,
    requested_again: bool,
    timer: Option<(Instant, delay_queue::Key)>,
    backoff: Backoff,
}

#[derive(Default)]
struct Schedule {
    slots: HashMap<Key, Slot>,
    timers: DelayQueue<Key>,
}

impl Schedule {
    /// Returns the key if it is to start now.
    fn request(&mut self, key: Key, delay: Duration) -> Option<Key> {
        let (slot, due) = (self.slots.entry(key.clone()).or_default(), Instant::now() + delay);
        if delay.is_zero() && slot.running {
            slot.requested_again = true;
            return None;
        }
        if let Some((_, timer)) = slot.timer.take_if(|(planned, _)| delay.is_zero() || due < *planned) {
            self.timers.remove(&timer);
        }
        if delay.is_zero() {
            slot.running = true;
            return Some(key);
        }
        slot.timer.get_or_insert_with(|| (due, self.timers.insert_at(key, due)));
        None
    }

    fn finish(&mut self, key: Key, outcome: Option<Reconciled>) -> Option<Key> {
        let slot = self.slots.get_mut(&key)?;
        slot.running = false;
        let delay = match outcome {
            Some(Ok(delay)) => {
                slot.backoff = Backoff::default();
                delay
            }
            Some(Err(error)) if error.is_stale() => Some(STALE_PAUSE.max(slot.backoff.pause(RETRY_CAP) / 10)),
            failure => {
                let error = failure.and_then(Result::err).map_or("a panic".into(), |error| error.to_string());
                tracing::warn!(%key, ?error, "reconciling failed; retrying");
                Some(slot.backoff.pause(RETRY_CAP))
            }
        };
        match std::mem::take(&mut slot.requested_again).then_some(Duration::ZERO).or(delay) {
            Some(delay) => return self.request(key, delay),
            None if slot.timer.is_none() => drop(self.slots.remove(&key)),
            None => {}
        }
        None
    }
}

impl Inbox {
    /// Runs `reconcile` for each requested key, each in a task of its own. None runs once it has returned, at `end`.
    pub(crate) async fn serve<F: Future<Output = Reconciled> + Send + 'static>(
        mut self,
        reconcile: impl Fn(Key) -> F,
        end: impl Future<Output = ()>,
    ) {
        let (mut schedule, mut running, mut end) = (Schedule::default(), JoinSet::new(), std::pin::pin!(end));
        loop {
            let start = tokio::select! {
                () = &mut end => break,
                Some((key, delay)) = self.0.recv() => schedule.request(key, delay),
                Some(expired) = schedule.timers.next() => {
                    let key = expired.into_inner();
                    schedule.slots.entry(key.clone()).or_default().timer = None;
                    schedule.request(key, Duration::ZERO)
                }
                Some(Ok((key, outcome))) = running.join_next() => schedule.finish(key, outcome),
            };
            if let Some(key) = start {
                let run = AssertUnwindSafe(reconcile(key.clone())).catch_unwind();
                running.spawn(async move { (key, run.await.ok()) });
            }
            QUEUE_DEPTH.set(running.len() as i64);
        }
        running.shutdown().await;
        QUEUE_DEPTH.set(0);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio::time::sleep;

    use super::*;

    fn key(name: &str) -> Key {
        Key::Cluster(NamespacedName::new("ns", name))
    }

    /// Each run takes ten seconds. Returns when each one started, in seconds.
    async fn starts(requests: &[(&str, u64)], outcome: fn(usize) -> Option<Duration>) -> Vec<(Key, u64)> {
        let ((queue, inbox), begun, log) = (channel(), Instant::now(), Arc::new(Mutex::new(Vec::new())));
        requests.iter().for_each(|(name, delay)| queue.add_after(key(name), Duration::from_secs(*delay)));
        let reconcile = |key| {
            let log = log.clone();
            async move {
                log.lock().push((key, begun.elapsed().as_secs()));
                sleep(Duration::from_secs(10)).await;
                Ok(outcome(log.lock().len()))
            }
        };
        inbox.serve(reconcile, sleep(Duration::from_secs(1000))).await;
        log.lock().clone()
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_runs_alone_and_other_keys_do_not_wait() {
        let starts = starts(&[("a", 0), ("a", 0), ("a", 0), ("b", 7), ("b", 5), ("b", 9)], |_| None).await;
        assert_eq!(starts, [(key("a"), 0), (key("b"), 5), (key("a"), 10)]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_run_can_ask_for_another_and_a_panic_is_retried() {
        let outcome = |run| match run {
            1 => Some(Duration::from_secs(30)),
            2 => panic!("on purpose"),
            _ => None,
        };
        let seconds: Vec<_> = starts(&[("a", 0)], outcome).await.into_iter().map(|(_, second)| second).collect();
        assert!(matches!(seconds[..], [0, 40, 50 | 51]), "{seconds:?}");
    }
}
