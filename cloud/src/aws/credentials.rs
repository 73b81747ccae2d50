//! Credentials, renewed early enough that a token signed with them lasts its full time.

use std::{
    fmt,
    time::{Duration, SystemTime},
};

use aws_config::{SdkConfig, default_provider::credentials::DefaultCredentialsChain, provider_config::ProviderConfig};
use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, SharedCredentialsProvider, error::CredentialsError, future},
};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use crate::{Error, Result, http::REQUEST_TIMEOUT};

/// More than a token's 15 minutes.
const EXPIRY_MARGIN: Duration = Duration::from_secs(20 * 60);
/// For a source that has nothing longer-lived to give.
const MIN_REFRESH_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq, Eq)]
pub struct Keys {
    pub id: String,
    pub secret: String,
    pub session_token: Option<String>,
}

pub(super) struct CredentialsCache {
    config: SdkConfig,
    keys: Option<Keys>,
    pub(super) assumed_role: Option<String>,
    cached: Mutex<Option<(Credentials, Instant)>>,
}

impl fmt::Debug for CredentialsCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CredentialsCache").finish_non_exhaustive()
    }
}

impl CredentialsCache {
    pub(super) fn new(config: SdkConfig, keys: Option<Keys>, assumed_role: Option<String>) -> Self {
        Self { config, keys, assumed_role, cached: Mutex::default() }
    }

    pub(super) async fn current(&self) -> Result<Credentials> {
        let mut cached = self.cached.lock().await;
        let lasts =
            |credentials: &Credentials, span| credentials.expiry().is_none_or(|end| end > SystemTime::now() + span);
        match cached.as_ref().filter(|(credentials, _)| lasts(credentials, Duration::ZERO)).cloned() {
            Some((credentials, fetched))
                if lasts(&credentials, EXPIRY_MARGIN) || fetched.elapsed() < MIN_REFRESH_INTERVAL =>
            {
                Ok(credentials)
            }
            last => {
                let credentials =
                    Box::pin(self.fetch()).await.or_else(|error| last.map(|(last, _)| last).ok_or(error))?;
                Ok(cached.insert((credentials, Instant::now())).0.clone())
            }
        }
    }

    async fn fetch(&self) -> Result<Credentials> {
        let own = match &self.keys {
            Some(keys) => Credentials::new(&keys.id, &keys.secret, keys.session_token.clone(), None, "Secret"),
            None => self.ambient().await?,
        };
        let Some(role) = &self.assumed_role else { return Ok(own) };
        let sts = aws_sdk_sts::Client::new(
            &self.config.to_builder().credentials_provider(SharedCredentialsProvider::new(own)).build(),
        );
        let response = sts
            .assume_role()
            .role_arn(role)
            .role_session_name("outfitter")
            .send()
            .await
            .map_err(Error::from_sdk("AssumeRole"))?;
        let given = response.credentials.ok_or_else(|| Error::malformed("AssumeRole", "credentials"))?;
        Ok(Credentials::new(
            given.access_key_id,
            given.secret_access_key,
            Some(given.session_token),
            given.expiration.try_into().ok(),
            "AssumeRole",
        ))
    }

    async fn ambient(&self) -> Result<Credentials> {
        const SUBJECT: &str = "the server's own AWS identity";
        let config = ProviderConfig::default().with_region(self.config.region().cloned());
        let config = self.config.http_client().into_iter().fold(config, ProviderConfig::with_http_client);
        let chain =
            DefaultCredentialsChain::builder().configure(config).region(self.config.region().cloned()).build().await;
        // Some of its providers have no deadline of their own.
        let credentials = timeout(REQUEST_TIMEOUT, chain.provide_credentials()).await;
        credentials.map_err(|late| Error::unavailable(SUBJECT, &late))?.map_err(|error| Error::denied(SUBJECT, &error))
    }
}

impl ProvideCredentials for CredentialsCache {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async { self.current().await.map_err(CredentialsError::provider_error) })
    }
}
