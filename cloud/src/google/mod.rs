//! One identity in Google Cloud.

mod gke;

use std::time::{Duration, SystemTime};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use google_cloud_auth::{
    credentials::{AccessTokenCredentials, Builder, service_account},
    signer::Signer,
};
use serde_json::{Value, json};
use url::Url;

pub use self::gke::GkeCluster;
use crate::{
    Error, RegistryLogin, Result, Token,
    http::{self, Bearer},
};

const UNIVERSE: &str = "googleapis.com";
const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
/// With the second, a cluster knows the account by its email and not by a number.
const SCOPES: [&str; 2] =
    ["https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"];
/// The library tells no expiry, and renews a token when it has four minutes left.
const LEAST_LIFETIME: Duration = Duration::from_secs(180);

pub struct GoogleIdentity {
    source: Source,
    /// The domain of its APIs. A sovereign cloud has another.
    universe: String,
}

enum Source {
    /// The library would use a JWT as the token, which only Google's APIs take. A cluster needs one that OAuth has issued.
    Key(Signer),
    Library(AccessTokenCredentials),
}

impl GoogleIdentity {
    /// From a service account's key. None of its URLs is used, and no error repeats any of it.
    pub fn of_key(file: &str) -> std::result::Result<Self, &'static str> {
        let unusable = "is not the key of a service account";
        let key =
            serde_json::from_str::<Value>(file).ok().filter(|key| key["type"] == "service_account").ok_or(unusable)?;
        let universe = key["universe_domain"].as_str().unwrap_or(UNIVERSE).to_owned();
        outfitter_api::names::dns_subdomain(&universe).map_err(|_| unusable)?;
        let builder = service_account::Builder::new(key)
            .with_access_specifier(service_account::AccessSpecifier::from_scopes(SCOPES));
        let source = match universe.as_str() {
            UNIVERSE => builder.build_signer().map(Source::Key),
            // The others have no OAuth service.
            _ => builder.build_access_token_credentials().map(Source::Library),
        };
        Ok(Self { source: source.map_err(|_| unusable)?, universe })
    }

    /// Application Default Credentials: GKE's workload identity, or what `GOOGLE_APPLICATION_CREDENTIALS` names. One that has
    /// been refused a token never asks again, so it is not to be kept.
    pub fn of_workload() -> Result<Self> {
        let credentials = Builder::default().with_scopes(SCOPES).build_access_token_credentials();
        let credentials = credentials.map_err(|error| Error::denied("the server's own Google identity", &error))?;
        let universe = std::env::var("GOOGLE_CLOUD_UNIVERSE_DOMAIN").unwrap_or(UNIVERSE.into());
        Ok(Self { source: Source::Library(credentials), universe })
    }
}

pub struct Google {
    source: Source,
    http: reqwest::Client,
    token_url: Url,
    /// Of GKE's API.
    base: Url,
    bearer: Bearer,
}

impl Google {
    /// `endpoint` takes the place of both the OAuth service and GKE. It calls nothing yet.
    pub fn new(endpoint: Option<&str>, GoogleIdentity { source, universe }: GoogleIdentity) -> Result<Self> {
        let base = http::parse_url(endpoint.unwrap_or(&format!("https://container.{universe}")))?;
        let token_url =
            if endpoint.is_some() { http::join_segments(&base, ["token"]) } else { http::parse_url(TOKEN_URL)? };
        Ok(Self { source, http: http::client()?, token_url, base, bearer: Bearer::default() })
    }

    /// Google's APIs, its registries and its clusters all take it.
    pub async fn token(&self) -> Result<Token> {
        const OPERATION: &str = "signing in to Google";
        let signer = match &self.source {
            Source::Key(signer) => signer,
            Source::Library(credentials) => {
                let issued = tokio::time::timeout(http::REQUEST_TIMEOUT, credentials.access_token()).await;
                let issued = issued.map_err(|error| Error::unavailable(OPERATION, &error))?;
                return Ok(Token {
                    text: issued.map_err(|error| Error::denied(OPERATION, &error))?.token,
                    lifetime: LEAST_LIFETIME,
                });
            }
        };
        let (now, denied) =
            (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(), |error| Error::denied(OPERATION, &error));
        let claims = json!({"iss": signer.client_email().await.map_err(denied)?, "scope": SCOPES.join(" "), "aud": TOKEN_URL, "iat": now, "exp": now + 600});
        let signed = [json!({"alg": "RS256", "typ": "JWT"}), claims]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let assertion =
            format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signer.sign(signed.clone()).await.map_err(denied)?));
        let fields = [("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"), ("assertion", &assertion)];
        let answer = http::send(OPERATION, || http::with_form(self.http.post(self.token_url.clone()), &fields)).await?;
        let text = answer["access_token"].as_str().ok_or_else(|| Error::malformed(OPERATION, "token"))?.into();
        Ok(Token { text, lifetime: Duration::from_secs(answer["expires_in"].as_u64().unwrap_or_default()) })
    }

    pub async fn registry_login(&self) -> Result<RegistryLogin> {
        Ok(RegistryLogin { username: "oauth2accesstoken".into(), token: self.token().await? })
    }
}
