use std::{sync::OnceLock, time::Duration};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use k8s_openapi::jiff::Timestamp;
use outfitter_api::{Cause, Reason, describe};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use x509_parser::pem::parse_x509_pem;

use super::dial::{Clients, Dialer, Purpose};
use crate::address;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// One set of credentials, and the client that uses them.
pub struct Session {
    pub(super) config: kube::Config,
    clients: Clients,
    pub(super) client: kube::Client,
    for_watches: OnceLock<kube::Client>,
    is_tunnelled: bool,
}

fn unusable(error: kube::Error) -> Cause {
    Cause::new(Reason::InvalidKubeconfig, format!("the credentials cannot be used: {}", describe(&error)))
}

impl Session {
    pub(crate) fn new(mut config: kube::Config, dialer: &Dialer) -> Result<Self, Cause> {
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        Self::with_clients(config.clone(), dialer(config).map_err(unusable)?, Purpose::Requests, false)
    }

    /// Only `clients` lead to the cluster. `server` is a name for it, which is never dialled.
    pub(crate) fn tunnelled(server: http::Uri, clients: Clients) -> Result<Self, Cause> {
        Self::with_clients(kube::Config::new(server), clients, Purpose::Requests, true)
    }

    /// The same credentials, on a connection that is yet to be opened.
    pub(crate) fn reopened(&self) -> Result<Self, Cause> {
        Self::with_clients(self.config.clone(), self.clients.clone(), Purpose::Proof, self.is_tunnelled)
    }

    fn with_clients(
        config: kube::Config,
        clients: Clients,
        purpose: Purpose,
        is_tunnelled: bool,
    ) -> Result<Self, Cause> {
        let client = clients(purpose).map_err(unusable)?;
        Ok(Self { config, clients, client, for_watches: OnceLock::new(), is_tunnelled })
    }

    /// Whether it has no address and no credentials that another program could use.
    pub fn is_tunnelled(&self) -> bool {
        self.is_tunnelled
    }

    pub(super) fn client_for_watches(&self) -> kube::Result<kube::Client> {
        let client = self.for_watches.get().cloned().map_or_else(|| (self.clients)(Purpose::Watches), Ok)?;
        Ok(self.for_watches.get_or_init(|| client).clone())
    }

    pub(crate) fn token(&self) -> Option<&str> {
        self.config.auth_info.token.as_ref().map(ExposeSecret::expose_secret)
    }

    /// What its token says of itself, if that is a JWT.
    pub(crate) fn claims(&self) -> Option<Value> {
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(self.token()?.split('.').nth(1)?).ok()?).ok()
    }

    /// The earlier of the times that its token and its client certificate state.
    pub fn expiry(&self) -> Option<Timestamp> {
        let auth = &self.config.auth_info;
        let of_token = || self.claims()?["exp"].as_i64();
        let of_certificate = || {
            let chain = BASE64_STANDARD.decode(auth.client_certificate_data.as_ref()?).ok()?;
            Some(parse_x509_pem(&chain).ok()?.1.parse_x509().ok()?.validity().not_after.timestamp())
        };
        Timestamp::from_second(of_token().into_iter().chain(of_certificate()).min()?).ok()
    }

    pub fn server(&self) -> String {
        self.config.cluster_url.to_string().trim_end_matches('/').into()
    }

    /// Fails if the name of the server, or of its proxy, leads nowhere, or to an address that is refused.
    pub async fn check_address(&self) -> Result<(), String> {
        if self.is_tunnelled {
            return Ok(());
        }
        let first_hop = self.config.proxy_url.as_ref().unwrap_or(&self.config.cluster_url);
        address::resolve(first_hop.host().unwrap_or_default()).await.map(drop)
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
