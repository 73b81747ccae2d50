//! Objects on a cluster: the driver of `manifests` and `secretCopy`, and the drift and health checks that Helm shares.

pub(crate) mod condition;
mod difference;
pub(crate) mod drift;
mod health;
pub(crate) mod wait;

use std::collections::HashSet;

use outfitter_api::{AdoptPolicy, Cause, DriftPolicy, ObjectRef};
use outfitter_plan::{Manifest, Redactor, merge};
use serde_json::{Value, json};

use self::drift::Findings;
use crate::{
    addons::{Attempt, Outcome, Report},
    connection::{CallError, Connection, Patch},
};

pub(crate) const FIELD_MANAGER: &str = "outfitter";
/// An annotation on objects, and a label on Helm's records.
pub(crate) const OWNER_MARK: &str = "outfitter.dev/owner";
/// The annotations by which Helm knows an object for a release's.
pub(crate) const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub(crate) const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
pub(crate) const DIGEST: &str = "outfitter.dev/digest";

#[derive(Clone)]
pub(crate) struct ObjectsContent {
    /// Each object with its digest, in the order in which to apply them.
    pub(crate) objects: Vec<(String, Manifest)>,
    /// A namespace to create if it is missing, and never to delete.
    pub(crate) implied_namespace: Option<String>,
    pub(crate) redactor: Redactor,
}

pub(crate) fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

pub(crate) fn failed(id: &ObjectRef, error: CallError) -> Cause {
    let cause = Cause::from(error);
    Cause { message: format!("{id}: {}", cause.message), ..cause }
}

pub(crate) async fn get(connection: &Connection, id: &ObjectRef) -> Result<Option<Value>, Cause> {
    connection.get(id).await.map_err(|error| failed(id, error))
}

pub(crate) async fn apply(
    connection: &Connection,
    id: &ObjectRef,
    manager: &str,
    body: &Value,
) -> Result<Value, Cause> {
    connection.patch(id, Patch::Apply { manager, dry_run: false }, body).await.map_err(|error| failed(id, error))
}

pub(crate) async fn install(attempt: &Attempt<'_>, content: &ObjectsContent) -> Outcome {
    let Attempt { goal, connection, .. } = attempt;
    // Ownership of everything is settled before anything is changed.
    let mut observed = Vec::new();
    for (digest, manifest) in &content.objects {
        let mut live = get(connection, &manifest.id).await?;
        if live.take_if(|live| wait::is_going(live)).is_some() {
            attempt.begin_change("Applying", format!("waiting for the last {} to go", manifest.id));
            wait::until_gone(attempt, vec![&manifest.id], wait::is_going).await?;
        }
        if let Some(cause) = foreign(attempt, manifest, live.as_ref()).await? {
            return Ok(Report::Conflict(cause));
        }
        observed.push((digest, manifest, live));
    }

    let (was_proven, mut findings, mut kept) = (attempt.memory().proven, Findings::default(), HashSet::new());
    for (digest, Manifest { id, body }, live) in observed {
        if live.as_ref().is_some_and(|live| is_helms(live, body)) {
            let patch = json!({"metadata": {"annotations": {RELEASE_NAME: null, RELEASE_NAMESPACE: null}}});
            connection.patch(id, Patch::Merge, &patch).await.map_err(|error| failed(id, error))?;
        }
        let mut body = body.clone();
        merge(&mut body, json!({"metadata": {"annotations": {OWNER_MARK: goal.mark, DIGEST: digest}}}));
        let wanted = drift::yielding(Manifest { id: id.clone(), body }, live.as_ref(), &goal.drift.ignore);
        let marked =
            |live: &Value| annotation(live, OWNER_MARK) == Some(&goal.mark) && annotation(live, DIGEST) == Some(digest);
        let needed = match live.as_ref().map_or(was_proven, marked) {
            false => true,
            true if goal.drift.policy == DriftPolicy::Ignore => false,
            true => {
                findings.examine(connection, &wanted, live.as_ref(), FIELD_MANAGER).await?
                    && goal.drift.policy == DriftPolicy::Correct
            }
        };
        let live = if needed { Some(apply_one(attempt, content, &wanted).await?) } else { live };
        kept.extend(live.map(|live| live["metadata"]["uid"].clone()));
    }
    if goal.wait && !attempt.memory().proven {
        wait::until_healthy(attempt, content.objects.iter().map(|(_, manifest)| manifest).collect()).await?;
    }
    delete(attempt, &kept).await?;
    Ok(Report::Installed { revision: None, version: None, note: findings.note(goal.drift.policy) })
}

