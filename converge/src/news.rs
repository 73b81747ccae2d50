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
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::queue::Name;

/// Also how soon CRDs that appear are noticed.
const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// An API version and a kind.
pub(crate) type Kind = (&'static str, &'static str);
/// A kind, its plural, and a label that names whom an object concerns, if its own name does not.
pub(crate) type Watched = (Kind, &'static str, Option<&'static str>);

type Listeners = Arc<Mutex<HashMap<Name, watch::Sender<()>>>>;

pub(crate) struct News {
    hub: Client,
    kinds: &'static [Watched],
    listeners: Listeners,
    watching: OnceLock<AbortOnDropHandle<()>>,
}

impl News {
    pub(crate) fn new(hub: Client, kinds: &'static [Watched]) -> Self {
        Self { hub, kinds, listeners: Arc::default(), watching: OnceLock::new() }
    }

    /// Ends at the first change, from now on, in the namespace.
    pub(crate) fn within(&self, namespace: &str) -> impl Future<Output = ()> + use<> {
        self.about([Name { namespace: namespace.into(), name: String::new() }])
    }

    /// Ends at the first change, from now on, that concerns one of the names.
    pub(crate) fn about<const N: usize>(&self, names: [Name; N]) -> impl Future<Output = ()> + use<N> {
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
                    listeners.lock().remove(&Name { namespace: object.namespace().unwrap_or_default(), name });
                }
            }
            Ok(watcher::Event::InitDone) => listeners.lock().clear(),
            Ok(watcher::Event::Init | watcher::Event::InitApply(_)) => {}
            Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
        }
    }
}
