//! A chart's directory, on its way into an OCI repository.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use outfitter_plan::Version;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

/// A copy under the stage's name. Stacks change charts and keep their versions, so the version gains a digest.
pub(super) struct Chart {
    home: TempDir,
    name: String,
    pub(super) version: String,
}

impl Chart {
    pub(super) fn copy(directory: &Path, name: &str) -> Result<Self> {
        let mut metadata = super::read_yaml(&directory.join("Chart.yaml"))?;
        let (home, mut digest) = (TempDir::new()?, Sha256::new());
        copy_tree(directory, &home.path().join(name), &mut digest)?;
        let given = metadata["version"].as_str().map_or_else(|| metadata["version"].to_string(), Into::into);
        let base =
            given.parse::<Version>().ok().with_context(|| format!("the chart {name} has the version {given:?}"))?;
        let version = format!("{}+{}", base.without_suffix(), hex::encode(&digest.finalize()[..6]));
        (metadata["name"], metadata["version"]) = (name.into(), version.as_str().into());
        fs::write(home.path().join(name).join("Chart.yaml"), metadata.to_string())?;
        Ok(Self { home, name: name.into(), version })
    }

    /// Dependencies are downloaded, unless the chart brings them along.
    pub(super) fn package(&self) -> Result<PathBuf> {
        let directory = self.home.path().join(&self.name);
        let update = (!directory.join("charts").exists()).then_some("--dependency-update");
        run(helm("package").args(update).arg("--destination").arg(self.home.path()).arg(directory))
            .with_context(|| format!("cannot package the chart {}", self.name))?;
        Ok(self.home.path().join(format!("{}-{}.tgz", self.name, self.version)))
    }
}

pub(super) fn push(archive: &Path, repository: &str, plain_http: bool) -> Result<()> {
    run(helm("push").args(plain_http.then_some("--plain-http")).arg(archive).arg(repository))
        .with_context(|| format!("cannot push {:?}", archive.file_name().unwrap_or_default()))
}

fn helm(verb: &str) -> Command {
    let mut helm = Command::new("helm");
    helm.args([verb, "--kubeconfig=/dev/null"]);
    helm
}

fn run(helm: &mut Command) -> Result<()> {
    let output = helm.output().context("cannot run helm")?;
    ensure!(output.status.success(), "helm said {:?}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}

fn copy_tree(from: &Path, to: &Path, digest: &mut Sha256) -> Result<()> {
    fs::create_dir(to)?;
    let mut entries =
        from.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>).context(format!("cannot list {from:?}"))?;
    entries.sort_by_key(fs::DirEntry::file_name);
    digest.update(entries.len().to_le_bytes());
    for entry in entries {
        let (path, kind, name) = (entry.path(), entry.file_type()?, entry.file_name());
        digest.update([name.as_encoded_bytes(), &[0, kind.is_dir().into()]].concat());
        if kind.is_dir() {
            copy_tree(&path, &to.join(name), digest)?;
            continue;
        }
        // A link could publish any file of the user's.
        ensure!(kind.is_file(), "{path:?} is a link or a special file, which is not pushed");
        let content = fs::read(&path).with_context(|| format!("cannot read {path:?}"))?;
        digest.update(Sha256::digest(&content));
        fs::write(to.join(name), content)?;
    }
    Ok(())
}
