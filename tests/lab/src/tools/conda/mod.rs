//! Packages of conda-forge, through conda's own Rust library.

use std::env::{self, consts::ARCH};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rattler_conda_types::{Channel, ChannelConfig};
use rattler_networking::LazyClient;
use rattler_package_streaming::reqwest::tokio::extract;
use reqwest::Url;

use super::{cache::Cache, download_client};
use crate::wait::runtime;

/// Returns the prefix of a pinned environment. No path in its files is rewritten: its programs find their own.
pub(super) fn install(cache: &Cache, environment: &str) -> Result<PathBuf> {
    let file = format!("{}/pins/conda-{ARCH}.txt", env!("CARGO_MANIFEST_DIR"));
    let pins = std::fs::read_to_string(&file)
        .with_context(|| format!("cannot read {file}; docs/development.md says what to do on {ARCH}"))?;
    Source { client: download_client()?.into(), channel: conda_forge()? }.install(cache, &pins, environment)
}

fn conda_forge() -> Result<Url> {
    let mut config = ChannelConfig::default_with_root_dir(PathBuf::new());
    if let Ok(mirror) = env::var("CONDA_CHANNEL_ALIAS") {
        config.channel_alias = mirror.parse().context("CONDA_CHANNEL_ALIAS is not a URL")?;
    }
    Ok(Channel::from_name("conda-forge", &config).base_url.into())
}

struct Source {
    client: LazyClient,
    channel: Url,
}

impl Source {
    /// Each line of `pins` has an environment, a package's path in the channel, and its SHA-256.
    fn install(&self, cache: &Cache, pins: &str, environment: &str) -> Result<PathBuf> {
        let packages: Vec<_> =
            pins.lines().filter_map(|line| line.strip_prefix(environment)?.strip_prefix(' ')).collect();
        ensure!(!packages.is_empty(), "no package is pinned for {environment}");
        cache.entry(environment, &packages.concat(), |prefix| {
            packages.iter().try_for_each(|pin| self.unpack(pin, prefix))
        })
    }

    fn unpack(&self, pin: &str, prefix: &Path) -> Result<()> {
        let Some((package, pinned)) = pin.split_once(' ') else { bail!("{pin} has no checksum") };
        let download = extract(self.client.client().clone(), self.channel.join(package)?, prefix, None, None);
        let actual = hex::encode(runtime().block_on(download).context(package.to_owned())?.sha256);
        ensure!(actual == pinned, "{package} has SHA-256 {actual}, not {pinned}");
        Ok(())
    }
}

#[cfg(test)]
mod tests;
