//! Installing a program from its makers' release downloads.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use flate2::read::GzDecoder;
use sha2::{Digest, Sha256};

use crate::wait::runtime;

pub(super) struct Release {
    pub(super) version: &'static str,
    pub(super) url: String,
    /// Holds a bare SHA-256, or the output of `sha256sum`.
    pub(super) checksums_url: String,
    /// The program's path inside a .tar.gz; `None` if the download is the program.
    pub(super) member: Option<String>,
}

impl Release {
    /// Writes nothing unless the download matches its published checksum.
    pub(super) fn install(&self, program: &Path) -> Result<()> {
        let published = self.published_checksum()?;
        let content = download(&self.url)?;
        let actual = hex::encode(Sha256::digest(&content));
        ensure!(actual == published, "checksum mismatch: {} has SHA-256 {actual}, not {published}", self.url);

        let Some(member) = &self.member else { return write_program(&content[..], program) };
        for entry in tar::Archive::new(GzDecoder::new(&content[..])).entries()? {
            let entry = entry?;
            if entry.path()?.ends_with(member) {
                return write_program(entry, program);
            }
        }
        bail!("{} holds no {member}", self.url)
    }

    fn published_checksum(&self) -> Result<String> {
        let file = self.url.rsplit('/').next().unwrap_or_default();
        let checksums = download(&self.checksums_url)?;
        let checksum = str::from_utf8(&checksums)?.lines().find_map(|line| {
            let mut words = line.split_whitespace();
            let checksum = words.next()?;
            words.next().is_none_or(|name| name.ends_with(file)).then(|| checksum.to_lowercase())
        });
        checksum.with_context(|| format!("{} has no checksum for {file}", self.checksums_url))
    }
}

fn download(url: &str) -> Result<Bytes> {
    let patience = Duration::from_secs(60);
    let mut client = reqwest::Client::builder().connect_timeout(patience).read_timeout(patience);
    if url.starts_with("http://127.0.0.1:") {
        client = client.no_proxy();
    }
    runtime().block_on(async { Ok(client.build()?.get(url).send().await?.error_for_status()?.bytes().await?) })
}

fn write_program(mut content: impl Read, path: &Path) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap())?;
    let mut file = File::options().write(true).create_new(true).mode(0o755).open(path)?;
    io::copy(&mut content, &mut file)?;
    Ok(file.sync_all()?)
}
