//! Charts and files from repositories, and the objects that are built from them. Each is fetched once, however many
//! clusters want it.

// What the others are made of.
mod kept;
mod lookups;
mod memo;
mod net;
mod program;

// Each on top of those before.
mod files;

mod build;
mod chart;

use std::{io, path::Path, sync::Arc, time::Duration};

pub use self::{
    build::{Build, BuildInput, Builder, Built, Decryption, Overlay, edit},
    chart::{Archive, ChartSource, Charts, Expected, crds_in, mentions_hook, mentions_lookup, values_may_vary},
    files::{Checkout, Files, Location, Tree},
    lookups::{Answer, Asker},
    memo::Memo,
    net::{CloudIdentity, CloudLogins, Credentials, Login},
    program::{MemoryFile, read_start},
};

/// An answer of a repository's that is younger than this is not asked for again, even if it was a failure.
const FRESH: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Sources {
    pub charts: Arc<Charts>,
    pub files: Arc<Files>,
    pub builder: Arc<Builder>,
}

impl Sources {
    /// Keeps downloads in `directory`.
    pub fn new(directory: &Path, resync_interval: Duration, clouds: Option<Arc<dyn CloudLogins>>) -> io::Result<Self> {
        let kept = Arc::new(kept::Kept::new(directory)?);
        let scratch = directory.join("scratch");
        std::fs::create_dir(&scratch)?;
        let downloads = Arc::new(net::Downloads::new(scratch.canonicalize()?, clouds));
        let files = Arc::new(Files::new(downloads.clone(), kept.clone()));
        Ok(Self {
            builder: Builder::new(downloads.directory.clone(), files.clone()).into(),
            charts: Charts::new(downloads, kept, files.clone(), resync_interval).into(),
            files,
        })
    }
}
