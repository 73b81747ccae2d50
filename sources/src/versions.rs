//! What each version range means now. Lookups run in the background, so a slow repository holds up no reconciler.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use outfitter_api::Cause;
use outfitter_plan::Version;
use outfitter_remote::{Backoff, Waker};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{ChartSource, FRESH};

const RETRY_CAP: Duration = Duration::from_secs(300);

/// The chart, the range, and the `reconcile-at` annotations, so that changing one asks anew.
type Query = (ChartSource, String, String);

struct Lookup {
    answer: Option<Result<Version, Cause>>,
    /// When to ask again. `None` while the repository is being asked.
    due: Option<Instant>,
    backoff: Backoff,
    readers: HashSet<Waker>,
}

pub(crate) struct Versions {
    lookups: Arc<Mutex<HashMap<Query, Lookup>>>,
    resync_interval: Duration,
}

impl Versions {
    pub(crate) fn new(resync_interval: Duration) -> Self {
        Self { lookups: Arc::default(), resync_interval }
    }

    /// The last answer. `ask` gets the greatest age of an index that it may use.
    pub(crate) fn get<F>(
        &self,
        query: Query,
        waker: &Waker,
        ask: impl FnOnce(Duration) -> F,
    ) -> Option<Result<Version, Cause>>
    where
        F: Future<Output = Result<Version, Cause>> + Send + 'static,
    {
        let now = Instant::now();
        let mut lookups = self.lookups.lock();
        let unasked = || Lookup { answer: None, due: Some(now), backoff: Backoff::default(), readers: HashSet::new() };
        let lookup = lookups.entry(query.clone()).or_insert_with(unasked);
        if lookup.due.take_if(|due| *due <= now).is_some() {
            // At a resync, the charts of one repository share an index.
            let max_age = if matches!(lookup.answer, Some(Ok(_))) { self.resync_interval / 2 } else { FRESH };
            self.look_up(query, ask(max_age));
        }
        match lookup.due {
            Some(due) => waker.wake_after(due - now),
            None => drop(lookup.readers.replace(waker.clone())),
        }
        lookup.answer.clone()
    }

    fn look_up(&self, query: Query, answer: impl Future<Output = Result<Version, Cause>> + Send + 'static) {
        let (lookups, interval) = (self.lookups.clone(), self.resync_interval);
        tokio::spawn(async move {
            let answer = answer.await;
            let mut lookups = lookups.lock();
            // Readers come back when a lookup is due, so one that is long overdue has none.
            lookups.retain(|_, lookup| lookup.due.is_none_or(|due| due.elapsed() < RETRY_CAP));
            let Some(lookup) = lookups.get_mut(&query) else { return };
            let pause = if answer.is_ok() { interval } else { lookup.backoff.pause(RETRY_CAP.min(interval)) };
            lookup.due = Some(Instant::now() + pause);
            if answer.is_ok() {
                lookup.backoff = Backoff::default();
            }
            // An outage changes no answer.
            if answer.is_ok() || !matches!(lookup.answer, Some(Ok(_))) {
                lookup.answer = Some(answer);
            }
            lookup.readers.drain().for_each(|reader| reader.wake());
        });
    }
}
