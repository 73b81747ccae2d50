//! A file at a URL. It is kept, since its server has only the latest.

use outfitter_api::{Cause, Reason};

use super::{
    location::Location,
    tree::{PART_LIMIT, Part},
};
use crate::{
    kept::Kept,
    net::{Client, Download},
};

fn key(location: &Location, digest: &str) -> String {
    format!("{} {} {digest}", location.namespace, location.url)
}

async fn download(client: &Client<'_>, location: &Location, kept: &Kept) -> Result<Download, Cause> {
    let response = client.send(client.with_login(client.get(location.url.clone()))).await?;
    let file = client.save(client.accept(response, "such file")?, PART_LIMIT).await?;
    // Without it, only a revert after the file has changed would fail.
    _ = kept.keep(&key(location, &file.sha256()), &file.path);
    Ok(file)
}

pub(super) async fn head(client: &Client<'_>, location: &Location, kept: &Kept) -> Result<String, Cause> {
    Ok(download(client, location, kept).await?.sha256())
}

pub(super) async fn file(client: &Client<'_>, location: &Location, kept: &Kept, digest: &str) -> Result<Part, Cause> {
    let copy = match kept.get(&key(location, digest)) {
        Some(path) => Some(client.downloads.copy(path).await?),
        None => None,
    };
    let file = match copy.filter(|copy| copy.sha256() == digest) {
        Some(copy) => copy,
        None => download(client, location, kept).await?,
    };
    if file.sha256() != digest {
        return Err(client
            .subject
            .fails(Reason::VerificationFailed, format_args!("it has the digest {}, and not {digest}", file.sha256())));
    }
    Ok(Part { file: file.path, name: "manifests.yaml".into() })
}
