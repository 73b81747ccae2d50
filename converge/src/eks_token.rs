//! The controller of an EKS cluster's token and its two kubeconfig Secrets. It has a queue key of its own, so nothing
//! delays a token, and it goes on while the cluster is suspended, upgraded or deleted.

use std::{sync::Arc, time::Duration};

use outfitter_api::{Cause, Eks, EksStatus, ManagedCluster, ManagedClusterSpec, NamespacedName, TokenMethod};
use outfitter_cloud::Account;
use outfitter_remote::Waker;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    channels::EksKubeconfigs,
    credentials::Credentials,
    kubeconfig_secret::KubeconfigSecrets,
    queue::{Key, PerObject, Queue, Reconciled},
    store::Store,
};

const RETRY_PAUSE: Duration = Duration::from_secs(5);

pub(crate) struct EksTokenController {
    pub(crate) clusters: Store<ManagedClusterSpec>,
    pub(crate) credentials: Arc<Credentials>,
    pub(crate) secrets: KubeconfigSecrets,
    pub(crate) kubeconfigs: EksKubeconfigs,
    pub(crate) queue: Queue,
    pub(crate) resync_interval: Duration,
    pub(crate) tokens: PerObject<Token>,
}

#[derive(Clone)]
pub(crate) struct Token {
    text: String,
    signer: Arc<Account>,
    cluster: String,
    renewal: Instant,
}

impl EksTokenController {
    pub(crate) async fn reconcile(&self, name: &NamespacedName) -> Reconciled {
        let cluster = self.clusters.get(&name.namespace, &name.name).await?;
        let parts = cluster
            .as_ref()
            .and_then(|cluster| Some((cluster, cluster.spec.eks.as_ref()?, cluster.status.eks.as_ref()?)));
        let Some((cluster, spec, status)) = parts.filter(|(cluster, ..)| cluster.has_eks_control_plane()) else {
            self.tokens.lock().remove(name);
            self.kubeconfigs.withdraw(name);
            if cluster.is_none() {
                self.credentials.forget(name);
            }
            return Ok(None);
        };
        let (mut published, waker) = (self.kubeconfigs.latest(name), self.queue.waker(Key::EksToken(name.clone())));
        let renew = async {
            let token = self.token(cluster, spec, &waker).await?;
            let own = published.text.insert(kubeconfig(spec, status, json!({"token": token.text})));
            let stored = self.secrets.ensure(cluster, &status.kubeconfig_secret, own, &waker).await;
            let for_people = kubeconfig(spec, status, json!({"exec": token_command(spec)}));
            stored.and(self.secrets.ensure(cluster, &status.user_kubeconfig_secret, &for_people, &waker).await)?;
            Ok::<_, Cause>(token.renewal - Instant::now())
        };
        let pause = Box::pin(renew).await;
        published.failure = pause.clone().err();
        self.kubeconfigs.publish(name, published);
        Ok(Some(pause.unwrap_or(RETRY_PAUSE)))
    }

    async fn token(&self, cluster: &ManagedCluster, spec: &Eks, waker: &Waker) -> Result<Token, Cause> {
        let (name, signer) =
            (cluster.metadata.namespaced_name(), self.credentials.account_of(cluster, spec, waker).await?);
        let is_fresh = |token: &&Token| {
            Arc::ptr_eq(&token.signer, &signer) && token.cluster == spec.name && Instant::now() < token.renewal
        };
        if let Some(token) = self.tokens.lock().get(&name).filter(is_fresh) {
            return Ok(token.clone());
        }
        let issued = signer.token(&spec.name).await?;
        let pause = (issued.lifetime / 3).min(self.resync_interval).max(Duration::from_secs(1));
        let token = Token { text: issued.text, signer, cluster: spec.name.clone(), renewal: Instant::now() + pause };
        self.tokens.lock().insert(name, token.clone());
        Ok(token)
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

fn kubeconfig(Eks { name, .. }: &Eks, status: &EksStatus, user: Value) -> Vec<u8> {
    let file = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": name,
        "clusters": [{"name": name, "cluster": {"server": status.endpoint, "certificate-authority-data": status.certificate_authority_data}}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    });
    format!("{file:#}\n").into_bytes()
}
