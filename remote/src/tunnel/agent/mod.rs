//! The cluster's end: it keeps a tunnel to each replica of the hub.

mod forward;

use std::{collections::BTreeSet, convert::Infallible, sync::Arc, time::Duration};

use http::{Request, StatusCode, header};
use hyper::{server::conn::http2::Builder, service::service_fn, upgrade::Upgraded};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::Body;
use outfitter_api::{API_VERSION, Cause, ManagedClusterSpec, NamespacedName, Spec, TUNNEL, describe};
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tokio_tungstenite::tungstenite::{handshake::client::generate_key, protocol::Role};

use self::forward::Forwarder;
use super::{PING_INTERVAL, REPLICA_HEADER, byte_stream};
use crate::{
    backoff::Backoff,
    connection::{CallError, Session, accepted, dial},
};

const DIAL_TIMEOUT: Duration = Duration::from_secs(20);
const RETRY_CAP: Duration = Duration::from_secs(15);
/// A tunnel that has lasted this long has ended any run of failures.
const STEADY: Duration = Duration::from_secs(10);
/// The hub picks a replica at random, so it takes a few tries for each to come up.
const TRIES_PER_REPLICA: usize = 4;
const STREAMS_AT_ONCE: u32 = 2000;

pub struct Agent {
    name: NamespacedName,
    forwarder: Arc<Forwarder>,
}

impl Agent {
    /// For the ManagedCluster `name`.
    pub fn new(hub: kube::Config, cluster: kube::Config, name: NamespacedName) -> Result<Self, Cause> {
        let (hub, cluster) = (Session::new(hub, &dial::network())?, Session::new(cluster, &dial::network())?);
        Ok(Self { name, forwarder: Forwarder { hub, cluster, replicas: watch::Sender::default() }.into() })
    }

    pub async fn run(self) -> Infallible {
        let (mut tunnels, mut reached, mut backoff) = (JoinSet::new(), BTreeSet::new(), Backoff::default());
        let (mut replicas, mut pause, mut misses) = (self.forwarder.replicas.subscribe(), Duration::ZERO, 0);
        loop {
            let (count, has_all) = {
                let all = replicas.borrow_and_update();
                (all.len(), !reached.is_empty() && all.is_subset(&reached))
            };
            tokio::select! {
                Some(Ok((replica, lasted))) = tunnels.join_next() => {
                    reached.remove::<String>(&replica);
                    if lasted > STEADY {
                        backoff = Backoff::default();
                    }
                    pause = backoff.pause(RETRY_CAP);
                    continue;
                }
                _ = replicas.changed() => {
                    (misses, pause) = (0, Duration::ZERO);
                    continue;
                }
                () = sleep(pause), if !has_all => {}
            }
            let no_answer = |_| Err(CallError::NoAnswer(format!("no answer within {DIAL_TIMEOUT:?}")));
            pause = match timeout(DIAL_TIMEOUT, self.dial(&reached)).await.unwrap_or_else(no_answer) {
                Ok((replica, socket)) => {
                    tracing::info!(replica, "opened a tunnel");
                    reached.insert(replica.clone());
                    tunnels.spawn(serve(self.forwarder.clone(), replica, socket));
                    Duration::ZERO
                }
                Err(error) if error.has_code(409) && misses < TRIES_PER_REPLICA * count => {
                    misses += 1;
                    Duration::ZERO
                }
                Err(error) => {
                    tracing::warn!(error = ?error.to_string(), "cannot open a tunnel; retrying");
                    backoff.pause(RETRY_CAP)
                }
            };
        }
    }

    /// It asks for a watch, since kube-apiserver would count any other request against its limits for as long as it lasts.
    async fn dial(&self, reached: &BTreeSet<String>) -> Result<(String, Upgraded), CallError> {
        let (NamespacedName { namespace, name }, plural) = (&self.name, ManagedClusterSpec::PLURAL);
        let request =
            Request::get(format!("/apis/{API_VERSION}/watch/namespaces/{namespace}/{plural}/{name}/{TUNNEL}"))
                .header(header::CONNECTION, "Upgrade")
                .header(header::UPGRADE, "websocket")
                .header(header::SEC_WEBSOCKET_VERSION, "13")
                .header(header::SEC_WEBSOCKET_KEY, generate_key());
        let request = reached.iter().fold(request, |request, replica| request.header(REPLICA_HEADER, replica));
        // On a new connection, which may lead to another replica.
        let hub = self.forwarder.hub.reopened().map_err(|cause| CallError::NoAnswer(cause.message))?;
        let request = request.body(Body::empty()).map_err(CallError::no_answer)?;
        let response = hub.forward(request).await.map_err(CallError::no_answer)?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            accepted(response).await?;
            return Err(CallError::NoAnswer("something on the way does not pass WebSockets".into()));
        }
        let replica = response.headers().get(REPLICA_HEADER).and_then(|id| id.to_str().ok()).unwrap_or_default();
        Ok((replica.into(), hyper::upgrade::on(response).await.map_err(CallError::no_answer)?))
    }
}

/// Returns the replica, and how long its tunnel has lasted.
async fn serve(forwarder: Arc<Forwarder>, replica: String, socket: Upgraded) -> (String, Duration) {
    let (started, mut builder) = (Instant::now(), Builder::new(TokioExecutor::new()));
    builder.timer(TokioTimer::new()).keep_alive_interval(PING_INTERVAL).keep_alive_timeout(PING_INTERVAL);
    builder.max_concurrent_streams(STREAMS_AT_ONCE).max_pending_accept_reset_streams(STREAMS_AT_ONCE as usize);
    let service = service_fn(move |request| forwarder.clone().answer(request));
    let outcome = builder.serve_connection(byte_stream(socket, Role::Client).await, service).await;
    tracing::warn!(replica, error = outcome.err().map(|error| describe(&error)), "a tunnel has ended");
    (replica, started.elapsed())
}
