//! Charts from HTTP and OCI repositories, and from Git.

mod archive;
mod cache;
mod contents;
mod http;
mod index;
mod known;
mod oci;
mod package;
mod provenance;
mod purity;
mod repositories;
mod source;
mod subcharts;

use std::{sync::Arc, time::Duration};

use outfitter_api::{Cause, Reason};
use outfitter_plan::Version;

pub use self::{
    archive::Archive,
    contents::{crds_in, mentions_hook, mentions_lookup},
    purity::values_may_vary,
    source::{ChartSource, Expected},
};
use self::{cache::Cache, repositories::Repositories};
use crate::{
    Asker, FRESH, Memo,
    files::{Checkout, Files},
    kept::Kept,
    lookups::Lookups,
    net::Downloads,
};

const CACHE_BYTES: u64 = 512 << 20;

pub struct Charts {
    repositories: Repositories,
    cache: Cache,
    kept: Arc<Kept>,
    files: Arc<Files>,
    /// By range.
    newest: Lookups<(ChartSource, String), Version>,
    /// Whatever the range.
    latest: Lookups<ChartSource, Version>,
    /// The digest that a repository has for a version.
    published: Lookups<(ChartSource, String), String>,
    packaged: Memo<Checkout, Archive>,
    resync_interval: Duration,
}

impl Charts {
    pub(crate) fn new(
        downloads: Arc<Downloads>,
        kept: Arc<Kept>,
        files: Arc<Files>,
        resync_interval: Duration,
    ) -> Self {
        Self {
            repositories: Repositories::new(downloads),
            cache: Cache::new(CACHE_BYTES),
            kept,
            files,
            newest: Lookups::new(),
            latest: Lookups::new(),
            published: Lookups::new(),
            packaged: Memo::default(),
            resync_interval,
        }
    }

    pub async fn fetch(
        &self,
        source: &ChartSource,
        version: &Version,
        expected: &Expected,
    ) -> Result<Arc<Archive>, Cause> {
        let first =
            self.cache.get((source, version, ""), Box::pin(self.repositories.download(source, version, None))).await;
        let is_away =
            |cause: &Cause| [Reason::RepositoryUnavailable, Reason::RepositoryUnauthorized].contains(&cause.reason);
        let digest = match (expected.digest(), &first) {
            (Some(digest), Ok(archive)) if !archive.has_digest(digest) => digest,
            (Some(digest), Err(cause)) if !is_away(cause) => digest,
            _ => return first,
        };
        let download = async {
            let archive = match self.kept_archive(source, expected).await {
                Some(archive) => archive,
                None => self.repositories.download(source, version, Some(digest)).await?,
            };
            if archive.has_digest(digest) {
                Ok(archive)
            } else {
                Err(expected.refusal(source, version, &archive.digest()))
            }
        };
        self.cache.get((source, version, digest), Box::pin(download)).await
    }

    /// The newest version in `range`, or `None` while the repository is first asked.
    pub fn newest(self: &Arc<Self>, source: &ChartSource, range: &str, asker: Asker) -> Option<Result<Version, Cause>> {
        let answer = self.newest.get((source.clone(), range.into()), self.resync_interval, asker, |is_resync| {
            let (charts, source, range) = (self.clone(), source.clone(), range.to_owned());
            // At a resync, the charts of one repository share an index.
            let max_age = if is_resync { self.resync_interval / 2 } else { FRESH };
            async move { charts.repositories.newest(&source, &range, max_age).await }
        });
        answer.outcome()
    }

    /// The chart in a folder, with its dependencies. `None` while it is first made.
    pub fn packaged(self: &Arc<Self>, checkout: Checkout, asker: Asker) -> Option<Result<Arc<Archive>, Cause>> {
        self.packaged.get(checkout, asker, |checkout| {
            let charts = self.clone();
            async move {
                let tree = charts.files.tree(&checkout).await?;
                package::package(&charts, tree, &checkout).await.map_err(|cause| checkout.about(cause).shortened())
            }
        })
    }
}
