//! What a store is given to write.

use crate::{Content, Revision};

/// A change to one key, made only if the key is still as the writer saw it.
#[derive(Debug)]
pub enum Write {
    Create { key: String, content: Content },
    Update { key: String, expected: Revision, content: Content },
    Delete { key: String, expected: Revision },
}

/// What a restore loads. The new store's revisions lie above `revision`.
pub struct RestoreData {
    pub revision: Revision,
    pub records: Vec<(String, Content)>,
}
