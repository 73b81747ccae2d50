//! Brings a release to its goal: observe, take one step, and observe again.

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{AdoptPolicy, Cause, DriftPolicy, FailurePolicy, ReleaseRef};
use outfitter_plan::{Manifest, short_hash};
use serde_json::json;

use super::{
    FIELD_MANAGER, ReleaseContent,
    decide::{Step, next_step},
    deploy::{deploy, roll_back},
    history::{History, Namesake, REJECTED_LABEL, REVISION_LABEL, Revision},
    record::is_of_another,
    remove,
};
use crate::{
    addons::{Attempt, Outcome, ROLLED_BACK, Report},
    objects::{
        self, DIGEST, OWNER_MARK,
        drift::{self, Findings},
        wait,
    },
};

/// More steps than any path takes, unless someone else keeps changing the release.
const STEP_LIMIT: usize = 10;

pub(crate) async fn install(attempt: &Attempt<'_>, release: &ReleaseRef, content: &ReleaseContent) -> Outcome {
    let mut overwritten = Findings::default();
    let outcome = converge(attempt, release, content, &mut overwritten).await;
    let failure =
        outcome.as_ref().err().filter(|cause| [wait::UNHEALTHY, "UpgradeFailed"].contains(&cause.reason.as_str()));
    let outcome = match failure.filter(|_| content.on_failure == FailurePolicy::Rollback && attempt.memory().under_way)
    {
        Some(cause) => recover(attempt, release, cause).await.and(outcome),
        None => outcome,
    };
    // Whatever happened, the records go home.
    if let Some(home) = release.storage_namespace.as_ref().or(attempt
        .goal
        .former_storage_namespace
        .as_ref()
        .map(|_| &release.namespace))
        && let Ok(history) = observe(attempt, release).await?
        && super::decide::is_ours(&history, attempt.goal)
    {
        history.move_to(attempt.connection, home).await?;
    }
    outcome
}

pub(super) async fn observe(attempt: &Attempt<'_>, release: &ReleaseRef) -> Result<Result<History, Namesake>, Cause> {
    attempt.drivers.helm.until_idle(attempt.connection, release).await;
    History::load(attempt.connection, release, attempt.goal.former_storage_namespace.as_deref()).await
}

/// Stands for these inputs until `reconcile-at` asks for another try.
fn attempt_id(attempt: &Attempt<'_>) -> String {
    short_hash(format!("{}\n{}", attempt.goal.digest, attempt.goal.reconcile_at), 32)
}

async fn converge(
    attempt: &Attempt<'_>,
    release: &ReleaseRef,
    content: &ReleaseContent,
    overwritten: &mut Findings,
) -> Outcome {
    let Attempt { goal, connection, .. } = attempt;
    let mut just_deployed = false;
    for _ in 0..STEP_LIMIT {
        let history = match observe(attempt, release).await? {
            Ok(history) => history,
            Err(Namesake(cause)) => return Ok(Report::Conflict(cause)),
        };
        let step =
            next_step(&history, goal, &attempt_id(attempt), attempt.memory().proven, Timestamp::now().as_second());
        match (step, history.latest()) {
            (Step::Install | Step::Upgrade, _) | (_, None) => {
                if let Some(conflict) = deploy(attempt, release, content, &history, step, overwritten).await? {
                    return Ok(Report::Conflict(conflict));
                }
                just_deployed = true;
            }
            (Step::Verify, Some(latest)) => return verify(attempt, release, latest, just_deployed, overwritten).await,
            (Step::Refuse, _) => return Ok(Report::Conflict(not_owned(release, None))),
            (Step::Adopt, Some(latest)) => {
                if let Some(refusal) = adopt(attempt, release, content, latest).await? {
                    return Ok(Report::Conflict(refusal));
                }
            }
            (Step::Claim, Some(latest)) => latest.amend(connection, json!({OWNER_MARK: goal.mark}), None).await?,
            (Step::AwaitWriter, Some(latest)) => {
                let message = format!(
                    "another helm has {release} in {}; if it has died, Outfitter takes over after the timeout",
                    latest.status()
                );
                return Err(Cause::new("ReleaseBusy", message));
            }
            (Step::Unlock, Some(latest)) => unlock(attempt, latest).await?,
            (Step::FinishRemoval, _) => remove::take_down(attempt, release).await?,
            (Step::StayRolledBack, Some(latest)) => return Err(rolled_back(latest.number, "these inputs failed")),
        }
    }
    Err(Cause::new("ReleaseBusy", format!("something else keeps changing {release}")))
}

pub(super) fn not_owned(release: &ReleaseRef, difference: Option<String>) -> Cause {
    let advice = difference
        .map_or("set adopt to take it over".into(), |why| format!("{why}, so adopt: IfIdentical does not take it"));
    Cause::new("NotOwned", format!("{release} exists and is not this ClusterAddon's; {advice}"))
}

