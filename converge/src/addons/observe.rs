//! Gathers the facts of each ClusterAddon of a cluster, and resolves the components of those that are to converge.

use std::{collections::HashSet, sync::Arc, time::Duration};

use outfitter_api::{
    Cause, ClusterAddon, ClusterAddonSpec, KnownChart, ManagedCluster, ManagedService, ManagedServiceSpec,
    NamespacedName, Spec,
};
use outfitter_apiserver::registry::ApiError;
use outfitter_drivers::ClusterInfo;
use outfitter_plan::{Scope, fleet::wants, guard::guard_of, revision::is_intact};
use outfitter_remote::{Hub, Waker, cluster_api::View};
use outfitter_sources::{Asker, Charts};

use super::{
    addon::{Addon, Desired, Intent, Lifecycle},
    intent::Facts,
    occasion::Occasion,
    resolve::{Destination, Resolver},
};
use crate::{clock, store::Store};

const HUB_RETRY_PAUSE: Duration = Duration::from_secs(5);

/// The cluster that addons name, as far as it exists.
#[derive(Clone, Copy)]
pub(crate) struct ObservedCluster<'a> {
    pub(crate) name: &'a NamespacedName,
    pub(crate) object: Option<&'a ManagedCluster>,
    pub(crate) info: &'a ClusterInfo,
    /// `Ok(None)` for a cluster that is not one of Cluster API's.
    pub(crate) capi: &'a Result<Option<View>, Cause>,
    /// Has the cluster reconciled again.
    pub(crate) waker: &'a Waker,
}

pub(crate) struct Observer {
    pub(crate) services: Store<ManagedServiceSpec>,
    pub(crate) hub: Arc<Hub>,
    pub(crate) charts: Arc<Charts>,
    pub(crate) resolver: Resolver,
}

impl Observer {
    pub(super) async fn observe(
        &self,
        at: ObservedCluster<'_>,
        addons: Vec<ClusterAddon>,
    ) -> Result<Vec<Addon>, ApiError> {
        let ObservedCluster { name, object: cluster, info, capi, waker } = at;
        let (installation, mut scope) = (&self.resolver.installation, None);
        let is_namespace_terminating = self.is_namespace_terminating(at, &addons).await;
        let staying = addons.iter().filter(|addon| !addon.metadata.is_deleting());
        let staying: HashSet<_> = staying.map(|addon| addon.metadata.name.clone()).collect();

        let mut observed = Vec::new();
        for object in addons {
            let service = self.owner(&object).await?;
            let annotated = [
                Some(&object.metadata),
                service.as_ref().map(|service| &service.metadata),
                cluster.map(|cluster| &cluster.metadata),
            ];
            let reconcile_at =
                annotated.map(|metadata| metadata.map_or("", |metadata| metadata.reconcile_at())).join("\n");
            let facts = Facts {
                addon: &object,
                service: service.as_ref(),
                cluster,
                capi_failure: capi.as_ref().err(),
                is_namespace_terminating: &is_namespace_terminating,
                is_edited: service.is_some() && !is_intact(installation, &object),
                holder_will_return: self.holder_will_return(&object, cluster, &staying).await?,
            };
            let (intent, known_charts) =
                (facts.intent(), service.as_ref().map_or(&object.status.charts, |service| &service.status.charts));
            let mut resolve = async |(cluster, components)| {
                let view = capi.iter().flatten().next().map(|view| &view.0);
                let scope = scope.get_or_insert_with(|| Scope::new(cluster, view));
                self.resolver
                    .resolve(
                        &object,
                        components,
                        &Destination { cluster, info, scope, known_charts, reconcile_at: &reconcile_at, waker },
                    )
                    .await
            };
            let intent = match intent {
                Intent::Converge(components) => Intent::Converge(resolve(components).await),
                Intent::Inspect(components) => Intent::Inspect(resolve(components).await),
                Intent::Hold(readiness, cause) => Intent::Hold(readiness, cause),
                Intent::Wait => Intent::Wait,
                Intent::Uninstall { policies, leave } => Intent::Uninstall { policies, leave },
                Intent::Orphan => Intent::Orphan,
                Intent::Peer => Intent::Peer,
            };
            let guard = guard_of(&object, service.as_ref(), cluster);
            let mark = installation.mark(ClusterAddonSpec::KIND, &name.namespace, &object.metadata.name);
            let lifecycle = cluster.map(Lifecycle::of).unwrap_or_default();
            let charts = match &intent {
                Intent::Converge(desired) if service.is_none() => {
                    self.review_charts(&object, desired, Asker { reconcile_at: &reconcile_at, waker }).await
                }
                _ => object.status.charts.clone(),
            };
            let occasion = Occasion::new(&object, service.as_ref(), cluster, clock::now());
            occasion
                .closed_until
                .inspect(|opening| waker.wake_after(opening.duration_since(occasion.now).unsigned_abs()));
            observed.push(Addon { object, mark, reconcile_at, intent, guard, lifecycle, charts, occasion });
        }
        Ok(observed)
    }

    /// While it is not known which versions it wants, the record stays.
    async fn review_charts(&self, addon: &ClusterAddon, desired: &[Desired], asker: Asker<'_>) -> Vec<KnownChart> {
        if desired.iter().any(|desired| desired.unresolved().is_some()) {
            return addon.status.charts.clone();
        }
        let chart = |desired: &Desired| {
            Some((desired.component.helm.as_ref()?.chart.clone()?, desired.content()?.resolved.version.parse().ok()?))
        };
        self.charts
            .review(
                desired.iter().filter_map(chart).collect(),
                &addon.status.charts,
                (&addon.metadata.namespace, &self.hub),
                asker,
            )
            .await
    }

    /// The hub is asked only if something may be uninstalled.
    async fn is_namespace_terminating(&self, at: ObservedCluster<'_>, addons: &[ClusterAddon]) -> Result<bool, Cause> {
        let is_gone = at.object.is_some_and(ManagedCluster::is_gone);
        if !addons.iter().any(|addon| (addon.metadata.is_deleting() || is_gone) && !addon.status.inventory.is_empty()) {
            return Ok(false);
        }
        self.hub
            .is_namespace_terminating(&at.name.namespace)
            .await
            .inspect_err(|_| at.waker.wake_after(HUB_RETRY_PAUSE))
    }

    async fn owner(&self, addon: &ClusterAddon) -> Result<Option<ManagedService>, ApiError> {
        let Some(name) = addon.service_name() else { return Ok(None) };
        let service = self.services.get(&addon.metadata.namespace, name).await?;
        Ok(service.filter(|service| addon.metadata.is_owned_by(&service.metadata)))
    }

    async fn holder_will_return(
        &self,
        addon: &ClusterAddon,
        cluster: Option<&ManagedCluster>,
        staying: &HashSet<String>,
    ) -> Result<bool, ApiError> {
        let holders = addon.status.components.iter().filter_map(|component| Some(&component.contested.as_ref()?.addon));
        let services: Vec<_> =
            holders.filter(|holder| !staying.contains(*holder)).filter_map(|holder| holder.split_once('.')).collect();
        for (service, _) in services.into_iter().filter(|(_, its_cluster)| *its_cluster == addon.spec.cluster_ref.name)
        {
            let service = self.services.get(&addon.metadata.namespace, service).await?;
            if service.zip(cluster).is_some_and(|(service, cluster)| !service.spec.suspend && wants(&service, cluster))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
