//! A release's objects as they are and as they would be. Nothing is changed.

use std::time::Duration;

use outfitter_api::{Cause, Reason, ReleaseRef};
use outfitter_plan::{Manifest, Redactor, yaml};
use outfitter_remote::Connection;
use outfitter_sources::{Archive, Charts};

use super::{content::ReleaseContent, history::History};
use crate::{HelmCli, Preview, Sides, cli::Run};

const TIMEOUT: Duration = Duration::from_secs(20);

/// The old side is what Helm recorded on the cluster.
pub(crate) async fn preview(
    (helm, charts): (&HelmCli, &Charts),
    at: &Preview<'_>,
    release: &ReleaseRef,
    content: Option<&ReleaseContent>,
    redactor: &mut Redactor,
) -> Result<Sides, Cause> {
    let (connection, mut sides) = (at.connection.map_err(Cause::clone)?, Sides::default());
    match connection {
        Some(connection) => sides.old = deployed_objects(connection, at, release, redactor).await?,
        None if at.is_new => {}
        None => return Ok(Sides { note: Some("the cluster is unreachable, so there is no diff".into()), ..sides }),
    }
    let Some(content) = content else { return Ok(sides) };
    let (chart, is_upgrade) = (charts.fetch(&content.source, &content.version).await?, !sides.old.is_empty());
    let offline =
        template(helm, &chart, content, Mode::Offline { kubernetes_version: at.kubernetes_version }, is_upgrade);
    let failed = |message: String| Cause::new(Reason::RenderFailed, redactor.redact(&message));
    let Some(connection) = connection else { return Ok(Sides { new: offline.await.map_err(failed)?, ..sides }) };
    let refusal = match render(helm, connection, &chart, content, is_upgrade).await {
        Ok(new) => return Ok(Sides { new, ..sides }),
        Err(message) => failed(message),
    };
    // Helm's dry run needs each kind to be served, which it is not before the chart's CRDs are there.
    let Ok(new) = offline.await else { return Err(refusal) };
    for object in &new {
        if matches!(connection.serves(&object.id).await, Ok(false)) {
            let note =
                format!("the cluster does not serve {} yet, so this was rendered without lookups", object.id.kind);
            return Ok(Sides { new, note: Some(note), ..sides });
        }
    }
    Err(refusal)
}

/// Each of the release's values that is not known to be public may have come from a Secret, and is added to `redactor`.
async fn deployed_objects(
    connection: &Connection,
    at: &Preview<'_>,
    release: &ReleaseRef,
    redactor: &mut Redactor,
) -> Result<Vec<Manifest>, Cause> {
    let history = History::load(connection, release, None).await?.unwrap_or_default();
    let Some(deployed) = history.deployed() else { return Ok(Vec::new()) };
    if at.required_mark.is_some_and(|mark| history.owner() != Some(mark)) {
        let message = format!("{release} exists and is someone else's; choose another name, or set adopt");
        return Err(Cause::new(Reason::NotOwned, message));
    }
    let record = deployed.record(connection).await?;
    redactor.extend(&record.redactor(at.public_values));
    record.rendered(release)
}

/// With the cluster's capabilities and lookups.
pub(crate) async fn render(
    helm: &HelmCli,
    connection: &Connection,
    chart: &Archive,
    content: &ReleaseContent,
    is_upgrade: bool,
) -> Result<Vec<Manifest>, String> {
    template(helm, chart, content, Mode::DryRun(connection), is_upgrade).await
}

enum Mode<'a> {
    DryRun(&'a Connection),
    Offline { kubernetes_version: &'a str },
}

async fn template(
    helm: &HelmCli,
    chart: &Archive,
    content: &ReleaseContent,
    mode: Mode<'_>,
    is_upgrade: bool,
) -> Result<Vec<Manifest>, String> {
    let mut run = Run::new("template", &content.release, TIMEOUT, false);
    run.add([chart.path()]).add(["--no-hooks", "--skip-crds"]).add(is_upgrade.then_some("--is-upgrade"));
    run.set_values(&content.values, &content.large_integers);
    let connection = match mode {
        Mode::DryRun(connection) => {
            run.add(["--dry-run=server", "--take-ownership"]);
            Some(connection)
        }
        Mode::Offline { kubernetes_version } => {
            run.add((!kubernetes_version.is_empty()).then(|| format!("--kube-version={kubernetes_version}")));
            None
        }
    };
    Manifest::all_in(yaml::documents(&helm.output(connection, &run).await?).map_err(|error| error.without_content())?)
}
