//! A ManagedCluster's own status.

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{
    CONTROL_PLANE_READY, Cause, ClusterAddon, ClusterApiStatus, DISCOVERY_LABEL, Hook, ManagedCluster,
    ManagedClusterStatus, Presence, Standing, Truth, UPGRADE_TO,
};
use outfitter_apiserver::registry::ApiError;

use super::{
    capi::View,
    carry_labels, eks,
    link::Link,
    upgrade::{self, Sight},
};
use crate::{
    addons::Reach,
    connection::Health,
    context::{Context, add_finalizer, brief_list},
    queue::Name,
};

/// Lists the labels that are copies of a Cluster's.
const CARRIED_LABELS: &str = "outfitter.dev/carried-labels";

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
            if carry_labels(&mut cluster.metadata, CARRIED_LABELS, &status.labels) {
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
    let by_eks = eks::announced(cluster);
    let sight = Sight {
        version: &status.kubernetes_version,
        announced: view.and_then(View::wanted_version).or(by_eks.as_deref()).or(cluster
            .metadata
            .annotations
            .get(UPGRADE_TO)
            .map(String::as_str)),
        workers_upgraded: eks::are_nodes_upgraded(cluster)
            && view.is_none_or(|view| view.are_workers_upgraded(hints.contains(&name))),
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
    status.discovery_suspended = is_discovery_suspended(context, cluster).await?;
    let shortfall = eks::shortfall(cluster);
    let health = match (capi, &shortfall) {
        (Ok(_), _) if cluster.spec.eks.is_none() || eks::has_control_plane(cluster) => {
            link.refresh(context, cluster).await
        }
        (Err(cause), _) | (_, Some((Standing::Stalled, cause))) => {
            *link = Link::default();
            Health::Down(cause.clone())
        }
        _ => {
            *link = Link::default();
            status
                .conditions
                .0
                .retain(|condition| condition.kind != CONTROL_PLANE_READY || condition.status == Truth::Unknown);
            Health::Unknown
        }
    };
    let (reach, truth, cause) = note_health(&mut status, link, health);
    status.conditions.set(CONTROL_PLANE_READY, truth, &cause, generation, Timestamp::now());
    if let Ok(view) = capi {
        let theirs =
            view.as_ref().and_then(View::control_plane_version).map(|version| outfitter_api::shorten(version, 64));
        if let Some(version) = theirs.or_else(|| eks::version(cluster, &status.kubernetes_version)) {
            status.kubernetes_version = version;
        }
        follow_upgrade(context, cluster, &mut status, view.as_ref(), addons);
    }
    if let Some(seen) = status.eks.as_mut().filter(|_| cluster.metadata.is_deleting() && !cluster.is_being_torn_down())
    {
        seen.cleared_for_deletion = addons.iter().all(eks::has_taken_leave)
            || context.hub.is_going(&cluster.metadata.namespace).await == Ok(true);
    }
    let paused = status.cluster_api.as_ref().is_some_and(|theirs| theirs.paused && capi.is_ok());
    let secrets_failure =
        context.minted.lock().get(&Name::of(&cluster.metadata)).and_then(|minted| minted.failure.clone());
    let verdict = match truth {
        _ if cluster.metadata.is_deleting() => deletion(addons, Some(cause).filter(|_| truth == Truth::False)),
        _ if cluster.spec.suspend => (Standing::Suspended, Cause::new("Suspended", "spec.suspend is set")),
        _ if paused => (Standing::Suspended, Cause::new("Suspended", "its Cluster is paused")),
        _ if status.discovery_suspended => {
            (Standing::Suspended, Cause::new("Suspended", "its ClusterDiscovery is suspended"))
        }
        _ if let Some(shortfall) = shortfall => shortfall,
        _ if let Some(cause) = secrets_failure => (Standing::Stalled, cause),
        Truth::True
            if cluster.spec.eks.is_some()
                && let Some(upgrade) = &status.upgrade =>
        {
            (
                Standing::Reconciling,
                Cause::new("Upgrading", format!("the upgrade to {} is at {:?}", upgrade.to, upgrade.step)),
            )
        }
        Truth::True => (Standing::Ready, cause),
        Truth::Unknown => (Standing::Reconciling, cause),
        Truth::False => (Standing::Stalled, cause),
    };
    context.write_status(&context.clusters, cluster, status, |status| &mut status.conditions, verdict).await?;
    Ok(reach)
}

async fn is_discovery_suspended(
    context: &Context,
    ManagedCluster { metadata, .. }: &ManagedCluster,
) -> Result<bool, ApiError> {
    let Some(name) = metadata.labels.get(DISCOVERY_LABEL) else { return Ok(false) };
    let discovery = context.discoveries.get(&metadata.namespace, name).await?;
    Ok(discovery.is_some_and(|discovery| discovery.spec.suspend && metadata.is_owned_by(&discovery.metadata)))
}

fn deletion(addons: &[ClusterAddon], unreachable: Option<Cause>) -> (Standing, Cause) {
    let waiting = format!("its deletion waits for {}", brief_list(addons.iter().map(|addon| &addon.metadata.name)));
    match unreachable {
        Some(Cause { reason, message }) => (
            Standing::Stalled,
            Cause::new(&reason, format!("{waiting}, and {message}; set spec.deletionPolicy to Orphan to let go")),
        ),
        None => (Standing::Reconciling, Cause::new("Deleting", waiting)),
    }
}

/// Puts the server and its version in the status, and says what ControlPlaneReady is.
fn note_health(status: &mut ManagedClusterStatus, link: &Link, health: Health) -> (Reach, Truth, Cause) {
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
    (reach, truth, cause)
}

/// As opposed to a fault in the kubeconfig, which is mended if there is a connection to probe.
fn is_of_the_probe(cause: &Cause) -> bool {
    [crate::connection::UNAUTHORIZED, crate::connection::UNREACHABLE].contains(&cause.reason.as_str())
}
