//! One module for each kind of repository.

mod http;
mod index;
mod oci;

use std::{path::PathBuf, time::Duration};

use outfitter_api::{Cause, Reason};
use outfitter_plan::{Range, Version};
use tokio::time::Instant;

use self::{http::Indexes, oci::Registry};
use crate::{
    Archive, ChartSource,
    client::{Client, Pauses},
    source::RepositoryKind,
};

pub(crate) struct Repositories {
    directory: PathBuf,
    indexes: Indexes,
    pauses: Pauses,
}

impl Repositories {
    pub(crate) fn new(directory: PathBuf) -> Self {
        Self { directory, indexes: Indexes::new(), pauses: Pauses::default() }
    }

    pub(crate) async fn newest(&self, source: &ChartSource, text: &str, max_age: Duration) -> Result<Version, Cause> {
        let range: Range = text.parse().map_err(|why| Cause::new(Reason::InvalidVersion, why))?;
        let client = Client::new(source, &self.directory, &self.pauses)?;
        let attempt = async |max_age| {
            let versions = match source.kind() {
                RepositoryKind::Oci => Registry::new(&client, source).versions().await?,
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

    pub(crate) async fn download(&self, source: &ChartSource, version: &Version) -> Result<Archive, Cause> {
        let client = Client::new(source, &self.directory, &self.pauses)?;
        let (tag, (download, expected)) = match source.kind() {
            RepositoryKind::Oci => {
                Registry::new(&client, source).pull(version).await.map(|(tag, it)| (Some(tag), it))?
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
        Archive::inspect(download, tag)
            .await
            .map_err(|why| Cause::new(Reason::ChartInvalid, format!("{source} {version} is not a chart: {why}")))
    }
}
