//! A virtual environment of conda-forge's Python, with packages from PyPI.

use std::path::PathBuf;

use anyhow::Result;

use super::{cache::Cache, conda};
use crate::Command;

const REQUIREMENTS: &str = include_str!("../../pins/requirements.txt");

pub(super) fn install(cache: &Cache) -> Result<PathBuf> {
    let python = conda::install(cache, "python")?.join("bin/python");
    cache.entry("venv", &format!("{}{REQUIREMENTS}", python.display()), |venv| {
        // `-I` keeps the user's own packages out. pip's settings still apply.
        Command::new(&python).args("-I -m venv").arg(venv).install()?;
        let requirements = venv.join("requirements.txt");
        std::fs::write(&requirements, REQUIREMENTS)?;
        Command::new(&venv.join("bin/python"))
            .args("-I -m pip install --quiet --no-cache-dir --require-hashes --only-binary :all: --requirement")
            .arg(requirements)
            .install()
    })
}
