//! What every request passes before its verb: identity, permission, limits, and the audit log.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use http::{HeaderName, HeaderValue, Request, StatusCode};
use hyper::body::Incoming;

use super::{
    Server,
    request::RequestInfo,
    response::{self, Response},
};
use crate::{
    auth::{Peer, User, impersonate},
    error::ApiError,
};

const AUDIT_ID: HeaderName = HeaderName::from_static("audit-id");

/// Less than a readiness probe's.
const STORE_TIMEOUT: Duration = Duration::from_secs(4);

/// Who sent a request, as far as that is known yet.
#[derive(Default)]
struct Identity {
    user: Option<Arc<User>>,
    impersonator: Option<Arc<User>>,
}

impl Server {
    pub(super) async fn handle(self: Arc<Self>, peer: Arc<Peer>, request: Request<Incoming>) -> Response {
        // The server listens only once its store is open and the hub's configuration is known.
        match request.uri().path() {
            "/readyz" if !self.is_store_up().await => {
                return response::full(StatusCode::SERVICE_UNAVAILABLE, "text/plain", "the store does not answer");
            }
            "/healthz" | "/livez" if self.registry.api.store.needs_restart() => {
                return response::full(StatusCode::INTERNAL_SERVER_ERROR, "text/plain", "the store needs a restart");
            }
            "/healthz" | "/livez" | "/readyz" => return response::full(StatusCode::OK, "text/plain", "ok"),
            _ => {}
        }
        let info = match RequestInfo::parse(request.method(), request.uri()) {
            Ok(info) => info,
            Err(error) => return response::failure(&error),
        };
        if !info.is_write() {
            return self.with_timeout(&peer, &info, request, &mut Identity::default()).await;
        }
        // A task of its own, so that a client that hangs up cannot part a write from its audit line.
        let write = tokio::spawn(async move { self.audited(&peer, &info, request).await });
        write.await.unwrap_or_else(|error| response::failure(&ApiError::internal(error)))
    }

    async fn is_store_up(&self) -> bool {
        let outcome = tokio::time::timeout(STORE_TIMEOUT, self.registry.api.store.snapshot()).await;
        let is_up = matches!(outcome, Ok(Ok(_)));
        self.metrics.store_up.set(is_up.into());
        is_up
    }

    async fn audited(&self, peer: &Peer, info: &RequestInfo, request: Request<Incoming>) -> Response {
        let sent = request.headers().get(AUDIT_ID).and_then(|id| id.to_str().ok()).filter(|id| id.len() <= 64);
        let audit_id = sent.map_or_else(|| uuid::Uuid::new_v4().to_string(), str::to_owned);
        let mut identity = Identity::default();
        let mut response = self.with_timeout(peer, info, request, &mut identity).await;

        let access = &info.access;
        let outcome = response.extensions().get::<super::verbs::AuditInfo>();
        tracing::info!(
            target: "audit",
            audit_id,
            user = identity.user.as_ref().map(|user| user.name.as_str()),
            impersonator = identity.impersonator.as_ref().map(|user| user.name.as_str()),
            verb = access.verb,
            resource = access.resource,
            subresource = Some(access.subresource.as_str()).filter(|name| !name.is_empty()),
            namespace = access.namespace,
            name = outcome.and_then(|outcome| outcome.created.as_deref()).unwrap_or(&access.name),
            dry_run = outcome.is_some_and(|outcome| outcome.dry_run),
            code = response.status().as_u16(),
        );
        if let Ok(id) = HeaderValue::try_from(audit_id) {
            response.headers_mut().insert(AUDIT_ID, id);
        }
        response
    }

    async fn with_timeout(
        &self,
        peer: &Peer,
        info: &RequestInfo,
        request: Request<Incoming>,
        identity: &mut Identity,
    ) -> Response {
        let started = Instant::now();
        let outcome =
            tokio::time::timeout(self.request_timeout, self.authorize_and_dispatch(peer, info, request, identity))
                .await;
        let timed_out = || ApiError::timeout(format!("the request did not complete within {:?}", self.request_timeout));
        let response = outcome.unwrap_or_else(|_| Err(timed_out())).unwrap_or_else(|error| response::failure(&error));
        let resource = self.registry.resource(&info.access.resource).map_or("", |resource| resource.kind.plural);
        self.metrics.count(&info.access.verb, resource, response.status(), started.elapsed());
        response
    }

    async fn authorize_and_dispatch(
        &self,
        peer: &Peer,
        info: &RequestInfo,
        request: Request<Incoming>,
        identity: &mut Identity,
    ) -> Result<Response, ApiError> {
        let mut user = identity.user.insert(self.authenticator.authenticate(peer, request.headers()).await?).clone();
        if let Some(other) = impersonate(&self.authorizer, &user, request.headers()).await? {
            user = Arc::new(other);
            identity.impersonator = identity.user.replace(user.clone());
        }
        self.authorizer.authorize(&user, &info.access).await?;
        if info.access.path == "/metrics" && info.access.verb == "get" {
            return self.metrics.serve();
        }
        // The hub's availability probe is a discovery request, so it is never turned away.
        if !info.access.is_resource() {
            return self.documents.serve(info, request.headers());
        }
        let limit =
            if info.is_write() { Some(&self.writes) } else { (info.access.verb != "watch").then_some(&self.reads) };
        let _permit = limit.map(|limit| limit.try_acquire()).transpose().map_err(|_| ApiError::too_many_requests())?;
        self.dispatch(user, info, request).await
    }
}
