//! The ServiceTemplate reconciler: it checks that the chart resolves, and keeps a template for as long as it is used.

use std::time::Duration;

use outfitter_api::{Bundle, Cause, ServiceTemplate, ServiceTemplateStatus, Standing};
use outfitter_apiserver::registry::{ApiError, Filter};

use crate::{
    charts::ChartSource,
    context::{Context, add_finalizer, brief_list, remove_finalizer},
    queue::{Key, Name, Reconciled},
};

const RETRY_CAP: Duration = Duration::from_secs(300);

pub(crate) async fn reconcile(context: &Context, name: &Name) -> Reconciled {
    let Some(mut template) = context.templates.get(&name.namespace, &name.name).await? else { return Ok(None) };
    add_finalizer(&context.templates, &mut template).await?;
    let generation = template.metadata.generation;
    let mut status = ServiceTemplateStatus { observed_generation: generation, ..template.status.clone() };
    let verdict = if template.metadata.is_deleting() {
        let users = users(context, name).await?;
        if users.is_empty() {
            return remove_finalizer(&context.templates, template).await.map(|()| None);
        }
        (Standing::Reconciling, Cause::new("InUse", format!("its deletion waits for {}", brief_list(users))))
    } else {
        // The chart cannot change, so one success is enough, and a later outage of the repository does not matter.
        let digest = if status.digest.is_empty() {
            Box::pin(digest(context, &template)).await
        } else {
            Ok(status.digest.clone())
        };
        match digest {
            Ok(digest) => {
                status.digest = digest;
                (Standing::Ready, Cause::new("ChartResolved", "the chart was downloaded and checked"))
            }
            Err(cause) => (Standing::Stalled, cause),
        }
    };
    let failed = verdict.0 == Standing::Stalled;
    context.write_status(&context.templates, &mut template, status, |status| &mut status.conditions, verdict).await?;
    Ok(failed.then(|| time_failing(&template).clamp(Duration::from_secs(1), RETRY_CAP)))
}

/// Waiting this long again doubles the pause each time, and needs no counter.
fn time_failing(template: &ServiceTemplate) -> Duration {
    let since = template.status.conditions.get("Stalled").and_then(|stalled| stalled.last_transition_time.parse().ok());
    since
        .and_then(|since| k8s_openapi::jiff::Timestamp::now().duration_since(since).try_into().ok())
        .unwrap_or_default()
}

async fn digest(context: &Context, template: &ServiceTemplate) -> Result<String, Cause> {
    let (chart, reader) = (&template.spec.chart, Key::Template(Name::of(&template.metadata)));
    let source = ChartSource::new(chart, &template.metadata, &context.hub, &reader).await?;
    let version =
        chart.version.trim().trim_start_matches('=').parse().map_err(|why| Cause::new("InvalidVersion", why))?;
    let archive = context.drivers.charts.fetch(&source, &version).await?;
    Ok(format!("sha256:{}", archive.digest()))
}

async fn users(context: &Context, Name { namespace, name }: &Name) -> Result<Vec<String>, ApiError> {
    let uses = |bundle: &Bundle| bundle.service_templates().any(|used| used == name);
    let services = context
        .services
        .list(namespace, Filter::All)
        .await?
        .into_iter()
        .filter(|service| uses(&service.spec.bundle) || service.last_good().is_some_and(|good| uses(&good.bundle)));
    let addons =
        context.addons.list(namespace, Filter::All).await?.into_iter().filter(|addon| uses(&addon.spec.bundle));
    let services = services.map(|service| format!("ManagedService {}", service.metadata.name));
    Ok(services.chain(addons.map(|addon| format!("ClusterAddon {}", addon.metadata.name))).collect())
}
