//! Keeps the server's own certificates in a Secret, which its replicas share, and their CAs in the APIService.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::{
    ByteString, api::core::v1::Secret, jiff::Timestamp, kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use outfitter_api::{GROUP, VERSION};
use outfitter_apiserver::describe;
use serde_json::json;

use super::rotation::{CertKeyPair, CertificateSet, RotationPolicy};

const SECRET: &str = "outfitter-tls";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

pub(super) struct SelfSigned {
    secrets: Api<Secret>,
    api_services: Api<APIService>,
    policy: RotationPolicy,
}

fn set_from_secret(data: &BTreeMap<String, ByteString>) -> Option<CertificateSet> {
    let pair = |name| {
        Some(CertKeyPair {
            chain: data.get(&format!("{name}.crt"))?.0.clone(),
            key: data.get(&format!("{name}.key"))?.0.clone(),
        })
    };
    Some(CertificateSet { serving: pair("tls")?, next: pair("next"), bundle: data.get("ca.crt")?.0.clone() })
}

impl SelfSigned {
    pub(super) fn new(hub: &Client, namespace: &str, lifetime: Duration) -> Self {
        let services = ["outfitter", "outfitter-hooks"].map(|service| format!("{service}.{namespace}.svc"));
        let names = services.into_iter().chain(["localhost".into(), "127.0.0.1".into()]).collect();
        Self {
            secrets: Api::namespaced(hub.clone(), namespace),
            api_services: Api::all(hub.clone()),
            policy: RotationPolicy { names, lifetime: lifetime.as_secs() as i64 },
        }
    }

    /// The pair to serve now.
    pub(super) async fn current(&self) -> Result<CertKeyPair> {
        loop {
            let secret =
                self.secrets.get_opt(SECRET).await.with_context(|| format!("cannot read the Secret {SECRET}"))?;
            let is_ours =
                |secret: &Secret| secret.labels().get(MANAGED_BY).is_some_and(|manager| manager == "outfitter");
            ensure!(
                secret.as_ref().is_none_or(is_ours),
                "the Secret {SECRET} is someone else's; mount it and give --tls-cert-file, or delete it"
            );
            let found = secret.as_ref().and_then(|secret| set_from_secret(secret.data.as_ref()?));
            let is_published = match &found {
                Some(set) => self.publish(&set.bundle).await,
                None => false,
            };
            let set = self.policy.rotate(found.clone(), is_published, Timestamp::now().as_second())?;
            if found.as_ref() == Some(&set) {
                return Ok(set.serving);
            }
            match self.store(secret, &set).await {
                // Another replica got there first.
                Err(kube::Error::Api(status)) if status.code == 409 => {}
                outcome => drop(outcome.with_context(|| format!("cannot write the Secret {SECRET}"))?),
            }
        }
    }

    async fn store(
        &self,
        old: Option<Secret>,
        CertificateSet { serving, next, bundle }: &CertificateSet,
    ) -> kube::Result<Secret> {
        let (encode, next) = (|bytes: &Vec<u8>| BASE64_STANDARD.encode(bytes), next.as_ref());
        let data = json!({
            "tls.crt": encode(&serving.chain), "tls.key": encode(&serving.key), "ca.crt": encode(bundle),
            "next.crt": next.map(|next| encode(&next.chain)), "next.key": next.map(|next| encode(&next.key)),
        });
        if let Some(old) = old {
            let patch = json!({"metadata": {"resourceVersion": old.resource_version()}, "data": data});
            return self.secrets.patch(SECRET, &PatchParams::default(), &Patch::Merge(patch)).await;
        }
        let files = [("tls.crt", &serving.chain), ("tls.key", &serving.key), ("ca.crt", bundle)];
        let data = Some(files.map(|(name, bytes)| (name.into(), ByteString(bytes.clone()))).into());
        let mut secret = Secret { data, type_: Some("kubernetes.io/tls".into()), ..Secret::default() };
        secret.metadata.name = Some(SECRET.into());
        secret.labels_mut().insert(MANAGED_BY.into(), "outfitter".into());
        self.secrets.create(&PostParams::default(), &secret).await
    }

    /// Whether the APIService had this bundle already. If it had not, it is given it.
    async fn publish(&self, bundle: &[u8]) -> bool {
        let name = format!("{VERSION}.{GROUP}");
        let outcome = async {
            let service = self.api_services.get(&name).await?;
            if service.spec.as_ref().and_then(|spec| spec.ca_bundle.as_ref()).is_some_and(|known| known.0 == bundle) {
                return Ok(true);
            }
            let patch = json!({"spec": {"caBundle": BASE64_STANDARD.encode(bundle)}});
            self.api_services.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await.map(|_| false)
        };
        outcome.await.inspect_err(|error: &kube::Error| tracing::warn!(error = ?describe(error), "cannot set the caBundle of the APIService {name}")).unwrap_or(false)
    }
}
