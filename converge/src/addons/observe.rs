//! What each ClusterAddon is to do, given its cluster, its service and its namespace.

use std::{collections::HashSet, time::Duration};

use outfitter_api::{
    Cause, ClusterAddon, ClusterAddonSpec, DeletionPolicy, Hook, ManagedCluster, ManagedService, Presence, Spec,
    Standing,
};
use outfitter_apiserver::registry::ApiError;
use outfitter_plan::{Scope, components_for};

use super::{
    decide::{Addon, Intent},
    desire::Resolver,
};
use crate::{
    cluster::{Capi, has_control_plane},
    context::{Context, add_finalizer},
    queue::{Key, Name},
    service::{guard, orders_removal, revision, wants},
    sveltos::Registrant,
};

const HUB_RETRY_PAUSE: Duration = Duration::from_secs(5);

/// The cluster that addons name, as far as it exists.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub(crate) name: &'a Name,
    pub(crate) cluster: Option<&'a ManagedCluster>,
    pub(crate) capi: &'a Capi,
}

/// The hook that a cluster has come to, if any, and the Kubernetes version that goes with it.
fn occasion(cluster: &ManagedCluster) -> (Option<Hook>, String) {
    match &cluster.status.upgrade {
        _ if cluster.presence() == Some(Presence::Deleting) => {
            (Some(Hook::BeforeClusterDelete), cluster.status.kubernetes_version.clone())
        }
        Some(upgrade) => (Some(upgrade.step), upgrade.to.clone()),
        None => (None, cluster.status.kubernetes_version.clone()),
    }
}

pub(super) async fn observe(
    context: &Context,
    Subject { name, cluster, capi }: Subject<'_>,
    addons: Vec<ClusterAddon>,
) -> Result<Vec<Addon>, ApiError> {
    let view = capi.as_ref().ok().and_then(Option::as_ref).map(|view| &view.0);
    let (reader, scope) = (Key::Cluster(name.clone()), cluster.map(|cluster| Scope::new(cluster, view)));
    let is_gone = cluster.is_some_and(|cluster| cluster.presence() == Some(Presence::Gone));
    let leaving =
        addons.iter().any(|addon| (addon.metadata.is_deleting() || is_gone) && !addon.status.inventory.is_empty());
    let namespace_going = if leaving { context.hub.is_going(&name.namespace).await } else { Ok(false) };
    if namespace_going.is_err() {
        context.queue.add_after(reader.clone(), HUB_RETRY_PAUSE);
    }

    let staying = addons.iter().filter(|addon| !addon.metadata.is_deleting());
    let staying: HashSet<_> = staying.map(|addon| addon.metadata.name.clone()).collect();

    let registrant = Registrant::new(&context.installation, name, cluster);
    let mut observed = Vec::new();
    for mut object in addons {
        let owner = match object.service_name() {
            Some(service) => context.services.get(&name.namespace, service).await?,
            None => None,
        };
        let owner = owner.filter(|service| object.metadata.is_owned_by(&service.metadata));
        let annotated = [
            Some(&object.metadata),
            owner.as_ref().map(|service| &service.metadata),
            cluster.map(|cluster| &cluster.metadata),
        ];
        let reconcile_at = annotated.map(|metadata| metadata.map_or("", |metadata| metadata.reconcile_at())).join("\n");

        let intent = match (cluster.zip(scope.as_ref()), suspension(&object, owner.as_ref(), cluster)) {
            _ if object.metadata.is_deleting() => departure(&object, owner.as_ref(), cluster, &namespace_going),
            _ if is_gone && !object.status.inventory.is_empty() && namespace_going == Ok(false) => {
                departure(&object, owner.as_ref(), cluster, &namespace_going)
            }
            (_, Some(cause)) => Intent::Hold(Standing::Suspended, cause),
            _ if let Err(cause) = capi => Intent::Hold(Standing::Stalled, cause.clone()),
            (None, _) => Intent::Hold(
                Standing::Stalled,
                Cause::new("ClusterNotFound", format!("there is no ManagedCluster {:?}", name.name)),
            ),
            (Some((cluster, _)), _) if cluster.is_being_torn_down() => Intent::Wait,
            // Until then, templates and overrides lack what EKS will say of the cluster.
            (Some((cluster, _)), _) if cluster.spec.eks.is_some() && !has_control_plane(cluster) => Intent::Hold(
                Standing::Reconciling,
                Cause::new("WaitingForCluster", "the EKS cluster has no control plane yet"),
            ),
            // An edit of a child by anyone but its service is about to be undone, and must remove nothing meanwhile.
            _ if owner.is_some() && !revision::is_intact(&context.installation, &object) => Intent::Wait,
            (Some((cluster, _)), _) if holder_will_return(context, &object, cluster, &staying).await? => Intent::Wait,
            (Some((cluster, scope)), _) => match components_for(&object.spec.bundle, cluster) {
                Err(cause) => Intent::Hold(Standing::Stalled, cause),
                Ok(components) => {
                    add_finalizer(&context.addons, &mut object).await?;
                    let resolver = Resolver {
                        context,
                        addon: &object,
                        cluster,
                        scope,
                        reader: &reader,
                        reconcile_at: &reconcile_at,
                    };
                    Intent::Converge(resolver.resolve_all(components).await)
                }
            },
        };
        let mark = context.installation.mark(ClusterAddonSpec::KIND, &name.namespace, &object.metadata.name);
        let unguarded = cluster.filter(|cluster| owner.is_some() && guard::is_guarded(cluster)).map(|cluster| {
            guard::by_transition(&object, cluster).into_iter().map(outfitter_plan::removal::token_of).collect()
        });
        observed.push(Addon {
            object,
            unguarded,
            mark,
            reconcile_at,
            intent,
            registrant: registrant.clone(),
            eks_name: cluster.and_then(|cluster| Some(cluster.spec.eks.as_ref()?.name.clone())).unwrap_or_default(),
            occasion: cluster.map(occasion).unwrap_or_default(),
        });
    }
    Ok(observed)
}

