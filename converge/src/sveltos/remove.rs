//! One step of a Profile's removal. Its task runs it again when there is news.

use outfitter_api::{Cause, ReleaseRef};
use serde_json::{Value, json};

use super::{
    CAPI_CLUSTER, ProfileGoal, SUMMARY, Sveltos, WAITING, is_ours,
    profile::{LEAVE, WITHDRAW},
    verdict::{failure, helm_feature},
};
use crate::{
    addons::{Attempt, Outcome, Report},
    connection::Patch,
    helm,
    objects::{self, failed, wait},
};

pub(crate) async fn remove(attempt: &Attempt<'_>, profile: &ProfileGoal, release: &ReleaseRef) -> Outcome {
    let (goal, sveltos) = (attempt.goal, &attempt.drivers.sveltos);
    match objects::get(&sveltos.hub, &profile.id()).await? {
        Some(live) if is_ours(&live, goal) => {
            if let Some(report) = withdraw(attempt, profile, &live).await? {
                return Ok(report);
            }
        }
        // If someone else deleted the Profile, or Sveltos lost the cluster, the release is still there.
        None if !profile.leave_release && !sveltos.is_managed(profile, release).await? => {
            drop(helm::remove(attempt, release).await?)
        }
        _ => {}
    }
    sveltos.delete_secrets(goal, profile, None).await.map(|()| Report::Removed)
}

/// Says what is being waited for. `None` if there is no point in waiting.
async fn withdraw(attempt: &Attempt<'_>, profile: &ProfileGoal, live: &Value) -> Result<Option<Report>, Cause> {
    let (sveltos, id) = (&attempt.drivers.sveltos, profile.id());
    let hindrance = match profile.leave_release {
        true => sveltos.hindrance(&profile.cluster).await?,
        false => sveltos.register(&profile.cluster, attempt.connection).await?.hindrance,
    };
    let waiting = |what: String| {
        Ok(Some(Report::Working(Cause::new(
            WAITING,
            hindrance.clone().map_or(what.clone(), |why| format!("{what}; {why}")),
        ))))
    };
    let summary = sveltos.summary(profile, None).await?;
    if !wait::is_going(live) {
        let behaviour = if profile.leave_release { LEAVE } else { WITHDRAW };
        if live["spec"]["stopMatchingBehavior"] != behaviour {
            let patch = json!({"spec": {"stopMatchingBehavior": behaviour}});
            sveltos.hub.patch(&id, Patch::Merge, &patch).await.map_err(|error| failed(&id, error))?;
        }
        // Sveltos goes by the summary's copy, which it does not renew once the Profile is deleted.
        if summary
            .as_ref()
            .is_some_and(|summary| summary["spec"]["clusterProfileSpec"]["stopMatchingBehavior"] != behaviour)
        {
            return waiting(format!("Sveltos has not yet seen {behaviour} in {id}"));
        }
        sveltos.hub.delete(&id, &live["metadata"], "Background").await.map_err(|error| failed(&id, error))?;
    }

    // Orphan is the way out, and Sveltos waits without end for a cluster that it cannot work on.
    let is_stuck = hindrance.is_some() || live["spec"]["stopMatchingBehavior"] == WITHDRAW;
    if profile.leave_release && is_stuck {
        return Ok(None);
    }
    match summary
        .as_ref()
        .map(helm_feature)
        .filter(|feature| feature["status"] == "Removing" || feature["status"] == "Failed")
        .and_then(failure)
    {
        Some(why) if !profile.leave_release => {
            let message = sveltos.redact(profile, &Value::Null, &format!("Sveltos: {why}")).await?;
            Err(Cause { reason: "UninstallFailed".into(), message })
        }
        _ => waiting(format!("Sveltos has not let go of {id} yet")),
    }
}

impl Sveltos {
    /// Whether Sveltos has handed the release to someone else's profile.
    async fn is_managed(&self, profile: &ProfileGoal, release: &ReleaseRef) -> Result<bool, Cause> {
        let like = profile.cluster.id(SUMMARY, "");
        if !self.hub.serves(&like).await? {
            return Ok(false);
        }
        let summaries = self
            .hub
            .list(
                &like,
                &format!(
                    "projectsveltos.io/cluster-name in ({},{})",
                    profile.cluster.name,
                    profile.cluster.name_as(CAPI_CLUSTER)
                ),
            )
            .await?;
        let mut charts = summaries
            .iter()
            .flat_map(|summary| summary["status"]["helmReleaseSummaries"].as_array().into_iter().flatten());
        Ok(charts.any(|chart| chart["releaseName"] == release.name && chart["releaseNamespace"] == release.namespace))
    }
}
