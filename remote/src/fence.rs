//! The moment up to which this replica is sure to be the only one that changes clusters.

use std::{pin::pin, sync::Arc, task::Poll};

use parking_lot::Mutex;
use tokio::time::Instant;

/// It is open until it is told when to close.
#[derive(Clone, Default)]
pub struct Fence(Arc<Mutex<Option<Instant>>>);

impl Fence {
    pub fn close_at(&self, moment: Instant) {
        *self.0.lock() = Some(moment);
    }

    /// Ends `work` once the fence has closed. The clock is read before each step, so work that wakes from a pause of the whole
    /// process takes none, whichever timer fires first.
    pub async fn guard<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        std::future::poll_fn(|context| {
            let is_closed = self.0.lock().is_some_and(|end| end <= Instant::now());
            if is_closed { Poll::Ready(None) } else { work.as_mut().poll(context).map(Some) }
        })
        .await
    }
}
