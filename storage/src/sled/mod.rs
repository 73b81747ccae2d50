//! The embedded backend: one writer thread that commits to sled in groups.

mod codec;
mod disk;
mod fsync;

use std::{
    path::Path,
    sync::mpsc,
    thread::{self, JoinHandle},
};

use tokio::sync::oneshot;

use self::disk::Disk;
pub use self::disk::OpenError;
use crate::{HistoryLimits, Revision, Snapshot, Store, Unavailable, View, Write, WriteError};

/// The most writes that share one fsync.
const GROUP_LIMIT: usize = 256;

type Request = (Write, oneshot::Sender<Result<Revision, WriteError>>);

/// A store in a local directory, which one process at a time can open.
pub struct SledStore {
    view: View,
    // Declared before `_writer`: closing the channel is what ends the thread.
    requests: mpsc::Sender<Request>,
    _writer: JoinOnDrop,
}

impl SledStore {
    /// Opens or creates the store in `directory`. Blocks while it reads every record into memory.
    pub fn open(directory: &Path, limits: HistoryLimits) -> Result<Self, OpenError> {
        let (disk, snapshot) = Disk::open(directory)?;
        let view = View::new(snapshot, limits);
        let (requests, inbox) = mpsc::channel();
        let writer = Writer { disk, view: view.clone(), failure: None };
        let thread = thread::Builder::new().name("storage".into()).spawn(move || writer.run(&inbox));
        let thread = thread.map_err(OpenError::io("start the writer for", directory))?;
        Ok(Self { view, requests, _writer: JoinOnDrop(Some(thread)) })
    }
}

#[async_trait::async_trait]
impl Store for SledStore {
    async fn snapshot(&self) -> Result<Snapshot, Unavailable> {
        Ok(self.view.latest())
    }

    async fn write(&self, write: Write) -> Result<Revision, WriteError> {
        let stopped = || Unavailable("the writer has stopped".into());
        let (reply, outcome) = oneshot::channel();
        self.requests.send((write, reply)).map_err(|_| stopped())?;
        outcome.await.map_err(|_| stopped())?
    }

    fn view(&self) -> &View {
        &self.view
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
    view: View,
    /// After a failed commit the file's state is unknown, so nothing more is written until a restart recovers it.
    failure: Option<Unavailable>,
}

impl Writer {
    fn run(mut self, inbox: &mpsc::Receiver<Request>) {
        while let Ok(first) = inbox.recv() {
            self.commit(std::iter::once(first).chain(inbox.try_iter()).take(GROUP_LIMIT));
        }
    }

    fn commit(&mut self, group: impl Iterator<Item = Request>) {
        let mut next = self.view.latest();
        let mut events = Vec::new();
        let mut replies = Vec::new();
        for (write, reply) in group {
            let event = next.try_write(write);
            replies.push((reply, event.as_ref().map(|event| event.revision()).ok_or(WriteError::Conflict)));
            events.extend(event);
        }
        if self.failure.is_none() && !events.is_empty() {
            match self.disk.commit(&events, next.revision()) {
                Ok(()) => self.view.publish(next, events),
                Err(error) => {
                    tracing::error!(%error, "a commit failed; writes are refused until a restart");
                    self.failure = Some(Unavailable(format!("a commit failed: {error}")));
                }
            }
        }
        // Conflicts wait too, so that a retry finds the write that won.
        for (reply, outcome) in replies {
            let _ = reply.send(self.failure.clone().map_or(outcome, |failure| Err(failure.into())));
        }
    }
}
