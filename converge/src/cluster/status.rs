//! A ManagedCluster's own status.

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{
    CONTROL_PLANE_READY, Cause, ClusterAddon, ClusterApiStatus, Hook, ManagedCluster, ManagedClusterStatus, Presence,
    Standing, Truth, UPGRADE_TO,
};
use outfitter_apiserver::registry::ApiError;

use super::{
    capi::{View, carry_labels},
    link::Link,
    upgrade::{self, Sight},
};
use crate::{
    addons::Reach,
    connection::Health,
    context::{Context, add_finalizer, brief_list},
    queue::Name,
};

/// What Cluster API says: `Ok(None)` for a cluster that is not one of its own.
pub(crate) type Capi = Result<Option<View>, Cause>;

/// Copies a Cluster's labels, and says what else it means for the status. `reading` is `Ok(None)` if there is no Cluster.
pub(super) async fn follow_capi(
    context: &Context,
    cluster: &mut ManagedCluster,
    name: &str,
    reading: Capi,
) -> Result<(Capi, Option<ClusterApiStatus>), ApiError> {
    let last = cluster.status.cluster_api.clone();
    Ok(match (reading, last) {
        (Ok(Some(view)), _) => {
            let status = view.status();
            if carry_labels(&mut cluster.metadata, &status.labels) {
                *cluster = context.clusters.update(cluster).await?;
            }
            (Ok(Some(view)), Some(status))
        }
        (Ok(None), None) => {
            (Err(Cause::new("ClusterNotFound", format!("there is no Cluster {name:?} of Cluster API"))), None)
        }
        (Ok(None), Some(last)) => (
            Err(Cause::new("ClusterGone", format!("the Cluster {name:?} of Cluster API is gone"))),
            Some(ClusterApiStatus { presence: Presence::Gone, ..last }),
        ),
        (Err(cause), last) => (Err(cause), last),
    })
}

fn follow_upgrade(
    context: &Context,
    cluster: &ManagedCluster,
    status: &mut ManagedClusterStatus,
    view: Option<&View>,
    addons: &[ClusterAddon],
) {
    let (name, mut hints) = (Name::of(&cluster.metadata), context.upgrade_hints.lock());
    let sight = Sight {
        version: &status.kubernetes_version,
        announced: view.and_then(View::wanted_version).or(cluster
            .metadata
            .annotations
            .get(UPGRADE_TO)
            .map(String::as_str)),
        workers_upgraded: view.is_none_or(|view| view.are_workers_upgraded(hints.contains(&name))),
        addons,
    };
    status.upgrade = upgrade::advance(status.upgrade.as_ref(), &sight);
    if status.upgrade.as_ref().is_none_or(|upgrade| upgrade.step != Hook::AfterControlPlaneUpgrade) {
        hints.remove(&name);
    }
}

/// Connects to the cluster and writes its status.
pub(super) async fn tend(
    context: &Context,
    cluster: &mut ManagedCluster,
    addons: &[ClusterAddon],
    link: &mut Link,
    capi: &Capi,
    cluster_api: Option<ClusterApiStatus>,
) -> Result<Reach, ApiError> {
    add_finalizer(&context.clusters, cluster).await?;
    let generation = cluster.metadata.generation;
    let mut status = ManagedClusterStatus { observed_generation: generation, cluster_api, ..cluster.status.clone() };
    let health = match capi {
        Ok(_) => link.refresh(context, cluster).await,
        Err(cause) => {
            *link = Link::default();
            Health::Down(cause.clone())
        }
    };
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

    if let Ok(view) = capi {
        if let Some(version) = view.as_ref().and_then(View::control_plane_version) {
            status.kubernetes_version = outfitter_api::shorten(version, 64);
        }
        follow_upgrade(context, cluster, &mut status, view.as_ref(), addons);
    }

    let paused = status.cluster_api.as_ref().is_some_and(|theirs| theirs.paused && capi.is_ok());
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
        _ if paused => (Standing::Suspended, Cause::new("Suspended", "its Cluster is paused")),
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
