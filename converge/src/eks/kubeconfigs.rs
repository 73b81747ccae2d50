//! An EKS cluster's token and its two kubeconfig Secrets. This goes on while the cluster is suspended, upgraded or deleted.

use std::{sync::Arc, time::Duration};

use outfitter_api::{Cause, Eks, EksStatus, ManagedCluster, TokenMethod};
use outfitter_cloud::Account;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    cluster::{has_control_plane, keep_kubeconfig},
    context::Context,
    queue::{Key, Name, Reconciled},
};

const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// The connection takes its kubeconfig from here and not from the Secret, so it never finds a stale or a missing one.
#[derive(Clone, Default)]
pub(crate) struct Minted {
    pub(crate) kubeconfig: Option<Vec<u8>>,
    pub(crate) failure: Option<Cause>,
    token: Option<Token>,
}

#[derive(Clone)]
struct Token {
    text: String,
    signer: Arc<Account>,
    cluster: String,
    renewal: Instant,
}

pub(crate) async fn reconcile(context: &Context, name: &Name) -> Reconciled {
    let cluster = context.clusters.get(&name.namespace, &name.name).await?;
    let parts =
        cluster.as_ref().and_then(|cluster| Some((cluster, cluster.spec.eks.as_ref()?, cluster.status.eks.as_ref()?)));
    let Some((cluster, spec, seen)) = parts.filter(|(cluster, ..)| has_control_plane(cluster)) else {
        context.minted.lock().remove(name);
        if cluster.is_none() {
            context.drivers.clouds.forget(name);
        }
        return Ok(None);
    };
    let before = context.minted.lock().get(name).cloned().unwrap_or_default();
    let mut minted = before.clone();
    minted.failure = Box::pin(minted.renew(context, cluster, spec, seen)).await.err();
    let renewal =
        minted.token.as_ref().filter(|_| minted.failure.is_none()).map(|token| token.renewal - Instant::now());
    let is_news = (&minted.kubeconfig, &minted.failure) != (&before.kubeconfig, &before.failure);
    context.minted.lock().insert(name.clone(), minted);
    if is_news {
        context.queue.add(Key::Cluster(name.clone()));
    }
    Ok(Some(renewal.unwrap_or(RETRY_PAUSE)))
}

impl Minted {
    async fn renew(
        &mut self,
        context: &Context,
        cluster: &ManagedCluster,
        spec: &Eks,
        seen: &EksStatus,
    ) -> Result<(), Cause> {
        let reader = Key::EksToken(Name::of(&cluster.metadata));
        let signer = context.drivers.clouds.account_of(&context.hub, cluster, spec, &reader).await?;
        let is_fresh = |token: &Token| {
            Arc::ptr_eq(&token.signer, &signer) && token.cluster == spec.name && Instant::now() < token.renewal
        };
        let token = match self.token.take().filter(is_fresh) {
            Some(token) => token,
            None => {
                let token = signer.token(&spec.name).await?;
                let pause = (token.lifetime / 3).min(context.resync_interval).max(Duration::from_secs(1));
                Token { text: token.text, signer, cluster: spec.name.clone(), renewal: Instant::now() + pause }
            }
        };
        let own = kubeconfig(spec, seen, json!({"token": self.token.insert(token).text}));
        self.kubeconfig = Some(own.clone());
        let kept = keep_kubeconfig(context, cluster, &seen.kubeconfig_secret, &own, &reader).await;
        let for_people = kubeconfig(spec, seen, json!({"exec": token_command(spec)}));
        kept.and(keep_kubeconfig(context, cluster, &seen.user_kubeconfig_secret, &for_people, &reader).await)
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

fn kubeconfig(Eks { name, .. }: &Eks, seen: &EksStatus, user: Value) -> Vec<u8> {
    let file = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": name,
        "clusters": [{"name": name, "cluster": {"server": seen.endpoint, "certificate-authority-data": seen.certificate_authority_data}}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    });
    format!("{file:#}\n").into_bytes()
}
