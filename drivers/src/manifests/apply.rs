//! Applying and deleting plain objects.

use std::collections::HashSet;

use outfitter_api::{AdoptPolicy, Cause, DIGEST, DriftPolicy, OWNER_MARK, ObjectRef, Reason};
use outfitter_plan::{
    Identity, Manifest,
    guard::{Change, Permit, is_spared},
    merge,
};
use outfitter_remote::{FIELD_MANAGER, Patch, annotation, is_terminating};
use serde_json::{Value, json};

use super::content::ObjectsContent;
use crate::{
    Applied, ApplyPolicy, Attempt,
    objects::{
        RELEASE_NAME, RELEASE_NAMESPACE,
        drift::{self, DriftReport},
        ensure_namespace, managers, wait,
    },
    owners::taken,
};

/// Deletes `unwanted` once the content is in place.
pub(super) async fn apply(
    at: &Attempt<'_>,
    unwanted: &[ObjectRef],
    content: &ObjectsContent,
    policy: &ApplyPolicy,
) -> Result<Applied, Cause> {
    let (connection, mark) = (at.connection, &at.owner.mark);
    // Ownership of everything is settled before anything is changed.
    let mut observed = Vec::new();
    for (digest, manifest) in &content.objects {
        let mut live = connection.read(&manifest.id).await?;
        if live.take_if(|live| is_terminating(live)).is_some() {
            at.begin_change(Reason::Applying, format!("waiting for the last {} to go", manifest.id));
            wait::until_gone(at, vec![&manifest.id], is_terminating).await?;
        }
        if let Some(cause) = conflict(at, manifest, live.as_ref(), policy.adopt).await? {
            return Ok(Applied::Conflict(cause));
        }
        observed.push((digest, manifest, live));
    }

    let mut kept: HashSet<_> =
        observed.iter().filter_map(|(.., live)| Some(live.as_ref()?["metadata"]["uid"].clone())).collect();
    let existing = observed.iter().filter(|(.., live)| live.is_some()).map(|(_, manifest, _)| manifest.id.clone());
    let (mut before, mut deletable) = (Vec::from_iter(existing), Vec::new());
    for id in unwanted {
        deletable.extend(connection.read(id).await?.filter(|live| is_deletable(at, live, &kept)).map(|_| id.clone()));
    }
    before.extend_from_slice(&deletable);
    let after = Vec::from_iter(content.objects.iter().map(|(_, manifest)| manifest.id.clone()));
    let change = Change { digest: &content.digest, before: &before, after: &after, unwanted: &deletable };
    let (pruned, permit) = match change.permit_prune(at.namespaces_in_use, policy.prune) {
        Ok(permitted) => permitted,
        Err(held) => return Ok(Applied::Held(held)),
    };

    let (was_proven, mut drifted) = (at.is_proven(), DriftReport::default());
    for (digest, Manifest { id, body }, live) in observed {
        if live.as_ref().is_some_and(|live| is_helms(live, body)) {
            let patch = json!({"metadata": {"annotations": {RELEASE_NAME: null, RELEASE_NAMESPACE: null}}});
            connection.patch(id, Patch::Merge, &patch).await?;
        }
        let mut body = body.clone();
        merge(&mut body, json!({"metadata": {"annotations": {OWNER_MARK: mark, DIGEST: digest}}}));
        let wanted = drift::with_ignored_fields(Manifest { id: id.clone(), body }, live.as_ref(), &policy.drift.ignore);
        let marked =
            |live: &Value| annotation(live, OWNER_MARK) == Some(mark) && annotation(live, DIGEST) == Some(digest);
        let needed = match live.as_ref().map_or(was_proven, marked) {
            false => true,
            true if policy.drift.policy == DriftPolicy::Ignore => false,
            true => {
                drifted.check(connection, &wanted, live.as_ref(), FIELD_MANAGER).await?
                    && policy.drift.policy == DriftPolicy::Correct
            }
        };
        let live =
            if needed { Some(apply_one(at, content, &wanted, live.as_ref(), policy.adopt).await?) } else { live };
        kept.extend(live.map(|live| live["metadata"]["uid"].clone()));
    }
    if policy.wait && !at.is_proven() {
        wait::until_healthy(at, content.objects.iter().map(|(_, manifest)| manifest).collect()).await?;
    }
    delete(at, &pruned, &kept, permit).await?;
    Ok(Applied::Installed { revision: None, version: None, note: drifted.note(policy.drift.policy) })
}

