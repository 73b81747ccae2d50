//! Has the cluster check objects, as it would an apply of them.

use outfitter_api::{Cause, brief_list};
use outfitter_plan::Manifest;
use outfitter_remote::{CallError, Connection, Patch};

/// Fails with the cluster's words for the first that it refuses. Returns a note if some could not be checked.
pub(crate) async fn check(
    connection: Option<&Connection>,
    objects: &[Manifest],
    manager: &str,
) -> Result<Option<String>, Cause> {
    let Some(connection) = connection else {
        return Ok(Some("the cluster is unreachable, so it has not checked the objects".into()));
    };
    let mut unchecked = Vec::new();
    for Manifest { id, body } in objects {
        // The same change may bring its kind, or a newer schema for it.
        let awaits_crd = objects.iter().any(|crd| {
            crd.id.is_crd() && crd.body["spec"]["group"] == id.group() && crd.body["spec"]["names"]["kind"] == id.kind
        });
        if awaits_crd {
            unchecked.push(id);
            continue;
        }
        match connection.try_patch(id, Patch::Apply { manager, dry_run: true }, body).await {
            Err(error) if error.has_code(404) || matches!(error, CallError::UnknownKind { .. }) => unchecked.push(id),
            outcome => drop(outcome.map_err(|error| error.about(id))?),
        }
    }
    let note =
        format!("not checked by the cluster, which lacks their namespace or their CRD: {}", brief_list(&unchecked));
    Ok((!unchecked.is_empty()).then_some(note))
}
