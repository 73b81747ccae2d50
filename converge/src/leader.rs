//! A term of the Lease. Its queue and its controllers are made for it, so it starts from the store alone, as after a
//! restart, and leaves nothing running.

use std::{sync::Arc, time::Duration};

use outfitter_remote::{Fence, Hub, Watches};
use outfitter_sources::Sources;

use crate::{
    addons::{AddonController, Observer, Peers, Resolver, SharedWatches},
    channels::{CloudKubeconfigs, UpgradeHints},
    cloud_token::CloudTokenController,
    cluster::ClusterController,
    credentials::Credentials,
    deletions::DeletionController,
    discovery::{DiscoveryController, Providers},
    eks::EksController,
    kubeconfig_secret::KubeconfigSecrets,
    metrics::LEADER,
    queue::{self, Key, Queue, Reconciled},
    service::ServiceController,
    store::Stores,
    template::TemplateController,
    triggers,
};

/// What outlasts a term. No controller sees it: each is handed the parts that it needs.
pub(crate) struct Leader {
    pub(crate) stores: Stores,
    /// It has no state.
    pub(crate) deletions: DeletionController,
    pub(crate) hub: Arc<Hub>,
    pub(crate) sources: Sources,
    pub(crate) credentials: Arc<Credentials>,
    pub(crate) resolver: Resolver,
    pub(crate) capi_watches: Arc<Watches>,
    pub(crate) upgrade_hints: UpgradeHints,
    pub(crate) fence: Fence,
    pub(crate) resync_interval: Duration,
    pub(crate) watches_clusters: bool,
}

struct Controllers {
    cluster: ClusterController,
    deletions: DeletionController,
    discovery: DiscoveryController,
    eks: EksController,
    cloud_token: CloudTokenController,
    service: ServiceController,
    template: TemplateController,
}

impl Controllers {
    async fn reconcile(self: Arc<Self>, key: Key) -> Reconciled {
        match &key {
            Key::Cluster(name) => self.cluster.reconcile(name).await,
            Key::Deletions(namespace) => self.deletions.reconcile(namespace).await,
            Key::Discovery(name) => self.discovery.reconcile(name).await,
            Key::Eks(name) => self.eks.reconcile(name).await,
            Key::CloudToken(name) => self.cloud_token.reconcile(name).await,
            Key::Service(name) => self.service.reconcile(name).await,
            Key::Template(name) => self.template.reconcile(name).await,
        }
    }
}

impl Leader {
    pub(crate) async fn lead(&self, end: impl Future<Output = ()>) {
        let (queue, inbox) = queue::channel();
        let controllers = Arc::new(self.controllers(&queue));
        LEADER.set(1);
        tokio::select! {
            () = inbox.serve(|key| controllers.clone().reconcile(key), end) => {}
            () = triggers::follow(&self.stores, &queue) => {}
            () = controllers.cluster.follow_hints(&self.upgrade_hints) => {}
        }
        LEADER.set(0);
    }

    fn controllers(&self, queue: &Queue) -> Controllers {
        let Self { stores, hub, sources, credentials, resolver, capi_watches, .. } = self;
        let (installation, resync_interval) = (&resolver.installation, self.resync_interval);
        let secrets = KubeconfigSecrets { hub: hub.clone(), installation: installation.clone() };
        let cloud_kubeconfigs = CloudKubeconfigs::new(queue.clone());
        let observer = Observer {
            services: stores.services.clone(),
            hub: hub.clone(),
            charts: sources.charts.clone(),
            resolver: resolver.clone(),
        };
        Controllers {
            cluster: ClusterController {
                clusters: stores.clusters.clone(),
                discoveries: stores.discoveries.clone(),
                addons: stores.addons.clone(),
                addon_controller: AddonController {
                    addons: stores.addons.clone(),
                    observer,
                    peers: Peers::new(&stores.clusters, queue.clone()),
                    watches: SharedWatches::new(self.watches_clusters),
                    fence: self.fence.clone(),
                    resync_interval,
                },
                hub: hub.clone(),
                drivers: resolver.drivers.clone(),
                capi_watches: capi_watches.clone(),
                cloud_kubeconfigs: cloud_kubeconfigs.clone(),
                installation: installation.clone(),
                queue: queue.clone(),
                resync_interval,
                state: Default::default(),
            },
            deletions: self.deletions.clone(),
            discovery: DiscoveryController {
                discoveries: stores.discoveries.clone(),
                clusters: stores.clusters.clone(),
                providers: Providers {
                    hub: hub.clone(),
                    credentials: credentials.clone(),
                    capi_watches: capi_watches.clone(),
                },
                secrets: secrets.clone(),
                installation: installation.clone(),
                queue: queue.clone(),
                resync_interval,
                listers: Default::default(),
            },
            eks: EksController {
                clusters: stores.clusters.clone(),
                addons: stores.addons.clone(),
                hub: hub.clone(),
                credentials: credentials.clone(),
                installation: installation.clone(),
                queue: queue.clone(),
                resync_interval,
                kubeconfigs: cloud_kubeconfigs.clone(),
                retries: Default::default(),
            },
            cloud_token: CloudTokenController {
                clusters: stores.clusters.clone(),
                credentials: credentials.clone(),
                secrets,
                kubeconfigs: cloud_kubeconfigs,
                queue: queue.clone(),
                resync_interval,
                tokens: Default::default(),
            },
            service: ServiceController {
                records: stores.revisions.clone(),
                services: stores.services.clone(),
                clusters: stores.clusters.clone(),
                addons: stores.addons.clone(),
                hub: hub.clone(),
                sources: sources.clone(),
                installation: installation.clone(),
                queue: queue.clone(),
                resync_interval,
                rate_limits: Default::default(),
            },
            template: TemplateController {
                revisions: stores.revisions.clone(),
                templates: stores.templates.clone(),
                services: stores.services.clone(),
                addons: stores.addons.clone(),
                hub: hub.clone(),
                charts: sources.charts.clone(),
                queue: queue.clone(),
            },
        }
    }
}
