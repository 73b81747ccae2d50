//! Asks a repository, of whichever kind it is.

use std::{sync::Arc, time::Duration};

use outfitter_api::{Cause, Reason};
use outfitter_plan::{Range, Version};
use tokio::time::Instant;

use super::{
    archive::Archive,
    http::Indexes,
    oci::OciChart,
    source::{ChartSource, RepositoryKind},
};
use crate::net::Downloads;

pub(crate) struct Repositories {
    pub(super) downloads: Arc<Downloads>,
    indexes: Indexes,
}

impl Repositories {
    pub(crate) fn new(downloads: Arc<Downloads>) -> Self {
        Self { downloads, indexes: Indexes::new() }
    }

    pub(crate) async fn newest(&self, source: &ChartSource, text: &str, max_age: Duration) -> Result<Version, Cause> {
        let range: Range = text.parse().map_err(|why| Cause::new(Reason::InvalidVersion, why))?;
        let client = source.client(&self.downloads)?;
        let attempt = async |max_age| {
            let versions = match source.kind() {
                RepositoryKind::Oci => OciChart::new(&client, source).versions().await?,
                RepositoryKind::Http => self.indexes.versions(&client, source, max_age).await?,
            };
            let newest = versions.iter().filter(|version| range.contains(version)).max().cloned();
            newest.ok_or_else(|| source.version_not_found(text, versions))
        };
        // An index from before the question may lack a chart that has just been published.
        let asked = Instant::now();
        match attempt(max_age).await {
            Err(cause) if cause.reason == Reason::ChartNotFound => attempt(asked.elapsed()).await,
            outcome => outcome,
        }
    }

    pub(crate) async fn published(
        &self,
        source: &ChartSource,
        version: &Version,
        max_age: Duration,
    ) -> Result<String, Cause> {
        let client = source.client(&self.downloads)?;
        match source.kind() {
            RepositoryKind::Oci => OciChart::new(&client, source).published(version).await,
            RepositoryKind::Http => self.indexes.published(&client, source, version, max_age).await,
        }
    }

    /// The one with `digest`, if the repository still has that.
    pub(crate) async fn download(
        &self,
        source: &ChartSource,
        version: &Version,
        digest: Option<&str>,
    ) -> Result<Archive, Cause> {
        let client = source.client(&self.downloads)?;
        let (stored_as, (download, expected)) = match source.kind() {
            RepositoryKind::Oci => {
                let (download, stored_as) = OciChart::new(&client, source).pull(version, digest).await?;
                (Some(stored_as), (download, String::new()))
            }
            RepositoryKind::Http => (None, self.indexes.pull(&client, source, version).await?),
        };
        let expected = expected.trim_start_matches("sha256:");
        if !expected.is_empty() && !expected.eq_ignore_ascii_case(&download.digest) {
            let message = format!(
                "the archive of {source} {version} has the digest {}, and its repository lists {expected}",
                download.digest
            );
            return Err(Cause::new(Reason::ChartInvalid, message));
        }
        Archive::inspect(download)
            .await
            .map(|archive| Archive { stored_as, ..archive })
            .map_err(|why| Cause::new(Reason::ChartInvalid, format!("{source} {version} is not a chart: {why}")))
    }
}
