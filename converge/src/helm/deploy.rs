//! The helm runs that make a revision.

use outfitter_api::{AdoptPolicy, Cause, DriftPolicy, ReleaseRef};

use outfitter_plan::Manifest;
use serde_json::{Value, json};

use super::{
    FIELD_MANAGER, ReleaseContent, crds,
    decide::Step,
    history::{History, REJECTED_LABEL, REVISION_LABEL, Revision},
    post_render::Kept,
    process::Run,
    record::{Record, is_of_another},
};
use crate::{
    addons::Attempt,
    charts::Hooks,
    objects::{
        self, DIGEST, OWNER_MARK,
        drift::{self, Findings},
    },
};

/// Server-side apply, also for a release that Helm 3 made. A field that someone else has changed is taken back,
/// unless `drift.ignore` names it.
const APPLY: [&str; 2] = ["--server-side=true", "--force-conflicts"];

/// Installs or upgrades. Returns a conflict if Helm finds objects that are not the release's.
pub(super) async fn deploy(
    attempt: &Attempt<'_>,
    release: &ReleaseRef,
    content: &ReleaseContent,
    history: &History,
    step: Step,
    overwritten: &mut Findings,
) -> Result<Option<Cause>, Cause> {
    let Attempt { goal, connection, drivers, .. } = attempt;
    let (verb, doing, failure) = if step == Step::Upgrade {
        ("upgrade", "Upgrading", "UpgradeFailed")
    } else {
        ("install", "Installing", "InstallFailed")
    };
    let subject = format!("{release} at version {}", content.version);
    attempt.begin_change(doing, subject.clone());
    let chart = drivers.charts.fetch(&content.source, &content.version).await?;
    objects::ensure_namespace(connection, &release.namespace).await?;
    crds::apply(attempt, release, &chart, content).await?;
    let (kept, old_values) = match history.deployed().or(history.latest()).filter(|_| step == Step::Upgrade) {
        Some(current) => {
            let (record, objects) = shield(attempt, release, current).await?;
            // After a failed revision, what differs from the deployed one is not drift.
            if goal.drift.policy != DriftPolicy::Ignore
                && history.latest().is_some_and(|latest| latest.status() == "deployed")
            {
                note_drift(attempt, &objects, overwritten).await;
            }
            (kept_fields(attempt, &objects), record.redactor(&content.values.merged))
        }
        None => Default::default(),
    };
    history.move_to(connection, &release.namespace).await?;

    let revision = history.latest().map_or(1, |latest| latest.number.saturating_add(1));
    let mut labels =
        format!("--labels={OWNER_MARK}={},{DIGEST}={},{REVISION_LABEL}={revision}", goal.mark, goal.digest);
    let mut run = Run::new(verb, release, goal.timeout, chart.hooks != Hooks::None);
    run.arguments.push(chart.path().into());
    // Server-side apply refuses unknown fields itself, and reading the OpenAPI document is half of a run.
    run.add(APPLY).add(["--skip-crds", "--hide-notes", "--disable-openapi-validation"]);
    if step == Step::Upgrade {
        labels += &format!(",{REJECTED_LABEL}=null");
        run.add(["--reset-values"]);
    } else if history.latest().is_some() {
        run.add(["--replace"]);
    }
    run.add([labels]).set_values(&content.values);
    run.add((goal.adopt == AdoptPolicy::Always).then_some("--take-ownership"));
    run.add((goal.wait && chart.hooks == Hooks::AfterApply).then_some("--wait=watcher"));

    if !kept.is_empty() {
        run.keep_fields(&kept);
    }

    attempt.begin_revision(history.deployed().map(|deployed| deployed.number));
    attempt.progress(doing, subject, &["InstallFailed", "UpgradeFailed", "NotOwned"]);
    match drivers.helm.run(attempt, run).await.map_err(|message| old_values.redact(&message)) {
        Ok(()) => Ok(None),
        Err(message) if message.contains("invalid ownership metadata") => Ok(Some(Cause {
            reason: "NotOwned".into(),
            message: format!("set adopt: Always to take over what is in the way: {message}"),
        })),
        Err(message) => Err(Cause { reason: failure.into(), message }),
    }
}

/// Helm deletes whatever `current` has and the next revision lacks. This keeps it from CRDs, and from objects that have
/// become another's. Returns the record, and each object that exists with its live state.
async fn shield(
    attempt: &Attempt<'_>,
    release: &ReleaseRef,
    current: &Revision,
) -> Result<(Record, Vec<(Manifest, Value)>), Cause> {
    let mut record = current.record(attempt.connection).await?;
    let (listed, mut own, mut existing) = (record.objects(release)?, Vec::new(), Vec::new());
    for object in &listed {
        match objects::get(attempt.connection, &object.id).await? {
            Some(live) if is_of_another(&live, release) => continue,
            Some(live) => {
                crds::protect(attempt.connection, &object.id, &live).await?;
                existing.push((object.clone(), live));
            }
            None => {}
        }
        own.push(object.clone());
    }
    if own.len() < listed.len() {
        record.set_objects(&own);
        current.amend(attempt.connection, json!({}), Some(&record)).await?;
    }
    Ok((record, existing))
}

/// Notes whose changes the upgrade will undo.
async fn note_drift(attempt: &Attempt<'_>, objects: &[(Manifest, Value)], overwritten: &mut Findings) {
    for (object, live) in objects {
        let wanted = drift::yielding(object.clone(), Some(live), &attempt.goal.drift.ignore);
        // An old object that can no longer be applied must not stop the upgrade that mends it.
        let _ = overwritten.examine(attempt.connection, &wanted, Some(live), FIELD_MANAGER).await;
    }
}

/// The ignored fields that someone has changed. Those that nobody has follow the chart.
fn kept_fields(attempt: &Attempt<'_>, objects: &[(Manifest, Value)]) -> Vec<Kept> {
    let mut kept = Vec::new();
    for (Manifest { id, body }, live) in objects {
        let taken = drift::ignored_paths(&attempt.goal.drift.ignore, id)
            .filter(|pointer| drift::is_taken(live, body, pointer, FIELD_MANAGER));
        kept.extend(taken.map(|pointer| Kept {
            id: id.clone(),
            pointer: pointer.clone(),
            value: live.pointer(pointer).cloned(),
        }));
    }
    kept
}

pub(super) async fn roll_back(
    attempt: &Attempt<'_>,
    release: &ReleaseRef,
    history: &History,
    failed: &Revision,
    good: &Revision,
) -> Result<(), Cause> {
    shield(attempt, release, failed).await?;
    let (restored, _) = shield(attempt, release, good).await?;
    history.move_to(attempt.connection, &release.namespace).await?;
    let mut run = Run::new("rollback", release, attempt.goal.timeout, restored.has_hooks());
    run.add([good.number.to_string(), "--history-max=10".into()]).add(APPLY);
    let outcome = attempt.drivers.helm.run(attempt, run).await;
    outcome.map_err(|message| Cause {
        reason: "RollbackFailed".into(),
        message: restored.redactor(&Value::Null).redact(&message),
    })
}