/// Whether the addon wants a release of a child that was deleted by hand, and that its service is about to make again.
async fn holder_will_return(
    context: &Context,
    addon: &ClusterAddon,
    cluster: &ManagedCluster,
    staying: &HashSet<String>,
) -> Result<bool, ApiError> {
    let holders = addon.status.components.iter().filter_map(|component| Some(&component.contested.as_ref()?.addon));
    let services: Vec<_> =
        holders.filter(|holder| !staying.contains(*holder)).filter_map(|holder| holder.split_once('.')).collect();
    for (service, _) in services {
        let service = context.services.get(&addon.metadata.namespace, service).await?;
        if service.is_some_and(|service| !service.spec.suspend && wants(&service, cluster)) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn suspension(addon: &ClusterAddon, owner: Option<&ManagedService>, cluster: Option<&ManagedCluster>) -> Option<Cause> {
    let sources = [
        (addon.spec.suspend, "this ClusterAddon"),
        (owner.is_some_and(|service| service.spec.suspend), "its ManagedService"),
        (cluster.is_some_and(ManagedCluster::is_suspended), "its cluster"),
    ];
    sources
        .iter()
        .find(|(suspended, _)| *suspended)
        .map(|(_, source)| Cause::new("Suspended", format!("{source} is suspended")))
}

/// What the deletion of an addon means for its components.
pub(super) fn departure(
    addon: &ClusterAddon,
    owner: Option<&ManagedService>,
    cluster: Option<&ManagedCluster>,
    namespace_going: &Result<bool, Cause>,
) -> Intent {
    let is_gone = cluster.is_some_and(|cluster| cluster.presence() == Some(Presence::Gone));
    let cluster_going = is_gone || cluster.is_some_and(ManagedCluster::is_being_torn_down);
    let ordered = addon.service_name().is_none()
        || cluster_going
        || owner.is_some_and(|service| orders_removal(service, cluster));
    match namespace_going {
        Err(cause) if ordered => Intent::Hold(Standing::Stalled, cause.clone()),
        Ok(false) if ordered => {
            // The service's policies count, so that changing them frees a deletion that is stuck.
            let mut policies = Box::new(owner.map_or(&addon.spec.bundle, |service| &service.spec.bundle).clone());
            if let Some(components) = cluster.and_then(|cluster| components_for(&policies, cluster).ok()) {
                policies.components = components;
            }
            let hub_only = is_gone
                || cluster
                    .is_none_or(|cluster| cluster_going && cluster.spec.deletion_policy == DeletionPolicy::Orphan);
            Intent::Uninstall { policies, hub_only }
        }
        _ => Intent::Abandon,
    }
}
