//! The controller of a cloud cluster's token and its kubeconfig Secrets. It has a queue key of its own, so nothing delays a
//! token, and it goes on while the cluster is suspended, upgraded or deleted.

use std::{sync::Arc, time::Duration};

use outfitter_api::{
    AksAccess, Cause, Eks, GkeAccess, ManagedCluster, ManagedClusterSpec, NamespacedName, Reason, TokenMethod,
};
use outfitter_cloud::{Account, Token};
use outfitter_plan::yaml;
use outfitter_remote::{Backoff, Waker};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    channels::CloudKubeconfigs,
    credentials::{Credentials, Given},
    kubeconfig_secret::KubeconfigSecrets,
    queue::{Key, PerObject, Queue, Reconciled},
    store::Store,
};

const RETRY_CAP: Duration = Duration::from_secs(30);

pub(crate) struct CloudTokenController {
    pub(crate) clusters: Store<ManagedClusterSpec>,
    pub(crate) credentials: Arc<Credentials>,
    pub(crate) secrets: KubeconfigSecrets,
    pub(crate) kubeconfigs: CloudKubeconfigs,
    pub(crate) queue: Queue,
    pub(crate) resync_interval: Duration,
    pub(crate) tokens: PerObject<State>,
}

#[derive(Default)]
pub(crate) struct State {
    issued: Option<Issued>,
    backoff: Backoff,
}

struct Issued {
    inputs: Inputs,
    kubeconfig: Vec<u8>,
    renewal: Instant,
}

/// With others, a new token is issued at once.
enum Inputs {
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

impl CloudTokenController {
    pub(crate) async fn reconcile(&self, name: &NamespacedName) -> Reconciled {
        let (cluster, mut state) = (
            self.clusters.get(&name.namespace, &name.name).await?,
            self.tokens.lock().remove(name).unwrap_or_default(),
        );
        let has_control_plane =
            |cluster: &&ManagedCluster| cluster.spec.eks.is_none() || cluster.has_eks_control_plane();
        let Some(cluster) = cluster.as_ref().filter(|cluster| cluster.spec.is_in_cloud()).filter(has_control_plane)
        else {
            self.kubeconfigs.withdraw(name);
            if cluster.is_none() {
                self.credentials.forget(name);
            }
            return Ok(None);
        };
        let (mut published, waker) = (self.kubeconfigs.latest(name), self.queue.waker(Key::CloudToken(name.clone())));
        let renew = async {
            let inputs = self.inputs(cluster, &waker).await?;
            let issued =
                match state.issued.take().filter(|issued| issued.inputs == inputs && Instant::now() < issued.renewal) {
                    Some(issued) => issued,
                    None => self.issue(cluster, inputs).await?,
                };
            let Issued { inputs, kubeconfig: own, renewal } = state.issued.insert(issued);
            published.text = Some(own.clone());
            let stored = self.secrets.ensure(cluster, &cluster.issued_kubeconfig_secret(), own, &waker).await;
            if let (Inputs::Eks { cluster: server, .. }, Some(spec), Some(status)) =
                (&*inputs, &cluster.spec.eks, &cluster.status.eks)
            {
                let for_people = kubeconfig(&spec.name, server, json!({"exec": token_command(spec)}));
                self.secrets.ensure(cluster, &status.user_kubeconfig_secret, &for_people, &waker).await?;
            }
            stored.map(|()| *renewal - Instant::now())
        };
        let pause = Box::pin(renew).await;
        published.failure = pause.clone().err();
        self.kubeconfigs.publish(name, published);
        let pause =
            pause.inspect(|_| state.backoff = Backoff::default()).unwrap_or_else(|_| state.backoff.pause(RETRY_CAP));
        self.tokens.lock().insert(name.clone(), state);
        Ok(Some(pause))
    }

    async fn inputs(&self, cluster: &ManagedCluster, waker: &Waker) -> Result<Inputs, Cause> {
        let read = |secret| self.credentials.read(&cluster.metadata.namespace, secret, waker);
        match (&cluster.spec, &cluster.status.eks) {
            (ManagedClusterSpec { gke: Some(gke), .. }, _) => {
                Ok(Inputs::Gke(gke.clone(), read(gke.credentials_secret_ref.as_ref()).await?))
            }
            (ManagedClusterSpec { aks: Some(aks), .. }, _) => {
                Ok(Inputs::Aks(aks.clone(), read(aks.subscription.credentials_secret_ref.as_ref()).await?))
            }
            (ManagedClusterSpec { eks: Some(eks), .. }, Some(status)) => Ok(Inputs::Eks {
                signer: self.credentials.account_of(cluster, eks, waker).await?,
                cluster: json!({"server": status.endpoint, "certificate-authority-data": status.certificate_authority_data}),
            }),
            _ => Err(Cause::new(Reason::InternalError, "it is in no cloud")),
        }
    }

    /// GKE and AKS are asked for the address and the CA each time, since both can be rotated.
    async fn issue(&self, cluster: &ManagedCluster, inputs: Inputs) -> Result<Issued, Cause> {
        let namespace = &cluster.metadata.namespace;
        let with_token = |name, server: &Value, token: Token| {
            (kubeconfig(name, server, json!({"token": token.text})), token.lifetime)
        };
        let (kubeconfig, lifetime) = match &inputs {
            Inputs::Eks { signer, cluster: server } => {
                let name = cluster.spec.eks.as_ref().map_or("", |eks| &eks.name);
                with_token(name, server, signer.token(name).await?)
            }
            Inputs::Gke(gke, given) => {
                let google = self.credentials.google(namespace, given)?;
                let found = google.cluster(gke).await?;
                let server = json!({"server": format!("https://{}", found.host), "certificate-authority-data": found.certificate_authority_data});
                with_token(&gke.name, &server, google.token().await?)
            }
            Inputs::Aks(aks, given) => {
                let azure = self.credentials.azure(namespace, aks.subscription.cloud, given)?;
                let theirs = azure.user_kubeconfig(aks).await?;
                let file = yaml::documents(&theirs).ok().and_then(|mut all| all.pop()).unwrap_or_default();
                match ["exec", "auth-provider"].iter().any(|field| file["users"][0]["user"][field].is_object()) {
                    true => with_token(&aks.name, &file["clusters"][0]["cluster"], azure.cluster_token().await?),
                    // It has no Entra ID, and its kubeconfig has a credential.
                    false => (theirs, Duration::MAX),
                }
            }
        };
        let pause = (lifetime / 3).min(self.resync_interval).max(Duration::from_secs(1));
        Ok(Issued { inputs, kubeconfig, renewal: Instant::now() + pause })
    }
}

fn token_command(Eks { name, region, token_method, .. }: &Eks) -> Value {
    let (command, arguments) = match token_method {
        TokenMethod::AwsCli => {
            ("aws", json!(["--region", region, "eks", "get-token", "--cluster-name", name, "--output", "json"]))
        }
        TokenMethod::IamAuthenticator => ("aws-iam-authenticator", json!(["token", "--region", region, "-i", name])),
    };
    json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": command, "args": arguments})
}

fn kubeconfig(name: &str, server: &Value, user: Value) -> Vec<u8> {
    let file = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": name,
        "clusters": [{"name": name, "cluster": server}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    });
    format!("{file:#}\n").into_bytes()
}
