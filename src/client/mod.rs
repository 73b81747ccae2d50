//! The commands that talk to a hub, as kubectl does and with the user's own rights.

pub(crate) mod approve;
pub(crate) mod control;
pub(crate) mod history;
pub(crate) mod join;
pub(crate) mod plan;
pub(crate) mod rollback;
pub(crate) mod status;
mod subject;
mod terminal;
pub(crate) mod versions;
pub(crate) mod wait;

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use http::{Method, Request, header};
use http_body_util::BodyExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use outfitter_api::{API_VERSION, ManagedService, Object, SERVICE_LABEL, Spec, names};
use outfitter_plan::history::History;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

pub(crate) use self::terminal::{print_error, sanitize};

const MERGE_PATCH: &str = "application/merge-patch+json";

#[derive(Clone, Copy, clap::ValueEnum)]
enum Json {
    Json,
}

#[derive(clap::Args)]
pub(crate) struct ConnectionFlags {
    /// The kubeconfig. By default $KUBECONFIG, then ~/.kube/config, then the pod's ServiceAccount.
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use.
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

#[derive(clap::Args)]
struct HubFlags {
    #[command(flatten)]
    connection: ConnectionFlags,
    /// The namespace. By default the context's.
    #[arg(short, long, value_name = "NAME", value_parser = dns_label)]
    namespace: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct ServiceFlags {
    /// A ManagedService. By default all of the namespace.
    #[arg(value_name = "SERVICE", value_parser = service_name)]
    service: Option<String>,
    /// Look in every namespace.
    #[arg(short = 'A', long, conflicts_with = "service")]
    all_namespaces: bool,
    #[command(flatten)]
    hub: HubFlags,
}

pub(crate) fn dns_label(name: &str) -> Result<String, &'static str> {
    names::dns_label(name).map(|()| name.into())
}

fn service_name(name: &str) -> Result<String, &'static str> {
    let kinds = ["msvc/", "managedservice/", "managedservices/", "managedservice.outfitter.dev/"];
    dns_label(kinds.iter().find_map(|kind| name.strip_prefix(kind)).unwrap_or(name))
}

/// The hub's answer to a request that it refused.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct StatusError {
    code: u16,
    message: String,
}

/// The hub's status code, if the error is its refusal.
pub(crate) fn code_of(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<StatusError>().map(|status| status.code)
}

/// A client of the hub, or for `join` of another cluster.
pub(crate) struct Hub {
    client: kube::Client,
    /// What errors call it.
    title: &'static str,
    namespace: String,
}

impl HubFlags {
    async fn connect(&self) -> Result<Hub> {
        let hub = self.connection.connect().await?;
        Ok(Hub { namespace: self.namespace.clone().unwrap_or(hub.namespace), ..hub })
    }
}

impl ConnectionFlags {
    pub(crate) async fn connect(&self) -> Result<Hub> {
        self.connect_to("the hub").await
    }

    async fn connect_to(&self, title: &'static str) -> Result<Hub> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => {
                let context = || format!("cannot use the kubeconfig {}", path.display());
                kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path).with_context(context)?, &options)
                    .await
                    .with_context(context)?
            }
            (None, Some(_)) => kube::Config::from_kubeconfig(&options).await.context("cannot use the kubeconfig")?,
            (None, None) => kube::Config::infer().await.context("there is no usable kubeconfig")?,
        };
        let namespace = config.default_namespace.clone();
        Ok(Hub {
            client: config.try_into().with_context(|| format!("cannot make a client for {title}"))?,
            title,
            namespace,
        })
    }
}

fn path<S: Spec>(namespace: Option<&str>) -> String {
    format!(
        "/apis/{API_VERSION}{}/{}",
        namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default(),
        S::PLURAL
    )
}

pub(crate) fn query(pairs: &[(&str, &str)]) -> String {
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

impl Hub {
    pub(crate) async fn send(&self, method: Method, path: &str, body: Option<(&str, &Value)>) -> Result<Vec<u8>> {
        let request = Request::builder().method(method).uri(path).header(header::USER_AGENT, "outfitter");
        let request = match body {
            Some((content_type, body)) => {
                request.header(header::CONTENT_TYPE, content_type).body(body.to_string().into_bytes())?
            }
            None => request.body(Vec::new())?,
        };
        let (title, response) = (self.title, self.client.send(request.map(Into::into)).await);
        let (head, body) = response.with_context(|| format!("cannot reach {title}"))?.into_parts();
        let body = body.collect().await.with_context(|| format!("{title}'s answer broke off"))?.to_bytes();
        if head.status.is_success() {
            return Ok(body.into());
        }
        let message = match (
            serde_json::from_slice::<Value>(&body).unwrap_or_default()["message"].as_str(),
            head.status.as_u16(),
        ) {
            (Some(message), _) => message.into(),
            (None, 404) if path.contains(API_VERSION) => {
                format!("the hub does not serve {API_VERSION}; is Outfitter installed there?")
            }
            (None, _) => format!("{}: {}", head.status, outfitter_api::shorten(&String::from_utf8_lossy(&body), 300)),
        };
        bail!(StatusError { code: head.status.as_u16(), message })
    }

    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<T> {
        let answer = self.send(method, path, body).await?;
        serde_json::from_slice(&answer).with_context(|| format!("{}'s answer cannot be read", self.title))
    }

    async fn merge(&self, path: &str, patch: &Value) -> Result<()> {
        self.send(Method::PATCH, path, Some((MERGE_PATCH, patch))).await.map(drop)
    }

    /// In the service's namespace.
    fn beside(&self, service: &ManagedService) -> Self {
        Self { client: self.client.clone(), namespace: service.metadata.namespace.clone(), ..*self }
    }

    async fn history<'a>(&self, service: &'a ManagedService) -> Result<History<'a>> {
        Ok(History::new(service, self.list(false, &format!("{SERVICE_LABEL}={}", service.metadata.name)).await?))
    }

    async fn list<S: Spec>(&self, all_namespaces: bool, selector: &str) -> Result<Vec<Object<S>>> {
        #[derive(Deserialize)]
        struct List<T> {
            items: Vec<T>,
        }
        let path = format!(
            "{}?{}",
            path::<S>((!all_namespaces).then_some(&self.namespace)),
            query(&[("labelSelector", selector)])
        );
        Ok(self.call::<List<_>>(Method::GET, &path, None).await?.items)
    }

    /// A user may have rights to services alone.
    async fn list_if_allowed<S: Spec>(&self, all_namespaces: bool) -> Result<Vec<Object<S>>> {
        match self.list(all_namespaces, "").await {
            Err(error) if code_of(&error) == Some(403) => {
                eprintln!("warning: you may not list {}, so they are left out", S::PLURAL);
                Ok(Vec::new())
            }
            outcome => outcome,
        }
    }

    async fn get<S: Spec>(&self, name: &str) -> Result<Object<S>> {
        self.call(Method::GET, &format!("{}/{name}", path::<S>(Some(&self.namespace))), None).await
    }

    async fn services(&self, flags: &ServiceFlags) -> Result<Vec<ManagedService>> {
        match &flags.service {
            Some(name) => Ok(vec![self.get(name).await?]),
            None => self.list(flags.all_namespaces, "").await,
        }
    }
}

fn title(service: &ManagedService) -> String {
    format!("{}/{}", service.metadata.namespace, service.metadata.name)
}

/// A file, or for `-` the standard input.
pub(crate) fn read_input(file: &Path) -> std::io::Result<Vec<u8>> {
    if file.as_os_str() != "-" {
        return std::fs::read(file);
    }
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes).map(|_| bytes)
}
