//! What a cluster says of its version and its kinds, and a stand-in for it that knows nothing else.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::Full;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use outfitter_plan::short_hash;
use serde_json::json;

use super::{Connection, relay::Relay, transport::JSON};
use crate::Fence;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const DOCUMENTS: [(&str, &str); 3] = [("/version", JSON), ("/api", AGGREGATED), ("/apis", AGGREGATED)];
const NOT_FOUND: &str =
    r#"{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404}"#;

/// The answers to `DOCUMENTS`.
#[derive(Clone)]
pub struct Capabilities(Vec<Bytes>);

/// It serves on loopback until it is dropped.
pub struct StandIn {
    pub kubeconfig: String,
    has_missed: Arc<AtomicBool>,
    _listener: Relay,
}

impl Connection {
    /// `None` if they cannot be had whole, as from a cluster before Kubernetes 1.30.
    pub async fn capabilities(&self) -> Option<Capabilities> {
        let mut documents = Vec::new();
        for (path, accept) in DOCUMENTS {
            let document = self.call(Method::GET, path, accept, None).await.ok()?;
            if accept == AGGREGATED && document["apiVersion"] != "apidiscovery.k8s.io/v2" {
                return None;
            }
            documents.push(document.to_string().into());
        }
        Some(Capabilities(documents))
    }
}

impl Capabilities {
    pub fn digest(&self) -> String {
        short_hash(self.0.concat(), 64)
    }

    pub fn stand_in(&self) -> io::Result<StandIn> {
        let (documents, has_missed) = (self.clone(), Arc::new(AtomicBool::new(false)));
        let missed = has_missed.clone();
        let (listener, port) = Relay::listen(Fence::default(), move |client| {
            let (documents, missed) = (documents.clone(), missed.clone());
            let answer = move |request: Request<Incoming>| {
                let found = DOCUMENTS.iter().zip(&documents.0).find(|((path, _), _)| *path == request.uri().path());
                missed.fetch_or(found.is_none(), Ordering::Relaxed);
                let (code, kind, body) = match found {
                    Some(((_, kind), body)) => (StatusCode::OK, *kind, body.clone()),
                    None => (StatusCode::NOT_FOUND, JSON, NOT_FOUND.into()),
                };
                std::future::ready(Response::builder().status(code).header(CONTENT_TYPE, kind).body(Full::new(body)))
            };
            http1::Builder::new().serve_connection(TokioIo::new(client), service_fn(answer))
        })?;
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "c",
            "clusters": [{"name": "c", "cluster": {"server": format!("http://127.0.0.1:{port}")}}],
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        });
        Ok(StandIn { kubeconfig: kubeconfig.to_string(), has_missed, _listener: listener })
    }
}

impl StandIn {
    /// Whether it has been asked for anything but the capabilities.
    pub fn has_missed(&self) -> bool {
        self.has_missed.load(Ordering::Relaxed)
    }
}
