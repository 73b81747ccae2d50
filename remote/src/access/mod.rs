//! The ways to reach a cluster.

mod kubeconfig;
mod service_account;

use outfitter_api::{Cause, ManagedCluster, NamespacedName, Reason, SecretKeyRef};

use crate::{Hub, Session, Waker};

/// It may hold a credential, so it has no `Debug`.
#[derive(PartialEq, Eq)]
pub enum Access {
    /// `origin` completes "the kubeconfig ..." in a message.
    Kubeconfig {
        text: Vec<u8>,
        origin: String,
    },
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
            (None, None) => Ok(None),
        }
    }

    pub async fn in_secret(hub: &Hub, namespace: &str, reference: &SecretKeyRef, waker: &Waker) -> Result<Self, Cause> {
        let secret = hub.secret(NamespacedName::new(namespace, &reference.name), waker).await?;
        let key = match reference.key.as_str() {
            "" => ["value", "kubeconfig"].into_iter().find(|key| secret.data.contains_key(*key)).unwrap_or("value"),
            given => given,
        };
        Ok(Self::Kubeconfig { text: secret.key(key)?.into(), origin: format!("in Secret {:?}", reference.name) })
    }

    pub fn session(&self, hub: &Hub) -> Result<Session, Cause> {
        let config = match self {
            Self::ServiceAccount(account) => service_account::impersonate(hub.config(), account),
            Self::Kubeconfig { text, origin } => kubeconfig::parse(text).map_err(|why| {
                Cause::new(Reason::InvalidKubeconfig, format!("the kubeconfig {origin} cannot be used: {why}"))
            })?,
        };
        Session::new(config, hub.dialer())
    }
}
