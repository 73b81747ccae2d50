//! From a ManagedCluster's spec to a working connection.

use std::{sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{Cause, ConfigKind, DISCOVERY_LABEL, ManagedCluster, Reason};
use outfitter_remote::{Access, Connection, Health, Hub, Prober, Renewer, Waker};

use crate::channels::CloudKubeconfig;

pub(super) struct Probe {
    /// Its id, and its server unless that is behind an agent.
    pub(super) connection: Option<(u64, Option<String>)>,
    pub(super) health: Health,
    /// Of a kubeconfig in a Secret that the spec names.
    pub(super) expiry: Option<Timestamp>,
    pub(super) renewal_failure: Option<Cause>,
}

struct Live {
    access: Access,
    connection: Arc<Connection>,
    prober: Prober,
    renewer: Option<Renewer>,
}

#[derive(Default)]
pub(super) struct Connector {
    /// Kept when the Secret goes, for a teardown that starts at the same moment.
    live: Option<Live>,
    /// The cluster that `live` last led to.
    cluster_id: Option<String>,
    /// New credentials for the same server. No task gets them before it is known which cluster they lead to.
    next: Option<Live>,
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
        cloud: &CloudKubeconfig,
        hub: &Hub,
        interval: Duration,
        waker: &Waker,
    ) -> Probe {
        let metadata = &cluster.metadata;
        let connected = match access(cluster, cloud, hub, waker).await {
            Ok(Some(access)) => self.connect(access, hub, interval, waker),
            other => other.map(drop),
        };
        let health = match connected {
            // Its discovery is about to write the Secret.
            Err(cause) if cause.reason == Reason::SecretNotFound && metadata.labels.contains_key(DISCOVERY_LABEL) => {
                self.health(cluster, hub)
            }
            Err(_)
                if cluster.spec.agent.is_some()
                    && cluster.is_reachable()
                    && let Some(grace) = hub.tunnels().grace(&metadata.namespaced_name()) =>
            {
                waker.wake_after(grace);
                Health::Unknown
            }
            Err(cause) if self.live.is_none() || !metadata.is_deleting() => Health::Down(cause),
            Ok(()) | Err(_) => self.health(cluster, hub),
        };
        let expiry = cluster.spec.kubeconfig_secret().and_then(|_| self.connection()?.session().expiry());
        let server =
            |connection: &Connection| (!connection.session().is_tunnelled()).then(|| connection.server.clone());
        Probe {
            expiry,
            renewal_failure: self.live.as_ref().and_then(|live| live.renewer.as_ref()?.failure()),
            connection: self.connection().map(|connection| (connection.id, server(connection))),
            health,
        }
    }

    fn connect(&mut self, access: Access, hub: &Hub, interval: Duration, waker: &Waker) -> Result<(), Cause> {
        let started = self.next.take().filter(|next| next.access == access);
        if self.live.as_ref().is_some_and(|live| live.access == access) {
            return Ok(());
        }
        let next = match started {
            Some(next) => next,
            None => {
                let connection = Connection::new(access.session(hub)?);
                let prober = Prober::start(connection.clone(), interval, waker.clone());
                Live { renewer: access.renewer(hub, &connection, waker), access, prober, connection }
            }
        };
        let same_server = self.live.as_mut().filter(|live| live.connection.server == next.connection.server);
        match (same_server, next.prober.health()) {
            (Some(_), Health::Unknown) => self.next = Some(next),
            (Some(live), Health::Up { id, .. })
                if id.as_ref().zip(self.cluster_id.as_ref()).is_none_or(|(new, old)| new == old) =>
            {
                live.connection.renew(next.connection.session());
                (live.access, live.renewer) = (next.access, next.renewer);
                if matches!(live.prober.health(), Health::Down(_)) {
                    live.prober = Prober::start(live.connection.clone(), interval, waker.clone());
                }
            }
            _ => (self.live, self.cluster_id) = (Some(next), None),
        }
        Ok(())
    }

    fn health(&mut self, cluster: &ManagedCluster, hub: &Hub) -> Health {
        let Some(live) = &self.live else { return Health::Unknown };
        if self.reconcile_at != cluster.metadata.reconcile_at() {
            self.reconcile_at = cluster.metadata.reconcile_at().into();
            live.connection.request_probe();
        }
        let health = match live.prober.health() {
            // It speaks of credentials that are being replaced.
            Health::Down(_) if self.next.is_some() => Health::Unknown,
            health => health,
        };
        if let Health::Up { id, .. } = &health {
            self.cluster_id.clone_from(id);
        }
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

/// `None` until a cloud cluster's first token has been issued.
async fn access(
    cluster: &ManagedCluster,
    cloud: &CloudKubeconfig,
    hub: &Hub,
    waker: &Waker,
) -> Result<Option<Access>, Cause> {
    match (Access::of(hub, cluster, waker).await?, &cloud.text) {
        (Some(access), _) => Ok(Some(access)),
        (None, Some(text)) => {
            Ok(Some(Access::Kubeconfig { text: text.clone(), origin: "from its cloud".into(), renewed_in: None }))
        }
        (None, None) => cloud.failure.clone().map_or(Ok(None), Err),
    }
}
