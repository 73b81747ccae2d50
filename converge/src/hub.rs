//! What the loop reads from the hub: Secrets, ConfigMaps and namespaces.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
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
use outfitter_api::{Cause, SourceKind};
use outfitter_apiserver::describe;
use parking_lot::Mutex;
use tokio::{
    sync::{OnceCell, Semaphore},
    time::{Instant, sleep, timeout},
};

use crate::{
    connection::{Connection, Session},
    queue::{Key, Name, Queue},
};

const READS_AT_ONCE: usize = 16;
const READ_PATIENCE: Duration = Duration::from_secs(15);
const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// The content of a Secret or a ConfigMap. It has no `Debug`, so that it cannot reach a log.
#[derive(Default)]
pub(crate) struct Source {
    pub(crate) data: BTreeMap<String, Vec<u8>>,
    pub(crate) secret_type: Option<String>,
    /// A Secret's ownership mark, and the UIDs of its owners.
    pub(crate) mark: Option<String>,
    pub(crate) owners: Vec<String>,
}

struct Entry {
    content: Arc<OnceCell<Option<Arc<Source>>>>,
    readers: HashSet<Key>,
    used: Instant,
}

pub(crate) struct Hub {
    config: kube::Config,
    client: Client,
    connection: Arc<Connection>,
    queue: Queue,
    /// Only what specs name is kept. A watch of the metadata says when to forget it.
    sources: Mutex<HashMap<(SourceKind, Name), Entry>>,
    reads: Semaphore,
}

impl Hub {
    pub(crate) fn new(config: kube::Config, queue: Queue) -> Result<Self, String> {
        let client = Client::try_from(config.clone()).map_err(|error| describe(&error))?;
        let connection = Connection::new(Session::new(config.clone()).map_err(|cause| cause.message)?);
        Ok(Self { config, client, connection, queue, sources: Mutex::default(), reads: Semaphore::new(READS_AT_ONCE) })
    }

    pub(crate) fn client(&self) -> &Client {
        &self.client
    }

    /// For kinds of other projects, with our own rights.
    pub(crate) fn connection(&self) -> &Arc<Connection> {
        &self.connection
    }

    /// A way to the hub with the rights of a ServiceAccount, and none of our own.
    pub(crate) fn config_as(&self, namespace: &str, service_account: &str) -> kube::Config {
        let mut config = self.config.clone();
        config.auth_info.impersonate = Some(format!("system:serviceaccount:{namespace}:{service_account}"));
        config.auth_info.impersonate_groups = None;
        config
    }

    pub(crate) async fn identity(&self) -> Result<String, String> {
        let namespace = self.namespace("kube-system").await.map_err(|cause| cause.message)?;
        namespace.and_then(|namespace| namespace.metadata.uid).ok_or_else(|| "it has no kube-system namespace".into())
    }