async fn apply_one(attempt: &Attempt<'_>, content: &ObjectsContent, wanted: &Manifest) -> Result<Value, Cause> {
    attempt.begin_change("Applying", "applying its objects".into());
    if let Some(namespace) = &content.implied_namespace {
        ensure_namespace(attempt.connection, namespace).await?;
    }
    let applied = apply(attempt.connection, &wanted.id, FIELD_MANAGER, &wanted.body).await?;
    if wanted.id.is_crd() {
        wait::until_healthy(attempt, vec![wanted]).await?;
    }
    Ok(applied)
}

/// Whether a Helm release has the object. Adoption takes Helm's marks off, so marks that are there are the newer claim.
fn is_helms(live: &Value, wanted: &Value) -> bool {
    annotation(live, RELEASE_NAME).is_some() && annotation(wanted, RELEASE_NAME).is_none()
}

/// Why `live` may not be touched, if it is someone else's.
async fn foreign(attempt: &Attempt<'_>, wanted: &Manifest, live: Option<&Value>) -> Result<Option<Cause>, Cause> {
    let Some(live) =
        live.filter(|live| annotation(live, OWNER_MARK) != Some(&attempt.goal.mark) || is_helms(live, &wanted.body))
    else {
        return Ok(None);
    };
    let advice = match attempt.goal.adopt {
        AdoptPolicy::Always => return Ok(None),
        AdoptPolicy::Never => "set adopt to take it over".to_owned(),
        AdoptPolicy::IfIdentical => {
            match drift::changed_paths(attempt.connection, wanted, live, FIELD_MANAGER).await?.first() {
                None => return Ok(None),
                Some(path) => format!("it differs at {path}, so adopt: IfIdentical does not take it"),
            }
        }
    };
    Ok(Some(Cause {
        reason: "NotOwned".into(),
        message: format!("{} exists and is not this ClusterAddon's; {advice}", wanted.id),
    }))
}

pub(crate) async fn remove(attempt: &Attempt<'_>) -> Outcome {
    delete(attempt, &HashSet::new()).await.map(|()| Report::Removed)
}

/// Deletes the goal's unwanted objects, last first, and waits for each. `kept` has the UIDs of objects that are still
/// wanted under another spelling. CRDs stay, because their deletion takes every object of their kind along.
async fn delete(attempt: &Attempt<'_>, kept: &HashSet<Value>) -> Result<(), Cause> {
    let Attempt { goal, connection, .. } = attempt;
    let mut unwanted: Vec<_> = goal.unwanted.iter().rev().filter(|id| !id.is_crd()).collect();
    unwanted.sort_by_key(|id| id.is_namespace());
    for id in unwanted {
        let ours = |live: &Value| {
            annotation(live, OWNER_MARK) == Some(&goal.mark)
                && !is_helms(live, &Value::Null)
                && !kept.contains(&live["metadata"]["uid"])
        };
        let Some(live) = get(connection, id).await?.filter(ours) else { continue };
        if !wait::is_going(&live) {
            let served =
                ObjectRef { api_version: live["apiVersion"].as_str().unwrap_or(&id.api_version).into(), ..id.clone() };
            connection.delete(&served, &live["metadata"], "Foreground").await.map_err(|error| failed(id, error))?;
        }
        wait::until_gone(attempt, vec![id], ours).await?;
    }
    Ok(())
}

/// Whoever may not look at namespaces may not make one either, and is left to find out whether it exists.
pub(crate) async fn ensure_namespace(connection: &Connection, name: &str) -> Result<(), Cause> {
    let id =
        ObjectRef { api_version: "v1".into(), kind: "Namespace".into(), namespace: String::new(), name: name.into() };
    let outcome = match connection.get(&id).await {
        Ok(None) => connection
            .create(&id, &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .await
            .err(),
        Ok(Some(_)) => None,
        Err(error) => Some(error).filter(|error| !error.has_code(403)),
    };
    outcome.filter(|error| !error.has_code(409)).map_or(Ok(()), |error| Err(failed(&id, error)))
}
