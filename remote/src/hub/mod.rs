//! What the loop reads from the hub: Secrets, ConfigMaps and namespaces.

mod config_data;
mod offline;

use std::{
    collections::{HashMap, HashSet},
    fmt::Debug,
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::{
    Api, Client, Resource,
    core::PartialObjectMeta,
    runtime::{WatchStreamExt, watcher},
};
use outfitter_api::{Cause, ConfigKind, NamespacedName, Reason, describe};
use parking_lot::Mutex;
use tokio::{
    sync::{OnceCell, Semaphore},
    time::{Instant, sleep, timeout},
};

pub use self::config_data::{ConfigData, not_found};
use crate::{Connection, Dialer, Session, Waker, connection::dial, tunnel::Tunnels};

const READS_AT_ONCE: usize = 16;
const READ_TIMEOUT: Duration = Duration::from_secs(15);
const RETRY_PAUSE: Duration = Duration::from_secs(5);

struct Entry {
    content: Arc<OnceCell<Option<Arc<ConfigData>>>>,
    readers: HashSet<Waker>,
    used: Instant,
}

pub struct Hub {
    config: kube::Config,
    dialer: Dialer,
    client: Client,
    connection: Arc<Connection>,
    /// Only what specs name is kept. A watch of the metadata says when to forget it.
    cache: Mutex<HashMap<(ConfigKind, NamespacedName), Entry>>,
    reads: Semaphore,
    tunnels: Tunnels,
}

impl Hub {
    pub fn new(config: kube::Config) -> Result<Self, String> {
        let client = Client::try_from(config.clone()).map_err(|error| describe(&error))?;
        Self::with_dialer(config, client, dial::network())
    }

    /// `dialer` makes every other client: for connections to the hub, and to each cluster.
    pub fn with_dialer(config: kube::Config, client: Client, dialer: Dialer) -> Result<Self, String> {
        let connection = Connection::new(Session::new(config.clone(), &dialer).map_err(|cause| cause.message)?);
        let (reads, tunnels) = (Semaphore::new(READS_AT_ONCE), Tunnels::default());
        Ok(Self { config, dialer, client, connection, cache: Mutex::default(), reads, tunnels })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// For kinds of other projects, with our own rights.
    pub fn connection(&self) -> &Arc<Connection> {
        &self.connection
    }

    pub fn tunnels(&self) -> &Tunnels {
        &self.tunnels
    }

    pub(crate) fn dialer(&self) -> &Dialer {
        &self.dialer
    }

    pub(crate) fn config(&self) -> &kube::Config {
        &self.config
    }

    /// The UID of its `kube-system`.
    pub async fn uid(&self) -> Result<String, String> {
        let namespace = self.namespace("kube-system").await.map_err(|cause| cause.message)?;
        namespace.and_then(|namespace| namespace.metadata.uid).ok_or_else(|| "it has no kube-system namespace".into())
    }

    /// Asked of the hub itself: a namespace is marked before its content is deleted, but a cache may not know yet.
    pub async fn is_namespace_terminating(&self, namespace: &str) -> Result<bool, Cause> {
        Ok(self.namespace(namespace).await?.is_none_or(|namespace| namespace.metadata.deletion_timestamp.is_some()))
    }

    async fn namespace(&self, name: &str) -> Result<Option<Namespace>, Cause> {
        self.read(Api::all(self.client.clone()), name).await
    }

    async fn read<K: Resource<DynamicType = ()> + Clone + Debug + serde::de::DeserializeOwned>(
        &self,
        api: Api<K>,
        name: &str,
    ) -> Result<Option<K>, Cause> {
        let _permit = self.reads.acquire().await;
        let failed = |why: String| {
            Cause::new(Reason::HubUnavailable, format!("cannot read {} {name:?} from the hub: {why}", K::kind(&())))
        };
        match timeout(READ_TIMEOUT, api.get_opt(name)).await {
            Ok(Ok(object)) => Ok(object),
            Ok(Err(kube::Error::Api(status))) => Err(failed(status.message)),
            Ok(Err(error)) => Err(failed(describe(&error))),
            Err(_) => Err(failed("it did not answer".into())),
        }
    }

    /// `waker` is woken when the object changes or appears, and after a failure.
    pub async fn config_data(
        &self,
        kind: ConfigKind,
        name: NamespacedName,
        waker: &Waker,
    ) -> Result<Option<Arc<ConfigData>>, Cause> {
        let content = {
            let mut cache = self.cache.lock();
            let fresh = || Entry { content: Arc::default(), readers: HashSet::new(), used: Instant::now() };
            let entry = cache.entry((kind, name.clone())).or_insert_with(fresh);
            entry.used = Instant::now();
            entry.readers.replace(waker.clone());
            entry.content.clone()
        };
        let found = content.get_or_try_init(|| Box::pin(self.fetch(kind, &name))).await.cloned();
        found.inspect_err(|_| waker.wake_after(RETRY_PAUSE))
    }

    pub async fn secret(&self, name: NamespacedName, waker: &Waker) -> Result<Arc<ConfigData>, Cause> {
        let missing = not_found(ConfigKind::Secret, &name);
        self.config_data(ConfigKind::Secret, name, waker).await?.ok_or(missing)
    }

    async fn fetch(
        &self,
        kind: ConfigKind,
        NamespacedName { namespace, name }: &NamespacedName,
    ) -> Result<Option<Arc<ConfigData>>, Cause> {
        let found = match kind {
            ConfigKind::Secret => {
                self.read(Api::<Secret>::namespaced(self.client.clone(), namespace), name).await?.map(ConfigData::from)
            }
            ConfigKind::ConfigMap => self
                .read(Api::<ConfigMap>::namespaced(self.client.clone(), namespace), name)
                .await?
                .map(ConfigData::from),
        };
        // Otherwise optional values would vanish from the releases as their namespace is emptied.
        if found.is_none() && self.is_namespace_terminating(namespace).await? {
            return Err(Cause::new(
                Reason::NamespaceTerminating,
                format!("{kind:?} {name:?} went with the namespace {namespace:?}"),
            ));
        }
        Ok(found.map(Arc::new))
    }

    /// Makes the next reader ask the hub.
    pub fn invalidate(&self, kind: ConfigKind, name: NamespacedName) {
        if let Some(entry) = self.cache.lock().remove(&(kind, name)) {
            entry.readers.iter().for_each(Waker::wake);
        }
    }

    /// Keeps the cache true, and drops what nobody has read for two resyncs.
    pub async fn follow(&self, resync_interval: Duration) {
        let lifetime = 2 * resync_interval.max(Duration::from_secs(60));
        let sweep = async {
            loop {
                sleep(lifetime).await;
                self.cache.lock().retain(|_, entry| entry.used.elapsed() < lifetime);
            }
        };
        tokio::join!(self.watch::<Secret>(ConfigKind::Secret), self.watch::<ConfigMap>(ConfigKind::ConfigMap), sweep);
    }

    async fn watch<K: Resource<DynamicType = ()> + Clone + Debug + Send + 'static>(&self, kind: ConfigKind) {
        let api = Api::<PartialObjectMeta<K>>::all(self.client.clone());
        let mut events = std::pin::pin!(watcher(api, watcher::Config::default()).default_backoff());
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Apply(object) | watcher::Event::Delete(object)) => {
                    let (namespace, name) =
                        (object.metadata.namespace.unwrap_or_default(), object.metadata.name.unwrap_or_default());
                    self.invalidate(kind, NamespacedName { namespace, name });
                }
                // The watch has started afresh, and anything may have changed meanwhile.
                Ok(watcher::Event::InitDone) => {
                    let known: Vec<_> = self.cache.lock().keys().filter(|(own, _)| *own == kind).cloned().collect();
                    known.into_iter().for_each(|(kind, name)| self.invalidate(kind, name));
                }
                Ok(watcher::Event::Init | watcher::Event::InitApply(_)) => {}
                Err(error) => tracing::warn!(?kind, error = ?describe(&error), "cannot watch the hub; retrying"),
            }
        }
    }
}
