//! Watches Sveltos' objects for the tasks that wait on them. It starts with the first such task, and needs no CRD to.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::{StreamExt, future::join_all};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject},
    core::{GroupVersionKind, PartialObjectMeta},
    runtime::watcher,
};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{Kind, PROFILE, PROFILE_LABEL, SUMMARY, SVELTOS_CLUSTER};
use crate::queue::Name;

/// Also how soon CRDs that appear are noticed.
const RETRY_PAUSE: Duration = Duration::from_secs(5);

type Listeners = Arc<Mutex<HashMap<Name, watch::Sender<()>>>>;

pub(super) struct News {
    hub: Client,
    listeners: Listeners,
    watching: OnceLock<AbortOnDropHandle<()>>,
}

impl News {
    pub(super) fn new(hub: Client) -> Self {
        Self { hub, listeners: Arc::default(), watching: OnceLock::new() }
    }

    /// Ends at the first change, from now on, that concerns one of the names.
    pub(super) fn about(&self, names: [Name; 2]) -> impl Future<Output = ()> + use<> {
        self.watching.get_or_init(|| {
            let watches = [(PROFILE, "profiles"), (SUMMARY, "clustersummaries"), (SVELTOS_CLUSTER, "sveltosclusters")];
            let watches =
                join_all(watches.map(|(kind, plural)| follow(self.hub.clone(), kind, plural, self.listeners.clone())));
            AbortOnDropHandle::new(tokio::spawn(async { drop(watches.await) }))
        });
        let [mut first, mut second] = names.map(|name| self.listeners.lock().entry(name).or_default().subscribe());
        async move {
            tokio::select! {
                _ = first.changed() => {}
                _ = second.changed() => {}
            }
        }
    }
}

/// Dropping a sender is what wakes its listeners.
async fn follow(hub: Client, (api_version, kind): Kind, plural: &str, listeners: Listeners) {
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    let resource = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural);
    let mut events =
        watcher(Api::<PartialObjectMeta<DynamicObject>>::all_with(hub, &resource), watcher::Config::default()).boxed();
    while let Some(event) = events.next().await {
        match event {
            Ok(watcher::Event::Apply(object) | watcher::Event::Delete(object)) => {
                let name = object.labels().get(PROFILE_LABEL).cloned().unwrap_or_else(|| object.name_any());
                listeners.lock().remove(&Name { namespace: object.namespace().unwrap_or_default(), name });
            }
            Ok(watcher::Event::InitDone) => listeners.lock().clear(),
            Ok(watcher::Event::Init | watcher::Event::InitApply(_)) => {}
            Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
        }
    }
}
