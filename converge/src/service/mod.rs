//! The ManagedService reconciler: one ClusterAddon for each selected cluster, and their sum in the status.

mod children;
mod summary;

use std::time::Duration;

use futures::{StreamExt, stream};
use outfitter_api::{Cause, ManagedServiceStatus, SERVICE_LABEL, Standing};
use outfitter_apiserver::registry::{ApiError, Filter};
use tokio::time::Instant;

use self::children::{Fleet, Step};
pub(crate) use self::children::{orders_removal, wants};
use crate::{
    context::{Context, WRITES_AT_ONCE, add_finalizer, remove_finalizer},
    queue::{Name, Reconciled},
};

const STATUS_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) async fn reconcile(context: &Context, name: &Name) -> Reconciled {
    let Some(mut service) = context.services.get(&name.namespace, &name.name).await? else {
        context.service_status_written.lock().remove(name);
        return Ok(None);
    };
    add_finalizer(&context.services, &mut service).await?;
    let clusters = context.clusters.list(&name.namespace, Filter::All).await?;
    let children =
        context.addons.list(&name.namespace, Filter::Label { key: SERVICE_LABEL, value: &name.name }).await?;
    let fleet = Fleet::new(&service, &clusters, &children);
    if fleet.is_released() {
        return remove_finalizer(&context.services, service).await.map(|()| None);
    }

    let steps = fleet.steps();
    let (clusters, problems, mut verdict) = summary::summarize(&fleet);
    let acted = !steps.is_empty();
    let outcomes: Vec<_> =
        stream::iter(steps).map(|step| perform(context, step)).buffer_unordered(WRITES_AT_ONCE).collect().await;
    let failure = outcomes.into_iter().filter_map(Result::err).min_by_key(ApiError::is_stale);
    if let Some(error) = failure.as_ref().filter(|error| !error.is_stale()) {
        verdict = (Standing::Stalled, Cause::new("AddonRefused", format!("cannot write a ClusterAddon: {error}")));
    }

    let observed_generation = service.metadata.generation;
    let status =
        ManagedServiceStatus { observed_generation, clusters: Some(clusters), problems, ..service.status.clone() };
    let since_written = context.service_status_written.lock().get(name).map(Instant::elapsed);
    let pause = since_written.and_then(|elapsed| STATUS_INTERVAL.checked_sub(elapsed));
    if pause.is_none()
        && context
            .write_status(&context.services, &mut service, status, |status| &mut status.conditions, verdict)
            .await?
    {
        context.service_status_written.lock().insert(name.clone(), Instant::now());
    }
    match failure {
        Some(error) => Err(error),
        None => Ok(pause.or(acted.then_some(STATUS_INTERVAL)).or(Some(context.resync_interval))),
    }
}

async fn perform(context: &Context, step: Step) -> Result<(), ApiError> {
    match step {
        Step::Create(child) => context.addons.create(&child).await.map(drop),
        Step::Update(child) => context.addons.update(&child).await.map(drop),
        Step::Delete(child) => context.addons.delete(&child).await,
    }
}
