//! One process at a time in a data directory.

use std::{
    fs::{File, TryLockError},
    path::Path,
    thread,
    time::{Duration, Instant},
};

use crate::OpenError;

/// A lock can outlive its holder for a moment: sled's threads, or a child between fork and exec.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) fn retry_while_locked<T>(attempt: impl Fn() -> Result<T, OpenError>) -> Result<T, OpenError> {
    let started = Instant::now();
    loop {
        match attempt() {
            Err(OpenError::Locked(_)) if started.elapsed() < LOCK_TIMEOUT => thread::sleep(Duration::from_millis(20)),
            outcome => return outcome,
        }
    }
}

pub(super) fn lock(directory: &Path) -> Result<File, OpenError> {
    let path = directory.join("lock");
    let file = File::create(&path).map_err(OpenError::io("create", &path))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(OpenError::Locked(directory.to_owned())),
        Err(TryLockError::Error(error)) => Err(OpenError::io("lock", &path)(error)),
    }
}
