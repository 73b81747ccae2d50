use std::{
    fs::File,
    path::{Path, PathBuf},
};

use outfitter_api::{Cause, Reason};
use outfitter_plan::Manifest;
use serde_json::Value;

use super::{
    contents::{Tree, crds_in},
    subcharts::text,
};
use crate::net::Download;

/// A chart on disk. The file stays for as long as this does.
pub struct Archive {
    pub(crate) file: Download,
    pub(crate) has_crds: bool,
    /// Its tag in a registry, and the digest of its manifest.
    pub stored_as: Option<[String; 2]>,
    /// As its Chart.yaml has them.
    pub name: String,
    pub version: String,
    /// For one that was packaged here: a digest of the files that it was made from.
    pub origin: String,
    pub may_have_hooks: bool,
    /// It may print what it reads from a cluster.
    pub uses_lookup: bool,
    /// It may render otherwise for the same values and capabilities.
    pub may_vary: bool,
}

impl Archive {
    pub(crate) async fn inspect(file: Download) -> Result<Self, String> {
        let tree = read(file.path.to_path_buf(), Tree::read).await?;
        let has_crds = tree.any(&|chart| !chart.crd_files.is_empty());
        let (may_have_hooks, uses_lookup) =
            (tree.any(&|chart| chart.mentions_hook), tree.any(&|chart| chart.uses_lookup));
        let [name, version] = ["name", "version"].map(|field| text(&tree.definition[field]));
        Ok(Self {
            file,
            has_crds,
            stored_as: None,
            name,
            version,
            origin: String::new(),
            may_have_hooks,
            uses_lookup,
            may_vary: tree.any(&|chart| chart.may_vary),
        })
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }

    /// With `sha256:` before it.
    pub fn digest(&self) -> String {
        self.file.sha256()
    }

    pub(super) fn has_digest(&self, digest: &str) -> bool {
        self.digest() == digest || self.stored_as.as_ref().is_some_and(|[_, manifest]| manifest == digest)
    }

    /// What is under `crds/` in the chart and in the subcharts that `values` enable.
    pub async fn crds(&self, values: &Value) -> Result<Vec<Manifest>, Cause> {
        let (path, values) = (self.path().to_owned(), values.clone());
        let crds = if self.has_crds { read(path, move |file| crds_in(file, &values)).await } else { Ok(Vec::new()) };
        crds.map_err(|why| Cause::new(Reason::ChartInvalid, format!("the chart's CRDs cannot be read: {why}")))
    }
}

async fn read<T: Send + 'static>(
    path: PathBuf,
    read: impl FnOnce(File) -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let file = File::open(path).map_err(|error| error.to_string())?;
    tokio::task::spawn_blocking(move || read(file)).await.map_err(|error| error.to_string())?
}
