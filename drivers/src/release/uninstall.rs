//! Uninstalling. Helm keeps the records until every object is seen to be gone, so a restart can take up the wait.

use outfitter_api::{Cause, DIGEST, Reason};
use outfitter_plan::{Manifest, guard::is_spared};
use outfitter_remote::is_terminating;
use serde_json::{Value, json};

use super::{
    abandoned,
    handle::Release,
    history::{History, Revision},
    prune::is_kept,
    record::{Record, is_of_another},
};
use crate::{cli::Run, objects::wait};

/// A release that is not ours is left alone, and counts as gone.
pub(crate) async fn uninstall(release: &Release<'_>) -> Result<(), Cause> {
    let (Release { at, helm, id, .. }, connection) = (release, release.at.connection);
    let Some(mut history) = release.own_history().await? else { return Ok(()) };
    let Some(latest) = history.latest() else { return Ok(()) };

    let (record, to_delete) = narrow_manifest(release, &history, latest).await?;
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

/// For a release that someone else is about to uninstall, so that their Helm spares what ours would.
pub(crate) async fn prepare_uninstall(release: &Release<'_>) -> Result<(), Cause> {
    let history = release.own_history().await?.unwrap_or_default();
    let Some(latest) = history.latest() else { return Ok(()) };
    narrow_manifest(release, &history, latest).await.map(drop)
}

/// Makes the latest record list just what Helm is to delete, and returns both.
async fn narrow_manifest(
    Release { at, id, .. }: &Release<'_>,
    history: &History,
    latest: &Revision,
) -> Result<(Record, Vec<Manifest>), Cause> {
    // After a failed upgrade, objects of the revision before may still be there, and Helm does not look at those.
    let earlier = match history.deployed().filter(|deployed| deployed.number != latest.number) {
        Some(deployed) => deployed.record(at.connection).await?.objects(id)?,
        None => Vec::new(),
    };
    let mut record = latest.record(at.connection).await?;
    let listed = record.objects(id)?;
    if latest.status() == "uninstalled" {
        return Ok((record, listed));
    }
    let unlisted =
        earlier.into_iter().filter(|object| listed.iter().all(|other| other.id.identity() != object.id.identity()));
    let (mut all, mut to_delete) = (Vec::from_iter(listed.iter().cloned().chain(unlisted)), Vec::new());
    all.extend(abandoned::find(at.connection, id, history, &all).await?);
    for mut object in all {
        // Helm fails on a kind that is no longer served, so what is gone already is left out too.
        let live = at.connection.read(&object.id).await?;
        let stays =
            |live: &Value| is_spared(&object.id, at.namespaces_in_use) || is_of_another(live, id) || is_kept(live);
        if let Some(live) = live.filter(|live| !stays(live)) {
            // In the version that is served now.
            object.body["apiVersion"] = live["apiVersion"].clone();
            to_delete.push(object);
        }
    }
    if to_delete != listed {
        record.set_objects(&to_delete);
        // Without its digest the release is upgraded if it is wanted again, which makes the manifest whole.
        latest.amend(at.connection, json!({DIGEST: null}), Some(&record)).await?;
    }
    Ok((record, to_delete))
}
