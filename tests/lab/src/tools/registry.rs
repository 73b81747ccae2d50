//! The OCI registry. conda-forge has none, so its Go builds one from the modules that `go.sum` pins.

use std::path::PathBuf;

use anyhow::Result;

use super::{cache::Cache, conda};
use crate::{Command, Scratch};

const MODULE: [(&str, &str); 3] = [
    ("go.mod", include_str!("../../pins/registry/go.mod")),
    ("go.sum", include_str!("../../pins/registry/go.sum")),
    ("main.go", include_str!("../../pins/registry/main.go")),
];

pub(super) fn install(cache: &Cache) -> Result<PathBuf> {
    cache.entry("registry", &MODULE.map(|(_, text)| text).concat(), |prefix| {
        let (root, work) = (conda::install(cache, "go")?.join("go"), Scratch::new("go"));
        for (name, text) in MODULE {
            work.write(&format!("module/{name}"), text);
        }
        Command::new(&root.join("bin/go"))
            .env("GOROOT", &root)
            .env("GOTOOLCHAIN", "local")
            .env("GOWORK", "off")
            .env("CGO_ENABLED", "0")
            .env("GOCACHE", work.path().join("build"))
            .env("GOMODCACHE", work.path().join("downloads"))
            .args("build -C")
            .arg(work.path().join("module"))
            // Unless the downloads are writable, only root can remove them.
            .args("-mod=readonly -modcacherw -buildvcs=false -o")
            .arg(prefix.join("bin/registry"))
            .install()
    })
}
