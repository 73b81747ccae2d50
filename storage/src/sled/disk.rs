//! The data directory: `format`, `lock`, and sled's files under `sled/`.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant, SystemTime},
};

use super::{
    codec,
    fsync::{Syncer, sync},
};
use crate::{Event, Revision, Snapshot};

const FORMAT: u32 = 1;
const REVISION_KEY: &[u8] = b"revision";
const RECORD_PREFIX: &str = "records/";
/// Reads never reach sled, so its cache only has to hold the pages being written.
const CACHE_BYTES: u64 = 4 << 20;
/// A lock can outlive its holder for a moment: sled's threads, or a child between fork and exec.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{} is in use by another process", .0.display())]
    Locked(PathBuf),
    #[error("{} has storage format {found:?}, and this version of Outfitter reads format {FORMAT}", path.display())]
    UnknownFormat { path: PathBuf, found: String },
    #[error("the store is damaged: {0}")]
    Damaged(String),
    #[error("cannot open the store: {0}")]
    Sled(#[from] sled::Error),
}

impl OpenError {
    pub(super) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.to_owned(), cause }
    }
}

pub(super) struct Disk {
    db: sled::Db,
    syncer: Syncer,
    _lock: File,
}

impl Disk {
    pub(super) fn open(directory: &Path) -> Result<(Self, Snapshot), OpenError> {
        fs::create_dir_all(directory).map_err(OpenError::io("create", directory))?;
        let lock = patiently(|| lock(directory))?;
        check_format(directory)?;
        let sled_directory = directory.join("sled");
        remove_torn_snapshots(&sled_directory).map_err(OpenError::io("clean", &sled_directory))?;
        let db = patiently(|| open_sled(&sled_directory))?;
        let syncer = Syncer::new(&sled_directory).map_err(OpenError::io("sync", &sled_directory))?;
        sync(directory).map_err(OpenError::io("sync", directory))?;

        let mut disk = Self { db, syncer, _lock: lock };
        let snapshot = disk.load()?;
        // Stores the first revision, and syncs what a killed process had flushed but not yet synced.
        disk.commit(&[], snapshot.revision())?;
        Ok((disk, snapshot))
    }

    /// Stores the events and the counter atomically. Once it returns they survive a power loss.
    pub(super) fn commit(&mut self, events: &[Event], revision: Revision) -> sled::Result<()> {
        let mut batch = sled::Batch::default();
        for event in events {
            let key = [RECORD_PREFIX, event.key()].concat().into_bytes();
            match event.current() {
                Some(record) => batch.insert(key, codec::encode(record)),
                None => batch.remove(key),
            }
        }
        batch.insert(REVISION_KEY, &revision.to_be_bytes());
        self.db.apply_batch(batch)?;
        self.db.flush()?;
        Ok(self.syncer.sync()?)
    }

    fn load(&self) -> Result<Snapshot, OpenError> {
        let mut records = Vec::new();
        for entry in self.db.scan_prefix(RECORD_PREFIX) {
            let (key, value) = entry?;
            let key = String::from_utf8_lossy(&key[RECORD_PREFIX.len()..]);
            let record = codec::decode(&key, &value);
            records.push(record.ok_or_else(|| OpenError::Damaged(format!("the record {key:?} cannot be read")))?);
        }
        let revision = match self.db.get(REVISION_KEY)? {
            Some(bytes) => bytes.as_ref().try_into().ok().map(Revision::from_be_bytes),
            None => records.is_empty().then(first_revision),
        };
        let revision = revision.ok_or_else(|| OpenError::Damaged("the revision counter cannot be read".into()))?;
        Ok(Snapshot::new(revision, records))
    }
}

/// Unix microseconds, which is above every revision of any store that this one replaces.
fn first_revision() -> Revision {
    SystemTime::UNIX_EPOCH.elapsed().map_or(1, |elapsed| elapsed.as_micros() as Revision)
}

fn patiently<T>(attempt: impl Fn() -> Result<T, OpenError>) -> Result<T, OpenError> {
    let started = Instant::now();
    loop {
        match attempt() {
            Err(OpenError::Locked(_)) if started.elapsed() < LOCK_PATIENCE => thread::sleep(Duration::from_millis(20)),
            outcome => return outcome,
        }
    }
}

fn lock(directory: &Path) -> Result<File, OpenError> {
    let path = directory.join("lock");
    let file = File::create(&path).map_err(OpenError::io("create", &path))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(OpenError::Locked(directory.to_owned())),
        Err(TryLockError::Error(error)) => Err(OpenError::io("lock", &path)(error)),
    }
}

fn open_sled(path: &Path) -> Result<sled::Db, OpenError> {
    let config = sled::Config::new().path(path).cache_capacity(CACHE_BYTES).flush_every_ms(None);
    config.open().map_err(|error| match error {
        sled::Error::Io(io) if io.to_string().contains("could not acquire lock") => OpenError::Locked(path.to_owned()),
        other => other.into(),
    })
}

/// The format lives outside sled so that a store of another format is refused before anything touches it.
fn check_format(directory: &Path) -> Result<(), OpenError> {
    let path = directory.join("format");
    match fs::read_to_string(&path) {
        Ok(found) if found.trim().parse() == Ok(FORMAT) => Ok(()),
        Ok(found) => Err(OpenError::UnknownFormat { path: directory.to_owned(), found: found.trim().into() }),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(OpenError::io("read", &path)(error)),
        Err(_) if directory.join("sled").exists() => Err(OpenError::Damaged(format!("{} is missing", path.display()))),
        Err(_) => {
            let draft = directory.join("format.new");
            fs::write(&draft, format!("{FORMAT}\n"))
                .and_then(|()| sync(&draft))
                .and_then(|()| fs::rename(&draft, &path))
                .and_then(|()| sync(directory))
                .map_err(OpenError::io("write", &path))
        }
    }
}

/// A kill during open leaves a half-written `snap.*.generating`, which sled would then read as corruption.
fn remove_torn_snapshots(sled_directory: &Path) -> io::Result<()> {
    fs::create_dir_all(sled_directory)?;
    for entry in fs::read_dir(sled_directory)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "generating") {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
