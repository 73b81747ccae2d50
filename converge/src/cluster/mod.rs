//! The reconciler of a ManagedCluster and of all the ClusterAddons that name it.

mod capi;
mod eks;
mod labels;
mod link;
mod secret;
mod status;
mod upgrade;

use std::{collections::HashMap, sync::Arc, time::Duration};

use outfitter_api::{CLUSTER_REF_FIELD, Cause, ManagedCluster, ManagedClusterStatus};
use outfitter_apiserver::registry::Filter;

use self::{capi::Follower, link::Link};
pub(crate) use self::{
    capi::{CLUSTER as CAPI_CLUSTER, WATCHED as CAPI_KINDS, list as list_capi_clusters, read as read_capi},
    eks::has_control_plane,
    labels::carry_labels,
    link::connect_once,
    secret::keep_kubeconfig,
    status::Capi,
    upgrade::has_reached,
};
use crate::{
    addons::{self, Reach, Site, Subject, Tasks},
    connection::{Connection, Session},
    context::{Context, remove_finalizer},
    queue::{Name, Reconciled},
    sveltos::Registrant,
};

const DEREGISTRATION_PAUSE: Duration = Duration::from_secs(2);

/// What is kept in memory between passes. Dropping it ends the cluster's tasks.
#[derive(Default)]
pub(crate) struct ClusterState {
    link: Link,
    capi: Follower,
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
    let mut capi = Ok(None);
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
        Some(cluster) => {
            let mut said = None;
            if let Some(reference) = cluster.spec.cluster_api.clone() {
                let reading = state.capi.view(context, cluster, &reference.name).await;
                (capi, said) = status::follow_capi(context, cluster, &reference.name, reading).await?;
            }
            status::tend(context, cluster, &addons, &mut state.link, &capi, said).await?
        }
    };
    let mut refusal = None;
    if cluster.as_ref().is_some_and(ManagedCluster::is_being_torn_down) {
        for addon in addons.iter().filter(|addon| !addon.metadata.is_deleting()) {
            refusal = context.addons.delete(addon).await.err().or(refusal);
        }
    }

    let ClusterState { link, hub_connections, tasks, .. } = state;
    let connect = |site: &Site| match site {
        Site::Cluster => link.connection().cloned(),
        Site::Sveltos => Some(context.hub.connection().clone()),
        Site::Hub { service_account } => {
            if !hub_connections.contains_key(service_account) {
                let session = Session::new(context.hub.config_as(&name.namespace, service_account)).ok()?;
                hub_connections.insert(service_account.clone(), Connection::new(session));
            }
            hub_connections.get(service_account).cloned()
        }
    };
    addons::converge(context, Subject { name, cluster: cluster.as_ref(), capi: &capi }, reach, addons, tasks, connect)
        .await?;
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
