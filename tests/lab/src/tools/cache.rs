//! Where installed tools are kept between runs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::notice;

/// Written last. An entry is filled in place, because a virtual environment cannot be moved.
const COMPLETE: &str = ".complete";

pub(super) struct Cache(pub(super) PathBuf);

impl Cache {
    pub(super) fn of_user() -> Result<Self> {
        let configured = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let base = configured.or_else(|| Some(std::env::home_dir()?.join(".cache")));
        Ok(Self(base.context("neither XDG_CACHE_HOME nor HOME is set")?.join("outfitter-lab")))
    }

    /// The entry for these `pins`, which `install` fills unless it is complete. Other processes wait meanwhile.
    pub(super) fn entry(
        &self,
        name: &str,
        pins: &str,
        install: impl FnOnce(&Path) -> Result<()> + Send,
    ) -> Result<PathBuf> {
        let entry = self.0.join(format!("{name}-{}", hex::encode(&Sha256::digest(pins)[..6])));
        fs::create_dir_all(&self.0).with_context(|| format!("cannot create {}", self.0.display()))?;
        let lock = File::create(entry.with_extension("lock"))?;
        lock.lock()?;
        if entry.join(COMPLETE).exists() {
            return Ok(entry);
        }
        notice(&format!("installing {}", entry.display()));
        if entry.exists() {
            fs::remove_dir_all(&entry)?;
        }
        fs::create_dir(&entry)?;
        // On a thread of its own, where it may block even if the test is async.
        let outcome = std::thread::scope(|scope| scope.spawn(|| install(&entry)).join());
        outcome
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            .with_context(|| format!("cannot install {name}"))?;
        File::create(entry.join(COMPLETE))?;
        Ok(entry)
    }
}
