use std::fmt::Debug;

use futures::StreamExt;
use kube::{
    Api, Resource,
    runtime::{WatchStreamExt, reflector, watcher},
};
use serde::de::DeserializeOwned;

/// Keeps a copy of some of the hub's objects for the life of the process. Returns once the copy is complete.
pub(crate) async fn start_reflector<K>(api: Api<K>, config: watcher::Config) -> reflector::Store<K>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
{
    let (store, writer) = reflector::store();
    let events = watcher(api, config).default_backoff().modify(|object| object.meta_mut().managed_fields = None);
    tokio::spawn(events.reflect(writer).for_each(|event| {
        if let Err(error) = event {
            tracing::warn!(resource = %K::plural(&()), error = ?crate::describe(&error), "cannot watch the hub; retrying");
        }
        std::future::ready(())
    }));
    // Fails only if the task above has ended, which it does not.
    let _ = store.wait_until_ready().await;
    store
}
