//! From a `helm` component to its chart, version and values.

use outfitter_api::{Cause, NamespacedName, Reason, ValuesSource};
use outfitter_plan::{Range, ReleaseSpec, Version, layer_values, revision::resolving, values_source};
use outfitter_remote::{Hub, not_found};
use outfitter_sources::{ChartSource, Charts};

use super::content::ReleaseContent;
use crate::{Inputs, Resolved, Unresolved};

pub(crate) async fn resolve(
    hub: &Hub,
    charts: &Charts,
    ReleaseSpec { helm, release }: ReleaseSpec<'_>,
    inputs: &Inputs<'_>,
) -> Result<Resolved<ReleaseContent>, Unresolved> {
    let template = inputs.service_template.as_ref().map(Result::as_ref).transpose().map_err(Cause::clone)?;
    let chart = template.map(|template| &template.chart).or(helm.chart.as_ref());
    let chart = chart.ok_or_else(|| Cause::new(Reason::InvalidSpec, "it has no chart"))?;
    let mut found = Vec::new();
    for source in &helm.values_from {
        let source = values_source(source, inputs.scope)?;
        found.extend(values(hub, &source, inputs).await?.map(|content| (source, content)));
    }
    let layers: Vec<_> = found.iter().map(|(source, content)| (source, content.as_slice())).collect();
    let values = layer_values(template.map(|template| &template.values), helm, &layers, inputs.scope)?;
    let source = ChartSource::new(chart, &inputs.cluster.name.namespace, hub, inputs.waker).await?;
    let pinned = inputs.pins.and_then(|pins| pins.version_of(chart));
    let version = version(charts, &source, pinned.unwrap_or(&chart.version), inputs)?;
    Ok(ReleaseContent::resolved(inputs.installation, (helm, release), source, version, values))
}

/// The content that the revision pins, or else what there is now. `None` if it is optional and missing.
async fn values(hub: &Hub, source: &ValuesSource, inputs: &Inputs<'_>) -> Result<Option<Vec<u8>>, Unresolved> {
    let ValuesSource { kind, name, key, optional, .. } = source;
    let pin = inputs
        .pins
        .iter()
        .flat_map(|pins| &pins.values)
        .find(|pin| (&pin.kind, &pin.name, &pin.key) == (kind, name, key));
    if let Some(content) = pin.and_then(|pin| pin.content.clone()) {
        return Ok(Some(content.into()));
    }
    let object = NamespacedName::new(&inputs.cluster.name.namespace, name);
    let content = match hub.config_data(*kind, object.clone(), inputs.waker).await? {
        Some(found) => found.key(key).map(<[u8]>::to_vec),
        None => Err(not_found(*kind, &object)),
    };
    if pin.is_some_and(|pin| pin.digest != inputs.installation.values_digest(content.as_deref().ok())) {
        let message = format!("{kind:?} {name:?} has changed, and the rollout has not brought that here");
        return Err(Unresolved::Waiting(Cause::new(Reason::WaitingForRollout, message)));
    }
    Ok(if *optional { content.ok() } else { Some(content?) })
}

fn version(charts: &Charts, source: &ChartSource, text: &str, inputs: &Inputs) -> Result<Version, Unresolved> {
    let range: Range = text.parse().map_err(|why| Cause::new(Reason::InvalidVersion, format!("{text:?} {why}")))?;
    if let Some(exact) = range.exact() {
        return Ok(exact.clone());
    }
    let newest = charts
        .newest(source, text, inputs.reconcile_at, inputs.waker)
        .ok_or_else(|| Unresolved::Waiting(resolving()))?;
    // While the repository cannot say, what is installed is good enough if the range allows it.
    let installed = inputs.installed_version.parse().ok().filter(|version| range.contains(version));
    Ok(newest.or_else(|cause| installed.ok_or(cause))?)
}
