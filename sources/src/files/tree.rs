//! Files on disk, of which no path or link leads out.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::{Component, Path, PathBuf},
};

use flate2::read::MultiGzDecoder;
use outfitter_api::{Cause, Reason, names};
use tempfile::{TempDir, TempPath};

use crate::net::local;

const SIZE_LIMIT: u64 = 512 << 20;
const FILE_LIMIT: u64 = 100_000;
/// What a file takes on disk, at least.
const BLOCK: u64 = 4096;
/// Of a download.
pub(super) const PART_LIMIT: u64 = 128 << 20;

/// A tarball, which may be compressed, or else one file that is to have this name.
pub(super) struct Part {
    pub(super) file: TempPath,
    pub(super) name: String,
}

pub struct Tree {
    root: PathBuf,
    pub(super) size: u64,
    _directory: Option<TempDir>,
}

/// Something that is in a tree.
#[derive(Clone)]
pub(crate) struct Entry {
    /// From the root, with no link in it.
    pub(crate) path: PathBuf,
    pub(crate) on_disk: PathBuf,
    pub(crate) is_folder: bool,
}

/// Without `.` and `..`. `None` if it is absolute, or leads above its start.
pub(crate) fn normalized(path: &Path) -> Option<PathBuf> {
    path.components().try_fold(PathBuf::new(), |mut clean, step| {
        match step {
            Component::Normal(name) => clean.push(name),
            Component::CurDir => {}
            Component::ParentDir => clean.pop().then_some(())?,
            Component::RootDir | Component::Prefix(_) => return None,
        }
        Some(clean)
    })
}

impl Tree {
    /// A folder of someone else's.
    pub fn at(root: &Path) -> io::Result<Self> {
        Ok(Self { root: root.canonicalize()?, size: 0, _directory: None })
    }

    pub(super) async fn unpack(directory: TempDir, parts: Vec<Part>, name: String) -> Result<Self, Cause> {
        let unpacked = tokio::task::spawn_blocking(move || {
            let (root, mut room) = (directory.path().to_owned(), Room::default());
            room.fill(&root, &parts).map(|()| Self {
                root,
                size: room.size + BLOCK * room.files,
                _directory: Some(directory),
            })
        });
        let invalid = |error| {
            Cause::new(Reason::SourceInvalid, format!("cannot unpack {name}: {}", outfitter_api::describe(&error)))
        };
        unpacked.await.map_err(local)?.map_err(invalid)
    }

    /// What a spec's `path` leads to.
    pub(crate) fn start(&self, path: &str) -> Result<Entry, Cause> {
        self.locate(Path::new(path.trim_start_matches('/')))
    }

    pub(crate) fn locate(&self, path: &Path) -> Result<Entry, Cause> {
        let escapes = |how: &str| Cause::new(Reason::SourceInvalid, format!("{} {how}", path.display()));
        let whole = self.root.join(normalized(path).ok_or_else(|| escapes("leads out of the source"))?);
        let found = whole.canonicalize().ok().and_then(|on_disk| {
            Some(Entry { path: on_disk.strip_prefix(&self.root).ok()?.into(), is_folder: on_disk.is_dir(), on_disk })
        });
        // The answer must not tell what exists outside.
        found.ok_or_else(|| match whole.ancestors().take_while(|step| *step != self.root).any(Path::is_symlink) {
            true => escapes("goes by a link to something that is not in the source"),
            false => Cause::new(Reason::SourceNotFound, format!("there is no {}", path.display())),
        })
    }

    pub(crate) fn has(&self, path: &Path) -> bool {
        self.root.join(path).symlink_metadata().is_ok()
    }

    /// The paths of what is in a folder, in order.
    pub(crate) fn list(&self, folder: &Entry) -> Result<Vec<PathBuf>, Cause> {
        let names = fs::read_dir(&folder.on_disk).and_then(Iterator::collect::<Result<Vec<_>, _>>).map_err(local)?;
        let mut paths = Vec::from_iter(names.iter().map(|entry| folder.path.join(entry.file_name())));
        paths.sort();
        Ok(paths)
    }
}

#[derive(Default)]
struct Room {
    size: u64,
    files: u64,
}

impl Room {
    fn take(&mut self, size: u64) -> io::Result<()> {
        (self.size, self.files) = (self.size.saturating_add(size), self.files + 1);
        if self.size > SIZE_LIMIT || self.files > FILE_LIMIT {
            return Err(io::Error::other(format!(
                "it has more than {} MiB, or more than {FILE_LIMIT} files",
                SIZE_LIMIT >> 20
            )));
        }
        Ok(())
    }

    /// Single files come first, while there is no link that they could be written through.
    fn fill(&mut self, root: &Path, parts: &[Part]) -> io::Result<()> {
        let mut archives = Vec::new();
        for Part { file, name } in parts {
            let mut reader = BufReader::new(File::open(file)?);
            let start = reader.fill_buf()?;
            if start.starts_with(&[0x1f, 0x8b]) || start.get(257..262) == Some(b"ustar") {
                archives.push((start[0] == 0x1f, file));
                continue;
            }
            names::inner_path(name).map_err(|why| io::Error::other(format!("the name of a file {why}")))?;
            let path = root.join(name.trim_start_matches('/'));
            self.take(file.metadata()?.len())?;
            fs::create_dir_all(path.parent().unwrap_or(root))?;
            fs::copy(file, path)?;
        }
        archives.into_iter().try_for_each(|(is_compressed, file)| match File::open(file)? {
            file if is_compressed => self.extract(root, MultiGzDecoder::new(file)),
            file => self.extract(root, file),
        })
    }

    fn extract(&mut self, root: &Path, archive: impl Read) -> io::Result<()> {
        for entry in tar::Archive::new(archive.take(2 * SIZE_LIMIT)).entries()? {
            let mut entry = entry?;
            self.take(entry.size())?;
            // A folder's own entry could make it read-only.
            if !entry.header().entry_type().is_dir() && !entry.unpack_in(root)? {
                return Err(io::Error::other("a path in it leads out of it"));
            }
        }
        Ok(())
    }
}
