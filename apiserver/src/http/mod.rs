//! HTTP around the registry.

mod batching;
mod documents;
mod filters;
mod format;
mod listener;
mod media;
mod metrics;
mod options;
mod partial_metadata;
mod query;
mod request;
mod response;
mod table;
mod tls;
mod verbs;
mod watch;
mod web_socket;

use std::time::Duration;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use self::tls::{ServingCertificate, TlsError};
use self::{documents::Documents, metrics::Metrics};
use crate::{
    auth::{Authenticator, Authorizer},
    registry::Registry,
};

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// Gets and lists at once. Watches and discovery do not count.
    pub reads_in_flight: usize,
    pub writes_in_flight: usize,
    /// For a request other than a watch, and for a client that stops sending or receiving.
    pub request_timeout: Duration,
}

pub struct Server {
    registry: Registry,
    authenticator: Authenticator,
    authorizer: Authorizer,
    documents: Documents,
    metrics: Metrics,
    reads: Semaphore,
    writes: Semaphore,
    request_timeout: Duration,
    stopping: CancellationToken,
    last_event: watch::LastEvent,
}

impl Server {
    /// It adds its own to `metrics`, and serves them all.
    pub fn new(
        registry: Registry,
        authenticator: Authenticator,
        authorizer: Authorizer,
        limits: Limits,
        metrics: prometheus_client::registry::Registry,
    ) -> Self {
        let permits = |limit: usize| Semaphore::new(limit.min(Semaphore::MAX_PERMITS));
        Self {
            documents: Documents::new(&registry),
            metrics: Metrics::new(metrics),
            registry,
            authenticator,
            authorizer,
            reads: permits(limits.reads_in_flight),
            writes: permits(limits.writes_in_flight),
            request_timeout: limits.request_timeout,
            stopping: CancellationToken::new(),
            last_event: Default::default(),
        }
    }
}
