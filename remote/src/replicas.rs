use std::collections::BTreeSet;

use tokio::sync::watch;

/// The servers that share a store, by IDs that last as long as their processes.
#[derive(Clone)]
pub struct Replicas {
    pub own: String,
    /// Those that are alive, as far as this one knows.
    pub all: watch::Receiver<BTreeSet<String>>,
}

impl Replicas {
    pub fn new_id() -> String {
        format!("{:016x}", rand::random::<u64>())
    }

    pub fn alone() -> Self {
        let own = Self::new_id();
        Self { all: watch::channel([own.clone()].into()).1, own }
    }
}
