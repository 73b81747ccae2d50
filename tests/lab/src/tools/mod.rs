//! Finding the real programs that the lab runs, and installing those that are missing.

mod cache;
mod catalog;
mod python;
mod release;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::{Command, Scratch};
use cache::Cache;
use catalog::{CondaPackage, Hosts, Tool};
pub(crate) use python::python;

pub struct Tools {
    pub etcd: PathBuf,
    pub kube_apiserver: PathBuf,
    pub kube_controller_manager: PathBuf,
    pub kubectl: PathBuf,
    pub helm: PathBuf,
}

/// The pinned tools, each from PATH if its version fits, else from conda-forge, else from its makers' releases.
/// Panics if one cannot be had.
pub fn tools() -> &'static Tools {
    static TOOLS: LazyLock<Result<Tools>> = LazyLock::new(|| {
        let hosts = Hosts::MAKERS;
        Ok(Tools {
            etcd: provide(&Tool::etcd(&hosts))?,
            kube_apiserver: provide(&Tool::kubernetes_server("kube-apiserver", &hosts))?,
            kube_controller_manager: provide(&Tool::kubernetes_server("kube-controller-manager", &hosts))?,
            kubectl: provide(&Tool::kubectl(&hosts))?,
            helm: provide(&Tool::helm(&hosts))?,
        })
    });
    TOOLS.as_ref().unwrap_or_else(|error| panic!("{error:#}"))
}

/// The CNCF distribution registry. It is apart from `tools` because few tests need it.
pub(crate) fn registry() -> &'static Path {
    static REGISTRY: LazyLock<Result<PathBuf>> = LazyLock::new(|| provide(&Tool::registry(&Hosts::MAKERS)));
    REGISTRY.as_ref().unwrap_or_else(|error| panic!("{error:#}"))
}

/// Any version, from PATH or else from conda-forge.
pub fn strace() -> PathBuf {
    let install = || {
        let manager = conda_managers().next().context("there is no micromamba, mamba or conda")?;
        let package = CondaPackage { name: "strace", operator: ">=", version: "6" };
        Cache::of_user()?.fill("conda-strace", |prefix| conda_create(&manager, &package, prefix))
    };
    on_path("strace")
        .next()
        .unwrap_or_else(|| install().unwrap_or_else(|error| panic!("put strace on PATH: {error:#}")).join("bin/strace"))
}

pub fn promtool() -> PathBuf {
    provide(&Tool::promtool(&Hosts::MAKERS)).unwrap_or_else(|error| panic!("{error:#}"))
}

fn conda_managers() -> impl Iterator<Item = PathBuf> {
    ["micromamba", "mamba", "conda"].into_iter().filter_map(|name| on_path(name).next())
}

fn provide(tool: &Tool) -> Result<PathBuf> {
    match tool.names.iter().flat_map(|name| on_path(name)).find(|program| fits(tool, program)) {
        Some(program) => Ok(program),
        None => install(tool, &Cache::of_user()?),
    }
}

fn install(tool: &Tool, cache: &Cache) -> Result<PathBuf> {
    let name = tool.names[0];
    let program = |entry: PathBuf| entry.join("bin").join(name);
    let release_entry = format!("release-{name}-{}", tool.release.version);
    let conda_entry = tool.conda.as_ref().map(|package| format!("conda-{}-{}", package.name, package.version));
    if let Some(entry) = conda_entry.iter().chain([&release_entry]).find_map(|entry| cache.get(entry)) {
        return Ok(program(entry));
    }

    let mut failures = vec!["PATH: no version that fits".to_owned()];
    if let (Some(package), Some(entry)) = (&tool.conda, &conda_entry) {
        for manager in conda_managers() {
            match cache.fill(entry, |prefix| conda_create(&manager, package, prefix)) {
                Ok(entry) => return Ok(program(entry)),
                Err(error) => failures.push(format!("{}: {error:#}", manager.display())),
            }
        }
    }
    match cache.fill(&release_entry, |entry| tool.release.install(&program(entry.to_owned()))) {
        Ok(entry) => return Ok(program(entry)),
        Err(error) => failures.push(format!("download: {error:#}")),
    }
    bail!("cannot get {name}; put version {} on PATH\n- {}", tool.release.version, failures.join("\n- "))
}

fn conda_create(manager: &Path, package: &CondaPackage, prefix: &Path) -> Result<()> {
    let output = Command::new(manager)
        .args("create --yes --quiet --override-channels --channel conda-forge --prefix")
        .arg(prefix)
        .arg(format!("{}{}{}", package.name, package.operator, package.version))
        .deadline(Duration::from_secs(1800))
        .try_run()
        .map_err(|error| anyhow!(error))?;
    ensure!(output.success, "{}{}", output.stdout, output.stderr);
    Ok(())
}

fn on_path(name: &str) -> impl Iterator<Item = PathBuf> {
    let directories: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    directories
        .into_iter()
        .filter_map(move |directory| std::path::absolute(directory.join(name)).ok())
        .filter(|path| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0))
}

fn fits(tool: &Tool, program: &Path) -> bool {
    let home = Scratch::new("version");
    let output = Command::isolated(program, home.path()).args(tool.version_arguments).try_run();
    output.ok().and_then(|output| major_and_minor(&(output.stdout + &output.stderr))).is_some_and(tool.accepts)
}

/// The first version in a program's description of itself.
fn major_and_minor(text: &str) -> Option<(u32, u32)> {
    text.split_whitespace().find_map(|word| {
        let mut numbers = word.trim_start_matches('v').split('.');
        Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
    })
}

#[cfg(test)]
mod tests;
