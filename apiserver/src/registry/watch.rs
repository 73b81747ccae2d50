use std::{collections::VecDeque, sync::Arc};

use outfitter_storage::{Event, Record, Revision, Watch};

use super::{
    Resource,
    list::{Freshness, Selection},
};
use crate::{error::ApiError, object::Encoded};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    /// Every object that exists, then the changes.
    Everything(Freshness),
    Now,
    After(Revision),
}

pub(crate) enum Notice {
    Added(Encoded),
    Modified(Encoded),
    Deleted(Encoded),
    /// The objects that existed at this revision have all been announced.
    CaughtUp(Revision),
}

/// The store's events as one selection sees them.
pub(crate) struct Watcher {
    selection: Selection,
    /// The objects still to announce, until the watcher has caught up.
    initial: Option<std::vec::IntoIter<Arc<Record>>>,
    pending: VecDeque<Notice>,
    watch: Watch,
}

impl Resource {
    pub(crate) async fn watch(&self, selection: Selection, start: Start) -> Result<Watcher, ApiError> {
        self.check_selection(&selection)?;
        let (initial, revision) = match start {
            Start::Everything(freshness) => {
                let listing = self.list(&selection, freshness, None, None).await?;
                (Some(listing.records.into_iter()), listing.revision)
            }
            Start::Now => (None, self.snapshot(Freshness::Latest).await?.revision()),
            Start::After(revision) => (None, revision),
        };
        let watch = self.api.store.view().watch(self.prefix(selection.namespace.as_deref()), revision);
        Ok(Watcher { selection, initial, pending: VecDeque::new(), watch })
    }
}

impl Watcher {
    /// The next notice, if it needs no waiting.
    pub(crate) fn ready(&mut self) -> Option<Notice> {
        let Some(initial) = &mut self.initial else { return self.pending.pop_front() };
        Some(match initial.next() {
            Some(record) => Notice::Added(Encoded::from(&*record)),
            None => {
                self.initial = None;
                Notice::CaughtUp(self.watch.revision())
            }
        })
    }

    /// Cancel-safe. Fails with 410 once the watcher has fallen behind the history.
    pub(crate) async fn next(&mut self) -> Result<Notice, ApiError> {
        loop {
            if let Some(notice) = self.ready() {
                return Ok(notice);
            }
            let events = self.watch.next().await.map_err(ApiError::expired)?;
            self.pending.extend(events.iter().filter_map(|event| notice(&self.selection, event)));
        }
    }

    /// A revision from which a client could resume, if it has been given everything up to there.
    pub(crate) fn progress(&self) -> Option<Revision> {
        (self.initial.is_none() && self.pending.is_empty()).then(|| self.watch.revision())
    }
}

fn notice(selection: &Selection, event: &Event) -> Option<Notice> {
    let [previous, current] = [event.previous(), event.current()]
        .map(|record| record.filter(|record| selection.matches(record)).map(|record| Encoded::from(&**record)));
    match (previous, current) {
        (None, None) => None,
        (None, Some(current)) => Some(Notice::Added(current)),
        (Some(_), Some(current)) => Some(Notice::Modified(current)),
        (Some(previous), None) => Some(Notice::Deleted(Encoded { revision: Some(event.revision()), ..previous })),
    }
}
