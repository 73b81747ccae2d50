//! What the agent does with the hub's requests.

use std::{collections::BTreeSet, sync::Arc};

use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use kube::client::Body;
use outfitter_api::describe;
use tokio::sync::watch;

use crate::{
    connection::{Session, for_forwarding},
    tunnel::{FAILURE_HEADER, PROOF_HEADER, REPLICAS_PATH},
};

pub(super) struct Forwarder {
    pub(super) hub: Session,
    pub(super) cluster: Session,
    /// As the hub has last said.
    pub(super) replicas: watch::Sender<BTreeSet<String>>,
}

impl Forwarder {
    pub(super) async fn answer(self: Arc<Self>, request: Request<Incoming>) -> http::Result<Response<Body>> {
        self.forward(request).await.or_else(|why| {
            let why = why.replace(char::is_control, " ");
            Response::builder().status(StatusCode::BAD_GATEWAY).header(FAILURE_HEADER, why).body(Body::empty())
        })
    }

    /// An error completes "the agent ...".
    async fn forward(&self, request: Request<Incoming>) -> Result<Response<Body>, String> {
        let is_proof = request.headers().contains_key(PROOF_HEADER);
        let request = for_forwarding(request).await.map_err(|why| format!("cannot read the request: {why}"))?;
        if request.uri().path() == REPLICAS_PATH {
            let body = request.into_body().collect_bytes().await.unwrap_or_default();
            let all = serde_json::from_slice(&body).map_err(|why| format!("cannot read the replicas: {why}"))?;
            self.replicas.send_if_modified(|known| std::mem::replace(known, all) != *known);
            return Ok(Response::new(Body::empty()));
        }
        if !is_proof {
            return send(&self.cluster, request, "its API server").await;
        }
        let [hub, cluster] =
            [&self.hub, &self.cluster].map(|session| session.reopened().map_err(|cause| cause.message));
        let (hub, cluster) = (hub?, cluster?);
        let mut version = Request::new(Body::empty());
        *version.uri_mut() = http::Uri::from_static("/version");
        let (_, response) =
            tokio::try_join!(send(&hub, version, "the hub"), send(&cluster, request, "its API server"))?;
        Ok(response)
    }
}

async fn send(session: &Session, request: Request<Body>, whom: &str) -> Result<Response<Body>, String> {
    session.forward(request).await.map_err(|error| format!("cannot reach {whom}: {}", describe(&error)))
}
