//! A subresource that is a WebSocket, whose content is the business of whoever acts on the kind.

use std::sync::Arc;

use futures::future::BoxFuture;
use http::HeaderMap;
use hyper::upgrade::Upgraded;
use serde_json::Value;

use super::Registry;
use crate::error::ApiError;

pub trait WebSocket: Send + Sync {
    /// Whether this object may have one. It is asked again while one is open.
    fn check(&self, object: &Value) -> Result<(), ApiError>;

    fn accept(&self, namespace: &str, name: &str, headers: &HeaderMap) -> Result<Accepted, ApiError>;
}

type Serving = BoxFuture<'static, Result<(), String>>;

pub struct Accepted {
    /// For the answer to the handshake.
    pub headers: HeaderMap,
    /// Its future is dropped when the user loses the right, or the server stops.
    pub serve: Box<dyn FnOnce(Upgraded) -> Serving + Send>,
}

impl Registry {
    /// Only the first for a kind counts.
    pub fn set_web_socket(&self, plural: &str, subresource: &'static str, handler: Arc<dyn WebSocket>) {
        self.resource(plural).map(|resource| resource.web_socket.set((subresource, handler)));
    }
}
