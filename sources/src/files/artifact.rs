//! An artifact in a registry. Each layer is a tarball, or one file.

use outfitter_api::{Artifact, Cause, Reason};
use outfitter_plan::Range;

use super::{
    location::Location,
    tree::{PART_LIMIT, Part},
};
use crate::net::{Client, Registry, cosign, digest_of};

const LAYER_LIMIT: usize = 1000;

pub(super) async fn head(client: &Client<'_>, location: &Location, artifact: &Artifact) -> Result<String, Cause> {
    let mut registry = Registry::new(client, &location.url, "", artifact.plain_http);
    let tag = match (artifact.semver.as_str(), artifact.tag.as_str()) {
        ("", "") => "latest".into(),
        ("", tag) => tag.into(),
        (text, _) => {
            let range: Range = text.parse().map_err(|why| Cause::new(Reason::InvalidVersion, why))?;
            let newest = registry.tags().await?.into_iter().filter(|(version, _)| range.contains(version)).max();
            newest.ok_or_else(|| client.subject.lacks(&format!("tag in the range {text}")))?.1
        }
    };
    Ok(registry.manifest(&tag).await?.ok_or_else(|| client.subject.lacks(&format!("tag {tag}")))?.digest)
}

pub(super) async fn layers(
    client: &Client<'_>,
    location: &Location,
    artifact: &Artifact,
    digest: &str,
) -> Result<Vec<Part>, Cause> {
    let mut registry = Registry::new(client, &location.url, "", artifact.plain_http);
    let manifest = registry.manifest(digest).await?.ok_or_else(|| client.subject.lacks(digest))?;
    cosign::verify(&mut registry, digest, &location.keys).await?;
    let layers = registry.layers(&manifest.body, |layer| digest_of(layer).is_some()).await?;
    if !(1..=LAYER_LIMIT).contains(&layers.len()) {
        return Err(client
            .subject
            .fails(Reason::SourceInvalid, format_args!("it must have 1 to {LAYER_LIMIT} layers")));
    }
    let (mut parts, mut room) = (Vec::new(), PART_LIMIT);
    for (index, layer) in layers.iter().enumerate() {
        let file = registry.blob(&digest_of(layer).unwrap_or_default(), room).await?;
        room -= file.size;
        let title = layer["annotations"]["org.opencontainers.image.title"].as_str();
        parts.push(Part { file: file.path, name: title.map_or_else(|| format!("layer-{index}.yaml"), Into::into) });
    }
    Ok(parts)
}
