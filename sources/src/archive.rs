use std::{
    fs::File,
    path::{Path, PathBuf},
};

use outfitter_api::{Cause, Reason};
use outfitter_plan::Manifest;
use serde_json::Value;

use crate::{
    client::Download,
    contents::{Tree, crds_in},
};

/// A chart on disk. The file stays for as long as this does.
pub struct Archive {
    pub(crate) file: Download,
    pub(crate) has_crds: bool,
    /// What a registry has it under.
    pub tag: Option<String>,
    pub may_have_hooks: bool,
    /// It may print what it reads from a cluster.
    pub uses_lookup: bool,
}

impl Archive {
    pub(crate) async fn inspect(file: Download, tag: Option<String>) -> Result<Self, String> {
        let tree = read(file.path.to_path_buf(), Tree::read).await?;
        let has_crds = tree.any(&|chart| !chart.crd_files.is_empty());
        let (may_have_hooks, uses_lookup) =
            (tree.any(&|chart| chart.mentions_hook), tree.any(&|chart| chart.uses_lookup));
        Ok(Self { file, has_crds, tag, may_have_hooks, uses_lookup })
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }

    /// SHA-256, in hexadecimal.
    pub fn digest(&self) -> &str {
        &self.file.digest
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
