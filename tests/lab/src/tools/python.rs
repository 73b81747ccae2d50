//! Python, with the AWS CLI (and so botocore) and moto.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use super::{Cache, on_path};
use crate::Command;

const PACKAGES: &str = "awscli==1.45.11 moto[server]==5.2.1";

/// From PATH if it has both, or else a virtual environment in the cache.
pub(crate) fn python() -> &'static Path {
    static PYTHON: LazyLock<Result<PathBuf>> = LazyLock::new(provide);
    PYTHON.as_ref().unwrap_or_else(|error| panic!("cannot get Python with {PACKAGES}: {error:#}"))
}

fn run(command: Command) -> Result<String> {
    let output = command.deadline(Duration::from_secs(1800)).try_run().map_err(|error| anyhow!(error))?;
    ensure!(output.success, "{}", output.stderr);
    Ok(output.stdout)
}

fn provide() -> Result<PathBuf> {
    let system = on_path("python3").next().context("there is no python3 on PATH")?;
    if let Ok(real) =
        run(Command::new(&system).args("-s -c").arg("import awscli, moto.server, sys; print(sys.executable)"))
    {
        return Ok(real.trim().into());
    }
    let entry = Cache::of_user()?.fill("python-awscli-1.45-moto-5.2", |entry| {
        run(Command::new(&system).args("-m venv").arg(entry))?;
        run(Command::new(&entry.join("bin/python")).args("-m pip install --quiet").args(PACKAGES)).map(drop)
    })?;
    Ok(entry.join("bin/python"))
}
