//! Makes sled's flush durable.
//!
//! On Linux `Db::flush` ends in `sync_file_range`, which reaches neither the device's cache nor the file's metadata.
//! Pages too large for the log go to files under `blobs/`, which sled never syncs.

use std::{
    collections::HashSet,
    ffi::OsString,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use crate::filesystem::{ignore_not_found, sync};

pub(super) struct Syncer {
    log: File,
    blobs: PathBuf,
    /// Blobs are written once and their names are never reused.
    synced_blobs: HashSet<OsString>,
}

impl Syncer {
    pub(super) fn new(sled_directory: &Path) -> io::Result<Self> {
        let log = File::open(sled_directory.join("db"))?;
        sync(&sled_directory.join("conf"))?;
        sync(sled_directory)?;
        Ok(Self { log, blobs: sled_directory.join("blobs"), synced_blobs: HashSet::new() })
    }

    /// Puts everything that sled has flushed on stable storage: blobs first, because the log points to them.
    pub(super) fn sync(&mut self) -> io::Result<()> {
        let blobs =
            fs::read_dir(&self.blobs)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<HashSet<_>>>()?;
        if !blobs.is_subset(&self.synced_blobs) {
            for name in blobs.difference(&self.synced_blobs) {
                // One that is gone was replaced by a later page.
                ignore_not_found(sync(&self.blobs.join(name)))?;
            }
            sync(&self.blobs)?;
        }
        self.synced_blobs = blobs;
        self.log.sync_data()
    }
}
