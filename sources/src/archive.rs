use std::path::Path;

use outfitter_api::{Cause, Reason};
use outfitter_plan::Manifest;
use serde_json::Value;

use crate::{
    client::Download,
    contents::{Hooks, Tree},
};

/// A chart on disk. The file stays for as long as this does.
pub struct Archive {
    pub(crate) file: Download,
    pub(crate) has_crds: bool,
    pub hooks: Hooks,
    /// It may print what it reads from a cluster.
    pub uses_lookup: bool,
}

impl Archive {
    pub(crate) async fn inspect(file: Download) -> Result<Self, String> {
        let tree = read(&file.path).await?;
        Ok(Self { file, has_crds: tree.has_crds(), hooks: tree.hooks(), uses_lookup: tree.uses_lookup() })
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
        let crds =
            if self.has_crds { read(self.path()).await.and_then(|tree| tree.crds(values)) } else { Ok(Vec::new()) };
        crds.map_err(|why| Cause::new(Reason::ChartInvalid, format!("the chart's CRDs cannot be read: {why}")))
    }
}

async fn read(path: &Path) -> Result<Tree, String> {
    let file = std::fs::File::open(path).map_err(|error| error.to_string())?;
    tokio::task::spawn_blocking(move || Tree::read(file)).await.map_err(|error| error.to_string())?
}
