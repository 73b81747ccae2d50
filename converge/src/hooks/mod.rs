//! Cluster API's lifecycle hooks, over its Runtime SDK.
//!
//! A call is unauthenticated, so it changes nothing. The loop acts on the Cluster object, and a call is told from the
//! stored statuses whether to wait. That also makes repeats and restarts harmless.

mod answer;

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::{Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    body::{Bytes, Incoming},
    service::service_fn,
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use outfitter_api::Hook;
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet, time::timeout};
use tokio_rustls::TlsAcceptor;

pub(crate) use self::answer::Hooks;

const API_VERSION: &str = "hooks.runtime.cluster.x-k8s.io/v1alpha1";
const RETRY_SECONDS: u32 = 5;
const BODY_LIMIT: usize = 3 << 20;
/// Anyone who reaches the port can connect, so connections are few and short.
const CONNECTION_LIMIT: usize = 64;
const CONNECTION_LIFETIME: Duration = Duration::from_secs(10);

pub struct HookServer {
    pub listener: TcpListener,
    pub tls: rustls::ServerConfig,
}

impl HookServer {
    pub(crate) async fn serve(mut self, hooks: Arc<Hooks>) {
        self.tls.alpn_protocols = vec![b"http/1.1".into()];
        let (acceptor, mut connections) = (TlsAcceptor::from(Arc::new(self.tls)), JoinSet::new());
        loop {
            while connections.try_join_next().is_some()
                || (connections.len() >= CONNECTION_LIMIT && connections.join_next().await.is_some())
            {}
            let Ok((stream, _)) = self.listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (acceptor, hooks) = (acceptor.clone(), hooks.clone());
            connections.spawn(timeout(CONNECTION_LIFETIME, async move {
                let stream = TokioIo::new(acceptor.accept(stream).await.ok()?);
                let service = service_fn(move |request| respond(hooks.clone(), request));
                let mut builder = auto::Builder::new(TokioExecutor::new()).http1_only();
                builder.http1().keep_alive(false);
                builder.serve_connection(stream, service).await.ok()
            }));
        }
    }
}

fn path_of(hook: Hook) -> String {
    format!("/{API_VERSION}/{}/{}", format!("{hook:?}").to_lowercase(), handler_name(hook))
}

/// Such as `before-cluster-upgrade`: each must be a DNS label of its own.
fn handler_name(hook: Hook) -> String {
    let name = format!("{hook:?}");
    let words = name.char_indices().flat_map(|(index, next)| {
        (index > 0 && next.is_uppercase()).then_some('-').into_iter().chain(next.to_lowercase())
    });
    words.collect()
}

async fn respond(hooks: Arc<Hooks>, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
    let path = if request.method() == Method::POST { request.uri().path() } else { "" };
    let (code, body) = match Hook::ALL.into_iter().find(|hook| path_of(*hook) == path) {
        Some(hook) => (StatusCode::OK, call(&hooks, hook, request.into_body()).await),
        None if path == format!("/{API_VERSION}/discovery") => (StatusCode::OK, discovery()),
        None => (StatusCode::NOT_FOUND, json!({"status": "Failure", "message": "there is no such hook"})),
    };
    let mut response = Response::new(Full::from(body.to_string()));
    *response.status_mut() = code;
    response.headers_mut().insert(CONTENT_TYPE, http::HeaderValue::from_static("application/json"));
    Ok(response)
}

fn discovery() -> Value {
    let handler = |hook: Hook| json!({"name": handler_name(hook), "requestHook": {"apiVersion": API_VERSION, "hook": hook}, "timeoutSeconds": 10, "failurePolicy": "Fail"});
    json!({"apiVersion": API_VERSION, "kind": "DiscoveryResponse", "status": "Success", "handlers": Hook::ALL.map(handler)})
}

/// The verdict is in the body, even for a request that cannot be read.
async fn call(hooks: &Hooks, hook: Hook, body: Incoming) -> Value {
    let body = Limited::new(body, BODY_LIMIT).collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let mut response = json!({"apiVersion": API_VERSION, "kind": format!("{hook:?}Response"), "status": "Success"});
    let hold = hooks.hold(hook, &serde_json::from_slice(&body).unwrap_or_default()).await;
    if hook != Hook::AfterControlPlaneInitialized {
        response["retryAfterSeconds"] = if matches!(hold, Ok(Some(_))) { RETRY_SECONDS } else { 0 }.into();
    }
    match hold {
        Ok(None) => {}
        Ok(Some(message)) => response["message"] = message.into(),
        Err(message) => (response["status"], response["message"]) = ("Failure".into(), message.into()),
    }
    response
}
