//! Uninstalling. Helm keeps the records until every object is seen to be gone, so a restart can take up the wait.

use outfitter_api::{Cause, DIGEST, Reason};
use outfitter_plan::Manifest;
use outfitter_remote::{annotation, is_terminating};
use serde_json::{Value, json};

use super::{
    handle::Release,
    history::Revision,
    record::{RESOURCE_POLICY, Record, is_of_another},
};
use crate::{cli::Run, objects::wait};

/// A release that is not ours is left alone, and counts as gone.
pub(crate) async fn uninstall(release: &Release<'_>) -> Result<(), Cause> {
    let (Release { at, helm, id, .. }, connection) = (release, release.at.connection);
    let Some(mut history) = release.own_history().await? else { return Ok(()) };
    let Some(latest) = history.latest() else { return Ok(()) };

    // After a failed upgrade, objects of the revision before may still be there, and Helm does not look at those.
    let earlier = match history.deployed().filter(|deployed| deployed.number != latest.number) {
        Some(deployed) => deployed.record(connection).await?.objects(id)?,
        None => Vec::new(),
    };
    let mut record = latest.record(connection).await?;
    let to_delete = narrow_manifest(release, latest, &mut record, earlier).await?;
    if latest.status() != "uninstalled" {
        at.begin_change(Reason::Uninstalling, format!("removing {id}"));
        history = release.own_history().await?.unwrap_or_default();
        history.move_to(connection, &id.namespace).await?;
        let mut run = Run::new("uninstall", id, at.timeout, record.has_hooks());
        run.add(["--keep-history", "--cascade=foreground"]);
        let failed = |message: String| Cause {
            reason: Reason::UninstallFailed,
            message: record.redactor(&Value::Null).redact(&message),
        };
        helm.run(at, run).await.map_err(failed)?;
        history = release.own_history().await?.unwrap_or_default();
    }
    // Helm has deleted them all, so one that is not being deleted has been made again by someone else.
    wait::until_gone(at, to_delete.iter().map(|object| &object.id).collect(), is_terminating).await?;
    history.purge(connection).await
}

/// Makes the latest record list just what Helm is to delete, and returns that.
async fn narrow_manifest(
    Release { at, id, .. }: &Release<'_>,
    latest: &Revision,
    record: &mut Record,
    earlier: Vec<Manifest>,
) -> Result<Vec<Manifest>, Cause> {
    let listed = record.objects(id)?;
    if latest.status() == "uninstalled" {
        return Ok(listed);
    }
    let unlisted =
        earlier.into_iter().filter(|object| listed.iter().all(|other| other.id.identity() != object.id.identity()));
    let mut to_delete = Vec::new();
    for mut object in listed.iter().cloned().chain(unlisted).collect::<Vec<_>>() {
        // Helm fails on a kind that is no longer served, so what is gone already is left out too.
        let live = at.connection.read(&object.id).await?;
        let stays = |live: &Value| {
            object.id.is_crd() || is_of_another(live, id) || annotation(live, RESOURCE_POLICY) == Some("keep")
        };
        if let Some(live) = live.filter(|live| !stays(live)) {
            // In the version that is served now.
            object.body["apiVersion"] = live["apiVersion"].clone();
            to_delete.push(object);
        }
    }
    if to_delete != listed {
        record.set_objects(&to_delete);
        // Without its digest the release is upgraded if it is wanted again, which makes the manifest whole.
        latest.amend(at.connection, json!({DIGEST: null}), Some(record)).await?;
    }
    Ok(to_delete)
}
