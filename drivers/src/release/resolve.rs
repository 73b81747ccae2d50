//! From a `helm` component to its chart, version and values.

use outfitter_api::{Cause, Chart, Reason, Source};
use outfitter_plan::{Range, ReleaseSpec, Version, layer_values, revision::resolving, source_of};
use outfitter_remote::Hub;
use outfitter_sources::{ChartSource, Credentials, Expected, Sources};

use super::content::{ChartOrigin, ReleaseContent, ResolvedChart};
use crate::{Inputs, Resolved, Unresolved};

pub(crate) async fn resolve(
    hub: &Hub,
    sources: &Sources,
    spec: ReleaseSpec<'_>,
    inputs: &Inputs<'_>,
) -> Result<Resolved<ReleaseContent>, Unresolved> {
    let (helm, template) =
        (spec.helm, inputs.service_template.as_ref().map(Result::as_ref).transpose().map_err(Cause::clone)?);
    let chart = template.map(|template| &template.chart).or(helm.chart.as_ref());
    let chart = chart.ok_or_else(|| Cause::new(Reason::InvalidSpec, "it has no chart"))?;
    let found = inputs.values(hub, &helm.values_from).await?;
    let layers: Vec<_> = found.iter().map(|(source, content)| (source, content.as_slice())).collect();
    let variables = inputs.variables(hub, &helm.substitute, &helm.substitute_from).await?;
    let values =
        layer_values(template.map(|template| &template.values), helm, &layers, variables.as_ref(), inputs.scope)?;
    let resolved = |chart| ReleaseContent::resolved(inputs.installation, spec, chart, values);
    Ok(match chart.source() {
        None => resolved(in_repository(hub, sources, chart, inputs).await?),
        Some(source) => {
            let (chart, source, outage) = in_git(hub, sources, &source, inputs).await?;
            Resolved { source, outage, ..resolved(chart) }
        }
    })
}

async fn in_repository(
    hub: &Hub,
    sources: &Sources,
    chart: &Chart,
    inputs: &Inputs<'_>,
) -> Result<ResolvedChart, Unresolved> {
    let source = ChartSource::new(chart, inputs.namespace(), hub, inputs.waker).await?;
    let pinned = inputs.pins.and_then(|pins| pins.version_of(chart));
    let version = version(sources, &source, pinned.unwrap_or(&chart.version), inputs)?;
    let expected = Expected::of(chart, &version, inputs.namespace(), inputs.known_charts);
    Ok(ResolvedChart { source, version, origin: ChartOrigin::Repository(expected) })
}

/// With its commit, and why that may not be the latest.
async fn in_git(
    hub: &Hub,
    sources: &Sources,
    source: &Source,
    inputs: &Inputs<'_>,
) -> Result<(ResolvedChart, String, Option<Cause>), Unresolved> {
    let (checkout, outage) = inputs.checkout(hub, &sources.files, &source_of(source, inputs.scope)?).await?;
    let archive =
        sources.charts.packaged(checkout.clone(), inputs.asker()).ok_or_else(|| Unresolved::building(&checkout))??;
    let version = archive
        .version
        .parse()
        .map_err(|why| Cause::new(Reason::ChartInvalid, format!("the chart's version {why}")))?;
    let source = ChartSource::unsigned(checkout.location.url, &archive.name, Credentials::default());
    Ok((ResolvedChart { source, version, origin: ChartOrigin::Git(archive) }, checkout.resolved, outage))
}

fn version(sources: &Sources, source: &ChartSource, text: &str, inputs: &Inputs) -> Result<Version, Unresolved> {
    let range: Range = text.parse().map_err(|why| Cause::new(Reason::InvalidVersion, format!("{text:?} {why}")))?;
    if let Some(exact) = range.exact() {
        return Ok(exact.clone());
    }
    let newest = sources.charts.newest(source, text, inputs.asker()).ok_or_else(|| Unresolved::Waiting(resolving()))?;
    // While the repository cannot say, what is installed is good enough if the range allows it.
    let installed = inputs.installed_version.parse().ok().filter(|version| range.contains(version));
    Ok(newest.or_else(|cause| installed.ok_or(cause))?)
}
