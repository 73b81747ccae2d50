//! Downloads that outlast a restart, since their server may have replaced them by then.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use outfitter_plan::short_hash;

const SIZE_LIMIT: u64 = 512 << 20;
const FOLDER: &str = "kept";

/// A key has to name the namespace, so that nobody gets what only another could download.
pub(crate) struct Kept(PathBuf);

impl Kept {
    /// Removes all else from `parent`.
    pub(crate) fn new(parent: &Path) -> io::Result<Self> {
        fs::create_dir_all(parent.join(FOLDER))?;
        for entry in fs::read_dir(parent)? {
            match entry?.path() {
                path if path.ends_with(FOLDER) => {}
                path if path.is_dir() => fs::remove_dir_all(path)?,
                path => fs::remove_file(path)?,
            }
        }
        Ok(Self(parent.join(FOLDER)))
    }

    /// It counts as a use.
    pub(crate) fn get(&self, key: &str) -> Option<PathBuf> {
        let path = self.0.join(short_hash(key, 40));
        File::open(&path).and_then(|file| file.set_modified(SystemTime::now())).ok().map(|()| path)
    }

    /// What was least recently used makes room.
    pub(crate) fn keep(&self, key: &str, file: &Path) -> io::Result<()> {
        if self.get(key).is_some() {
            return Ok(());
        }
        fs::hard_link(file, self.0.join(short_hash(key, 40)))?;
        let (mut files, mut size) = (Vec::new(), 0);
        for entry in fs::read_dir(&self.0)?.flatten() {
            files.extend(entry.metadata().and_then(|about| Ok((about.modified()?, about.len(), entry.path()))));
        }
        files.sort();
        for (_, length, path) in files.into_iter().rev() {
            size += length;
            if size > SIZE_LIMIT {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}
