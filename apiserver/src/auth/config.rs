//! Whom the hub trusts, as it publishes in `kube-system/extension-apiserver-authentication`.

use std::{collections::BTreeMap, sync::Arc};

use http::HeaderMap;
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, UnixTime, pem::PemObject},
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
};
use sha2::{Digest, Sha256};
use x509_parser::{oid_registry::Oid, prelude::*};

use super::{
    headers::{extra_attributes, header_values},
    user::User,
};

const UID_ATTRIBUTE: &[u64] = &[1, 3, 6, 1, 4, 1, 57683, 2];

/// Any key may be absent: EKS, for one, has no client CA.
#[derive(Default)]
pub(super) struct ClientAuthConfig {
    client_ca: Option<Arc<dyn ClientCertVerifier>>,
    proxy_ca: Option<Arc<dyn ClientCertVerifier>>,
    /// Empty admits every name of the proxy's CA.
    proxy_names: Vec<String>,
    username_headers: Vec<String>,
    uid_headers: Vec<String>,
    group_headers: Vec<String>,
    extra_prefixes: Vec<String>,
}

/// What a certificate chain proves. One CA may serve both purposes.
#[derive(Clone, Default)]
pub(super) struct VerifiedPeer {
    pub(super) front_proxy: bool,
    pub(super) user: Option<Arc<User>>,
}

impl ClientAuthConfig {
    pub(super) fn new(data: &BTreeMap<String, String>) -> Self {
        let list = |key: &str| match data.get(key).filter(|json| !json.is_empty()) {
            Some(json) => serde_json::from_str::<Option<Vec<String>>>(json).map(Option::unwrap_or_default).ok(),
            None => Some(Vec::new()),
        };
        let headers = |key| list(key).into_iter().flatten().map(|name| name.to_ascii_lowercase()).collect();
        let proxy_names = list("requestheader-allowed-names");
        Self {
            client_ca: verifier(data.get("client-ca-file")),
            // A list that cannot be read must not turn into the empty one, which admits everybody.
            proxy_ca: verifier(data.get("requestheader-client-ca-file")).filter(|_| proxy_names.is_some()),
            proxy_names: proxy_names.unwrap_or_default(),
            username_headers: headers("requestheader-username-headers"),
            uid_headers: headers("requestheader-uid-headers"),
            group_headers: headers("requestheader-group-headers"),
            extra_prefixes: headers("requestheader-extra-headers-prefix"),
        }
    }

    pub(super) fn has_front_proxy_ca(&self) -> bool {
        self.proxy_ca.is_some()
    }

    pub(super) fn verify(&self, chain: &[CertificateDer<'_>]) -> VerifiedPeer {
        let Some((leaf, intermediates)) = chain.split_first() else { return VerifiedPeer::default() };
        let signed_by = |ca: &Option<Arc<dyn ClientCertVerifier>>| {
            ca.as_ref().is_some_and(|ca| ca.verify_client_cert(leaf, intermediates, UnixTime::now()).is_ok())
        };
        let user = subject(leaf);
        let allowed =
            self.proxy_names.is_empty() || user.as_ref().is_some_and(|user| self.proxy_names.contains(&user.name));
        VerifiedPeer {
            front_proxy: allowed && signed_by(&self.proxy_ca),
            user: user.filter(|_| signed_by(&self.client_ca)).map(Arc::new),
        }
    }

    /// The user whom the front proxy names. Only for requests that are known to come from it.
    pub(super) fn proxied_user(&self, headers: &HeaderMap) -> Option<User> {
        let values = |names: &[String]| names.iter().flat_map(|name| header_values(headers, name)).collect::<Vec<_>>();
        let user = User {
            name: values(&self.username_headers).into_iter().next()?,
            uid: values(&self.uid_headers).into_iter().next(),
            groups: values(&self.group_headers),
            extra: extra_attributes(headers, &self.extra_prefixes),
        };
        Some(user.with_authenticated_group())
    }
}

fn verifier(bundle: Option<&String>) -> Option<Arc<dyn ClientCertVerifier>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle?.as_bytes()).flatten());
    WebPkiClientVerifier::builder_with_provider(roots.into(), rustls::crypto::aws_lc_rs::default_provider().into())
        .build()
        .ok()
}

fn subject(certificate: &CertificateDer<'_>) -> Option<User> {
    let (_, parsed) = X509Certificate::from_der(certificate).ok()?;
    let subject = parsed.subject();
    let text = |attribute: &AttributeTypeAndValue| attribute.as_str().ok().map(str::to_owned);
    let credential = format!("X509SHA256={}", hex::encode(Sha256::digest(certificate)));
    let user = User {
        name: subject.iter_common_name().last().and_then(text).filter(|name| !name.is_empty())?,
        uid: subject.iter_by_oid(&Oid::from(UID_ATTRIBUTE).ok()?).find_map(text),
        groups: subject.iter_organization().filter_map(text).collect(),
        extra: [("authentication.kubernetes.io/credential-id".into(), vec![credential])].into(),
    };
    Some(user.with_authenticated_group())
}
