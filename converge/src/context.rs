use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{
    Cause, ClusterAddon, ClusterDiscovery, Conditions, FINALIZER, ManagedCluster, ManagedService, Metadata, Object,
    ServiceTemplate, Spec, Standing,
};
use outfitter_apiserver::registry::{ApiError, Handle, Registry};
use outfitter_plan::Installation;
pub(crate) use outfitter_plan::brief_list;
use parking_lot::Mutex;

use crate::{
    Settings, StartError,
    addons::Drivers,
    charts::Charts,
    clouds::Clouds,
    cluster::{CAPI_KINDS, ClusterState},
    discovery::Lister,
    eks::{Pace, kubeconfigs::Minted},
    events::Events,
    helm::Helm,
    hub::Hub,
    news::News,
    queue::{Name, Queue},
    sveltos::Sveltos,
};

/// Writes that run at once share an fsync.
pub(crate) const WRITES_AT_ONCE: usize = 32;
pub(crate) const PROBLEM_LIMIT: usize = 20;

/// What the reconcilers share. Nothing here is needed after a restart: the loop's state is in `status`.
pub(crate) struct Context {
    pub(crate) addons: Handle<ClusterAddon>,
    pub(crate) clusters: Handle<ManagedCluster>,
    pub(crate) discoveries: Handle<ClusterDiscovery>,
    pub(crate) services: Handle<ManagedService>,
    pub(crate) templates: Handle<ServiceTemplate>,
    pub(crate) queue: Queue,
    pub(crate) hub: Hub,
    pub(crate) events: Events,
    pub(crate) drivers: Arc<Drivers>,
    pub(crate) installation: Installation,
    pub(crate) resync_interval: Duration,
    pub(crate) capi_news: News,
    /// The clusters for which AfterClusterUpgrade has been called. Cluster API calls again if this is lost.
    pub(crate) upgrade_hints: Mutex<HashSet<Name>>,
    pub(crate) cluster_states: Mutex<HashMap<Name, ClusterState>>,
    pub(crate) eks_paces: Mutex<HashMap<Name, Pace>>,
    pub(crate) minted: Mutex<HashMap<Name, Minted>>,
    pub(crate) listers: Mutex<HashMap<Name, Lister>>,
    pub(crate) service_paces: Mutex<HashMap<Name, crate::service::Pace>>,
}

fn handle<S: Spec>(registry: &Registry) -> Result<Handle<Object<S>>, StartError> {
    registry.handle(S::PLURAL).ok_or(StartError::UnknownKind(S::PLURAL))
}

impl Context {
    pub(crate) async fn new(
        registry: &Registry,
        hub: kube::Config,
        queue: Queue,
        settings: Settings,
    ) -> Result<Self, StartError> {
        let Settings { data_dir, resync_interval, installation_id, post_render_command, clouds } = settings;
        let hub = Hub::new(hub, queue.clone()).map_err(StartError::Hub)?;
        let installation = match installation_id {
            Some(id) => id,
            None => hub.identity().await.map_err(StartError::Hub)?,
        };
        let drivers = Drivers {
            helm: Helm::new(&data_dir.join("helm"), &post_render_command)?,
            clouds: Clouds::new(clouds),
            sveltos: Sveltos::new(&hub),
            charts: Charts::new(&data_dir.join("charts"), queue.clone(), resync_interval)?,
        };
        Ok(Self {
            addons: handle(registry)?,
            clusters: handle(registry)?,
            discoveries: handle(registry)?,
            services: handle(registry)?,
            templates: handle(registry)?,
            queue,
            capi_news: News::new(hub.client().clone(), CAPI_KINDS),
            upgrade_hints: Mutex::default(),
            events: Events::start(hub.client().clone()),
            hub,
            drivers: drivers.into(),
            installation: Installation(installation),
            resync_interval,
            cluster_states: Mutex::default(),
            eks_paces: Mutex::default(),
            minted: Mutex::default(),
            listers: Mutex::default(),
            service_paces: Mutex::default(),
        })
    }

    /// Drops what the reconcilers keep between passes, which ends their tasks.
    pub(crate) fn forget(&self) {
        self.upgrade_hints.lock().clear();
        self.cluster_states.lock().clear();
        self.eks_paces.lock().clear();
        self.minted.lock().clear();
        self.listers.lock().clear();
        self.service_paces.lock().clear();
    }

    /// Writes a status whose `conditions` are to show `standing`, if that changes anything, with an Event for a new cause.
    pub(crate) async fn write_status<S: Spec>(
        &self,
        handle: &Handle<Object<S>>,
        object: &mut Object<S>,
        mut status: S::Status,
        conditions: fn(&mut S::Status) -> &mut Conditions,
        (standing, cause): (Standing, Cause),
    ) -> Result<bool, ApiError> {
        let before = conditions(&mut object.status).latest();
        conditions(&mut status).report(standing, &cause, object.metadata.generation, Timestamp::now());
        if status == object.status {
            return Ok(false);
        }
        let Metadata { namespace, name, resource_version, .. } = &object.metadata;
        object.metadata.resource_version = handle.update_status(namespace, name, resource_version, &status).await?;
        object.status = status;
        let is_news = match standing {
            Standing::Stalled => before != Some((standing, cause.clone())),
            Standing::Ready => before.is_none_or(|(before, _)| before != standing),
            Standing::Suspended => before.is_some_and(|(before, _)| before != standing),
            Standing::Reconciling => false,
        };
        if is_news {
            self.events.record(object, standing == Standing::Stalled, &cause);
        }
        Ok(true)
    }
}

/// Makes sure that deleting `object` waits for us. It must come before anything that will need tearing down.
pub(crate) async fn add_finalizer<S: Spec>(handle: &Handle<Object<S>>, object: &mut Object<S>) -> Result<(), ApiError> {
    if !object.metadata.is_deleting() && !object.metadata.has_finalizer(FINALIZER) {
        object.metadata.finalizers.push(FINALIZER.into());
        *object = handle.update_finalizers(object).await?;
    }
    Ok(())
}

pub(crate) async fn remove_finalizer<S: Spec>(
    handle: &Handle<Object<S>>,
    mut object: Object<S>,
) -> Result<(), ApiError> {
    if object.metadata.has_finalizer(FINALIZER) {
        object.metadata.finalizers.retain(|finalizer| finalizer != FINALIZER);
        handle.update_finalizers(&object).await?;
    }
    Ok(())
}
