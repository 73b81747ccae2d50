use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    ops::Bound,
    sync::Arc,
};

use imbl::{OrdMap, OrdSet};

use crate::{Event, Record, Revision, Write};

/// What the names of indexed labels start with.
const INDEXED: char = '.';

/// Every key at one revision. It is cheap to clone, and later writes do not change it.
#[derive(Debug, Clone)]
pub struct Snapshot {
    revision: Revision,
    records: OrdMap<Arc<str>, Arc<Record>>,
    /// For each indexed label, its hash and the key of its record.
    index: OrdSet<(u64, Arc<str>)>,
}

fn hash(name: &str, value: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((name, value))
}

fn index_entries(record: &Record) -> impl Iterator<Item = (u64, Arc<str>)> {
    let indexed = record.content.labels.iter().filter(|(name, _)| name.starts_with(INDEXED));
    indexed.map(|(name, value)| (hash(name, value), record.key.clone()))
}

impl Snapshot {
    pub(crate) fn new(revision: Revision, records: impl IntoIterator<Item = Record>) -> Self {
        let mut snapshot = Self { revision, records: OrdMap::new(), index: OrdSet::new() };
        records.into_iter().for_each(|record| snapshot.set(&record.key.clone(), Some(&Arc::new(record))));
        snapshot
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

    /// Those under `prefix` that have this label, in key order. One whose name starts with a dot needs no scan.
    pub fn with_label<'a>(
        &'a self,
        prefix: &'a str,
        name: &'a str,
        value: &'a str,
    ) -> impl Iterator<Item = &'a Arc<Record>> + 'a {
        let (wanted, is_indexed) = (hash(name, value), name.starts_with(INDEXED));
        let entries = self
            .index
            .range((wanted, Arc::from(prefix))..)
            .take_while(move |(hash, key)| is_indexed && *hash == wanted && key.starts_with(prefix));
        let scanned = self.range(prefix, None).take_while(move |_| !is_indexed);
        entries
            .filter_map(|(_, key)| self.get(key))
            .chain(scanned)
            .filter(move |record| record.content.labels.get(name) == Some(value))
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
        let old = match record {
            Some(record) => self.records.insert(key.clone(), record.clone()),
            None => self.records.remove(key),
        };
        if old.as_ref().map(|old| &old.content.labels) != record.map(|record| &record.content.labels) {
            old.iter().flat_map(|old| index_entries(old)).for_each(|entry| _ = self.index.remove(&entry));
            self.index.extend(record.into_iter().flat_map(|record| index_entries(record)));
        }
    }
}
