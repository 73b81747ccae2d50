//! One identity in one of Azure's clouds.

mod aks;

use std::{sync::Arc, time::Duration};

use azure_core::{
    cloud::{CloudConfiguration, CustomConfiguration},
    credentials::TokenCredential,
    http::{ClientOptions, RetryOptions, Transport},
    time::OffsetDateTime,
};
use azure_identity::{
    ClientSecretCredential, ClientSecretCredentialOptions, WorkloadIdentityCredential,
    WorkloadIdentityCredentialOptions,
};
use outfitter_api::AzureCloud;
use url::Url;

pub use self::aks::AksCluster;
use crate::{
    Error, RegistryLogin, Result, Token,
    http::{self, Bearer},
};

/// ACR's refresh tokens last for three hours, and go with this name.
const ACR_LIFETIME: Duration = Duration::from_hours(3);
const ACR_USERNAME: &str = "00000000-0000-0000-0000-000000000000";

/// It holds a credential, so it has no `Debug`.
pub enum AzureLogin {
    Secret {
        tenant: String,
        client: String,
        secret: String,
    },
    /// The identity that Microsoft Entra Workload ID gives this pod.
    Workload,
}

pub struct Azure {
    login: AzureLogin,
    http: reqwest::Client,
    authority: String,
    /// Resource Manager: where it is, and what its tokens are for.
    base: Url,
    audience: &'static str,
    bearer: Bearer,
}

impl Azure {
    /// `endpoint` takes the place of both the login service and Resource Manager. It calls nothing yet.
    pub fn new(endpoint: Option<&str>, cloud: AzureCloud, login: AzureLogin) -> Result<Self> {
        let (authority, audience) = match cloud {
            AzureCloud::Public => ("https://login.microsoftonline.com", "https://management.azure.com"),
            AzureCloud::UsGovernment => ("https://login.microsoftonline.us", "https://management.usgovcloudapi.net"),
            AzureCloud::China => ("https://login.chinacloudapi.cn", "https://management.chinacloudapi.cn"),
        };
        let (authority, base) = (endpoint.unwrap_or(authority).into(), http::parse_url(endpoint.unwrap_or(audience))?);
        Ok(Self { login, http: http::client()?, authority, base, audience, bearer: Bearer::default() })
    }

    /// A new one each time, since a credential would give a token again that has been refused.
    async fn token(&self, audience: &str) -> Result<Token> {
        let mut cloud = CustomConfiguration::default();
        cloud.authority_host.clone_from(&self.authority);
        let client_options = ClientOptions {
            cloud: Some(Arc::new(CloudConfiguration::Custom(cloud))),
            transport: Some(Transport::new(Arc::new(self.http.clone()))),
            retry: RetryOptions::none(),
            ..ClientOptions::default()
        };
        let denied = |error| Error::denied("signing in to Azure", &error);
        let credential: Arc<dyn TokenCredential> = match &self.login {
            AzureLogin::Secret { tenant, client, secret } => {
                let options = Some(ClientSecretCredentialOptions { client_options });
                ClientSecretCredential::new(tenant, client.clone(), secret.clone().into(), options).map_err(denied)?
            }
            AzureLogin::Workload => {
                let mut options = WorkloadIdentityCredentialOptions::default();
                options.credential_options.client_options = client_options;
                WorkloadIdentityCredential::new(Some(options)).map_err(denied)?
            }
        };
        let issued = credential.get_token(&[&format!("{audience}/.default")], None).await.map_err(denied)?;
        let lifetime = (issued.expires_on - OffsetDateTime::now_utc()).try_into().unwrap_or_default();
        Ok(Token { text: issued.token.secret().into(), lifetime })
    }

    /// `host` must be one of ACR's.
    pub async fn registry_login(&self, host: &str) -> Result<RegistryLogin> {
        const OPERATION: &str = "logging in to ACR";
        let (own, url) =
            (self.token("https://containerregistry.azure.net").await?, format!("https://{host}/oauth2/exchange"));
        let fields = [("grant_type", "access_token"), ("service", host), ("access_token", &own.text)];
        let answer = http::send(OPERATION, || http::with_form(self.http.post(&url), &fields)).await?;
        let text = answer["refresh_token"].as_str().ok_or_else(|| Error::malformed(OPERATION, "token"))?.into();
        Ok(RegistryLogin {
            username: ACR_USERNAME.into(),
            token: Token { text, lifetime: own.lifetime.min(ACR_LIFETIME) },
        })
    }
}
