//! The reconciler of a ManagedCluster and of all the ClusterAddons that name it.

mod link;

use std::{collections::HashMap, sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{
    CLUSTER_REF_FIELD, CONTROL_PLANE_READY, Cause, ClusterAddon, ManagedCluster, ManagedClusterStatus, Standing, Truth,
};
use outfitter_apiserver::registry::{ApiError, Filter};

use self::link::Link;
use crate::{
    addons::{self, Reach, Site, Tasks},
    connection::{Connection, Health, Session},
    context::{Context, add_finalizer, brief_list, remove_finalizer},
    queue::{Name, Reconciled},
    sveltos::Registrant,
};

const DEREGISTRATION_PAUSE: Duration = Duration::from_secs(2);

/// What is kept in memory between passes. Dropping it ends the cluster's tasks.
#[derive(Default)]
pub(crate) struct ClusterState {
    link: Link,
    /// Connections to the hub, by the ServiceAccount that they act as.
    hub_connections: HashMap<String, Arc<Connection>>,
    tasks: Tasks,
}

pub(crate) async fn reconcile(context: &Context, name: &Name) -> Reconciled {
    let mut state = context.cluster_states.lock().remove(name).unwrap_or_default();
    let outcome = Box::pin(pass(context, name, &mut state)).await;
    if !matches!(outcome, Ok(None)) {
        context.cluster_states.lock().insert(name.clone(), state);
    }
    outcome
}

async fn pass(context: &Context, name: &Name, state: &mut ClusterState) -> Reconciled {
    let mut cluster = context.clusters.get(&name.namespace, &name.name).await?;
    let addons =
        context.addons.list(&name.namespace, Filter::Field { path: CLUSTER_REF_FIELD, value: &name.name }).await?;
    let reach = match &mut cluster {
        // Its finalizer may have been stripped while Sveltos still knew of it.
        None if addons.is_empty() => {
            let registrant = Registrant::new(&context.installation, name, None);
            return Ok(context.drivers.sveltos.deregister(&registrant).await.err().map(|_| DEREGISTRATION_PAUSE));
        }
        None => {
            state.link = Link::default();
            Reach::Down(Cause::new("ClusterNotFound", format!("there is no ManagedCluster {:?}", name.name)))
        }
        Some(cluster) if cluster.metadata.is_deleting() && addons.is_empty() => {
            *state = ClusterState::default();
            return release(context, name, cluster).await;
        }
        Some(cluster) => tend(context, cluster, &addons, &mut state.link).await?,
    };
    let mut refusal = None;
    if cluster.as_ref().is_some_and(|cluster| cluster.metadata.is_deleting()) {
        for addon in addons.iter().filter(|addon| !addon.metadata.is_deleting()) {
            refusal = context.addons.delete(addon).await.err().or(refusal);
        }
    }

    let ClusterState { link, hub_connections, tasks } = state;
    let connect = |site: &Site| match site {
        Site::Cluster => link.connection().cloned(),
        Site::Sveltos => Some(context.drivers.sveltos.connection().clone()),
        Site::Hub { service_account } => {
            if !hub_connections.contains_key(service_account) {
                let session = Session::new(context.hub.config_as(&name.namespace, service_account)).ok()?;
                hub_connections.insert(service_account.clone(), Connection::new(session));
            }
            hub_connections.get(service_account).cloned()
        }
    };
    addons::converge(context, name, cluster.as_ref(), reach, addons, tasks, connect).await?;
    refusal.map_or(Ok(Some(context.resync_interval)), Err)
}

/// The last step of a deletion: the registration with Sveltos goes, and then our finalizer.
async fn release(context: &Context, name: &Name, cluster: &mut ManagedCluster) -> Reconciled {
    let registrant = Registrant::new(&context.installation, name, Some(cluster));
    let Err(verdict) = context.drivers.sveltos.deregister(&registrant).await else {
        return remove_finalizer(&context.clusters, cluster.clone()).await.map(|()| None);
    };
    let status = ManagedClusterStatus { observed_generation: cluster.metadata.generation, ..cluster.status.clone() };
    context.write_status(&context.clusters, cluster, status, |status| &mut status.conditions, verdict).await?;
    Ok(Some(DEREGISTRATION_PAUSE))
}

/// Connects to the cluster and writes its status.
async fn tend(
    context: &Context,
    cluster: &mut ManagedCluster,
    addons: &[ClusterAddon],
    link: &mut Link,
) -> Result<Reach, ApiError> {
    add_finalizer(&context.clusters, cluster).await?;
    let generation = cluster.metadata.generation;
    let mut status = ManagedClusterStatus { observed_generation: generation, ..cluster.status.clone() };
    let health = link.refresh(context, cluster).await;
    let same_server =
        link.endpoint().is_none_or(|endpoint| status.api_server.replace(endpoint.clone()) == Some(endpoint));
    let last = status.conditions.get(CONTROL_PLANE_READY).filter(|_| same_server);
    let last = last.map(|last| (last.status, Cause { reason: last.reason.clone(), message: last.message.clone() }));

    let (reach, (truth, cause)) = match (health, last) {
        (Health::Up { version }, _) => {
            status.kubernetes_version = version;
            let server = link.connection().map(|connection| connection.server.clone()).unwrap_or_default();
            (Reach::Up { server }, (Truth::True, Cause::new("Connected", "the API server answers")))
        }
        // Until the first probe after a restart has ended, the last verdict stands, so that a restart writes nothing.
        (Health::Unknown, Some((Truth::False, cause))) if is_of_the_probe(&cause) => {
            (Reach::Down(cause.clone()), (Truth::False, cause))
        }
        (Health::Unknown, Some(last @ (Truth::True, _))) => (Reach::Probing, last),
        (Health::Unknown, _) => {
            (Reach::Probing, (Truth::Unknown, Cause::new("Connecting", "the API server has not answered yet")))
        }
        (Health::Down(cause), _) => (Reach::Down(cause.clone()), (Truth::False, cause)),
    };
    status.conditions.set(CONTROL_PLANE_READY, truth, &cause, generation, Timestamp::now());

    let verdict = match truth {
        _ if cluster.metadata.is_deleting() => {
            let waiting =
                format!("its deletion waits for {}", brief_list(addons.iter().map(|addon| &addon.metadata.name)));
            let stuck = format!("{waiting}, and {}; set spec.deletionPolicy to Orphan to let go", cause.message);
            if truth == Truth::False {
                (Standing::Stalled, Cause::new(&cause.reason, stuck))
            } else {
                (Standing::Reconciling, Cause::new("Deleting", waiting))
            }
        }
        _ if cluster.spec.suspend => (Standing::Suspended, Cause::new("Suspended", "spec.suspend is set")),
        Truth::True => (Standing::Ready, cause),
        Truth::Unknown => (Standing::Reconciling, cause),
        Truth::False => (Standing::Stalled, cause),
    };
    context.write_status(&context.clusters, cluster, status, |status| &mut status.conditions, verdict).await?;
    Ok(reach)
}

/// As opposed to a fault in the kubeconfig, which is mended if there is a connection to probe.
fn is_of_the_probe(cause: &Cause) -> bool {
    [crate::connection::UNAUTHORIZED, crate::connection::UNREACHABLE].contains(&cause.reason.as_str())
}
