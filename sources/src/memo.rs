//! Work that is done once, in the background, for all who ask. Its result stays for as long as someone holds it.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
    sync::Arc,
    time::Duration,
};

use outfitter_api::{Cause, Reason};
use outfitter_remote::{Backoff, Waker};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::Asker;

const RETRY_CAP: Duration = Duration::from_secs(300);
/// How long a result waits for someone to take it.
const LINGER: Duration = Duration::from_secs(60);

struct Entry<V> {
    outcome: Option<Result<Arc<V>, Cause>>,
    /// When to try again after a failure, and else when it was last asked for. `None` while the work is being done.
    time: Option<Instant>,
    backoff: Backoff,
    readers: HashSet<Waker>,
    /// Each `reconcile-at` that it has been tried for.
    attempts: HashSet<String>,
}

impl<V> Entry<V> {
    fn is_wanted(&self) -> bool {
        let is_held = matches!(&self.outcome, Some(Ok(value)) if Arc::strong_count(value) > 1);
        is_held || self.time.is_none_or(|time| time.elapsed() < LINGER)
    }
}

pub struct Memo<K, V>(Arc<Mutex<HashMap<Arc<K>, Entry<V>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Eq + Hash + Send + Sync + 'static, V: Send + Sync + 'static> Memo<K, V> {
    /// `None` until the work has first ended. A failure stands while it is tried again.
    pub fn get<F>(&self, key: K, asker: Asker, work: impl FnOnce(Arc<K>) -> F) -> Option<Result<Arc<V>, Cause>>
    where
        F: Future<Output = Result<V, Cause>> + Send + 'static,
    {
        let (key, now, mut entries) = (Arc::new(key), Instant::now(), self.0.lock());
        let entry = entries.entry(key.clone()).or_insert_with(|| Entry {
            outcome: None,
            time: Some(now),
            backoff: Backoff::default(),
            readers: HashSet::new(),
            attempts: HashSet::new(),
        });
        if matches!(entry.outcome, Some(Ok(_))) {
            entry.time = Some(now);
            return entry.outcome.clone();
        }
        let is_asked_anew = entry.attempts.insert(asker.reconcile_at.into());
        if entry.time.take_if(|due| *due <= now || is_asked_anew).is_some() {
            self.start(key.clone(), work(key));
        }
        match entry.time {
            Some(due) => asker.waker.wake_after(due - now),
            None => drop(entry.readers.replace(asker.waker.clone())),
        }
        entry.outcome.clone()
    }

    fn start(&self, key: Arc<K>, work: impl Future<Output = Result<V, Cause>> + Send + 'static) {
        let (entries, work) = (self.0.clone(), tokio::spawn(work));
        tokio::spawn(async move {
            let outcome = work
                .await
                .unwrap_or_else(|_| Err(Cause::new(Reason::InternalError, "a bug in Outfitter; see its log")));
            if let Some(entry) = entries.lock().get_mut(&key) {
                let pause = if outcome.is_ok() { Duration::ZERO } else { entry.backoff.pause(RETRY_CAP) };
                (entry.outcome, entry.time) = (Some(outcome.map(Arc::new)), Some(Instant::now() + pause));
                entry.readers.drain().for_each(|reader| reader.wake());
            }
            // By then it has taken the place of an earlier result.
            sleep(2 * LINGER).await;
            entries.lock().retain(|_, entry| entry.is_wanted());
        });
    }
}
