//! A release's objects as they are and as they would be. Nothing is changed.

use std::time::Duration;

use outfitter_api::{Cause, Reason, ReleaseRef};
use outfitter_plan::{Manifest, Redactor};
use outfitter_remote::Connection;
use outfitter_sources::{Charts, mentions_lookup};

use super::{
    abandoned,
    content::ReleaseContent,
    history::History,
    ownership::{judge_adoption, refusal},
    prune,
    record::with_marks,
    render::Renderer,
};
use crate::{
    HelmCli, Preview, Sides,
    objects::{HELM_MANAGER, difference::covers, dry_run},
};

const TIMEOUT: Duration = Duration::from_secs(30);

/// What the cluster has of a release.
#[derive(Default)]
struct Installed {
    objects: Vec<Manifest>,
    is_deployed: bool,
    may_use_lookup: bool,
}

/// The old side is what Helm recorded on the cluster.
pub(crate) async fn preview(
    (helm, charts): (&HelmCli, &Charts),
    at: &Preview<'_>,
    release: &ReleaseRef,
    [old, new]: [Option<&ReleaseContent>; 2],
    redactor: &mut Redactor,
) -> Result<Sides, Cause> {
    let connection = at.connection.map_err(Cause::clone)?;
    let Installed { objects, is_deployed, may_use_lookup } = match connection {
        Some(connection) => installed(connection, at, release, new, redactor).await?,
        None if at.is_new => Installed::default(),
        None => {
            return Ok(Sides {
                notes: vec!["the cluster is unreachable, so there is no diff".into()],
                ..Sides::default()
            });
        }
    };
    let (mut sides, mut archives) = (Sides { old: objects, ..Sides::default() }, Vec::new());
    // The old chart may be gone from its repository.
    if let Some(old) = old {
        archives.extend(charts.fetch(&old.source, &old.version).await.map(|chart| (chart, old)));
    }
    let is_old_in_doubt = may_use_lookup && archives.is_empty();
    let renderer = |chart, content| Renderer { helm, chart, content, timeout: TIMEOUT, is_upgrade: is_deployed };
    if let Some(content) = new {
        let chart = charts.fetch(&content.source, &content.version).await?;
        let next = Renderer { helm, chart: &chart, content, timeout: TIMEOUT, is_upgrade: is_deployed };
        let rendered = match connection {
            Some(connection) => next.with_new_kinds(connection, at.kubernetes_version).await,
            None => next.offline(at.kubernetes_version).await.map(|objects| (objects, None)),
        };
        let (objects, note) = rendered.map_err(|message| Cause::uncut(Reason::RenderFailed, message))?;
        (sides.new, sides.notes) = (objects, Vec::from_iter(note));
        archives.push((chart, content));
    }

    // What a chart prints only with the cluster at hand may be from a Secret there.
    if is_old_in_doubt
        || archives.iter().any(|(chart, content)| chart.uses_lookup || mentions_lookup(&content.values.to_string()))
    {
        let mut public = Vec::new();
        for (chart, content) in &archives {
            public.extend(renderer(chart, content).offline(at.kubernetes_version).await.unwrap_or_default());
        }
        redactor.add_all_but(sides.old.iter().chain(&sides.new), &public);
    }
    if let Some(content) = new {
        let applied = with_marks(sides.new.clone(), release);
        sides.notes.extend(dry_run::check(connection, &applied, HELM_MANAGER).await?);
        if let Some(connection) = connection {
            let (renderings, in_use) = ([&sides.old[..], &sides.new], at.namespaces_in_use);
            sides.held = prune::assess(connection, release, renderings, &content.digest, in_use, None).await?.err();
        }
    }
    Ok(sides)
}

/// Each of the release's values that is not known to be public may have come from a Secret, and is added to `redactor`.
async fn installed(
    connection: &Connection,
    at: &Preview<'_>,
    release: &ReleaseRef,
    content: Option<&ReleaseContent>,
    redactor: &mut Redactor,
) -> Result<Installed, Cause> {
    let history = History::load(connection, release, None).await?.unwrap_or_default();
    let Some(latest) = history.latest().filter(|latest| latest.status() != "uninstalled") else {
        return Ok(Installed::default());
    };
    if let Some(content) = content.filter(|_| history.owner() != Some(at.mark) && !at.is_handed_over) {
        refusal(at.owners, release, &history, at.adopt).await?.map_or(Ok(()), Err)?;
        judge_adoption(connection, content, latest, at.adopt).await??;
    }
    let (mut found, mut records) =
        (Installed { is_deployed: history.was_ever_deployed(), ..Installed::default() }, Vec::new());
    for revision in history.0.iter().filter(|revision| revision.number >= history.deployed().unwrap_or(latest).number) {
        records.push(revision.record(connection).await?);
    }
    for record in &records {
        redactor.extend(&record.redactor(at.public_values));
        found.may_use_lookup |= record.may_use_lookup();
    }
    if let Some(base) = records.first() {
        found.objects = base.rendered(release)?;
    }
    // A failed revision may have been applied in part. What the cluster has of it takes the place of what was deployed.
    for record in records.iter().skip(1) {
        for object in record.rendered(release)? {
            let id = abandoned::in_namespace(&object.id, release);
            let live = connection.read(&id).await?;
            if live.is_some_and(|live| covers(&live, &object.body)) {
                found.objects.retain(|other| abandoned::in_namespace(&other.id, release).identity() != id.identity());
                found.objects.push(object);
            }
        }
    }
    Ok(found)
}
