use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use outfitter_api::{Cause, Reason, describe};
use serde_json::{Value, json};

use crate::address;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Makes a client, which shares no connection with any other.
pub type Dialer = Arc<dyn Fn(kube::Config) -> kube::Result<kube::Client> + Send + Sync>;

/// One set of credentials, and the client that uses them.
pub struct Session {
    config: kube::Config,
    dialer: Dialer,
    pub(super) client: kube::Client,
}

impl Session {
    pub(crate) fn new(mut config: kube::Config, dialer: &Dialer) -> Result<Self, Cause> {
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        config.default_retry = false;
        let client = dialer(config.clone());
        let unusable = |error| {
            Cause::new(Reason::InvalidKubeconfig, format!("the credentials cannot be used: {}", describe(&error)))
        };
        Ok(Self { config, dialer: dialer.clone(), client: client.map_err(unusable)? })
    }

    /// The same credentials, on a connection that is yet to be opened.
    pub(crate) fn reopened(&self) -> Result<Self, Cause> {
        Self::new(self.config.clone(), &self.dialer)
    }

    pub fn server(&self) -> String {
        self.config.cluster_url.to_string().trim_end_matches('/').into()
    }

    /// Fails if the server's name leads nowhere, or to an address that is refused.
    pub async fn check_address(&self) -> Result<(), String> {
        address::resolve(self.config.cluster_url.host().unwrap_or_default()).await.map(drop)
    }

    /// A kubeconfig with these credentials, for another program.
    pub fn kubeconfig(&self) -> Value {
        let config = &self.config;
        let mut cluster = json!({"server": self.server(), "tls-server-name": config.tls_server_name, "proxy-url": config.proxy_url.as_ref().map(ToString::to_string)});
        match (&config.root_cert, &config.root_cert_file) {
            _ if config.accept_invalid_certs => cluster["insecure-skip-tls-verify"] = true.into(),
            (Some(certificates), _) => {
                let pem = |der| {
                    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(der))
                };
                cluster["certificate-authority-data"] =
                    BASE64_STANDARD.encode(certificates.iter().map(pem).collect::<String>()).into();
            }
            (None, file) => cluster["certificate-authority"] = json!(file),
        }
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "target",
            "contexts": [{"name": "target", "context": {"cluster": "target", "user": "target"}}],
            "clusters": [{"name": "target", "cluster": cluster}],
            "users": [{"name": "target", "user": config.auth_info}],
        })
    }

    /// The same, and the token that it expects to find in `token_file`, where it can be renewed while a program runs.
    pub fn kubeconfig_with_token_file(&self, token_file: &str) -> (Value, String) {
        let mut file = self.kubeconfig();
        let user = &mut file["users"][0]["user"];
        let token = user
            .as_object_mut()
            .and_then(|user| user.remove("token"))
            .and_then(|token| Some(token.as_str()?.to_owned()));
        if token.is_some() {
            user["tokenFile"] = token_file.into();
        }
        (file, token.unwrap_or_default())
    }
}
