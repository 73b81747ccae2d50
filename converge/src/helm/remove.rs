//! Uninstalling. Helm keeps the records until every object is seen to be gone, so a restart can take up the wait.

use outfitter_api::{Cause, ReleaseRef};
use outfitter_plan::Manifest;
use serde_json::{Value, json};

use super::{
    decide::is_ours,
    history::Revision,
    install::observe,
    process::Run,
    record::{RESOURCE_POLICY, Record, is_of_another},
};
use crate::{
    addons::{Attempt, Outcome, Report},
    objects::{self, DIGEST, annotation, wait},
};

pub(crate) async fn remove(attempt: &Attempt<'_>, release: &ReleaseRef) -> Outcome {
    take_down(attempt, release).await.map(|()| Report::Removed)
}

/// A release that is not ours is left alone, and counts as gone.
pub(super) async fn take_down(attempt: &Attempt<'_>, release: &ReleaseRef) -> Result<(), Cause> {
    let Attempt { goal, connection, drivers, .. } = attempt;
    let ours = async || Ok::<_, Cause>(observe(attempt, release).await?.ok().filter(|history| is_ours(history, goal)));
    let Some(mut history) = ours().await? else { return Ok(()) };
    let Some(latest) = history.latest() else { return Ok(()) };

    // After a failed upgrade, objects of the revision before may still be there, and Helm does not look at those.
    let earlier = match history.deployed().filter(|deployed| deployed.number != latest.number) {
        Some(deployed) => deployed.record(connection).await?.objects(release)?,
        None => Vec::new(),
    };
    let mut record = latest.record(connection).await?;
    let doomed = settle_manifest(attempt, release, latest, &mut record, earlier).await?;
    if latest.status() != "uninstalled" {
        attempt.begin_change("Uninstalling", format!("removing {release}"));
        history = ours().await?.unwrap_or_default();
        history.move_to(connection, &release.namespace).await?;
        let mut run = Run::new("uninstall", release, goal.timeout, record.has_hooks());
        run.add(["--keep-history", "--cascade=foreground"]);
        let failed = |message: String| Cause {
            reason: "UninstallFailed".into(),
            message: record.redactor(&Value::Null).redact(&message),
        };
        drivers.helm.run(attempt, run).await.map_err(failed)?;
        history = ours().await?.unwrap_or_default();
    }
    // Helm has deleted them all, so one that is not being deleted has been made again by someone else.
    wait::until_gone(attempt, doomed.iter().map(|object| &object.id).collect(), wait::is_going).await?;
    history.purge(connection).await
}

/// Makes the latest record list just what Helm is to delete, and returns that.
async fn settle_manifest(
    attempt: &Attempt<'_>,
    release: &ReleaseRef,
    latest: &Revision,
    record: &mut Record,
    earlier: Vec<Manifest>,
) -> Result<Vec<Manifest>, Cause> {
    let listed = record.objects(release)?;
    if latest.status() == "uninstalled" {
        return Ok(listed);
    }
    let unlisted =
        earlier.into_iter().filter(|object| listed.iter().all(|other| other.id.identity() != object.id.identity()));
    let mut doomed = Vec::new();
    for mut object in listed.iter().cloned().chain(unlisted).collect::<Vec<_>>() {
        // Helm fails on a kind that is no longer served, so what is gone already is left out too.
        let live = objects::get(attempt.connection, &object.id).await?;
        let spared = |live: &Value| {
            object.id.is_crd() || is_of_another(live, release) || annotation(live, RESOURCE_POLICY) == Some("keep")
        };
        if let Some(live) = live.filter(|live| !spared(live)) {
            // In the version that is served now.
            object.body["apiVersion"] = live["apiVersion"].clone();
            doomed.push(object);
        }
    }
    if doomed != listed {
        record.set_objects(&doomed);
        // Without its digest the release is upgraded if it is wanted again, which makes the manifest whole.
        latest.amend(attempt.connection, json!({DIGEST: null}), Some(record)).await?;
    }
    Ok(doomed)
}
