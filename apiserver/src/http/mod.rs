//! HTTP around the registry.

mod documents;
mod filters;
mod listener;
mod media;
mod options;
mod query;
mod request;
mod response;
mod table;
mod tls;
mod verbs;
mod watch;

use std::time::Duration;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use self::documents::Documents;
pub use self::tls::{TlsError, tls_config};
use crate::{Authenticator, Authorizer, registry::Registry};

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
    reads: Semaphore,
    writes: Semaphore,
    request_timeout: Duration,
    stopping: CancellationToken,
}

impl Server {
    pub fn new(registry: Registry, authenticator: Authenticator, authorizer: Authorizer, limits: Limits) -> Self {
        let permits = |limit: usize| Semaphore::new(limit.min(Semaphore::MAX_PERMITS));
        Self {
            documents: Documents::new(&registry),
            registry,
            authenticator,
            authorizer,
            reads: permits(limits.reads_in_flight),
            writes: permits(limits.writes_in_flight),
            request_timeout: limits.request_timeout,
            stopping: CancellationToken::new(),
        }
    }
}
