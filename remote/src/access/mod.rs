//! The ways to reach a cluster.

mod kubeconfig;
mod renewer;
mod service_account;

use std::sync::Arc;

use outfitter_api::{Cause, ManagedCluster, NamespacedName, ObjectRef, Reason, SecretKeyRef};

pub use self::renewer::{Renewer, SecretKey};
use crate::{Connection, Hub, SECRET, Session, Waker, tunnel::Tunnel};

/// It may hold a credential, so it has no `Debug`.
#[derive(PartialEq, Eq)]
pub enum Access {
    /// `origin` completes "the kubeconfig ..." in a message.
    Kubeconfig {
        text: Vec<u8>,
        origin: String,
        /// Set if its token is to be renewed.
        renewed_in: Option<SecretKey>,
    },
    Agent(Tunnel),
    ServiceAccount(NamespacedName),
}

impl Access {
    /// What the spec gives. `None` for a cluster whose cloud issues the credentials.
    pub async fn of(hub: &Hub, cluster: &ManagedCluster, waker: &Waker) -> Result<Option<Self>, Cause> {
        match (cluster.spec.kubeconfig_secret(), &cluster.spec.hub) {
            (Some(secret), _) => Self::in_secret(hub, &cluster.metadata.namespace, &secret, waker).await.map(Some),
            (None, Some(access)) => {
                Ok(Some(Self::ServiceAccount(cluster.metadata.sibling(&access.service_account_name))))
            }
            (None, None) if cluster.spec.agent.is_some() => {
                Ok(Some(Self::Agent(hub.tunnels().newest(cluster.metadata.namespaced_name(), waker)?)))
            }
            (None, None) => Ok(None),
        }
    }

    pub async fn in_secret(hub: &Hub, namespace: &str, reference: &SecretKeyRef, waker: &Waker) -> Result<Self, Cause> {
        let secret = hub.secret(NamespacedName::new(namespace, &reference.name), waker).await?;
        let key = match reference.key.as_str() {
            "" => ["value", "kubeconfig"].into_iter().find(|key| secret.data.contains_key(*key)).unwrap_or("value"),
            given => given,
        };
        let place = || SecretKey { secret: ObjectRef::new(SECRET, namespace, &reference.name), key: key.into() };
        let (origin, renewed_in) = (format!("in Secret {:?}", reference.name), secret.renews_token.then(place));
        Ok(Self::Kubeconfig { text: secret.key(key)?.into(), origin, renewed_in })
    }

    /// For a connection that has this access. `waker` is woken when the renewal fails.
    pub fn renewer(&self, hub: &Hub, connection: &Arc<Connection>, waker: &Waker) -> Option<Renewer> {
        let Self::Kubeconfig { text, renewed_in: Some(place), .. } = self else { return None };
        Some(Renewer::start(hub.connection().clone(), connection.clone(), (place.clone(), text.clone()), waker.clone()))
    }

    pub fn session(&self, hub: &Hub) -> Result<Session, Cause> {
        let config = match self {
            Self::ServiceAccount(account) => service_account::impersonate(hub.config(), account),
            Self::Agent(tunnel) => return tunnel.session(),
            Self::Kubeconfig { text, origin, .. } => kubeconfig::parse(text).map_err(|why| {
                Cause::new(Reason::InvalidKubeconfig, format!("the kubeconfig {origin} cannot be used: {why}"))
            })?,
        };
        Session::new(config, hub.dialer())
    }
}
