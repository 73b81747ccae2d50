use std::{ops::Bound, sync::Arc};

use imbl::OrdMap;

use crate::{Event, Record, Revision, Write};

/// Every key at one revision. It is cheap to clone, and later writes do not change it.
#[derive(Debug, Clone)]
pub struct Snapshot {
    revision: Revision,
    records: OrdMap<Arc<str>, Arc<Record>>,
}

impl Snapshot {
    pub(crate) fn new(revision: Revision, records: impl IntoIterator<Item = Record>) -> Self {
        let records = records.into_iter().map(|record| (record.key.clone(), Arc::new(record))).collect();
        Self { revision, records }
    }

    pub fn revision(&self) -> Revision {
        self.revision
    }

    pub fn get(&self, key: &str) -> Option<&Arc<Record>> {
        self.records.get(key)
    }

    /// The records under `prefix` in key order, starting after the key `after`.
    pub fn range<'a>(&'a self, prefix: &'a str, after: Option<&str>) -> impl Iterator<Item = &'a Arc<Record>> + 'a {
        let start: Bound<Arc<str>> = match after {
            Some(key) if key >= prefix => Bound::Excluded(key.into()),
            _ => Bound::Included(prefix.into()),
        };
        self.records
            .range::<_, Arc<str>>((start, Bound::Unbounded))
            .map(|(_, record)| record)
            .take_while(move |record| record.key.starts_with(prefix))
    }

    /// Makes `write` the next revision, or changes nothing if its precondition fails.
    pub(crate) fn try_write(&mut self, write: Write) -> Option<Event> {
        let revision = self.revision + 1;
        let at = |key: &str, expected| self.get(key).filter(|record| record.revision == expected).cloned();
        let event = match write {
            Write::Create { key, .. } if self.get(&key).is_some() => return None,
            Write::Create { key, content } => Event::Created(Arc::new(Record { key: key.into(), revision, content })),
            Write::Update { key, expected, content } => {
                let previous = at(&key, expected)?;
                let current = Arc::new(Record { key: previous.key.clone(), revision, content });
                Event::Updated { previous, current }
            }
            Write::Delete { key, expected } => Event::Deleted { previous: at(&key, expected)?, revision },
        };
        self.apply(&event);
        Some(event)
    }

    pub(crate) fn apply(&mut self, event: &Event) {
        self.set(event.key(), event.current());
        self.revision = event.revision();
    }

    /// This snapshot as it was at `revision`, given all later events, newest first.
    pub(crate) fn rewound<'a>(mut self, revision: Revision, events: impl Iterator<Item = &'a Event>) -> Self {
        for event in events {
            self.set(event.key(), event.previous());
        }
        self.revision = revision;
        self
    }

    fn set(&mut self, key: &Arc<str>, record: Option<&Arc<Record>>) {
        match record {
            Some(record) => self.records.insert(key.clone(), record.clone()),
            None => self.records.remove(key),
        };
    }
}
