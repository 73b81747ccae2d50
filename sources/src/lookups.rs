//! Questions to repositories that are asked again and again. They run in the background, and so hold up no reconciler.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
    sync::Arc,
    time::Duration,
};

use outfitter_api::Cause;
use outfitter_remote::{Backoff, Waker};
use parking_lot::Mutex;
use tokio::time::Instant;

const RETRY_CAP: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub struct Asker<'a> {
    /// A change of it asks anew.
    pub reconcile_at: &'a str,
    /// To be woken when the answer may have changed.
    pub waker: &'a Waker,
}

/// It has neither until the repository has first answered.
#[derive(Clone)]
pub struct Answer<V> {
    /// An outage does not change it.
    pub value: Option<V>,
    /// Of the last attempt.
    pub failure: Option<Cause>,
}

impl<V> Answer<V> {
    pub fn outcome(self) -> Option<Result<V, Cause>> {
        self.value.map(Ok).or(self.failure.map(Err))
    }
}

struct Lookup<V> {
    answer: Answer<V>,
    /// When to ask again. `None` while the repository is being asked.
    due: Option<Instant>,
    backoff: Backoff,
    readers: HashSet<Waker>,
}

impl<V> Lookup<V> {
    /// Readers come back when it is due, so one that is long overdue has none.
    fn is_abandoned(&self) -> bool {
        self.due.is_some_and(|due| due.elapsed() > RETRY_CAP)
    }
}

/// The question, its interval and its `reconcile-at`.
type Query<K> = (K, Duration, String);

pub(crate) struct Lookups<K, V>(Arc<Mutex<HashMap<Query<K>, Lookup<V>>>>);

impl<K: Clone + Eq + Hash + Send + 'static, V: Clone + Send + 'static> Lookups<K, V> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    /// The last answer. `ask` is told whether there has been one.
    pub(crate) fn get<F>(&self, question: K, interval: Duration, asker: Asker, ask: impl FnOnce(bool) -> F) -> Answer<V>
    where
        F: Future<Output = Result<V, Cause>> + Send + 'static,
    {
        let (query, now, mut lookups) =
            ((question, interval, asker.reconcile_at.to_owned()), Instant::now(), self.0.lock());
        if lookups.get(&query).is_some_and(Lookup::is_abandoned) {
            lookups.remove(&query);
        }
        let lookup = lookups.entry(query.clone()).or_insert_with(|| Lookup {
            answer: Answer { value: None, failure: None },
            due: Some(now),
            backoff: Backoff::default(),
            readers: HashSet::new(),
        });
        if lookup.due.take_if(|due| *due <= now).is_some() {
            self.look_up(query, ask(lookup.answer.value.is_some()));
        }
        match lookup.due {
            Some(due) => asker.waker.wake_after(due - now),
            None => drop(lookup.readers.replace(asker.waker.clone())),
        }
        lookup.answer.clone()
    }

    fn look_up(&self, query: Query<K>, outcome: impl Future<Output = Result<V, Cause>> + Send + 'static) {
        let (lookups, interval) = (self.0.clone(), query.1);
        tokio::spawn(async move {
            let outcome = outcome.await;
            let mut lookups = lookups.lock();
            lookups.retain(|_, lookup| !lookup.is_abandoned());
            let Some(lookup) = lookups.get_mut(&query) else { return };
            let pause = match outcome {
                Ok(value) => {
                    (lookup.answer, lookup.backoff) =
                        (Answer { value: Some(value), failure: None }, Backoff::default());
                    interval
                }
                Err(cause) => {
                    lookup.answer.failure = Some(cause);
                    lookup.backoff.pause(RETRY_CAP.min(interval))
                }
            };
            lookup.due = Some(Instant::now() + pause);
            lookup.readers.drain().for_each(|reader| reader.wake());
        });
    }
}
