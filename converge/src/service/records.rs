//! Reads and writes a service's ServiceRevisions.

use outfitter_api::{Cause, ManagedService, Metadata, Reason, RevisionContent, ServiceRevision, ServiceRevisionSpec};
use outfitter_apiserver::registry::ApiError;
use outfitter_plan::{Installation, fleet::Fleet, history::History};

use crate::store::Store;

type Records = Store<ServiceRevisionSpec>;

/// Deletes those that an earlier service of its name has left.
pub(super) async fn load<'a>(store: &Records, service: &'a ManagedService) -> Result<History<'a>, ApiError> {
    let records = store.of_service(&service.metadata).await?;
    for stale in records.iter().filter(|record| !record.metadata.is_owned_by(&service.metadata)) {
        store.delete(stale).await?;
    }
    Ok(History::new(service, records))
}

/// Makes those that are missing. Returns why one cannot be stored, if trying again would not help.
pub(super) async fn complete(
    store: &Records,
    history: &mut History<'_>,
    (installation, fleet): (&Installation, &Fleet<'_>),
    current: &RevisionContent,
) -> Result<Option<Cause>, ApiError> {
    while let Some(record) = history.next(installation, fleet, current) {
        match store.create(&record).await {
            Err(error) if error.is_about_content() => {
                return Ok(Some(Cause::new(Reason::StatusRefused, format!("its revision cannot be stored: {error}"))));
            }
            created => history.records.push(created?),
        }
    }
    Ok(None)
}

/// A record whose outcome has just changed is pruned by a later pass.
pub(super) async fn update(
    store: &Records,
    outcomes: &[ServiceRevision],
    surplus: &[&ServiceRevision],
) -> Result<(), ApiError> {
    for ServiceRevision { metadata: Metadata { namespace, name, resource_version, .. }, status, .. } in outcomes {
        store.update_status(namespace, name, resource_version, status).await?;
    }
    for record in surplus.iter().filter(|record| outcomes.iter().all(|other| other.spec.number != record.spec.number)) {
        store.delete(record).await?;
    }
    Ok(())
}

pub(super) async fn forget(store: &Records, service: &ManagedService) -> Result<(), ApiError> {
    for record in store.of_service(&service.metadata).await? {
        store.delete(&record).await?;
    }
    Ok(())
}
