//! From a ManagedCluster's spec to a working connection.

use std::{sync::Arc, time::Duration};

use outfitter_api::{Cause, ConfigKind, DISCOVERY_LABEL, ManagedCluster, Reason};
use outfitter_remote::{Access, Connection, Health, Hub, Prober, Waker};

use crate::channels::EksKubeconfig;

pub(super) struct Probe {
    /// `None` without a connection.
    pub(super) server: Option<String>,
    pub(super) health: Health,
}

struct Live {
    access: Access,
    connection: Arc<Connection>,
    prober: Prober,
}

#[derive(Default)]
pub(super) struct Connector {
    /// Kept when the Secret goes, for a teardown that starts at the same moment.
    live: Option<Live>,
    reconcile_at: String,
    was_unauthorized: bool,
}

impl Connector {
    pub(super) fn connection(&self) -> Option<&Arc<Connection>> {
        self.live.as_ref().map(|live| &live.connection)
    }

    /// Follows the spec and the credentials, and says how the cluster is. It never waits for the cluster.
    pub(super) async fn probe(
        &mut self,
        cluster: &ManagedCluster,
        eks: &EksKubeconfig,
        hub: &Hub,
        interval: Duration,
        waker: &Waker,
    ) -> Probe {
        let metadata = &cluster.metadata;
        let connected = match access(cluster, eks, hub, waker).await {
            Ok(Some(access)) => self.connect(access, hub, interval, waker),
            other => other.map(drop),
        };
        let health = match connected {
            // Its discovery is about to write the Secret.
            Err(cause) if cause.reason == Reason::SecretNotFound && metadata.labels.contains_key(DISCOVERY_LABEL) => {
                self.health(cluster, hub)
            }
            Err(cause) if self.live.is_none() || !metadata.is_deleting() => Health::Down(cause),
            Ok(()) | Err(_) => self.health(cluster, hub),
        };
        Probe { server: self.connection().map(|connection| connection.server.clone()), health }
    }

    fn connect(&mut self, access: Access, hub: &Hub, interval: Duration, waker: &Waker) -> Result<(), Cause> {
        if self.live.as_ref().is_some_and(|live| live.access == access) {
            return Ok(());
        }
        let session = access.session(hub)?;
        match &mut self.live {
            Some(live) if live.connection.server == session.server() => {
                live.connection.renew(session);
                live.access = access;
            }
            other => {
                let connection = Connection::new(session);
                *other = Some(Live {
                    access,
                    prober: Prober::start(connection.clone(), interval, waker.clone()),
                    connection,
                });
            }
        }
        Ok(())
    }

    fn health(&mut self, cluster: &ManagedCluster, hub: &Hub) -> Health {
        let Some(live) = &self.live else { return Health::Unknown };
        if self.reconcile_at != cluster.metadata.reconcile_at() {
            self.reconcile_at = cluster.metadata.reconcile_at().into();
            live.connection.request_probe();
        }
        let health = live.prober.health();
        // The watch may have missed a rotation, so a 401 makes us ask the hub, once.
        let is_unauthorized = matches!(&health, Health::Down(cause) if cause.reason == Reason::Unauthorized);
        if !std::mem::replace(&mut self.was_unauthorized, is_unauthorized)
            && is_unauthorized
            && let Some(secret) = cluster.spec.kubeconfig_secret()
        {
            hub.invalidate(ConfigKind::Secret, cluster.metadata.sibling(&secret.name));
        }
        health
    }
}

/// `None` until an EKS cluster's first token has been issued.
async fn access(
    cluster: &ManagedCluster,
    eks: &EksKubeconfig,
    hub: &Hub,
    waker: &Waker,
) -> Result<Option<Access>, Cause> {
    match (Access::of(hub, cluster, waker).await?, &eks.text) {
        (Some(access), _) => Ok(Some(access)),
        (None, Some(text)) => Ok(Some(Access::Kubeconfig { text: text.clone(), origin: "from EKS".into() })),
        (None, None) => eks.failure.clone().map_or(Ok(None), Err),
    }
}