/// Marks another's release as ours, or says why the policy does not allow that.
pub(super) async fn adopt(
    attempt: &Attempt<'_>,
    release: &ReleaseRef,
    content: &ReleaseContent,
    latest: &Revision,
) -> Result<Option<Cause>, Cause> {
    let Attempt { goal, connection, .. } = attempt;
    let unsound = (latest.status() != "deployed").then(|| format!("its status is {}", latest.status()));
    let labels = match unsound.or(latest.record(connection).await?.difference_from(content)) {
        None => json!({OWNER_MARK: goal.mark, DIGEST: goal.digest, REVISION_LABEL: latest.number.to_string()}),
        Some(_) if goal.adopt == AdoptPolicy::Always => {
            json!({OWNER_MARK: goal.mark, DIGEST: null, REVISION_LABEL: null})
        }
        difference => return Ok(Some(not_owned(release, difference))),
    };
    latest.amend(connection, labels, None).await.map(|()| None)
}

async fn unlock(attempt: &Attempt<'_>, pending: &Revision) -> Result<(), Cause> {
    let mut record = pending.record(attempt.connection).await?;
    record.set_failed("Interrupted, and marked as failed by Outfitter");
    pending.amend(attempt.connection, json!({"status": "failed", OWNER_MARK: attempt.goal.mark}), Some(&record)).await
}

/// Deals with drift, and waits for health if that has not been proved.
async fn verify(
    attempt: &Attempt<'_>,
    release: &ReleaseRef,
    latest: &Revision,
    just_deployed: bool,
    findings: &mut Findings,
) -> Outcome {
    let Attempt { goal, connection, .. } = attempt;
    let examine = goal.drift.policy != DriftPolicy::Ignore && !just_deployed;
    let needs_objects = examine || (goal.wait && !attempt.memory().proven);
    let objects = if needs_objects { latest.record(connection).await?.objects(release)? } else { Vec::new() };
    if !latest.is_made_by_us() {
        findings.add(format!("revision {} of {release} was made by hand", latest.number));
    }
    for object in objects.iter().filter(|_| examine) {
        correct(attempt, release, object, findings).await?;
    }
    if goal.wait && !attempt.memory().proven {
        wait::until_healthy(attempt, objects.iter().collect()).await?;
    }
    let policy = if just_deployed { DriftPolicy::Correct } else { goal.drift.policy };
    Ok(Report::Installed { revision: Some(latest.number), version: None, note: findings.note(policy) })
}

async fn correct(
    attempt: &Attempt<'_>,
    release: &ReleaseRef,
    object: &Manifest,
    findings: &mut Findings,
) -> Result<(), Cause> {
    let Attempt { goal, connection, .. } = attempt;
    let live = objects::get(connection, &object.id).await?;
    if live.as_ref().is_some_and(|live| is_of_another(live, release)) {
        return Ok(());
    }
    let wanted = drift::yielding(object.clone(), live.as_ref(), &goal.drift.ignore);
    if findings.examine(connection, &wanted, live.as_ref(), FIELD_MANAGER).await?
        && goal.drift.policy == DriftPolicy::Correct
    {
        attempt.begin_change("CorrectingDrift", format!("putting {} back", object.id));
        objects::apply(connection, &wanted.id, FIELD_MANAGER, &wanted.body).await?;
    }
    Ok(())
}

/// Rolls back, and fails with the cause of that. With no good revision to return to, it does nothing.
async fn recover(attempt: &Attempt<'_>, release: &ReleaseRef, failure: &Cause) -> Result<(), Cause> {
    let Ok(history) = observe(attempt, release).await? else { return Ok(()) };
    let failed =
        history.latest().filter(|latest| latest.is_made_by_us() && latest.label(DIGEST) == Some(&attempt.goal.digest));
    let Some(failed) = failed else { return Ok(()) };
    let candidates = [attempt.memory().good_revision, attempt.memory().prior_revision].into_iter().flatten();
    let mut candidates = candidates.filter_map(|number| history.0.iter().find(|revision| revision.number == number));
    let Some(good) = candidates.find(|good| good.number < failed.number && good.label(DIGEST) != failed.label(DIGEST))
    else {
        return Ok(());
    };
    let outcome = roll_back(attempt, release, &history, failed, good).await;
    outcome.map_err(|cause| Cause { message: format!("{}; and then {}", failure.message, cause.message), ..cause })?;

    let Ok(history) = observe(attempt, release).await? else { return Ok(()) };
    let Some(restored) = history.latest() else { return Ok(()) };
    let labels = json!({OWNER_MARK: attempt.goal.mark, REVISION_LABEL: restored.number.to_string(), REJECTED_LABEL: attempt_id(attempt)});
    restored.amend(attempt.connection, labels, None).await?;
    Err(rolled_back(restored.number, &failure.message))
}

fn rolled_back(revision: i32, why: &str) -> Cause {
    let advice = "change the inputs, or the annotation outfitter.dev/reconcile-at, to try again";
    Cause {
        reason: ROLLED_BACK.into(),
        message: format!("rolled back as revision {revision}; {advice}. The cause: {why}"),
    }
}
