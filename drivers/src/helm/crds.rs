//! A chart's CRDs. Helm never upgrades those under `crds/`, and deletes those under `templates/`. We do the opposite.

use outfitter_api::{Cause, CrdPolicy, ObjectRef};
use outfitter_remote::{Connection, Patch, annotation};
use outfitter_sources::Archive;
use serde_json::{Value, json};

use super::FIELD_MANAGER;
use crate::{
    objects::wait,
    release::{RESOURCE_POLICY, Release, ReleaseContent, is_of_another},
};

/// Applies what is under `crds/` as the policy says, and waits until it is established.
pub(super) async fn apply(
    Release { at, id, .. }: &Release<'_>,
    chart: &Archive,
    content: &ReleaseContent,
) -> Result<(), Cause> {
    if content.crds == CrdPolicy::Skip {
        return Ok(());
    }
    let crds = chart.crds(&content.values).await?;
    for crd in &crds {
        let live = at.connection.read(&crd.id).await?;
        if live.is_none_or(|live| content.crds == CrdPolicy::Apply && !is_of_another(&live, id)) {
            at.connection.apply(&crd.id, FIELD_MANAGER, &crd.body).await?;
        }
    }
    wait::until_healthy(at, crds.iter().collect()).await
}

/// If the object is a CRD, makes Helm leave it in place should the next revision lack it.
pub(super) async fn protect(connection: &Connection, id: &ObjectRef, live: &Value) -> Result<(), Cause> {
    if id.is_crd() && annotation(live, RESOURCE_POLICY) != Some("keep") {
        let patch = json!({"metadata": {"annotations": {RESOURCE_POLICY: "keep"}}});
        connection.patch(id, Patch::Merge, &patch).await?;
    }
    Ok(())
}
