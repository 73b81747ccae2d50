use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::{Command, Scratch, tools};

pub(super) struct Image {
    pub(super) root: PathBuf,
    pub(super) config: Value,
    _home: Scratch,
}

impl Image {
    /// From a registry that speaks plain HTTP.
    pub(super) fn pull(reference: &str) -> Self {
        assert!(reference.starts_with("127.0.0.1:"), "{reference} is not on loopback");
        let home = Scratch::new("image");
        let oras =
            |arguments: &str| Command::isolated(&tools::publishing_tool("oras"), home.path()).args(arguments).ok();
        oras(&format!("copy --from-plain-http --to-oci-layout {reference} layout:pulled"));
        Command::isolated(&tools::umoci(), home.path()).args("raw unpack --rootless --image layout:pulled root").ok();
        let mut config: Value =
            serde_json::from_str(&oras("manifest fetch-config --oci-layout layout:pulled")).unwrap();
        Self { root: home.path().join("root"), config: config["config"].take(), _home: home }
    }

    /// As a runtime does, before the root becomes read-only.
    pub(super) fn make_mount_point(&self, target: &str, is_folder: bool) {
        let path = self.root.join(target.trim_start_matches('/'));
        fs::create_dir_all(if is_folder { &path } else { path.parent().unwrap() }).unwrap();
        if !path.exists() {
            fs::write(path, "").unwrap();
        }
    }
}
