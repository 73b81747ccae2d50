//! The embedded backend: one writer thread that commits to sled in groups.

mod database;
mod directory;
mod disk;
mod fsync;
mod lock;

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread::{self, JoinHandle},
    time::Instant,
};

use tokio::sync::oneshot;

use self::disk::Disk;
use crate::{
    HistoryLimits, OpenError, Record, RestoreData, Revision, Snapshot, Store, Unavailable, WatchCache, Write,
    WriteError,
    metrics::{COMMIT_FAILURES, COMMIT_TIME},
    record::first_revision,
};

/// The most writes that share one fsync.
const GROUP_LIMIT: usize = 256;

type Request = (Write, oneshot::Sender<Result<Revision, WriteError>>);

/// A store in a local directory, which one process at a time can open.
pub struct SledStore {
    cache: WatchCache,
    needs_restart: Arc<AtomicBool>,
    // Declared before `_writer`: closing the channel is what ends the thread.
    requests: mpsc::Sender<Request>,
    _writer: JoinOnDrop,
}

impl SledStore {
    /// Opens or creates the store in `directory`. Blocks while it reads every record into memory.
    pub fn open(directory: &Path, limits: HistoryLimits) -> Result<Self, OpenError> {
        let (disk, snapshot) = Disk::open(directory)?;
        let cache = WatchCache::new(snapshot, limits);
        let (requests, inbox) = mpsc::channel();
        let needs_restart = Arc::<AtomicBool>::default();
        let writer = Writer { disk, cache: cache.clone(), needs_restart: needs_restart.clone() };
        let thread = thread::Builder::new().name("storage".into()).spawn(move || writer.run(&inbox));
        let thread = thread.map_err(OpenError::io("start the writer for", directory))?;
        Ok(Self { cache, needs_restart, requests, _writer: JoinOnDrop(Some(thread)) })
    }

    /// Fills a store that is empty or missing, with all of `data` or none of it.
    pub fn restore(directory: &Path, data: RestoreData) -> Result<(), OpenError> {
        let (mut disk, found) = Disk::open(directory)?;
        if let count @ 1.. = found.range("", None).count() {
            return Err(OpenError::NotEmpty(count));
        }
        let revision = first_revision().max(found.revision().max(data.revision).saturating_add(1));
        let records = data.records.into_iter().map(|(key, content)| Record { key: key.into(), revision, content });
        disk.replace(&Snapshot::new(revision, records))
    }
}

#[async_trait::async_trait]
impl Store for SledStore {
    async fn snapshot(&self) -> Result<Snapshot, Unavailable> {
        Ok(self.cache.latest())
    }

    fn needs_restart(&self) -> bool {
        self.needs_restart.load(Ordering::Relaxed)
    }

    async fn write(&self, write: Write) -> Result<Revision, WriteError> {
        let stopped = || Unavailable("the writer has stopped".into());
        let (reply, outcome) = oneshot::channel();
        self.requests.send((write, reply)).map_err(|_| stopped())?;
        outcome.await.map_err(|_| stopped())?
    }

    fn cache(&self) -> &WatchCache {
        &self.cache
    }
}

struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        if let Some(thread) = self.0.take() {
            let _ = thread.join();
        }
    }
}

struct Writer {
    disk: Disk,
    cache: WatchCache,
    needs_restart: Arc<AtomicBool>,
}

impl Writer {
    fn run(mut self, inbox: &mpsc::Receiver<Request>) {
        while let Ok(first) = inbox.recv() {
            self.disk.recover(&self.cache.latest());
            self.commit(std::iter::once(first).chain(inbox.try_iter()).take(GROUP_LIMIT));
            self.disk.compact_if_due(&self.cache.latest());
        }
    }

    fn commit(&mut self, group: impl Iterator<Item = Request>) {
        let mut next = self.cache.latest();
        let mut events = Vec::new();
        let mut replies = Vec::new();
        for (write, reply) in group {
            let event = next.try_write(write);
            replies.push((reply, event.as_ref().map(|event| event.revision()).ok_or(WriteError::Conflict)));
            events.extend(event);
        }
        let (started, mut failure) = (Instant::now(), None);
        if !events.is_empty() {
            failure = self.disk.commit(&events, &next).err();
            if failure.is_none() {
                COMMIT_TIME.observe(started.elapsed().as_secs_f64());
                self.cache.publish(next, events);
            } else {
                COMMIT_FAILURES.inc();
            }
        }
        self.needs_restart.store(self.disk.needs_restart(), Ordering::Relaxed);
        // Conflicts wait too, so that a retry finds the write that won.
        for (reply, outcome) in replies {
            let _ = reply.send(failure.clone().map_or(outcome, |failure| Err(failure.into())));
        }
    }
}
