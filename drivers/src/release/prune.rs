//! What an upgrade would delete. Helm deletes whatever the current revision has and the next lacks.

use std::collections::BTreeSet;

use outfitter_api::{Cause, Clearance, HeldPrune, ObjectRef, ReleaseRef};
use outfitter_plan::{
    Manifest,
    guard::{Change, Permit},
};
use outfitter_remote::{Connection, Patch, annotation};
use serde_json::{Value, json};

use super::{
    handle::Release,
    history::Revision,
    record::{RESOURCE_POLICY, Record, is_of_another},
};

pub(crate) struct Pruning {
    /// What the next revision lacks, and is to stay all the same.
    pub(crate) spared: Vec<ObjectRef>,
    _permit: Permit,
}

/// Asks the guard about what the second of these renderings lacks. It changes nothing.
pub(super) async fn assess(
    connection: &Connection,
    id: &ReleaseRef,
    renderings: [&[Manifest]; 2],
    digest: &str,
    namespaces_in_use: &BTreeSet<String>,
    clearance: Option<Clearance>,
) -> Result<Result<Pruning, HeldPrune>, Cause> {
    let ([before, after], mut unwanted) = (renderings.map(|objects| ids(objects, &id.namespace)), Vec::new());
    for object in before.iter().filter(|object| after.iter().all(|next| next.identity() != object.identity())) {
        let would_go = |live: Value| !is_of_another(&live, id) && !is_kept(&live);
        unwanted.extend(connection.read(object).await?.is_some_and(would_go).then(|| object.clone()));
    }
    let change = Change { digest, before: &before, after: &after, unwanted: &unwanted };
    Ok(change.permit_prune(namespaces_in_use, clearance).map(|(pruned, _permit)| {
        unwanted.retain(|object| !pruned.contains(object));
        Pruning { spared: unwanted, _permit }
    }))
}

/// Helm puts an object that names no namespace in its release's.
fn ids(objects: &[Manifest], namespace: &str) -> Vec<ObjectRef> {
    let id = |id: ObjectRef| if id.namespace.is_empty() { ObjectRef { namespace: namespace.into(), ..id } } else { id };
    objects.iter().map(|object| id(object.id.clone())).collect()
}

pub(crate) fn is_kept(object: &Value) -> bool {
    annotation(object, RESOURCE_POLICY) == Some("keep")
}

/// Keeps Helm from deleting the CRDs of `current`, its objects that have become another's, and those that it `spares`.
/// Returns the record, and each object that exists with its live state.
pub(crate) async fn protect(
    Release { at, id, .. }: &Release<'_>,
    current: &Revision,
    spares: impl Fn(&ObjectRef) -> bool,
) -> Result<(Record, Vec<(Manifest, Value)>), Cause> {
    let mut record = current.record(at.connection).await?;
    let (listed, mut own, mut existing) = (record.objects(id)?, Vec::new(), Vec::new());
    for object in &listed {
        match at.connection.read(&object.id).await? {
            Some(live) if is_of_another(&live, id) => continue,
            Some(live) => {
                if (object.id.is_crd() || spares(&object.id)) && !is_kept(&live) {
                    let patch = json!({"metadata": {"annotations": {RESOURCE_POLICY: "keep"}}});
                    at.connection.patch(&object.id, Patch::Merge, &patch).await?;
                }
                existing.push((object.clone(), live));
            }
            None => {}
        }
        own.push(object.clone());
    }
    if own.len() < listed.len() {
        record.set_objects(&own);
        current.amend(at.connection, json!({}), Some(&record)).await?;
    }
    Ok((record, existing))
}
