use std::sync::Arc;

use http::{HeaderMap, header::AUTHORIZATION};
use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec},
    core::v1::ConfigMap,
};
use kube::{
    Api, Client,
    api::PostParams,
    runtime::{
        reflector::{ObjectRef, Store},
        watcher,
    },
};
use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use tokio::time::Instant;

use super::{
    cache::{ReviewCache, TTL},
    config::{ClientAuthConfig, VerifiedPeer},
    retry::with_retries,
    user::{ANONYMOUS, User},
};
use crate::{error::ApiError, reflector::start_reflector};

const NAMESPACE: &str = "kube-system";
const CONFIG_MAP: &str = "extension-apiserver-authentication";

/// Finds out who sent a request: the front proxy's word, a client certificate, or a bearer token.
pub struct Authenticator {
    config_maps: Store<ConfigMap>,
    config_map_key: ObjectRef<ConfigMap>,
    /// The last version of the ConfigMap, and what it says.
    config: Mutex<(Option<Arc<ConfigMap>>, Arc<ClientAuthConfig>)>,
    reviews: Api<TokenReview>,
    tokens: ReviewCache<Option<Arc<User>>>,
}

/// The certificate chain of one connection. It is verified per request, so rotation reaches open connections.
pub(crate) struct Peer {
    chain: Vec<CertificateDer<'static>>,
    verified: Mutex<Option<(Arc<ClientAuthConfig>, Instant, VerifiedPeer)>>,
}

impl Peer {
    pub(crate) fn new(chain: Vec<CertificateDer<'static>>) -> Self {
        Self { chain, verified: Mutex::default() }
    }

    fn verify(&self, config: &Arc<ClientAuthConfig>) -> VerifiedPeer {
        match &mut *self.verified.lock() {
            Some((under, at, verified)) if Arc::ptr_eq(under, config) && at.elapsed() < TTL => verified.clone(),
            stale => stale.insert((config.clone(), Instant::now(), config.verify(&self.chain))).2.clone(),
        }
    }
}

impl Authenticator {
    /// Waits until the hub has said whom it trusts, and follows that from then on.
    pub async fn new(hub: Client) -> Self {
        let only_ours = watcher::Config::default().fields(&format!("metadata.name={CONFIG_MAP}"));
        let authenticator = Self {
            config_maps: start_reflector(Api::namespaced(hub.clone(), NAMESPACE), only_ours).await,
            config_map_key: ObjectRef::new(CONFIG_MAP).within(NAMESPACE),
            config: Mutex::default(),
            reviews: Api::all(hub),
            tokens: ReviewCache::new(TTL),
        };
        if !authenticator.config().has_front_proxy_ca() {
            tracing::warn!(
                "{NAMESPACE}/{CONFIG_MAP} names no front-proxy CA, so requests through the hub will be refused"
            );
        }
        authenticator
    }

    fn config(&self) -> Arc<ClientAuthConfig> {
        let mut current = self.config.lock();
        if let Some(config_map) = self.config_maps.get(&self.config_map_key)
            && !current.0.as_ref().is_some_and(|known| Arc::ptr_eq(known, &config_map))
        {
            let config = config_map.data.as_ref().map(ClientAuthConfig::new).unwrap_or_default();
            *current = (Some(config_map), config.into());
        }
        current.1.clone()
    }

    /// A request without credentials is anonymous. One whose credentials all fail gets 401.
    pub(crate) async fn authenticate(&self, peer: &Peer, headers: &HeaderMap) -> Result<Arc<User>, ApiError> {
        let config = self.config();
        let verified = peer.verify(&config);
        let proxied = verified.front_proxy.then(|| config.proxied_user(headers)).flatten();
        if let Some(user) = proxied.map(Arc::new).or(verified.user) {
            return Ok(user);
        }
        match bearer_token(headers) {
            Some(token) => {
                self.tokens.get(token, || Box::pin(self.review(token))).await?.ok_or_else(ApiError::unauthorized)
            }
            None if peer.chain.is_empty() => Ok(User::named(ANONYMOUS).into()),
            None => Err(ApiError::unauthorized()),
        }
    }

    async fn review(&self, token: &str) -> Result<Option<Arc<User>>, ApiError> {
        let request =
            TokenReview { spec: TokenReviewSpec { token: Some(token.into()), audiences: None }, ..Default::default() };
        let params = PostParams::default();
        let response = with_retries(|| self.reviews.create(&params, &request)).await.map_err(|error| {
            tracing::warn!(?error, "cannot review a token");
            ApiError::unauthorized()
        })?;
        let info = response.status.filter(|status| status.authenticated == Some(true)).and_then(|status| status.user);
        Ok(info.and_then(|info| {
            let (groups, extra) = (info.groups.unwrap_or_default(), info.extra.unwrap_or_default());
            Some(User { name: info.username?, uid: info.uid, groups, extra }.with_authenticated_group().into())
        }))
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let mut words = headers.get(AUTHORIZATION)?.to_str().ok()?.split_whitespace();
    words.next().filter(|scheme| scheme.eq_ignore_ascii_case("bearer")).and(words.next())
}
