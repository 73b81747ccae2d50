//! A release's objects as they are and as they would be, for a plan. Nothing is changed.

use outfitter_api::{Cause, ReleaseRef};
use outfitter_plan::{Manifest, Redactor, yaml};
use serde_json::Value;

use super::{Helm, ReleaseContent, history::History, process::Run};
use crate::{charts::Archive, connection::Connection};

pub(crate) struct Place<'a> {
    pub(crate) connection: Option<&'a Connection>,
    pub(crate) kubernetes_version: &'a str,
    pub(crate) is_upgrade: bool,
}

/// Each of the release's values that is not among the `explained` ones may have come from a Secret, and is added to `redactor`.
pub(crate) async fn deployed_objects(
    connection: &Connection,
    release: &ReleaseRef,
    required_mark: Option<&str>,
    explained: &Value,
    redactor: &mut Redactor,
) -> Result<Vec<Manifest>, Cause> {
    let history = History::load(connection, release, None).await?.unwrap_or_default();
    let Some(deployed) = history.deployed() else { return Ok(Vec::new()) };
    if required_mark.is_some_and(|mark| history.owner() != Some(mark)) {
        return Err(Cause::new(
            "NotOwned",
            format!("{release} exists and is someone else's; choose another name, or set adopt"),
        ));
    }
    let record = deployed.record(connection).await?;
    redactor.extend(&record.redactor(explained));
    record.rendered(release)
}

impl Helm {
    /// With the cluster's capabilities and lookups if it takes the objects, which it does not before their CRDs are there.
    pub(crate) async fn render(
        &self,
        release: &ReleaseRef,
        chart: &Archive,
        content: &ReleaseContent,
        place: Place<'_>,
    ) -> Result<Vec<Manifest>, String> {
        let run = |mode: &[String]| {
            let mut run = Run::new("template", release, super::process::RENDER_PATIENCE, false);
            run.arguments.push(chart.path().into());
            run.add(["--no-hooks", "--skip-crds"])
                .add(mode)
                .add(place.is_upgrade.then_some("--is-upgrade"))
                .set_values(&content.values);
            run
        };
        let mut output = Err(String::new());
        if place.connection.is_some() {
            output = self.output(place.connection, &run(&["--dry-run=server".into(), "--take-ownership".into()])).await;
        }
        if output.is_err() {
            let version = Some(place.kubernetes_version)
                .filter(|version| !version.is_empty())
                .map(|version| format!("--kube-version={version}"));
            output = self.output(None, &run(version.as_slice())).await;
        }
        Manifest::all_in(yaml::documents(&output?).map_err(|error| error.discreetly())?)
    }
}
