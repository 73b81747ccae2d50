//! Where installed tools are kept between runs.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Written last. An entry is filled in place, because a conda prefix cannot be moved.
const COMPLETE: &str = ".complete";

pub(super) struct Cache(pub(super) PathBuf);

impl Cache {
    pub(super) fn of_user() -> Result<Self> {
        let configured = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let base = configured.or_else(|| Some(std::env::home_dir()?.join(".cache")));
        Ok(Self(base.context("neither XDG_CACHE_HOME nor HOME is set")?.join("outfitter-lab")))
    }

    pub(super) fn get(&self, name: &str) -> Option<PathBuf> {
        Some(self.0.join(name)).filter(|entry| entry.join(COMPLETE).exists())
    }

    /// Has `install` create the entry, unless another process does so first. Discards what an interrupted one left.
    pub(super) fn fill(&self, name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        fs::create_dir_all(&self.0).with_context(|| format!("cannot create {}", self.0.display()))?;
        let lock = File::create(self.0.join("lock"))?;
        lock.lock()?;
        if let Some(entry) = self.get(name) {
            return Ok(entry);
        }
        let entry = self.0.join(name);
        // Not `eprintln`, which the test harness would hide during a long wait.
        _ = writeln!(std::io::stderr(), "installing {}", entry.display());
        if entry.exists() {
            fs::remove_dir_all(&entry)?;
        }
        install(&entry)?;
        File::create(entry.join(COMPLETE))?;
        Ok(entry)
    }
}
