//! A revisioned key-value store with snapshots and watches. It knows no kind.
//!
//! A backend makes writes durable and then publishes them to its [`View`], from which all reads are served.

mod codec;
mod error;
mod etcd;
mod metrics;
mod packed;
mod record;
mod sled;
mod snapshot;
mod view;

pub use error::{OpenError, Unavailable, WriteError};
pub use etcd::{EtcdSettings, EtcdStore};
pub use metrics::register_metrics;
pub use packed::Packed;
pub use record::{Content, Event, Labels, Record, Revision};
pub use sled::SledStore;
pub use snapshot::Snapshot;
pub use view::{Compacted, HistoryLimits, View, Watch};

/// What every backend provides. `tests/store/contract.rs` is its specification.
#[async_trait::async_trait]
pub trait Store: Send + Sync + 'static {
    /// The state at a revision that includes every write acknowledged before this call.
    async fn snapshot(&self) -> Result<Snapshot, Unavailable>;

    /// Applies a compare-and-swap write and returns its revision.
    ///
    /// On success the write is on stable storage and visible in the view. Dropping the future does not undo it.
    async fn write(&self, write: Write) -> Result<Revision, WriteError>;

    /// History, watches and possibly stale reads.
    fn view(&self) -> &View;
}

/// A change to one key, made only if the key is still as the writer saw it.
#[derive(Debug)]
pub enum Write {
    Create { key: String, content: Content },
    Update { key: String, expected: Revision, content: Content },
    Delete { key: String, expected: Revision },
}

/// What a restore loads. The new store's revisions lie above `revision`.
pub struct Seed {
    pub revision: Revision,
    pub records: Vec<(String, Content)>,
}

/// Unix microseconds, which is above every revision of any store that a new one replaces.
fn first_revision() -> Revision {
    std::time::SystemTime::UNIX_EPOCH.elapsed().map_or(1, |elapsed| elapsed.as_micros() as Revision)
}
