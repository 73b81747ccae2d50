//! Brings a release to its content: observe, take one step, and observe again.

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{Cause, DIGEST, FailurePolicy, OWNER_MARK, Reason};
use serde_json::json;

use super::{
    decide::{Desired, Step, attempt_id, next_step},
    deploy::Deployer,
    verify::verify,
};
use crate::{
    Applied, Attempt,
    objects::drift::DriftReport,
    release::{NameTaken, REJECTED_LABEL, REVISION_LABEL, Release, Revision, adopt, refusal, uninstall},
};

/// More steps than any path takes, unless someone else keeps changing the release.
const STEP_LIMIT: usize = 10;

pub(super) async fn apply(deployer: &Deployer<'_>) -> Result<Applied, Cause> {
    let Deployer { release, content, .. } = deployer;
    let outcome = converge(deployer).await;
    let failure = outcome
        .as_ref()
        .err()
        .filter(|cause| [Reason::TestFailed, Reason::Unhealthy, Reason::UpgradeFailed].contains(&cause.reason));
    let outcome = match failure
        .filter(|_| content.on_failure == FailurePolicy::Rollback && release.at.checkpoint().in_progress)
    {
        Some(cause) => recover(deployer, cause).await.and(outcome),
        None => outcome,
    };
    // Whatever happened, the records go home.
    let after_a_move = release.former_storage_namespace.as_ref().map(|_| &release.id.namespace);
    if let Some(home) = release.id.storage_namespace.as_ref().or(after_a_move)
        && let Some(history) = release.own_history().await?
    {
        history.move_to(release.at.connection, home).await?;
    }
    outcome
}

async fn converge(deployer: &Deployer<'_>) -> Result<Applied, Cause> {
    let (Deployer { release, content, policy, .. }, Release { at, id, .. }) = (deployer, deployer.release);
    let (mut just_deployed, mut overwritten) = (false, DriftReport::default());
    for _ in 0..STEP_LIMIT {
        let history = match release.history().await? {
            Ok(history) => history,
            Err(NameTaken(cause)) => return Ok(Applied::Conflict(cause)),
        };
        let Attempt { owner, timeout, reconcile_at, .. } = **at;
        let attempt = &attempt_id(content, reconcile_at);
        let desired = Desired { owner, digest: &content.digest, policy, timeout, attempt, proven: at.is_proven() };
        let step = next_step(&history, &desired, Timestamp::now().as_second());
        match (step, history.latest()) {
            (Step::Install | Step::Upgrade, _) | (_, None) => {
                if let Some(not_deployed) = deployer.deploy(&history, step == Step::Upgrade, &mut overwritten).await? {
                    return Ok(not_deployed);
                }
                just_deployed = true;
            }
            (Step::Verify, Some(latest)) => {
                return verify(deployer, &history, latest, just_deployed, overwritten).await;
            }
            (Step::Refuse | Step::Adopt, Some(latest)) => {
                if let Some(refusal) = refusal(at.owners, id, &history, policy.adopt).await? {
                    return Ok(Applied::Conflict(refusal));
                }
                if let Some(refusal) = adopt(release, deployer.charts, content, latest, policy.adopt).await? {
                    return Ok(Applied::Conflict(refusal));
                }
            }
            (Step::Claim, Some(latest)) => latest.amend(at.connection, json!({OWNER_MARK: owner.mark}), None).await?,
            (Step::AwaitWriter, Some(latest)) => {
                let status = latest.status();
                let message = format!(
                    "another helm has {id} in {status}; if it has died, Outfitter takes over after the timeout"
                );
                return Err(Cause::new(Reason::ReleaseBusy, message));
            }
            (Step::Unlock, Some(latest)) => unlock(at, latest).await?,
            (Step::FinishRemoval, _) => uninstall(release).await?,
            (Step::StayRolledBack, Some(latest)) => return Err(rolled_back(latest.number, "these inputs failed")),
        }
    }
    Err(Cause::new(Reason::ReleaseBusy, format!("something else keeps changing {id}")))
}

async fn unlock(at: &Attempt<'_>, pending: &Revision) -> Result<(), Cause> {
    let mut record = pending.record(at.connection).await?;
    record.set_failed("Interrupted, and marked as failed by Outfitter");
    pending.amend(at.connection, json!({"status": "failed", OWNER_MARK: at.owner.mark}), Some(&record)).await
}

/// Rolls back, and fails with the cause of that. With no good revision to return to, it does nothing.
async fn recover(deployer: &Deployer<'_>, failure: &Cause) -> Result<(), Cause> {
    let (release, at, digest) = (deployer.release, deployer.release.at, &deployer.content.digest);
    let Ok(history) = release.history().await? else { return Ok(()) };
    let failed = history.latest().filter(|latest| latest.is_made_by_us() && latest.label(DIGEST) == Some(digest));
    let Some(failed) = failed else { return Ok(()) };
    let candidates = [at.checkpoint().good_revision, at.checkpoint().prior_revision].into_iter().flatten();
    let mut candidates = candidates.filter_map(|number| history.0.iter().find(|revision| revision.number == number));
    let Some(good) = candidates.find(|good| good.number < failed.number && good.label(DIGEST) != failed.label(DIGEST))
    else {
        return Ok(());
    };
    let outcome = deployer.roll_back(&history, failed, good).await;
    outcome.map_err(|cause| Cause { message: format!("{}; and then {}", failure.message, cause.message), ..cause })?;

    let Ok(history) = release.history().await? else { return Ok(()) };
    let Some(restored) = history.latest() else { return Ok(()) };
    let labels = json!({OWNER_MARK: at.owner.mark, REVISION_LABEL: restored.number.to_string(), REJECTED_LABEL: attempt_id(deployer.content, at.reconcile_at)});
    restored.amend(at.connection, labels, None).await?;
    Err(rolled_back(restored.number, &failure.message))
}

fn rolled_back(revision: i32, why: &str) -> Cause {
    let advice = "change the inputs, or the annotation outfitter.dev/reconcile-at, to try again";
    Cause::uncut(Reason::RolledBack, format!("rolled back as revision {revision}; {advice}. The cause: {why}"))
}
