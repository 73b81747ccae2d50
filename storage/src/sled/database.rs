//! One sled database: `revision`, and each record under `records/`.

use std::{path::Path, sync::Arc};

use super::{fsync::Syncer, lock::retry_while_locked};
use crate::{OpenError, Record, Revision, Snapshot, codec};

const REVISION_KEY: &[u8] = b"revision";
const RECORD_PREFIX: &str = "records/";
/// Reads never reach sled, so its cache only has to hold the pages being written.
const CACHE_BYTES: u64 = 4 << 20;

pub(super) struct Database {
    db: sled::Db,
    syncer: Syncer,
}

fn sled_key(key: &str) -> Vec<u8> {
    [RECORD_PREFIX, key].concat().into_bytes()
}

impl Database {
    pub(super) fn open(path: &Path) -> Result<Self, OpenError> {
        let db = retry_while_locked(|| {
            sled::Config::new().path(path).cache_capacity(CACHE_BYTES).flush_every_ms(None).open().map_err(|error| {
                match error {
                    sled::Error::Io(io) if io.to_string().contains("could not acquire lock") => {
                        OpenError::Locked(path.to_owned())
                    }
                    other => other.into(),
                }
            })
        })?;
        Ok(Self { db, syncer: Syncer::new(path).map_err(OpenError::io("sync", path))? })
    }

    /// Makes a durable database at a path that has none, and closes it.
    pub(super) fn build(path: &Path, snapshot: &Snapshot) -> Result<(), OpenError> {
        let mut database = Self::open(path)?;
        for record in snapshot.range("", None) {
            database
                .db
                .insert(sled_key(&record.key), codec::encode_record(record))
                .inspect_err(|_| database.abandon())?;
        }
        Ok(database.commit([], snapshot.revision())?)
    }

    /// Stores the changes and the counter atomically. Once it returns they survive a power loss.
    pub(super) fn commit<'a>(
        &mut self,
        changes: impl IntoIterator<Item = (&'a str, Option<&'a Arc<Record>>)>,
        revision: Revision,
    ) -> sled::Result<()> {
        let mut batch = sled::Batch::default();
        for (key, record) in changes {
            match record {
                Some(record) => batch.insert(sled_key(key), codec::encode_record(record)),
                None => batch.remove(sled_key(key)),
            }
        }
        batch.insert(REVISION_KEY, &revision.to_be_bytes());
        self.db.apply_batch(batch).and_then(|()| self.db.flush()).inspect_err(|_| self.abandon())?;
        Ok(self.syncer.sync()?)
    }

    /// Closing a sled that has failed waits for ever, and under a lock that every sled of the process needs. So it stays open.
    fn abandon(&self) {
        std::mem::forget(self.db.clone());
    }

    pub(super) fn load(&self) -> Result<Snapshot, OpenError> {
        let mut records = Vec::new();
        for entry in self.db.scan_prefix(RECORD_PREFIX) {
            let (key, value) = entry?;
            let key = String::from_utf8_lossy(&key[RECORD_PREFIX.len()..]);
            records.push(codec::decode_record(&key, &value).ok_or_else(|| OpenError::unreadable(&key))?);
        }
        let revision = self.db.get(REVISION_KEY)?.and_then(|bytes| bytes.as_ref().try_into().ok());
        let revision = revision.ok_or_else(|| OpenError::Damaged("the revision counter cannot be read".into()))?;
        Ok(Snapshot::new(Revision::from_be_bytes(revision), records))
    }

    pub(super) fn size_on_disk(&self) -> sled::Result<u64> {
        self.db.size_on_disk()
    }
}
