//! What `scripts/release` makes of a binary, in a registry.

use std::path::{Path, PathBuf};

use crate::{Command, OciRegistry, Scratch, repository, tools};

pub struct Release {
    registry: OciRegistry,
    pub archive: PathBuf,
    _home: Scratch,
}

impl Release {
    pub fn push(binary: &Path) -> Self {
        let (registry, home) = (OciRegistry::start(), Scratch::new("release"));
        // Most of a debug build is symbols, which would take long to compress.
        Command::isolated("strip".as_ref(), home.path()).args("-o outfitter").arg(binary).ok();
        let script = Command::isolated(&repository::file("scripts/release"), home.path());
        let script = script.env("PATH", tools::release_path()).env("CARGO_TARGET_DIR", home.path());
        let flags = format!("--binary outfitter --plain-http --push {} --rootfs", registry.host());
        Self { archive: script.args(&flags).arg(tools::rootfs()).ok().trim().into(), registry, _home: home }
    }

    /// It speaks plain HTTP.
    pub fn host(&self) -> String {
        self.registry.host()
    }
}
