//! Temporary directories.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::watchdog::Watchdog;

/// Retried, because the programs that write there are being killed at the same moment.
const REMOVE: &str = r#"for _ in 1 2 3 4 5; do rm -rf -- "$1" && break; sleep 1; done"#;

/// A private directory, removed on drop or when this process ends.
pub struct Scratch {
    directory: TempDir,
    _watchdog: Watchdog,
}

impl Scratch {
    pub fn new(purpose: &str) -> Self {
        Self::under(&std::env::temp_dir(), purpose)
    }

    /// In memory if there is plenty of room: containers often have a /dev/shm smaller than one etcd log.
    pub(crate) fn in_memory(purpose: &str) -> Self {
        let memory = Path::new("/dev/shm");
        match rustix::fs::statvfs(memory) {
            Ok(space) if space.f_bavail * space.f_frsize >= 2 << 30 => Self::under(memory, purpose),
            _ => Self::new(purpose),
        }
    }

    fn under(parent: &Path, purpose: &str) -> Self {
        let directory = TempDir::with_prefix_in(format!("outfitter-lab-{purpose}-"), parent)
            .unwrap_or_else(|error| panic!("cannot make a directory in {}: {error}", parent.display()));
        let watchdog = Watchdog::start(REMOVE, &[directory.path().as_os_str()]);
        Self { directory, _watchdog: watchdog }
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    /// Writes a file, with any directories that it needs, and returns its full path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }
}
