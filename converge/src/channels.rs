//! What one controller tells another, where a status cannot carry it.

use std::sync::Arc;

use outfitter_api::{Cause, NamespacedName};
use tokio::sync::broadcast;

use crate::queue::{Key, PerObject, Queue};

const HINT_BACKLOG: usize = 1024;

/// From the hook server to the cluster controller: the clusters for which AfterClusterUpgrade has been called. Cluster
/// API calls again if a hint is lost.
#[derive(Clone)]
pub(crate) struct UpgradeHints(broadcast::Sender<NamespacedName>);

impl Default for UpgradeHints {
    fn default() -> Self {
        Self(broadcast::Sender::new(HINT_BACKLOG))
    }
}

impl UpgradeHints {
    pub(crate) fn send(&self, cluster: NamespacedName) {
        // Nobody listens while another replica leads.
        let _ = self.0.send(cluster);
    }

    pub(crate) fn subscribe(&self) -> broadcast::Receiver<NamespacedName> {
        self.0.subscribe()
    }
}

/// It holds a credential, so it has no `Debug`.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct CloudKubeconfig {
    /// The last that was made.
    pub(crate) text: Option<Vec<u8>>,
    /// Why it, or one of its Secrets, could not be renewed.
    pub(crate) failure: Option<Cause>,
}

/// From the token controller to the cluster controller, which so never reads a stale or a missing Secret.
#[derive(Clone)]
pub(crate) struct CloudKubeconfigs {
    latest: Arc<PerObject<CloudKubeconfig>>,
    queue: Queue,
}

impl CloudKubeconfigs {
    pub(crate) fn new(queue: Queue) -> Self {
        Self { latest: Arc::default(), queue }
    }

    pub(crate) fn publish(&self, cluster: &NamespacedName, kubeconfig: CloudKubeconfig) {
        if self.latest.lock().insert(cluster.clone(), kubeconfig.clone()).unwrap_or_default() != kubeconfig {
            self.queue.add(Key::Cluster(cluster.clone()));
        }
    }

    pub(crate) fn withdraw(&self, cluster: &NamespacedName) {
        self.latest.lock().remove(cluster);
    }

    pub(crate) fn latest(&self, cluster: &NamespacedName) -> CloudKubeconfig {
        self.latest.lock().get(cluster).cloned().unwrap_or_default()
    }
}
