//! Uninstalling. Helm keeps the records until every object is seen to be gone, so a restart can take up the wait.

use outfitter_api::{Cause, DIGEST, Reason};
use outfitter_plan::{Manifest, guard::is_spared};
use outfitter_remote::is_terminating;
use serde_json::{Value, json};

use super::{
    abandoned,
    handle::Release,
    history::{History, Revision},
    obstacles,
    prune::is_kept,
    record::{Record, is_of_another},
};
use crate::{cli::Run, objects::wait};

/// A release that is not ours is left alone, and counts as gone.
pub(crate) async fn uninstall(release: &Release<'_>) -> Result<(), Cause> {
    let (Release { at, id, .. }, connection) = (release, release.at.connection);
    let Ok(mut history) = release.history().await? else { return Ok(()) };
    let Some(latest) = history.latest() else { return release.namespace().give_up(connection).await };
    if !history.is_owned_by(at.owner) {
        return Ok(());
    }

    let (record, to_delete) = narrow_manifest(release, &history, latest).await?;
    if latest.status() != "uninstalled" {
        at.begin_change(Reason::Uninstalling, format!("removing {id}"));
        history = release.own_history().await?.unwrap_or_default();
        history.move_to(connection, &id.namespace).await?;
        let mut run = Run::changing("uninstall", id, at, record.has_hooks());
        run.add(["--keep-history", "--cascade=foreground"]);
        let advice = if record.has_hooks() && !at.disable_hooks {
            "if a hook is at fault, helm.disableHooks: true runs none: "
        } else {
            ""
        };
        let failed = |message: String| {
            Cause::uncut(Reason::UninstallFailed, format!("{advice}{}", record.redactor(&Value::Null).redact(&message)))
        };
        release.run(run, Reason::Uninstalling).await.map_err(failed)?;
        history = release.own_history().await?.unwrap_or_default();
    }
    // Helm has deleted them all, so one that is not being deleted has been made again by someone else.
    wait::until_gone(at, to_delete.iter().map(|object| &object.id).collect(), is_terminating).await?;
    release.namespace().give_up(connection).await?;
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
    for object in all {
        // Helm fails on a kind that is no longer served, so what is gone already is left out too.
        let Some(live) = at.connection.read(&object.id).await?.filter(|live| !is_of_another(live, id)) else {
            continue;
        };
        let served = object.in_version_of(&live);
        if is_spared(&object.id, at.namespaces_in_use) || is_kept(&live) {
            obstacles::leave(at, &served.id).await?;
        } else {
            to_delete.push(served);
        }
    }
    if record.set_objects(&to_delete, id)? {
        // Without its digest the release is upgraded if it is wanted again, which makes the manifest whole.
        latest.amend(at.connection, json!({DIGEST: null}), Some(&record)).await?;
    }
    Ok((record, to_delete))
}
