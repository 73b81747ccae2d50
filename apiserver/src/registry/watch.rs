use std::{collections::VecDeque, sync::Arc};

use outfitter_storage::{Event, Record, Revision, Watch};

use super::{
    Resource,
    list::{ResourceVersionMatch, SelectionPredicate},
};
use crate::{error::ApiError, object::Encoded};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    /// Every object that exists, then the changes.
    InitialEvents(ResourceVersionMatch),
    Now,
    After(Revision),
}

pub(crate) enum WatchEvent {
    Added(Encoded),
    Modified(Encoded),
    Deleted(Encoded),
    /// The objects that existed at this revision have all been announced.
    InitialEventsEnd(Revision),
}

/// The store's events as one selection sees them.
pub(crate) struct Watcher {
    selection: SelectionPredicate,
    /// The objects still to announce, until the watcher has caught up.
    initial: Option<std::vec::IntoIter<Arc<Record>>>,
    pending: VecDeque<WatchEvent>,
    watch: Watch,
}

impl Resource {
    pub(crate) async fn watch(&self, selection: SelectionPredicate, start: Start) -> Result<Watcher, ApiError> {
        self.check_selection(&selection)?;
        let (initial, revision) = match start {
            Start::InitialEvents(version_match) => {
                let list = self.list(&selection, version_match, None, None).await?;
                (Some(list.records.into_iter()), list.revision)
            }
            Start::Now => (None, self.snapshot(ResourceVersionMatch::MostRecent).await?.revision()),
            Start::After(revision) => (None, revision),
        };
        let watch = self.api.store.cache().watch(self.prefix(selection.namespace.as_deref()), revision);
        Ok(Watcher { selection, initial, pending: VecDeque::new(), watch })
    }
}

impl Watcher {
    /// The next event, if it needs no waiting.
    pub(crate) fn ready(&mut self) -> Option<WatchEvent> {
        let Some(initial) = &mut self.initial else { return self.pending.pop_front() };
        Some(match initial.next() {
            Some(record) => WatchEvent::Added(Encoded::from(&*record)),
            None => {
                self.initial = None;
                WatchEvent::InitialEventsEnd(self.watch.revision())
            }
        })
    }

    /// Cancel-safe. Fails with 410 once the watcher has fallen behind the history.
    pub(crate) async fn next(&mut self) -> Result<WatchEvent, ApiError> {
        loop {
            if let Some(watch_event) = self.ready() {
                return Ok(watch_event);
            }
            let events = self.watch.next().await.map_err(ApiError::expired)?;
            self.pending.extend(events.iter().filter_map(|event| watch_event(&self.selection, event)));
        }
    }

    /// A revision from which a client could resume, if it has been given everything up to there.
    pub(crate) fn progress(&self) -> Option<Revision> {
        (self.initial.is_none() && self.pending.is_empty()).then(|| self.watch.revision())
    }
}

fn watch_event(selection: &SelectionPredicate, event: &Event) -> Option<WatchEvent> {
    let [previous, current] = [event.previous(), event.current()]
        .map(|record| record.filter(|record| selection.matches(record)).map(|record| Encoded::from(&**record)));
    match (previous, current) {
        (None, None) => None,
        (None, Some(current)) => Some(WatchEvent::Added(current)),
        (Some(_), Some(current)) => Some(WatchEvent::Modified(current)),
        (Some(previous), None) => Some(WatchEvent::Deleted(Encoded { revision: Some(event.revision()), ..previous })),
    }
}
