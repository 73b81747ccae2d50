//! The objects of a release's next revision. Nothing is changed.

use std::time::Duration;

use outfitter_plan::{Manifest, yaml};
use outfitter_remote::Connection;
use outfitter_sources::Archive;

use super::content::ReleaseContent;
use crate::{HelmCli, cli::Run};

/// Its errors are helm's own words, which may hold values.
#[derive(Clone, Copy)]
pub(crate) struct Renderer<'a> {
    pub(crate) helm: &'a HelmCli,
    pub(crate) chart: &'a Archive,
    pub(crate) content: &'a ReleaseContent,
    pub(crate) timeout: Duration,
    pub(crate) is_upgrade: bool,
}

impl Renderer<'_> {
    /// With the cluster's capabilities and lookups.
    pub(crate) async fn against(self, connection: &Connection) -> Result<Vec<Manifest>, String> {
        self.run(Some(connection), ["--dry-run=server", "--take-ownership", "--disable-openapi-validation"]).await
    }

    pub(super) async fn offline(self, kubernetes_version: &str) -> Result<Vec<Manifest>, String> {
        self.run(None, (!kubernetes_version.is_empty()).then(|| format!("--kube-version={kubernetes_version}"))).await
    }

    /// Helm's dry run needs each kind to be served, which it is not before the chart's CRDs are there. Such a chart is
    /// rendered without the cluster, and with a note that says so.
    pub(super) async fn with_new_kinds(
        self,
        connection: &Connection,
        kubernetes_version: &str,
    ) -> Result<(Vec<Manifest>, Option<String>), String> {
        let failure = match self.against(connection).await {
            Ok(objects) => return Ok((objects, None)),
            Err(message) => message,
        };
        let Ok(objects) = self.offline(kubernetes_version).await else { return Err(failure) };
        for object in &objects {
            if matches!(connection.serves(&object.id).await, Ok(false)) {
                let note =
                    format!("the cluster does not serve {} yet, so this was rendered without lookups", object.id.kind);
                return Ok((objects, Some(note)));
            }
        }
        Err(failure)
    }

    async fn run(
        self,
        connection: Option<&Connection>,
        flags: impl IntoIterator<Item = impl Into<std::ffi::OsString>>,
    ) -> Result<Vec<Manifest>, String> {
        let mut run = Run::new("template", &self.content.release, self.timeout, false);
        run.add([self.chart.path()]).add(["--no-hooks", "--skip-crds"]).add(self.is_upgrade.then_some("--is-upgrade"));
        run.add(flags).set_values(&self.content.values, &self.content.large_integers);
        let output = self.helm.output(connection, &run).await?;
        Manifest::all_in(yaml::documents(&output).map_err(|error| error.without_content())?)
    }
}
