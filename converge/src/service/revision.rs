//! A service's current revision. With a rollout it pins what ranges mean and what `valuesFrom` holds.

use outfitter_api::{
    Bundle, Cause, Chart, ClusterAddon, Edition, ManagedService, PinnedValues, PinnedVersion, Revision, SourceKind,
    Standing,
};
use outfitter_apiserver::registry::Filter;
use outfitter_plan::{Installation, Range, components_for, possible_components};
use serde_json::json;

use crate::{
    charts::ChartSource,
    context::Context,
    queue::{Key, Name},
};

const CONTENT_LIMIT: usize = 32 << 10;

fn id(installation: &Installation, bundle: &Bundle, revision: &Revision) -> String {
    installation.digest(&json!([bundle, revision.versions, revision.values]))[2..14].into()
}

/// Whether a child is as some revision of its service made it.
pub(crate) fn is_intact(installation: &Installation, child: &ClusterAddon) -> bool {
    child.spec.revision.as_ref().is_some_and(|revision| revision.id == id(installation, &child.spec.bundle, revision))
}

pub(crate) fn digest_of(installation: &Installation, content: Option<&[u8]>) -> String {
    installation.digest(&json!(content.map(hex::encode)))
}

pub(super) async fn current(context: &Context, service: &ManagedService) -> Result<Edition, (Standing, Cause)> {
    let (bundle, mut revision) = (service.spec.bundle.clone(), Revision::default());
    let components = service.spec.rollout.as_ref().map(|_| possible_components(&bundle)).unwrap_or_default();
    for helm in components.iter().filter_map(|component| component.helm.as_ref()) {
        if let Some(chart) = helm
            .chart
            .as_ref()
            .filter(|chart| chart.version.parse::<Range>().is_ok_and(|range| range.exact().is_none()))
        {
            let Chart { repository, name, version: range, .. } = chart.clone();
            match version(context, service, chart).await {
                Ok(version) => revision.versions.push(PinnedVersion { repository, name, range, version }),
                Err((Standing::Stalled, _)) if is_unused(context, service, chart).await => {}
                Err(unresolved) => return Err(unresolved),
            }
        }
        for source in &helm.values_from {
            let pin = pin_values(context, service, source.kind, &source.name, &source.key)
                .await
                .map_err(|cause| (Standing::Stalled, cause))?;
            revision.values.extend((!revision.values.contains(&pin)).then_some(pin));
        }
    }
    revision.versions.sort();
    revision.versions.dedup();
    revision.id = id(&context.installation, &bundle, &revision);
    Ok(Edition { revision, bundle })
}

/// Overrides can combine into a chart that does not exist, and that no cluster gets.
async fn is_unused(context: &Context, service: &ManagedService, chart: &Chart) -> bool {
    let Ok(clusters) = context.clusters.list(&service.metadata.namespace, Filter::All).await else { return false };
    let selected = clusters.iter().filter(|cluster| super::wants(service, cluster));
    let mut components = selected.flat_map(|cluster| components_for(&service.spec.bundle, cluster).unwrap_or_default());
    !components.any(|component| component.helm.is_some_and(|helm| helm.chart.as_ref() == Some(chart)))
}

/// Whether the values that an earlier revision pinned can still be had.
pub(super) async fn is_usable(context: &Context, service: &ManagedService, earlier: &Revision) -> bool {
    for pin in earlier.values.iter().filter(|pin| pin.content.is_none()) {
        if pin_values(context, service, pin.kind, &pin.name, &pin.key).await.as_ref() != Ok(pin) {
            return false;
        }
    }
    true
}

async fn pin_values(
    context: &Context,
    service: &ManagedService,
    kind: SourceKind,
    name: &str,
    key: &str,
) -> Result<PinnedValues, Cause> {
    let source = context
        .hub
        .source(kind, Name::beside(&service.metadata, name), &Key::Service(Name::of(&service.metadata)))
        .await?;
    let content = source.as_ref().and_then(|source| source.data.get(key));
    let public = content.filter(|content| kind == SourceKind::ConfigMap && content.len() <= CONTENT_LIMIT);
    Ok(PinnedValues {
        kind,
        name: name.into(),
        key: key.into(),
        digest: digest_of(&context.installation, content.map(Vec::as_slice)),
        content: public.and_then(|content| String::from_utf8(content.clone()).ok()),
    })
}

/// While the repository cannot say, the last pin stands.
async fn version(context: &Context, service: &ManagedService, chart: &Chart) -> Result<String, (Standing, Cause)> {
    let reader = Key::Service(Name::of(&service.metadata));
    let newest = match ChartSource::new(chart, &service.metadata, &context.hub, &reader).await {
        Ok(source) => context.drivers.charts.newest(&source, &chart.version, service.metadata.reconcile_at(), &reader),
        Err(cause) => Some(Err(cause)),
    };
    match (newest, service.status.rollout.as_ref().and_then(|rollout| rollout.revision.version_of(chart))) {
        (Some(Ok(version)), _) => Ok(version.to_string()),
        (_, Some(pinned)) => Ok(pinned.into()),
        (Some(Err(cause)), None) => Err((Standing::Stalled, cause)),
        (None, None) => Err((Standing::Reconciling, crate::addons::resolving())),
    }
}
