//! The last reading of a cluster's objects of Cluster API.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use outfitter_api::{Cause, ClusterApiStatus, ManagedCluster, NameRef, Presence, Reason};
use outfitter_remote::{
    Connection, Waker, Watches,
    cluster_api::{self, View},
};
use tokio_util::task::AbortOnDropHandle;

/// Only the Cluster is watched. The objects that it refers to are read again this often.
const LIFETIME: Duration = Duration::from_secs(60);
/// During an upgrade, and after a failure.
const SHORT_LIFETIME: Duration = Duration::from_secs(2);

/// What Cluster API says: `Ok(None)` for a cluster that is not one of its own.
pub(super) type Capi = Result<Option<View>, Cause>;

#[derive(Default)]
pub(super) struct CapiCache {
    /// The Cluster's name, and the last good reading of it. `None` if it is known not to exist.
    known: Option<(String, Option<View>)>,
    failure: Cause,
    is_fresh: Arc<AtomicBool>,
    expiry: Option<AbortOnDropHandle<()>>,
}

impl CapiCache {
    /// With `status.clusterAPI` as it is to be. A failure to read is reported only if there has been no good reading.
    pub(super) async fn observe(
        &mut self,
        cluster: &ManagedCluster,
        hub: &Connection,
        watches: &Watches,
        waker: &Waker,
    ) -> (Capi, Option<ClusterApiStatus>) {
        let Some(NameRef { name }) = &cluster.spec.cluster_api else { return (Ok(None), None) };
        let is_renamed = self.known.take_if(|(known, _)| known != name).is_some();
        if !self.is_fresh.swap(true, Ordering::Relaxed) || is_renamed {
            let changed = watches.about([cluster.metadata.sibling(name)]);
            let lifetime = self.read(cluster, name, hub).await;
            let (is_fresh, waker) = (self.is_fresh.clone(), waker.clone());
            self.expiry = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                let _ = tokio::time::timeout(lifetime, changed).await;
                is_fresh.store(false, Ordering::Relaxed);
                waker.wake();
            })));
        }
        match (&self.known, cluster.status.cluster_api.clone()) {
            (Some((_, Some(view))), _) => (Ok(Some(view.clone())), Some(view.status())),
            (Some((_, None)), None) => {
                (Err(Cause::new(Reason::ClusterNotFound, format!("there is no Cluster {name:?} of Cluster API"))), None)
            }
            (Some((_, None)), Some(last)) => (
                Err(Cause::new(Reason::ClusterGone, format!("the Cluster {name:?} of Cluster API is gone"))),
                Some(ClusterApiStatus { presence: Presence::Gone, ..last }),
            ),
            (None, last) => (Err(self.failure.clone()), last),
        }
    }

    /// Returns how long the reading lasts.
    async fn read(&mut self, cluster: &ManagedCluster, name: &str, hub: &Connection) -> Duration {
        let last = self.known.as_ref().and_then(|(_, view)| view.as_ref());
        match cluster_api::read(hub, &cluster.metadata.namespace, name, last).await {
            Ok(view) => {
                let wanted = view.as_ref().and_then(View::wanted_version);
                let is_upgrading =
                    wanted.is_some_and(|wanted| wanted.trim_start_matches('v') != cluster.status.kubernetes_version);
                self.known = Some((name.into(), view));
                if is_upgrading { SHORT_LIFETIME } else { LIFETIME }
            }
            Err(cause) => {
                self.failure = cause.shortened();
                SHORT_LIFETIME
            }
        }
    }
}