    /// Asked of the hub itself: a namespace is marked before its content is deleted, but a cache may not know yet.
    pub(crate) async fn is_going(&self, namespace: &str) -> Result<bool, Cause> {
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
            Cause::new("HubUnavailable", format!("cannot read {} {name:?} from the hub: {why}", K::kind(&())))
        };
        match timeout(READ_PATIENCE, api.get_opt(name)).await {
            Ok(Ok(object)) => Ok(object),
            Ok(Err(kube::Error::Api(status))) => Err(failed(status.message)),
            Ok(Err(error)) => Err(failed(describe(&error))),
            Err(_) => Err(failed("it did not answer".into())),
        }
    }

    /// `reader` is queued again when the object changes or appears, and after a failure.
    pub(crate) async fn source(
        &self,
        kind: SourceKind,
        name: Name,
        reader: &Key,
    ) -> Result<Option<Arc<Source>>, Cause> {
        let content = {
            let mut sources = self.sources.lock();
            let fresh = || Entry { content: Arc::default(), readers: HashSet::new(), used: Instant::now() };
            let entry = sources.entry((kind, name.clone())).or_insert_with(fresh);
            entry.used = Instant::now();
            entry.readers.insert(reader.clone());
            entry.content.clone()
        };
        let found = content.get_or_try_init(|| Box::pin(self.fetch(kind, &name))).await.cloned();
        found.inspect_err(|_| self.queue.add_after(reader.clone(), RETRY_PAUSE))
    }

    pub(crate) async fn secret(&self, name: Name, reader: &Key) -> Result<Arc<Source>, Cause> {
        let missing = not_found(SourceKind::Secret, &name);
        self.source(SourceKind::Secret, name, reader).await?.ok_or(missing)
    }

    async fn fetch(&self, kind: SourceKind, Name { namespace, name }: &Name) -> Result<Option<Arc<Source>>, Cause> {
        let bytes = |data: Option<BTreeMap<String, k8s_openapi::ByteString>>| {
            data.into_iter().flatten().map(|(key, value)| (key, value.0))
        };
        let source = match kind {
            SourceKind::Secret => {
                let secret = self.read(Api::<Secret>::namespaced(self.client.clone(), namespace), name).await?;
                secret.map(|secret| Source {
                    data: bytes(secret.data).collect(),
                    secret_type: secret.type_,
                    mark: secret.metadata.annotations.and_then(|mut all| all.remove(crate::objects::OWNER_MARK)),
                    owners: secret.metadata.owner_references.into_iter().flatten().map(|owner| owner.uid).collect(),
                })
            }
            SourceKind::ConfigMap => {
                self.read(Api::<ConfigMap>::namespaced(self.client.clone(), namespace), name).await?.map(|map| {
                    let texts = map.data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
                    Source { data: texts.chain(bytes(map.binary_data)).collect(), ..Source::default() }
                })
            }
        };
        // Otherwise optional values would vanish from the releases as their namespace is emptied.
        if source.is_none() && self.is_going(namespace).await? {
            return Err(Cause::new(
                "NamespaceTerminating",
                format!("{kind:?} {name:?} went with the namespace {namespace:?}"),
            ));
        }
        Ok(source.map(Arc::new))
    }

    /// Makes the next reader ask the hub.
    pub(crate) fn forget(&self, kind: SourceKind, name: Name) {
        if let Some(entry) = self.sources.lock().remove(&(kind, name)) {
            entry.readers.into_iter().for_each(|reader| self.queue.add(reader));
        }
    }

    /// Keeps the cache true, and drops what nobody has read for two resyncs.
    pub(crate) async fn follow(&self, resync_interval: Duration) {
        let lifetime = 2 * resync_interval.max(Duration::from_secs(60));
        let sweep = async {
            loop {
                sleep(lifetime).await;
                self.sources.lock().retain(|_, entry| entry.used.elapsed() < lifetime);
            }
        };
        tokio::join!(self.watch::<Secret>(SourceKind::Secret), self.watch::<ConfigMap>(SourceKind::ConfigMap), sweep);
    }

    async fn watch<K: Resource<DynamicType = ()> + Clone + Debug + Send + 'static>(&self, kind: SourceKind) {
        let api = Api::<PartialObjectMeta<K>>::all(self.client.clone());
        let mut events = std::pin::pin!(watcher(api, watcher::Config::default()).default_backoff());
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Apply(object) | watcher::Event::Delete(object)) => {
                    let (namespace, name) =
                        (object.metadata.namespace.unwrap_or_default(), object.metadata.name.unwrap_or_default());
                    self.forget(kind, Name { namespace, name });
                }
                // The watch has started afresh, and anything may have changed meanwhile.
                Ok(watcher::Event::InitDone) => {
                    let known: Vec<_> = self.sources.lock().keys().filter(|(own, _)| *own == kind).cloned().collect();
                    known.into_iter().for_each(|(kind, name)| self.forget(kind, name));
                }
                Ok(watcher::Event::Init | watcher::Event::InitApply(_)) => {}
                Err(error) => tracing::warn!(?kind, error = ?describe(&error), "cannot watch the hub; retrying"),
            }
        }
    }
}

pub(crate) fn not_found(kind: SourceKind, Name { namespace, name }: &Name) -> Cause {
    Cause::new(&format!("{kind:?}NotFound"), format!("there is no {kind:?} {name:?} in the namespace {namespace:?}"))
}

impl Source {
    pub(crate) fn key(&self, kind: SourceKind, name: &str, key: &str) -> Result<&[u8], Cause> {
        let missing = || {
            Cause::new(
                "KeyNotFound",
                format!("{kind:?} {name:?} has no key {key:?}; its keys are {:?}", self.data.keys()),
            )
        };
        self.data.get(key).map(Vec::as_slice).ok_or_else(missing)
    }
}
