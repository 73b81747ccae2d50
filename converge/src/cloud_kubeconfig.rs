//! A cloud cluster's kubeconfig, with a new token.

use std::{sync::Arc, time::Duration};

use outfitter_api::{AksAccess, Cause, GkeAccess, ManagedCluster, ManagedClusterSpec, Reason};
use outfitter_cloud::{Account, Token};
use outfitter_plan::yaml;
use outfitter_remote::Waker;
use serde_json::{Value, json};

use crate::credentials::{Credentials, Given};

/// With others, a new token is issued at once.
pub(crate) enum Inputs {
    Eks { signer: Arc<Account>, cluster: Value },
    Gke(GkeAccess, Given),
    Aks(AksAccess, Given),
}

impl PartialEq for Inputs {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Eks { signer, cluster }, Self::Eks { signer: theirs, cluster: other }) => {
                Arc::ptr_eq(signer, theirs) && cluster == other
            }
            (Self::Gke(a, b), Self::Gke(c, d)) => (a, b) == (c, d),
            (Self::Aks(a, b), Self::Aks(c, d)) => (a, b) == (c, d),
            _ => false,
        }
    }
}

impl Credentials {
    pub(crate) async fn token_inputs(&self, cluster: &ManagedCluster, waker: &Waker) -> Result<Inputs, Cause> {
        let read = |secret| self.read(&cluster.metadata.namespace, secret, waker);
        match (&cluster.spec, &cluster.status.eks) {
            (ManagedClusterSpec { gke: Some(gke), .. }, _) => {
                Ok(Inputs::Gke(gke.clone(), read(gke.credentials_secret_ref.as_ref()).await?))
            }
            (ManagedClusterSpec { aks: Some(aks), .. }, _) => {
                Ok(Inputs::Aks(aks.clone(), read(aks.subscription.credentials_secret_ref.as_ref()).await?))
            }
            (ManagedClusterSpec { eks: Some(eks), .. }, Some(status)) => Ok(Inputs::Eks {
                signer: self.account_of(cluster, eks, waker).await?,
                cluster: json!({"server": status.endpoint, "certificate-authority-data": status.certificate_authority_data}),
            }),
            _ => Err(Cause::new(Reason::InternalError, "it is in no cloud")),
        }
    }

    /// A kubeconfig, and how long it lasts. GKE and AKS are asked for the address and the CA each time, since both can be rotated.
    pub(crate) async fn issue(&self, cluster: &ManagedCluster, inputs: &Inputs) -> Result<(Vec<u8>, Duration), Cause> {
        let namespace = &cluster.metadata.namespace;
        let with_token = |name, server: &Value, token: Token| {
            (kubeconfig(name, server, json!({"token": token.text})), token.lifetime)
        };
        Ok(match inputs {
            Inputs::Eks { signer, cluster: server } => {
                let name = cluster.spec.eks.as_ref().map_or("", |eks| &eks.name);
                with_token(name, server, signer.token(name).await?)
            }
            Inputs::Gke(gke, given) => {
                let google = self.google(namespace, given)?;
                let found = google.cluster(gke).await?;
                let server = json!({"server": format!("https://{}", found.host), "certificate-authority-data": found.certificate_authority_data});
                with_token(&gke.name, &server, google.token().await?)
            }
            Inputs::Aks(aks, given) => {
                let azure = self.azure(namespace, aks.subscription.cloud, given)?;
                let theirs = azure.user_kubeconfig(aks).await?;
                let file = yaml::documents(&theirs).ok().and_then(|mut all| all.pop()).unwrap_or_default();
                match ["exec", "auth-provider"].iter().any(|field| file["users"][0]["user"][field].is_object()) {
                    true => with_token(&aks.name, &file["clusters"][0]["cluster"], azure.cluster_token().await?),
                    // It has no Entra ID, and its kubeconfig has a credential.
                    false => (theirs, Duration::MAX),
                }
            }
        })
    }
}

pub(crate) fn kubeconfig(name: &str, server: &Value, user: Value) -> Vec<u8> {
    let file = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": name,
        "clusters": [{"name": name, "cluster": server}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    });
    format!("{file:#}\n").into_bytes()
}
