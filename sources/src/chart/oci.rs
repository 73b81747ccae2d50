//! Charts in OCI registries.

use outfitter_api::{Cause, Reason};
use outfitter_plan::Version;

use super::source::ChartSource;
use crate::net::{ANSWER_LIMIT, Client, Download, Registry, Stored, cosign, digest_of};

const CHART_TYPES: [&str; 2] = ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];

pub(super) struct OciChart<'a> {
    registry: Registry<'a>,
    source: &'a ChartSource,
}

impl<'a> OciChart<'a> {
    pub(super) fn new(client: &'a Client<'a>, source: &'a ChartSource) -> Self {
        Self { registry: Registry::new(client, &source.repository, &source.name, source.plain_http), source }
    }

    pub(super) async fn versions(&mut self) -> Result<Vec<Version>, Cause> {
        Ok(self.registry.tags().await?.into_iter().map(|(version, _)| version).collect())
    }

    /// The digest of the version's archive.
    pub(super) async fn published(&mut self, version: &Version) -> Result<String, Cause> {
        let (_, manifest) = self.tagged(version).await?;
        self.layer(&manifest, version).await
    }

    /// The archive, with its tag and its manifest's digest. If the tag has moved, the registry may still have `digest`.
    pub(super) async fn pull(
        &mut self,
        version: &Version,
        digest: Option<&str>,
    ) -> Result<(Download, [String; 2]), Cause> {
        let (tag, mut manifest) = self.tagged(version).await?;
        let mut layer = self.layer(&manifest, version).await?;
        if let Some(digest) = digest.filter(|digest| ![&layer, &manifest.digest].map(String::as_str).contains(digest)) {
            if let Ok(Some(earlier)) = self.registry.manifest(digest).await {
                (layer, manifest) = (self.layer(&earlier, version).await?, earlier);
            } else if !self.source.must_be_signed()
                && let Ok(archive) = self.registry.blob(digest, ANSWER_LIMIT).await
            {
                return Ok((archive, [tag, String::new()]));
            }
        }
        cosign::verify(&mut self.registry, &manifest.digest, &self.source.keys).await?;
        Ok((self.registry.blob(&layer, ANSWER_LIMIT).await?, [tag, manifest.digest]))
    }

    async fn layer(&mut self, manifest: &Stored, version: &Version) -> Result<String, Cause> {
        let layers = self
            .registry
            .layers(&manifest.body, |layer| CHART_TYPES.iter().any(|media| layer["mediaType"] == *media))
            .await?;
        let not_one = || Cause::new(Reason::ChartInvalid, format!("{} {version} is not a Helm chart", self.source));
        layers.first().and_then(digest_of).ok_or_else(not_one)
    }

    /// The tag that is spelled as the version is, or else one that means the same. Not everyone may list tags.
    async fn tagged(&mut self, version: &Version) -> Result<(String, Stored), Cause> {
        // A tag cannot hold a plus sign.
        let literal = version.spelling().replace('+', "_");
        let with_or_without_v = literal.strip_prefix('v').map_or_else(|| format!("v{literal}"), Into::into);
        for tag in [literal, with_or_without_v] {
            if let Some(manifest) = self.registry.manifest(&tag).await? {
                return Ok((tag, manifest));
            }
        }
        let tags = self.registry.tags().await?;
        if let Some((_, tag)) = tags.iter().find(|(tagged, _)| tagged == version || tagged.is_build_of(version))
            && let Some(manifest) = self.registry.manifest(tag).await?
        {
            return Ok((tag.clone(), manifest));
        }
        Err(self.source.version_not_found(version, tags.into_iter().map(|(version, _)| version).collect()))
    }
}
