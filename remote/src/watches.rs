//! Watches other projects' kinds on the hub for those who wait on them. It starts with the first, and needs no CRD to.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::{
    FutureExt, StreamExt,
    future::{join_all, select_all},
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject},
    core::{GroupVersionKind, PartialObjectMeta},
    runtime::watcher,
};
use outfitter_api::{NamespacedName, describe};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::{Hub, Kind};

/// Also how soon CRDs that appear are noticed.
const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// A kind, its plural, and a label that names whom an object concerns, if its own name does not.
pub type Watched = (Kind, &'static str, Option<&'static str>);

type Listeners = Arc<Mutex<HashMap<NamespacedName, watch::Sender<()>>>>;

pub struct Watches {
    hub: Client,
    kinds: &'static [Watched],
    listeners: Listeners,
    watching: OnceLock<AbortOnDropHandle<()>>,
}

impl Watches {
    pub fn new(hub: &Hub, kinds: &'static [Watched]) -> Self {
        Self { hub: hub.client().clone(), kinds, listeners: Arc::default(), watching: OnceLock::new() }
    }

    /// Ends at the first change, from now on, in the namespace.
    pub fn within(&self, namespace: &str) -> impl Future<Output = ()> + use<> {
        self.about([NamespacedName { namespace: namespace.into(), name: String::new() }])
    }

    /// Ends at the first change, from now on, that concerns one of the names.
    pub fn about<const N: usize>(&self, names: [NamespacedName; N]) -> impl Future<Output = ()> + use<N> {
        self.watching.get_or_init(|| {
            let watches =
                join_all(self.kinds.iter().map(|kind| follow(self.hub.clone(), *kind, self.listeners.clone())));
            AbortOnDropHandle::new(tokio::spawn(async { drop(watches.await) }))
        });
        let receivers = names.map(|name| self.listeners.lock().entry(name).or_default().subscribe());
        select_all(receivers.map(|mut receiver| async move { drop(receiver.changed().await) }.boxed())).map(drop)
    }
}

/// Dropping a sender is what wakes its listeners.
async fn follow(hub: Client, ((api_version, kind), plural, label): Watched, listeners: Listeners) {
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    let resource = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural);
    let mut events =
        watcher(Api::<PartialObjectMeta<DynamicObject>>::all_with(hub, &resource), watcher::Config::default()).boxed();
    while let Some(event) = events.next().await {
        match event {
            Ok(watcher::Event::Apply(object) | watcher::Event::Delete(object)) => {
                let name =
                    label.and_then(|label| object.labels().get(label).cloned()).unwrap_or_else(|| object.name_any());
                for name in [name, String::new()] {
                    listeners
                        .lock()
                        .remove(&NamespacedName { namespace: object.namespace().unwrap_or_default(), name });
                }
            }
            Ok(watcher::Event::InitDone) => listeners.lock().clear(),
            Ok(watcher::Event::Init | watcher::Event::InitApply(_)) => {}
            // Also for as long as its CRD is not installed.
            Err(error) => {
                tracing::debug!(api_version, kind, error = ?describe(&error), "cannot watch the hub; retrying");
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }
}
