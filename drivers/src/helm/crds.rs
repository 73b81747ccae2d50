//! A chart's CRDs. Helm never upgrades those under `crds/`, so we do.

use outfitter_api::{Cause, CrdPolicy, DriftPolicy, Reason};
use outfitter_sources::{Archive, Charts};

use crate::{
    objects::{HELM_MANAGER, drift::DriftReport, wait},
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
            at.connection.apply(&crd.id, HELM_MANAGER, &crd.body).await?;
        }
    }
    wait::until_healthy(at, crds.iter().collect()).await
}

/// One that is missing is drift. One that differs is not, since another chart may ship it too.
pub(super) async fn check(
    Release { at, id, .. }: &Release<'_>,
    charts: &Charts,
    content: &ReleaseContent,
    policy: DriftPolicy,
    drifted: &mut DriftReport,
) -> Result<(), Cause> {
    if content.crds == CrdPolicy::Skip {
        return Ok(());
    }
    // While the repository is down, what is installed stays Ready.
    let Ok(Ok(chart)) = tokio::time::timeout(at.timeout, charts.fetch(&content.source, &content.version)).await else {
        tracing::warn!(release = %id, "its chart cannot be downloaded, so its CRDs are not checked");
        return Ok(());
    };
    for crd in chart.crds(&content.values).await? {
        if at.connection.read(&crd.id).await?.is_none() {
            drifted.add(format!("{} was deleted", crd.id));
            if policy == DriftPolicy::Correct {
                at.begin_change(Reason::CorrectingDrift, format!("putting {} back", crd.id));
                at.connection.apply(&crd.id, HELM_MANAGER, &crd.body).await?;
                wait::until_healthy(at, vec![&crd]).await?;
            }
        }
    }
    Ok(())
}
