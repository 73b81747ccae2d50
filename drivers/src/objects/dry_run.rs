//! Has the cluster check objects, as it would an apply of them.

use outfitter_api::{Cause, brief_list};
use outfitter_plan::Manifest;
use outfitter_remote::{CallError, Patch};
use serde_json::Value;

use super::{
    Writer,
    immutable::{self, Recreation},
    managers::other_strategy,
};
use crate::Preview;

/// Fails with the cluster's words for the first that it refuses. Returns notes on what a diff does not show.
pub(crate) async fn check(at: &Preview<'_>, objects: &[Manifest], writer: Writer) -> Result<Vec<String>, Cause> {
    let Some(connection) = at.connection.map_err(Cause::clone)? else {
        return Ok(vec!["the cluster is unreachable, so it has not checked the objects".into()]);
    };
    let (mut unchecked, mut notes) = (Vec::new(), Vec::new());
    let crds = Vec::from_iter(objects.iter().filter(|object| object.id.is_crd()));
    for object @ Manifest { id, .. } in objects {
        // The same change may bring its kind, or a newer schema for it.
        let awaits_crd = crds
            .iter()
            .any(|crd| crd.body["spec"]["group"] == id.group() && crd.body["spec"]["names"]["kind"] == id.kind);
        if awaits_crd {
            unchecked.push(id);
            continue;
        }
        let mut outcome = writer.dry_run(connection, object).await;
        // The change itself takes the defaults of the old strategy away first.
        if let Some(field) =
            other_strategy(&object.body).filter(|_| outcome.as_ref().is_err_and(|error| error.has_code(422)))
        {
            let mut switched = object.body.clone();
            switched["spec"][field]["rollingUpdate"] = Value::Null;
            outcome = connection.try_patch(id, Patch::DryMerge, &switched).await;
        }
        match outcome {
            Ok(_) => {}
            Err(error) if error.has_code(404) => unchecked.push(id),
            // A CRD's group has a dot.
            Err(CallError::UnknownKind { .. }) if id.group().contains('.') => unchecked.push(id),
            Err(error) if error.has_code(422) && Recreation::of(connection, object).await?.is_some() => {
                if !at.recreate_on_immutable {
                    return Err(immutable::with_advice(error.about(id)));
                }
                notes.push(format!("{id} cannot be changed, so it is deleted and made again"));
            }
            Err(error) => return Err(error.about(id)),
        }
    }
    let note =
        format!("not checked by the cluster, which lacks their namespace or their CRD: {}", brief_list(&unchecked));
    notes.extend((!unchecked.is_empty()).then_some(note));
    Ok(notes)
}
