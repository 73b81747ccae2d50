//! Charts from HTTP and OCI repositories. Each is downloaded once, however many clusters want it.

mod archive;
mod cache;
mod client;
mod index;
mod oci;
mod source;
mod versions;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use outfitter_api::Cause;
use outfitter_plan::{Range, Version};
use tokio::time::Instant;

pub(crate) use self::{archive::Hooks, cache::Archive, source::ChartSource};
use self::{cache::Cache, client::Client, index::Indexes, oci::Registry, versions::Versions};
use crate::{
    StartError,
    context::brief_list,
    queue::{Key, Queue},
};

/// An answer of a repository's that is younger than this is not asked for again, even if it was a failure.
const FRESH: Duration = Duration::from_secs(2);
const CACHE_BYTES: u64 = 512 << 20;

pub(crate) struct Charts {
    repositories: Arc<Repositories>,
    cache: Cache,
    versions: Versions,
}

struct Repositories {
    directory: PathBuf,
    indexes: Indexes,
}

impl Charts {
    pub(crate) fn new(directory: &Path, queue: Queue, resync_interval: Duration) -> Result<Self, StartError> {
        let _ = std::fs::remove_dir_all(directory);
        let unusable = |cause| StartError::Directory { path: directory.into(), cause };
        let directory = std::fs::create_dir_all(directory).and_then(|()| directory.canonicalize()).map_err(unusable)?;
        Ok(Self {
            repositories: Arc::new(Repositories { directory, indexes: Indexes::default() }),
            cache: Cache::new(CACHE_BYTES),
            versions: Versions::new(queue, resync_interval),
        })
    }

    pub(crate) async fn fetch(&self, source: &ChartSource, version: &Version) -> Result<Arc<Archive>, Cause> {
        self.cache.get(source, version, Box::pin(self.repositories.download(source, version))).await
    }

    /// The newest version in `range`, or `None` while the repository is first asked. `reader` is queued when it changes.
    pub(crate) fn newest(
        &self,
        source: &ChartSource,
        range: &str,
        reconcile_at: &str,
        reader: &Key,
    ) -> Option<Result<Version, Cause>> {
        self.versions.get((source.clone(), range.into(), reconcile_at.into()), reader, |max_age| {
            let (repositories, source, range) = (self.repositories.clone(), source.clone(), range.to_owned());
            async move { repositories.newest(&source, &range, max_age).await }
        })
    }
}

impl Repositories {
    async fn newest(&self, source: &ChartSource, text: &str, max_age: Duration) -> Result<Version, Cause> {
        let range: Range = text.parse().map_err(|why| Cause::new("InvalidVersion", why))?;
        let client = Client::new(source, &self.directory)?;
        let versions = match source.is_oci() {
            true => Registry::new(&client, source).versions().await?,
            false => self
                .indexes
                .entries(&client, source, Instant::now().checked_sub(max_age))
                .await?
                .iter()
                .map(|entry| entry.version.clone())
                .collect(),
        };
        let newest = versions.iter().filter(|version| range.contains(version)).max().cloned();
        newest.ok_or_else(|| not_found(source, text, versions))
    }

    async fn download(&self, source: &ChartSource, version: &Version) -> Result<Archive, Cause> {
        let client = Client::new(source, &self.directory)?;
        let (download, expected) = match source.is_oci() {
            true => Registry::new(&client, source).pull(version).await?,
            false => self.indexes.pull(&client, source, version).await?,
        };
        let expected = expected.trim_start_matches("sha256:");
        if !expected.is_empty() && !expected.eq_ignore_ascii_case(&download.digest) {
            let message = format!(
                "the archive of {source} {version} has the digest {}, and its repository lists {expected}",
                download.digest
            );
            return Err(Cause::new("ChartInvalid", message));
        }
        Archive::inspect(download)
            .await
            .map_err(|why| Cause::new("ChartInvalid", format!("{source} {version} is not a chart: {why}")))
    }
}

fn not_found(source: &ChartSource, wanted: impl std::fmt::Display, mut known: Vec<Version>) -> Cause {
    known.sort();
    let message = match known.is_empty() {
        true => format!("there is no {source}"),
        false => format!("{source} has no version {wanted}; it has {}", brief_list(known.iter().rev())),
    };
    Cause::new("ChartNotFound", message)
}
