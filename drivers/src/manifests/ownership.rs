//! Whose a plain object is.

use outfitter_api::{AdoptPolicy, Cause, OWNER_MARK, Reason};
use outfitter_plan::{Identity, Manifest};
use outfitter_remote::{Connection, annotation};
use serde_json::Value;

use crate::{
    Attempt, Preview,
    objects::{RELEASE_NAME, Writer, drift, namespace::is_implied},
    owners::taken,
};

pub(super) fn is_ours(at: &Attempt<'_>, live: &Value) -> bool {
    annotation(live, OWNER_MARK).is_some_and(|mark| at.owner.owns(mark))
}

/// Whether a Helm release has the object. Adoption takes Helm's marks off, so marks that are there are the newer claim.
pub(super) fn is_helms(live: &Value, wanted: &Value) -> bool {
    annotation(live, RELEASE_NAME).is_some() && annotation(wanted, RELEASE_NAME).is_none()
}

/// Whether it tells Flux or Argo CD never to delete it. Repositories that were written for those rely on that.
pub(super) fn is_protected(live: &Value) -> bool {
    let options = annotation(live, "argocd.argoproj.io/sync-options").unwrap_or_default();
    options.split(',').any(|option| ["Prune=false", "Delete=false"].contains(&option.trim()))
        || ["labels", "annotations"]
            .iter()
            .any(|map| live["metadata"][map]["kustomize.toolkit.fluxcd.io/prune"] == "disabled")
}

/// Why `live` may not be touched, if it is someone else's.
pub(super) async fn conflict(
    at: &Attempt<'_>,
    wanted: &Manifest,
    live: &Value,
    adopt: AdoptPolicy,
) -> Result<Option<Cause>, Cause> {
    if is_ours(at, live) && !is_helms(live, &wanted.body) {
        return Ok(None);
    }
    let mark = annotation(live, OWNER_MARK).filter(|mark| !at.owner.owns(mark));
    match taken(at.owners, mark, Identity::Objects(vec![wanted.id.clone()])).await? {
        None => refusal(at.connection, wanted, live, adopt).await,
        conflict => Ok(conflict),
    }
}

/// The objects that would be taken over as they are. Fails for one that is in the way, and that no component of
/// Outfitter's could give up.
pub(super) async fn preview(at: &Preview<'_>, objects: &[Manifest]) -> Result<Vec<Manifest>, Cause> {
    let (Ok(Some(connection)), mut identical) = (at.connection, Vec::new()) else { return Ok(Vec::new()) };
    for wanted in objects {
        let is_strangers = |live: &Value| annotation(live, OWNER_MARK).is_none() && !is_helms(live, &wanted.body);
        if let Some(live) = connection.read(&wanted.id).await?.filter(is_strangers) {
            refusal(connection, wanted, &live, at.adopt).await?.map_or(Ok(()), Err)?;
            identical.extend((at.adopt == AdoptPolicy::IfIdentical && !is_implied(&live)).then(|| wanted.clone()));
        }
    }
    Ok(identical)
}

/// Why the policy does not take an object that no other component wants.
async fn refusal(
    connection: &Connection,
    wanted: &Manifest,
    live: &Value,
    adopt: AdoptPolicy,
) -> Result<Option<Cause>, Cause> {
    let id = &wanted.id;
    let advice = match adopt {
        _ if is_implied(live) && !is_helms(live, &wanted.body) => return Ok(None),
        AdoptPolicy::Always => return Ok(None),
        AdoptPolicy::Never => "set adopt to take it over".to_owned(),
        AdoptPolicy::IfIdentical => {
            let paths = drift::changed_paths(connection, wanted, live, Writer::Outfitter).await;
            match paths.map_err(|error| error.about(id))?.first() {
                None => return Ok(None),
                Some(path) => format!("it differs at {path}, so adopt: IfIdentical does not take it"),
            }
        }
    };
    Ok(Some(Cause::uncut(Reason::NotOwned, format!("{id} exists and is not this ClusterAddon's; {advice}"))))
}
