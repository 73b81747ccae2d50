//! The helm runs that make a revision.

use outfitter_api::{AdoptPolicy, Cause, DriftPolicy, ReleaseRef};

use super::{
    FIELD_MANAGER, ReleaseContent, crds,
    decide::Step,
    history::{History, REJECTED_LABEL, REVISION_LABEL},
    post_render::Kept,
    process::Run,
};
use crate::{
    addons::Attempt,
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
    let kept =
        if step == Step::Upgrade { prepare_upgrade(attempt, release, history, overwritten).await? } else { Vec::new() };
    history.move_to(connection, &release.namespace).await?;

    let revision = history.latest().map_or(1, |latest| latest.number.saturating_add(1));
    let mut labels =
        format!("--labels={OWNER_MARK}={},{DIGEST}={},{REVISION_LABEL}={revision}", goal.mark, goal.digest);
    let mut run = Run::new(verb, release, goal.timeout);
    run.arguments.push(chart.path().into());
    run.add(APPLY).add(["--skip-crds", "--hide-notes"]);
    if step == Step::Upgrade {
        labels += &format!(",{REJECTED_LABEL}=null");
        run.add(["--reset-values"]);
    } else if history.latest().is_some() {
        run.add(["--replace"]);
    }
    run.add([labels]).add(content.values.large_integers.iter().map(|assignment| format!("--set={assignment}")));
    run.add((goal.adopt == AdoptPolicy::Always).then_some("--take-ownership"));
    run.add((goal.wait && chart.has_post_hooks).then_some("--wait=watcher"));
    run.files.push(("--values", content.values.merged.to_string()));
    if !kept.is_empty() {
        run.keep_fields(&kept);
    }

    // A revision from before adoption is known to work only because it was there.
    attempt.begin_revision(
        history.deployed().filter(|deployed| deployed.label(DIGEST).is_none()).map(|deployed| deployed.number),
    );
    attempt.progress(doing, subject, &["InstallFailed", "UpgradeFailed", "NotOwned"]);
    match drivers.helm.run(connection, run).await {
        Ok(()) => Ok(None),
        Err(message) if message.contains("invalid ownership metadata") => Ok(Some(Cause {
            reason: "NotOwned".into(),
            message: format!("set adopt: Always to take over what is in the way: {message}"),
        })),
        Err(message) => Err(Cause { reason: failure.into(), message }),
    }
}

/// Protects the release's CRDs, notes whose changes the upgrade will undo, and returns the ignored fields to keep.
async fn prepare_upgrade(
    attempt: &Attempt<'_>,
    release: &ReleaseRef,
    history: &History,
    overwritten: &mut Findings,
) -> Result<Vec<Kept>, Cause> {
    let Attempt { goal, connection, .. } = attempt;
    let Some(current) = history.deployed().or(history.latest()) else { return Ok(Vec::new()) };
    // After a failed revision, what differs from the deployed one is not drift.
    let examine = goal.drift.policy != DriftPolicy::Ignore
        && history.latest().is_some_and(|latest| latest.status() == "deployed");
    let mut kept = Vec::new();
    for object in current.record(connection).await?.objects(release)? {
        let ignored: Vec<_> = drift::ignored_paths(&goal.drift.ignore, &object.id).cloned().collect();
        if !examine && ignored.is_empty() && !object.id.is_crd() {
            continue;
        }
        let Some(live) = objects::get(connection, &object.id).await? else { continue };
        crds::protect(connection, &object.id, &live).await?;
        // A field that nobody has changed follows the chart.
        let changed =
            ignored.into_iter().filter(|pointer| drift::is_taken(&live, &object.body, pointer, FIELD_MANAGER));
        kept.extend(changed.map(|pointer| Kept {
            id: object.id.clone(),
            value: live.pointer(&pointer).cloned(),
            pointer,
        }));
        if examine {
            // The note is a courtesy. An old object that can no longer be applied must not stop the upgrade that mends it.
            let _ = overwritten
                .examine(
                    connection,
                    &drift::yielding(object, Some(&live), &goal.drift.ignore),
                    Some(&live),
                    FIELD_MANAGER,
                )
                .await;
        }
    }
    Ok(kept)
}

pub(super) async fn roll_back(
    attempt: &Attempt<'_>,
    release: &ReleaseRef,
    history: &History,
    revision: i32,
) -> Result<(), Cause> {
    if let Some(failed) = history.latest() {
        for object in
            failed.record(attempt.connection).await?.objects(release)?.iter().filter(|object| object.id.is_crd())
        {
            if let Some(live) = objects::get(attempt.connection, &object.id).await? {
                crds::protect(attempt.connection, &object.id, &live).await?;
            }
        }
    }
    history.move_to(attempt.connection, &release.namespace).await?;
    let mut run = Run::new("rollback", release, attempt.goal.timeout);
    run.add([revision.to_string(), "--history-max=10".into()]).add(APPLY);
    attempt
        .drivers
        .helm
        .run(attempt.connection, run)
        .await
        .map_err(|message| Cause { reason: "RollbackFailed".into(), message })
}
