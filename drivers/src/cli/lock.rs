//! Shows whether a helm of ours is at work on a release, even one that has outlived its task or the server.
//!
//! Each helm gets a locked file as its standard input. The kernel holds the lock until that process has ended.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use outfitter_api::ReleaseRef;
use outfitter_plan::short_hash;

const POLL_PAUSE: Duration = Duration::from_millis(50);

pub(super) fn path(directory: &Path, server: &str, release: &ReleaseRef) -> PathBuf {
    directory.join(short_hash(format!("{server} {release}"), 32))
}

pub(super) fn take(path: &Path) -> io::Result<File> {
    let file = File::options().read(true).append(true).create(true).open(path)?;
    file.try_lock().map_err(|_| io::Error::other("another helm of ours is at work on this release"))?;
    Ok(file)
}

pub(super) async fn until_free(path: &Path) {
    while let Ok(file) = File::open(path) {
        if !matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            // Left by a server that was killed.
            let _ = fs::remove_file(path);
            return;
        }
        tokio::time::sleep(POLL_PAUSE).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A helm of the version before may still hold its lock.
    #[test]
    fn a_lock_has_its_released_name() {
        let release = ReleaseRef { name: "app".into(), namespace: "apps".into(), storage_namespace: None };
        assert_eq!(path(Path::new(""), "https://a:6443", &release), Path::new("5239aac8effd0c0fd6a59b7041a2b29f"));
    }
}
