//! Opens a subresource's WebSocket, and keeps it only for as long as its user may.

use std::{sync::Arc, time::Duration};

use http::{HeaderValue, Request, StatusCode, header};
use hyper::body::Incoming;
use tokio::time::sleep;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

use super::{
    Server,
    response::{self, Response},
};
use crate::{
    auth::{Access, Authorizer, User},
    error::ApiError,
    object::Encoded,
    registry::{Accepted, Resource, WebSocket},
};

const REVIEW_INTERVAL: Duration = Duration::from_secs(15);

struct Grant {
    authorizer: Authorizer,
    user: Arc<User>,
    access: Access,
    resource: Arc<Resource>,
    handler: Arc<dyn WebSocket>,
}

impl Grant {
    async fn check(&self) -> Result<(), ApiError> {
        let Self { authorizer, user, access, resource, handler } = self;
        authorizer.authorize(user, access).await?;
        let record = resource.latest(&access.namespace, &access.name).await?;
        let record = record.ok_or_else(|| ApiError::not_found(resource.object_id(&access.name)))?;
        handler.check(Encoded::from(&*record).decode()?.value())
    }

    /// A hub or a store that cannot say takes nothing away.
    async fn until_revoked(&self) -> ApiError {
        loop {
            sleep(REVIEW_INTERVAL).await;
            match self.check().await {
                Err(error) if error.code().is_client_error() => return error,
                Ok(()) | Err(_) => {}
            }
        }
    }
}

impl Server {
    /// A handshake is a read by its method, and roles that read everything are common. So it takes `create` too.
    pub(super) async fn open_web_socket(
        &self,
        (resource, handler): (Arc<Resource>, Arc<dyn WebSocket>),
        user: Arc<User>,
        access: &Access,
        mut request: Request<Incoming>,
    ) -> Result<Response, ApiError> {
        let (authorizer, access) = (self.authorizer.clone(), Access { verb: "create".into(), ..access.clone() });
        let grant = Grant { authorizer, user, access, resource, handler };
        grant.check().await?;
        let headers = request.headers();
        let is_upgrade =
            headers.get(header::UPGRADE).is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket"));
        let key = headers.get(header::SEC_WEBSOCKET_KEY).filter(|_| is_upgrade);
        let key = derive_accept_key(key.ok_or_else(|| ApiError::bad_request("this is a WebSocket"))?.as_bytes());
        let Accepted { mut headers, serve } =
            grant.handler.accept(&grant.access.namespace, &grant.access.name, headers)?;
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
        headers.insert(header::SEC_WEBSOCKET_ACCEPT, key.try_into().map_err(ApiError::internal)?);

        let (upgrade, stopping) = (hyper::upgrade::on(&mut request), self.stopping.clone());
        tokio::spawn(async move {
            let Ok(socket) = upgrade.await else { return };
            let (user, Access { resource, subresource, namespace, name, .. }) = (&grant.user.name, &grant.access);
            tracing::info!(target: "audit", user, verb = "create", resource, subresource, namespace, name, code = 101);
            let why = tokio::select! {
                outcome = serve(socket) => outcome.err(),
                refusal = grant.until_revoked() => Some(refusal.to_string()),
                () = stopping.cancelled() => None,
            };
            tracing::info!(namespace, name, why, "a {subresource} has ended");
        });
        let mut response = response::full(StatusCode::SWITCHING_PROTOCOLS, "text/plain", "");
        *response.headers_mut() = headers;
        Ok(response)
    }
}
