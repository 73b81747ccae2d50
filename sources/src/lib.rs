//! Charts from HTTP and OCI repositories. Each is downloaded once, however many clusters want it.

mod archive;
mod cache;
mod client;
mod contents;
mod login;
mod repository;
mod source;
mod subcharts;
mod versions;

use std::{io, path::Path, sync::Arc, time::Duration};

use outfitter_api::Cause;
use outfitter_plan::Version;
use outfitter_remote::Waker;

pub use self::{
    archive::Archive,
    contents::{crds_in, mentions_hook, mentions_lookup},
    login::Login,
    source::ChartSource,
};
use self::{cache::Cache, repository::Repositories, versions::Versions};

/// An answer of a repository's that is younger than this is not asked for again, even if it was a failure.
const FRESH: Duration = Duration::from_secs(2);
const CACHE_BYTES: u64 = 512 << 20;

pub struct Charts {
    repositories: Arc<Repositories>,
    cache: Cache,
    versions: Versions,
}

impl Charts {
    /// Empties `directory`, and keeps downloads there.
    pub fn new(directory: &Path, resync_interval: Duration) -> io::Result<Self> {
        if directory.exists() {
            std::fs::remove_dir_all(directory)?;
        }
        std::fs::create_dir_all(directory)?;
        Ok(Self {
            repositories: Repositories::new(directory.canonicalize()?).into(),
            cache: Cache::new(CACHE_BYTES),
            versions: Versions::new(resync_interval),
        })
    }

    pub async fn fetch(&self, source: &ChartSource, version: &Version) -> Result<Arc<Archive>, Cause> {
        self.cache.get(source, version, Box::pin(self.repositories.download(source, version))).await
    }

    /// The newest version in `range`, or `None` while the repository is first asked. `waker` is woken when it may change.
    pub fn newest(
        &self,
        source: &ChartSource,
        range: &str,
        reconcile_at: &str,
        waker: &Waker,
    ) -> Option<Result<Version, Cause>> {
        self.versions.get((source.clone(), range.into(), reconcile_at.into()), waker, |max_age| {
            let (repositories, source, range) = (self.repositories.clone(), source.clone(), range.to_owned());
            async move { repositories.newest(&source, &range, max_age).await }
        })
    }
}
