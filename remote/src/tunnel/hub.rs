//! The hub's end of the tunnels.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use http::{HeaderValue, Request, Response, Uri};
use hyper::{
    body::Incoming,
    client::conn::http2::{Builder, SendRequest},
    upgrade::Upgraded,
};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::Body;
use outfitter_api::{Cause, NamespacedName, Reason, describe, shorten};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;
use tokio_tungstenite::tungstenite::protocol::Role;
use tower::{BoxError, service_fn};

use super::{FAILURE_HEADER, PING_INTERVAL, PROOF_HEADER, REPLICAS_PATH, byte_stream};
use crate::{
    connection::{Purpose, Session},
    replicas::Replicas,
    waker::Waker,
};

/// How long an agent has to come back before its cluster counts as unreachable, and to find a server that has just started.
const TIME_TO_RETURN: Duration = Duration::from_secs(5);
const TIME_TO_ARRIVE: Duration = Duration::from_secs(60);
/// A dead agent's tunnel lingers until a ping fails.
const TUNNELS_PER_CLUSTER: usize = 8;
/// What a cluster may send that nobody has read yet.
const STREAM_WINDOW: u32 = 512 << 10;
const TUNNEL_WINDOW: u32 = 8 << 20;

#[derive(Clone)]
pub struct Tunnel {
    id: u64,
    cluster: NamespacedName,
    requests: SendRequest<Body>,
}

impl PartialEq for Tunnel {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Tunnel {}

impl Tunnel {
    pub(crate) fn session(&self) -> Result<Session, Cause> {
        let NamespacedName { namespace, name } = &self.cluster;
        let server = format!("http://{name}.{namespace}.agent").parse();
        let (server, tunnel) = (server.map_err(|error| Cause::new(Reason::InvalidSpec, error))?, self.clone());
        let clients = move |purpose| {
            let tunnel = tunnel.clone();
            Ok(kube::Client::new(service_fn(move |request| tunnel.clone().send(request, purpose)), "default"))
        };
        Session::tunnelled(server, Arc::new(clients))
    }

    async fn send(mut self, mut request: Request<Body>, purpose: Purpose) -> Result<Response<Incoming>, BoxError> {
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        *request.uri_mut() = Uri::builder().scheme("http").authority("agent").path_and_query(path).build()?;
        if purpose == Purpose::Proof {
            request.headers_mut().insert(PROOF_HEADER, HeaderValue::from_static("1"));
        }
        let sent = self.requests.send_request(request).await;
        let response = sent.map_err(|error| format!("the agent's tunnel has dropped: {}", describe(&error)))?;
        match response.headers().get(FAILURE_HEADER) {
            Some(why) => Err(format!("the agent {}", shorten(&String::from_utf8_lossy(why.as_bytes()), 400)).into()),
            None => Ok(response),
        }
    }

    /// Tells the agent of the replicas, and of each change.
    async fn announce(&self, Replicas { mut all, .. }: Replicas) {
        loop {
            let mut request = Request::new(Body::from(json!(*all.borrow_and_update()).to_string().into_bytes()));
            (*request.method_mut(), *request.uri_mut()) = (http::Method::PUT, Uri::from_static(REPLICAS_PATH));
            if self.clone().send(request, Purpose::Requests).await.is_err() {
                return;
            }
            if all.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }
}

#[derive(Default)]
struct Entry {
    /// The newest is last.
    open: Vec<Tunnel>,
    last_loss: Option<Instant>,
    readers: HashSet<Waker>,
}

impl Entry {
    fn wake(&mut self) {
        self.readers.drain().for_each(|reader| reader.wake());
    }
}

/// Those that end at this replica.
pub struct Tunnels {
    clusters: Mutex<HashMap<NamespacedName, Entry>>,
    started: Instant,
}

impl Default for Tunnels {
    fn default() -> Self {
        Self { clusters: Mutex::default(), started: Instant::now() }
    }
}

struct Registration<'a>(&'a Tunnels, Tunnel);

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        let Self(tunnels, tunnel) = self;
        if let Some(entry) = tunnels.clusters.lock().get_mut(&tunnel.cluster) {
            entry.open.retain(|other| other != tunnel);
            entry.last_loss = Some(Instant::now());
            entry.wake();
        }
    }
}

impl Tunnels {
    /// Uses a WebSocket that the cluster's agent has opened, until that ends.
    pub async fn serve(&self, cluster: NamespacedName, socket: Upgraded, replicas: Replicas) -> Result<(), BoxError> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let mut builder = Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).keep_alive_while_idle(true);
        builder.keep_alive_interval(PING_INTERVAL).keep_alive_timeout(PING_INTERVAL);
        builder.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(TUNNEL_WINDOW);
        // hyper would go on reading in a task of its own, whatever becomes of this future.
        let (near, mut far) = tokio::io::duplex(64 << 10);
        let mut socket = byte_stream(socket, Role::Server).await.into_inner();
        let (requests, connection) = builder.handshake(hyper_util::rt::TokioIo::new(near)).await?;
        let tunnel = Tunnel { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), cluster, requests };
        let _registration = self.register(&tunnel)?;
        tokio::select! {
            ended = connection => ended?,
            ended = tokio::io::copy_bidirectional(&mut far, &mut socket) => drop(ended?),
            () = tunnel.announce(replicas) => {}
        }
        Ok(())
    }

    fn register(&self, tunnel: &Tunnel) -> Result<Registration<'_>, String> {
        let mut clusters = self.clusters.lock();
        let entry = clusters.entry(tunnel.cluster.clone()).or_default();
        if entry.open.len() >= TUNNELS_PER_CLUSTER {
            return Err(format!("the cluster has {TUNNELS_PER_CLUSTER} tunnels already"));
        }
        entry.open.push(tunnel.clone());
        entry.wake();
        Ok(Registration(self, tunnel.clone()))
    }

    /// `waker` is woken when one opens or ends.
    pub(crate) fn newest(&self, cluster: NamespacedName, waker: &Waker) -> Result<Tunnel, Cause> {
        let mut clusters = self.clusters.lock();
        let entry = clusters.entry(cluster).or_default();
        entry.readers.replace(waker.clone());
        let absent = || Cause::new(Reason::Unreachable, "its agent is not connected; see the agent's log");
        entry.open.last().cloned().ok_or_else(absent)
    }

    /// For how much longer the absence of the cluster's agent is no news.
    pub fn grace(&self, cluster: &NamespacedName) -> Option<Duration> {
        let last_loss = self.clusters.lock().get(cluster).and_then(|entry| entry.last_loss);
        let end = last_loss.map_or(self.started + TIME_TO_ARRIVE, |loss| loss + TIME_TO_RETURN);
        end.checked_duration_since(Instant::now())
    }

    /// For a cluster that is gone.
    pub fn forget(&self, cluster: &NamespacedName) {
        self.clusters.lock().remove(cluster);
    }
}
