//! Keeps a view up with etcd.

use std::{sync::Arc, time::Duration};

use tokio::{sync::Notify, time::sleep};

use super::{
    keyspace::{Epoch, Keyspace},
    messages::{Compaction, Range, WatchCreate, WatchEvent, WatchRequest, WatchResponse},
};
use crate::{Event, OpenError, Unavailable, View};

const RETRY_PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Follower {
    pub(super) keyspace: Keyspace,
    pub(super) epoch: Epoch,
    pub(super) view: View,
    /// A reader has waited for the view in vain, so the watch is started again.
    pub(super) lagging: Notify,
}

impl Follower {
    /// `seen` is the revision of etcd that the view shows.
    pub(super) async fn follow(&self, mut seen: i64) {
        let mut last_complaint = String::new();
        loop {
            let outcome = tokio::select! {
                outcome = self.watch(&mut seen) => outcome,
                () = self.lagging.notified() => Ok(()),
            };
            let complaint = outcome.err().map(|error| error.to_string()).unwrap_or_default();
            if !complaint.is_empty() && complaint != last_complaint {
                tracing::warn!(error = complaint, "cannot watch etcd; retrying");
            }
            last_complaint = complaint;
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn watch(&self, seen: &mut i64) -> Result<(), OpenError> {
        let Range { key, end, .. } = Range::under(&self.keyspace.prefix);
        // The revision that was seen is asked for again: etcd can drop a deletion at the very revision that it compacts to.
        let request = WatchRequest { create: WatchCreate { key, end, start_revision: *seen } };
        let (mut response, mut answers) =
            self.keyspace.client.open::<WatchResponse>("Watch/Watch", &request, true).await?;
        while !response.canceled && response.compact_revision == 0 {
            response.events.retain(|event| event.pair.mod_revision > *seen);
            self.publish(&response.events)?;
            *seen = response.events.last().map_or(*seen, |event| event.pair.mod_revision);
            response = answers.next().await?;
        }
        if response.compact_revision == 0 {
            return Err(Unavailable(format!("etcd ended the watch: {}", response.cancel_reason)).into());
        }
        let (snapshot, now) = self.keyspace.load(self.epoch).await?;
        if snapshot.revision() > self.view.latest().revision() {
            self.view.reset(snapshot);
        }
        *seen = now;
        Ok(())
    }

    fn publish(&self, changes: &[WatchEvent]) -> Result<(), OpenError> {
        let (mut next, mut events) = (self.view.latest(), Vec::new());
        for WatchEvent { is_deletion, pair } in changes {
            let Some(key) = self.keyspace.key_of(pair) else {
                if *is_deletion && pair.key == self.keyspace.head_key() {
                    return Err(Unavailable("the store has been deleted from etcd".into()).into());
                }
                continue;
            };
            let current = (!is_deletion).then(|| self.keyspace.record(self.epoch, pair)).transpose()?.map(Arc::new);
            let event = match (next.get(key).cloned(), current) {
                (None, Some(current)) => Event::Created(current),
                (Some(previous), Some(current)) => Event::Updated { previous, current },
                (Some(previous), None) => Event::Deleted { previous, revision: self.epoch.ours(pair.mod_revision) },
                (None, None) => continue,
            };
            next.apply(&event);
            events.push(event);
        }
        if !events.is_empty() {
            self.view.publish(next, events);
        }
        Ok(())
    }

    /// Lets etcd forget what is older than `interval`. It fails if another replica got there first, which is as good.
    pub(super) async fn compact(&self, interval: Duration) {
        loop {
            let now = self.keyspace.head().await;
            sleep(interval).await;
            let compact =
                async { self.keyspace.client.call::<()>("KV/Compact", &Compaction { revision: now?.1 }, false).await };
            if let Err(error) = compact.await {
                tracing::debug!(%error, "did not compact etcd");
            }
        }
    }
}