pub(super) async fn difference(at: &Attempt<'_>, content: &ObjectsContent) -> Result<Option<String>, Cause> {
    for (digest, Manifest { id, .. }) in &content.objects {
        match at.connection.read(id).await? {
            None => return Ok(Some(format!("{id} does not exist"))),
            Some(live) if is_ours(at, &live) && annotation(&live, DIGEST) == Some(digest) => {}
            Some(_) => return Ok(Some(format!("{id} is not as specified"))),
        }
    }
    Ok(None)
}

fn is_ours(at: &Attempt<'_>, live: &Value) -> bool {
    annotation(live, OWNER_MARK).is_some_and(|mark| at.owner.owns(mark))
}

/// `kept` has the UIDs of objects that are still wanted under another spelling.
fn is_deletable(at: &Attempt<'_>, live: &Value, kept: &HashSet<Value>) -> bool {
    is_ours(at, live) && !is_helms(live, &Value::Null) && !kept.contains(&live["metadata"]["uid"])
}

async fn apply_one(
    at: &Attempt<'_>,
    content: &ObjectsContent,
    wanted: &Manifest,
    live: Option<&Value>,
    adopt: AdoptPolicy,
) -> Result<Value, Cause> {
    at.begin_change(Reason::Applying, "applying its objects".into());
    if let Some(namespace) = &content.implied_namespace {
        ensure_namespace(at.connection, namespace).await?;
    }
    let takes_over = live.is_some_and(|live| !managers::has_applied(live, FIELD_MANAGER));
    // What is adopted for being identical must not change now. What its former manager set goes with the next change.
    let is_deferred = takes_over && adopt == AdoptPolicy::IfIdentical;
    if let Some(live) = live.filter(|_| !is_deferred) {
        managers::claim(at.connection, &wanted.id, live, FIELD_MANAGER, takes_over).await?;
    }
    let applied = at.connection.apply(&wanted.id, FIELD_MANAGER, &wanted.body).await?;
    if is_deferred {
        managers::claim(at.connection, &wanted.id, &applied, FIELD_MANAGER, true).await?;
    }
    if wanted.id.is_crd() {
        wait::until_healthy(at, vec![wanted]).await?;
    }
    Ok(applied)
}

/// Whether a Helm release has the object. Adoption takes Helm's marks off, so marks that are there are the newer claim.
fn is_helms(live: &Value, wanted: &Value) -> bool {
    annotation(live, RELEASE_NAME).is_some() && annotation(wanted, RELEASE_NAME).is_none()
}

/// Why `live` may not be touched, if it is someone else's.
async fn conflict(
    at: &Attempt<'_>,
    wanted: &Manifest,
    live: Option<&Value>,
    adopt: AdoptPolicy,
) -> Result<Option<Cause>, Cause> {
    let Some(live) = live.filter(|live| !is_ours(at, live) || is_helms(live, &wanted.body)) else {
        return Ok(None);
    };
    let mark = annotation(live, OWNER_MARK).filter(|mark| !at.owner.owns(mark));
    if let Some(conflict) = taken(at.owners, mark, Identity::Objects(vec![wanted.id.clone()])).await? {
        return Ok(Some(conflict));
    }
    let advice = match adopt {
        AdoptPolicy::Always => return Ok(None),
        AdoptPolicy::Never => "set adopt to take it over".to_owned(),
        AdoptPolicy::IfIdentical => {
            match drift::changed_paths(at.connection, wanted, live, FIELD_MANAGER).await?.first() {
                None => return Ok(None),
                Some(path) => format!("it differs at {path}, so adopt: IfIdentical does not take it"),
            }
        }
    };
    Ok(Some(Cause {
        reason: Reason::NotOwned,
        message: format!("{} exists and is not this ClusterAddon's; {advice}", wanted.id),
    }))
}

/// Deletes those of `unwanted` that are ours, last first, and waits for each.
#[expect(clippy::disallowed_methods, reason = "it has a Permit")]
pub(super) async fn delete(
    at: &Attempt<'_>,
    unwanted: &[ObjectRef],
    kept: &HashSet<Value>,
    _: Permit,
) -> Result<(), Cause> {
    let connection = at.connection;
    let mut unwanted: Vec<_> = unwanted.iter().rev().filter(|id| !is_spared(id, at.namespaces_in_use)).collect();
    unwanted.sort_by_key(|id| id.is_namespace());
    for id in unwanted {
        let ours = |live: &Value| is_deletable(at, live, kept);
        let Some(live) = connection.read(id).await?.filter(ours) else { continue };
        if !is_terminating(&live) {
            at.begin_change(Reason::Uninstalling, format!("deleting {id}"));
            let served =
                ObjectRef { api_version: live["apiVersion"].as_str().unwrap_or(&id.api_version).into(), ..id.clone() };
            connection.delete(&served, &live["metadata"], "Foreground").await?;
        }
        wait::until_gone(at, vec![id], ours).await?;
    }
    Ok(())
}
