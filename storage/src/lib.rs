//! A revisioned key-value store with snapshots and watches. It knows no kind.
//!
//! A backend makes writes durable and then publishes them to its [`View`], from which all reads are served.

mod record;
mod sled;
mod snapshot;
mod view;

pub use record::{Content, Event, Labels, Record, Revision};
pub use sled::{OpenError, SledStore};
pub use snapshot::Snapshot;
pub use view::{Compacted, HistoryLimits, View, Watch};

/// What every backend provides. `tests/contract.rs` is its specification.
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

#[derive(Debug, Clone, thiserror::Error)]
pub enum WriteError {
    /// The key exists (create), or is missing or at another revision (update, delete).
    #[error("the key was changed by another write")]
    Conflict,
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

/// The backend failed. A write that ends so may or may not have been stored.
#[derive(Debug, Clone, thiserror::Error)]
#[error("storage is unavailable: {0}")]
pub struct Unavailable(pub String);
