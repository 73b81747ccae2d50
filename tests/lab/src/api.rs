//! A plain HTTP client for Kubernetes-style APIs, which adds nothing to a request and hides nothing of a reply.

use std::time::Duration;

use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, Method};
use reqwest::{Certificate, Client, redirect};
use serde_json::Value;

use crate::wait::runtime;
use crate::{Identity, Reply, Watch};

/// Longer than kube-apiserver's own limit, so that its answer is seen.
const TIMEOUT: Duration = Duration::from_secs(90);

#[derive(Clone)]
pub struct Api {
    base_url: String,
    token: Option<String>,
    transport: Transport,
    client: Client,
}

#[derive(Clone)]
struct Transport {
    ca_pem: String,
    identity: Option<Identity>,
    http1_only: bool,
}

impl Transport {
    fn client(&self) -> Client {
        let roots = Certificate::from_pem_bundle(self.ca_pem.as_bytes()).unwrap();
        let mut builder =
            Client::builder().tls_certs_only(roots).no_proxy().no_gzip().redirect(redirect::Policy::none());
        if let Some(Identity { certificate_pem, key_pem }) = &self.identity {
            let pem = format!("{certificate_pem}{key_pem}");
            builder = builder.identity(reqwest::Identity::from_pem(pem.as_bytes()).unwrap());
        }
        if self.http1_only {
            builder = builder.http1_only();
        }
        builder.build().unwrap()
    }
}

impl Api {
    /// A client without credentials that trusts only `ca_pem`, and speaks HTTP/2 if the server offers it.
    pub fn new(base_url: &str, ca_pem: &str) -> Self {
        let transport = Transport { ca_pem: ca_pem.to_owned(), identity: None, http1_only: false };
        Self { base_url: base_url.to_owned(), token: None, client: transport.client(), transport }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: Some(token.to_owned()), ..self.clone() }
    }

    pub fn with_identity(&self, identity: &Identity) -> Self {
        self.over(Transport { identity: Some(identity.clone()), ..self.transport.clone() })
    }

    pub fn http1(&self) -> Self {
        self.over(Transport { http1_only: true, ..self.transport.clone() })
    }

    fn over(&self, transport: Transport) -> Self {
        Self { client: transport.client(), transport, ..self.clone() }
    }

    pub fn request(&self, method: &str, path: &str) -> Request {
        let (method, url) = (method.parse().unwrap(), format!("{}{path}", self.base_url));
        Request { api: self.clone(), method, url, headers: HeaderMap::new(), body: None }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.request("GET", path).send()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.request("POST", path).json(body).send()
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: &Value) -> Reply {
        self.request("PUT", path).json(body).send()
    }

    /// Sends a JSON merge patch.
    #[track_caller]
    pub fn merge(&self, path: &str, patch: &Value) -> Reply {
        self.request("PATCH", path).body("application/merge-patch+json", patch.to_string()).send()
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Reply {
        self.request("DELETE", path).send()
    }

    /// Whether a GET succeeds, in the form that `eventually` takes.
    pub(crate) fn probe(&self, path: &str) -> Result<(), String> {
        self.request("GET", path).try_send()?.success().map(drop)
    }
}

#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    api: Api,
    method: Method,
    url: String,
    headers: HeaderMap,
    body: Option<Vec<u8>>,
}

impl Request {
    /// Adds a header, beside any of the same name. An `Authorization` header replaces the client's token.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.append(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        self
    }

    pub fn body(mut self, content_type: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.headers.insert(CONTENT_TYPE, content_type.parse().unwrap());
        Self { body: Some(bytes.as_ref().to_vec()), ..self }
    }

    pub fn json(self, body: &Value) -> Self {
        self.body("application/json", body.to_string())
    }

    /// Panics if there is no whole reply, whatever its status code.
    #[track_caller]
    pub fn send(self) -> Reply {
        self.try_send().expect("no reply")
    }

    /// For a server that may be down.
    pub fn try_send(self) -> Result<Reply, String> {
        runtime().block_on(self.reply())
    }

    /// Returns as soon as the headers arrive.
    #[track_caller]
    pub fn watch(self) -> Watch {
        runtime().block_on(self.stream()).expect("no reply")
    }

    pub(crate) async fn reply(self) -> Result<Reply, String> {
        within_timeout(self.url.clone(), async { Reply::read(self.open().await?).await }).await
    }

    pub(crate) async fn stream(self) -> Result<Watch, String> {
        within_timeout(self.url.clone(), self.open()).await.map(Watch::new)
    }

    async fn open(self) -> reqwest::Result<reqwest::Response> {
        let token = self.api.token.filter(|_| !self.headers.contains_key(AUTHORIZATION));
        let mut request = self.api.client.request(self.method, self.url).headers(self.headers);
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        if let Some(body) = self.body {
            request = request.body(body);
        }
        request.send().await
    }
}

async fn within_timeout<T>(url: String, exchange: impl Future<Output = reqwest::Result<T>>) -> Result<T, String> {
    match tokio::time::timeout(TIMEOUT, exchange).await {
        Ok(result) => result.map_err(|error| format!("{:#}", anyhow::Error::from(error))),
        Err(_) => Err(format!("{url} did not answer within {TIMEOUT:?}")),
    }
}
