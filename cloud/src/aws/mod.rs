//! One identity in one region.

mod credentials;
mod ec2;
mod ecr;
mod iam;
mod query;
mod sigv4;
mod stack;
mod token;

use std::sync::{Arc, OnceLock};

use aws_config::{
    BehaviorVersion, Region, SdkConfig, identity::IdentityCache, retry::RetryConfig, timeout::TimeoutConfig,
};
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_sdk_eks::config::SharedHttpClient;
use aws_smithy_http_client::{
    Connector,
    proxy::ProxyConfig,
    tls::{Provider, rustls_provider::CryptoMode},
};
use aws_smithy_runtime_api::client::http::{SharedHttpConnector, http_client_fn};
use outfitter_api::AwsPartition;
use tokio::sync::OnceCell;

use self::credentials::CredentialsCache;
pub use self::{
    credentials::Keys,
    iam::{OidcProvider, Role},
    stack::{Stack, StackState},
};
use crate::{Error, Result};

/// What all accounts share.
pub struct Aws {
    endpoint: Option<String>,
    /// Made at the first use, since it loads the system's CAs.
    http: OnceLock<SharedHttpClient>,
}

pub struct Account {
    region: String,
    endpoint: Option<String>,
    credentials: Arc<CredentialsCache>,
    config: SdkConfig,
    pub(crate) eks: aws_sdk_eks::Client,
    identity: OnceCell<Identity>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Identity {
    pub account_id: String,
    /// Such as `aws` or `aws-cn`.
    pub partition: String,
    /// The IAM user or role, and not one of its sessions.
    pub principal_arn: String,
}

impl Aws {
    /// `endpoint` takes the place of that of every service.
    pub fn new(endpoint: Option<String>) -> Self {
        Self { endpoint, http: OnceLock::new() }
    }

    /// Without `keys`, it has the identity of this process. It calls nothing yet.
    pub fn account(&self, region: &str, keys: Option<Keys>, assumed_role: Option<String>) -> Account {
        let http = self.http.get_or_init(|| {
            let builder = Connector::builder().proxy_config(ProxyConfig::from_env());
            let connector = SharedHttpConnector::new(builder.tls_provider(Provider::Rustls(CryptoMode::AwsLc)).build());
            http_client_fn(move |_, _| connector.clone())
        });
        let mut builder = SdkConfig::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new(region.to_owned()))
            .http_client(http.clone())
            .identity_cache(IdentityCache::no_cache())
            .retry_config(RetryConfig::standard())
            .timeout_config(TimeoutConfig::builder().operation_attempt_timeout(crate::http::REQUEST_TIMEOUT).build());
        builder.set_endpoint_url(self.endpoint.clone());
        let anonymous = builder.build();
        let credentials = Arc::new(CredentialsCache::new(anonymous.clone(), keys, assumed_role));
        let config = anonymous
            .into_builder()
            .credentials_provider(SharedCredentialsProvider::from(
                credentials.clone() as Arc<dyn aws_credential_types::provider::ProvideCredentials>
            ))
            .build();
        Account {
            region: region.into(),
            endpoint: self.endpoint.clone(),
            credentials,
            eks: aws_sdk_eks::Client::new(&config),
            config,
            identity: OnceCell::new(),
        }
    }
}

impl Account {
    pub fn region(&self) -> &str {
        &self.region
    }

    pub fn partition(&self) -> AwsPartition {
        AwsPartition::of(&self.region)
    }

    /// Asked once. It is also what tells of credentials that cannot be had.
    pub async fn identity(&self) -> Result<&Identity> {
        self.credentials.current().await?;
        self.identity.get_or_try_init(|| Box::pin(self.get_caller_identity())).await
    }

    async fn get_caller_identity(&self) -> Result<Identity> {
        let response = aws_sdk_sts::Client::new(&self.config)
            .get_caller_identity()
            .send()
            .await
            .map_err(Error::from_sdk("GetCallerIdentity"))?;
        let arn = response.arn.unwrap_or_default();
        let [_, partition, _, _, account_id, resource] = arn.splitn(6, ':').collect::<Vec<_>>()[..] else {
            return Err(Error::malformed("GetCallerIdentity", "ARN"));
        };
        let session_of = resource.strip_prefix("assumed-role/").and_then(|rest| rest.split('/').next());
        let principal_arn = match (&self.credentials.assumed_role, session_of) {
            (Some(role), _) => role.clone(),
            (None, Some(role)) => format!("arn:{partition}:iam::{account_id}:role/{role}"),
            (None, None) => arn.clone(),
        };
        Ok(Identity { account_id: account_id.into(), partition: partition.into(), principal_arn })
    }
}

impl Identity {
    /// A session's ARN leaves out its role's path, and a name is unique without it.
    pub fn is(&self, principal_arn: &str) -> bool {
        let ends = |arn: &str| (arn.split('/').next().map(str::to_owned), arn.rsplit('/').next().map(str::to_owned));
        ends(&self.principal_arn) == ends(principal_arn)
    }
}
