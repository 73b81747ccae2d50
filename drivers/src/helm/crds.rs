//! A chart's CRDs. Helm never upgrades those under `crds/`, so we do.

use outfitter_api::{Cause, CrdPolicy, Reason};
use outfitter_sources::Archive;

use super::FIELD_MANAGER;
use crate::{
    objects::wait,
    release::{Release, ReleaseContent, is_of_another},
};

/// Applies what is under `crds/` as the policy says, and waits until it is established.
pub(super) async fn apply(
    Release { at, id, .. }: &Release<'_>,
    chart: &Archive,
    content: &ReleaseContent,
    doing: &Reason,
) -> Result<(), Cause> {
    if content.crds == CrdPolicy::Skip {
        return Ok(());
    }
    let crds = chart.crds(&content.values).await?;
    for crd in &crds {
        let live = at.connection.read(&crd.id).await?;
        if live.is_none_or(|live| content.crds == CrdPolicy::Apply && !is_of_another(&live, id)) {
            at.begin_change(doing.clone(), format!("the CRDs of {id}"));
            at.connection.apply(&crd.id, FIELD_MANAGER, &crd.body).await?;
        }
    }
    wait::until_healthy(at, crds.iter().collect()).await
}
