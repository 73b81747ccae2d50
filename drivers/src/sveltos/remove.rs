//! One step of a Profile's removal. It is run again when Sveltos changes something.

use outfitter_api::{Cause, Reason};
use outfitter_remote::{Connection, Patch, cluster_api, is_terminating};
use serde_json::{Value, json};

use super::{
    profile::{LEAVE, WITHDRAW},
    registration::{blocked_by, register},
    secrets,
    summary::{self, failure, helm_feature},
    target::{ProfileTarget, SUMMARY, is_owned_by},
};
use crate::{
    Attempt, Removal,
    release::{self, Release},
};

/// Takes the Profile and its release away.
pub(super) async fn uninstall(
    hub: &Connection,
    release: &Release<'_>,
    target: &ProfileTarget,
) -> Result<Removal, Cause> {
    match hub.read(&target.id()).await? {
        Some(live) if is_owned_by(&live, release.at.owner) => {
            let blocked_by = register(hub, &target.cluster, release.at.connection).await?.blocked_by;
            let summary = summary::find(hub, target, None).await?;
            if !is_terminating(&live) {
                release::prepare_uninstall(release).await?;
            }
            if let Some(awaited) = delete(hub, target, &live, summary.as_ref(), WITHDRAW).await? {
                return Ok(pending(awaited, blocked_by));
            }
            let feature = summary.as_ref().map(helm_feature);
            let Some(why) = feature
                .filter(|feature| feature["status"] == "Removing" || feature["status"] == "Failed")
                .and_then(failure)
            else {
                return Ok(pending(not_let_go(target), blocked_by));
            };
            let message = secrets::redact(hub, target, &Value::Null, &format!("Sveltos: {why}")).await?;
            return Err(Cause::uncut(Reason::UninstallFailed, message));
        }
        // If someone else deleted the Profile, or Sveltos lost the cluster, the release is still there.
        None if !is_managed_by_another(hub, target).await? => release::uninstall(release).await?,
        Some(_) | None => {}
    }
    secrets::prune(hub, release.at.owner, target, None).await.map(|()| Removal::Done)
}

/// Takes the Profile away, and leaves its release.
pub(super) async fn detach(hub: &Connection, at: &Attempt<'_>, target: &ProfileTarget) -> Result<Removal, Cause> {
    if let Some(live) = hub.read(&target.id()).await?.filter(|live| is_owned_by(live, at.owner)) {
        let blocked_by = blocked_by(hub, &target.cluster).await?;
        let summary = summary::find(hub, target, None).await?;
        if let Some(awaited) = delete(hub, target, &live, summary.as_ref(), LEAVE).await? {
            return Ok(pending(awaited, blocked_by));
        }
        // Orphan is the way out, and Sveltos waits without end for a cluster that it cannot work on.
        if blocked_by.is_none() && live["spec"]["stopMatchingBehavior"] != WITHDRAW {
            return Ok(pending(not_let_go(target), None));
        }
    }
    secrets::prune(hub, at.owner, target, None).await.map(|()| Removal::Done)
}

/// Deletes the Profile once Sveltos knows what that is to mean. Returns what has to happen first.
#[expect(clippy::disallowed_methods, reason = "a Profile uninstalls only for Driver::remove, which has a Permit")]
async fn delete(
    hub: &Connection,
    target: &ProfileTarget,
    live: &Value,
    summary: Option<&Value>,
    behaviour: &str,
) -> Result<Option<String>, Cause> {
    let id = target.id();
    if is_terminating(live) {
        return Ok(None);
    }
    if live["spec"]["stopMatchingBehavior"] != behaviour {
        hub.patch(&id, Patch::Merge, &json!({"spec": {"stopMatchingBehavior": behaviour}})).await?;
    }
    // Sveltos goes by the summary's copy, which it does not renew once the Profile is deleted.
    if summary.is_some_and(|summary| summary["spec"]["clusterProfileSpec"]["stopMatchingBehavior"] != behaviour) {
        return Ok(Some(format!("Sveltos has not yet seen {behaviour} in {id}")));
    }
    hub.delete(&id, &live["metadata"], "Background").await.map(|()| None)
}

fn not_let_go(target: &ProfileTarget) -> String {
    format!("Sveltos has not let go of {} yet", target.id())
}

fn pending(awaited: String, blocked_by: Option<String>) -> Removal {
    Removal::Pending(Cause::new(
        Reason::AwaitingSveltos,
        blocked_by.iter().fold(awaited, |text, why| format!("{text}; {why}")),
    ))
}

/// Whether Sveltos has handed the release to someone else's profile.
async fn is_managed_by_another(
    hub: &Connection,
    ProfileTarget { profile, cluster }: &ProfileTarget,
) -> Result<bool, Cause> {
    let (like, release) = (cluster.id(SUMMARY, ""), &profile.release);
    if !hub.serves(&like).await? {
        return Ok(false);
    }
    let selector =
        format!("projectsveltos.io/cluster-name in ({},{})", cluster.name, cluster.name_as(cluster_api::CLUSTER));
    let summaries = hub.list(&like, &selector).await?;
    let mut charts =
        summaries.iter().flat_map(|summary| summary["status"]["helmReleaseSummaries"].as_array().into_iter().flatten());
    Ok(charts.any(|chart| chart["releaseName"] == release.name && chart["releaseNamespace"] == release.namespace))
}
