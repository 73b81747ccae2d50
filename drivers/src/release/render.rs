//! A release's objects as they are and as they would be. Nothing is changed.

use std::time::Duration;

use outfitter_api::{Cause, Clearance, HeldPrune, Reason, ReleaseRef};
use outfitter_plan::{Manifest, Redactor, yaml};
use outfitter_remote::Connection;
use outfitter_sources::{Archive, Charts};

use super::{
    content::ReleaseContent,
    handle::Release,
    history::{History, Revision},
    ownership::refusal,
    prune::{self, Pruning},
};
use crate::{HelmCli, Preview, Sides, cli::Run};

const TIMEOUT: Duration = Duration::from_secs(120);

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
    let rendered = match connection {
        Some(connection) => {
            render_new_kinds_too(helm, connection, (&chart, content), at.kubernetes_version, is_upgrade).await
        }
        None => {
            let offline = Mode::Offline { kubernetes_version: at.kubernetes_version };
            template(helm, &chart, content, offline, is_upgrade).await.map(|new| (new, None))
        }
    };
    (sides.new, sides.note) =
        rendered.map_err(|message| Cause::new(Reason::RenderFailed, redactor.redact(&message)))?;
    if let Some(connection) = connection {
        let renderings = [&sides.old[..], &sides.new];
        sides.held =
            prune::assess(connection, release, renderings, &content.digest, at.namespaces_in_use, None).await?.err();
    }
    Ok(sides)
}

/// Renders the revision that would follow `current`, and asks the guard about what that lacks.
pub(crate) async fn assess_upgrade(
    Release { at, id, helm, .. }: &Release<'_>,
    current: &Revision,
    (chart, content): (&Archive, &ReleaseContent),
    clearance: Option<Clearance>,
) -> Result<Result<Pruning, HeldPrune>, Cause> {
    let record = current.record(at.connection).await?;
    let failed =
        |message: String| Cause::uncut(Reason::UpgradeFailed, record.redactor(&content.values).redact(&message));
    let (next, _) = render_new_kinds_too(helm, at.connection, (chart, content), "", true).await.map_err(failed)?;
    prune::assess(at.connection, id, [&record.rendered(id)?, &next], &content.digest, at.namespaces_in_use, clearance)
        .await
}

/// Helm's dry run needs each kind to be served, which it is not before the chart's CRDs are there. Such a chart is
/// rendered without the cluster, and with a note that says so.
async fn render_new_kinds_too(
    helm: &HelmCli,
    connection: &Connection,
    (chart, content): (&Archive, &ReleaseContent),
    kubernetes_version: &str,
    is_upgrade: bool,
) -> Result<(Vec<Manifest>, Option<String>), String> {
    let failure = match render(helm, connection, chart, content, is_upgrade).await {
        Ok(objects) => return Ok((objects, None)),
        Err(message) => message,
    };
    let Ok(objects) = template(helm, chart, content, Mode::Offline { kubernetes_version }, is_upgrade).await else {
        return Err(failure);
    };
    for object in &objects {
        if matches!(connection.serves(&object.id).await, Ok(false)) {
            let note =
                format!("the cluster does not serve {} yet, so this was rendered without lookups", object.id.kind);
            return Ok((objects, Some(note)));
        }
    }
    Err(failure)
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
    if at.is_new
        && history.owner() != Some(at.mark)
        && let Some(conflict) = refusal(at.owners, release, &history, at.adopt).await?
    {
        return Err(conflict);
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
            run.add(["--dry-run=server", "--take-ownership", "--disable-openapi-validation"]);
            Some(connection)
        }
        Mode::Offline { kubernetes_version } => {
            run.add((!kubernetes_version.is_empty()).then(|| format!("--kube-version={kubernetes_version}")));
            None
        }
    };
    Manifest::all_in(yaml::documents(&helm.output(connection, &run).await?).map_err(|error| error.without_content())?)
}
