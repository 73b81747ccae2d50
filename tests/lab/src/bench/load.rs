//! A load generator that costs little, since it shares the cores: bare HTTP/2 over TLS, on one thread.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures::future::join_all;
use h2::{RecvStream, client::SendRequest};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio::{net::TcpStream, runtime::Runtime, sync::mpsc};

const IN_FLIGHT: usize = 64;
const WINDOW: u32 = 16 << 20;
/// kube-apiserver takes 100 streams on a connection.
const WATCHES_PER_CONNECTION: usize = 50;

pub(super) struct Call {
    pub(super) method: &'static str,
    pub(super) path: String,
    pub(super) body: Option<(&'static str, Bytes)>,
}

impl Call {
    pub(super) fn get(path: String) -> Self {
        Self { method: "GET", path, body: None }
    }
}

/// A client of one port of loopback, as the user `alice`.
pub(super) struct Load {
    runtime: Runtime,
    port: u16,
    tls: tokio_rustls::TlsConnector,
}

async fn open(mut connection: SendRequest<Bytes>, call: &Call) -> RecvStream {
    let mut request = http::Request::builder()
        .method(call.method)
        .uri(format!("https://127.0.0.1{}", call.path))
        .header("authorization", "Bearer alice");
    if let Some((content_type, _)) = call.body {
        request = request.header("content-type", content_type);
    }
    std::future::poll_fn(|context| connection.poll_ready(context)).await.unwrap();
    let (response, mut stream) = connection.send_request(request.body(()).unwrap(), call.body.is_none()).unwrap();
    call.body.as_ref().inspect(|(_, body)| stream.send_data(body.clone(), true).unwrap());
    let (head, mut body) = response.await.unwrap().into_parts();
    assert!(
        head.status.is_success(),
        "{} {}: {} {:?}",
        call.method,
        call.path,
        head.status,
        next_chunk(&mut body).await
    );
    body
}

async fn next_chunk(body: &mut RecvStream) -> Option<Bytes> {
    let chunk = body.data().await?.ok()?;
    body.flow_control().release_capacity(chunk.len()).ok()?;
    Some(chunk)
}

/// Returns the size of the answer.
async fn send(connection: &SendRequest<Bytes>, call: &Call) -> usize {
    let (mut body, mut size) = (open(connection.clone(), call).await, 0);
    while let Some(chunk) = next_chunk(&mut body).await {
        size += chunk.len();
    }
    assert!(body.is_end_stream(), "the answer to {} broke off", call.path);
    size
}

impl Load {
    pub(super) fn new(port: u16, ca_pem: &str) -> Self {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(ca_pem.as_bytes()).flatten());
        let mut config =
            rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(roots)
                .with_no_client_auth();
        config.alpn_protocols = vec![b"h2".into()];
        Self {
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(),
            port,
            tls: Arc::new(config).into(),
        }
    }

    async fn connect(&self) -> SendRequest<Bytes> {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let stream = self.tls.connect("127.0.0.1".try_into().unwrap(), stream).await.unwrap();
        let (sender, connection) = h2::client::Builder::new()
            .initial_window_size(WINDOW)
            .initial_connection_window_size(WINDOW)
            .max_frame_size(1 << 20)
            .handshake(stream)
            .await
            .unwrap();
        tokio::spawn(connection);
        sender
    }

    /// Sends them all, 64 at a time, and returns how many succeeded in a second. Any failure ends the benchmark.
    pub(super) fn rate(&self, calls: Vec<Call>) -> f64 {
        self.runtime.block_on(async {
            let (connection, shared) = (self.connect().await, Arc::new((calls, AtomicUsize::new(0))));
            let started = Instant::now();
            let worker = |_| {
                let (connection, shared) = (connection.clone(), shared.clone());
                tokio::spawn(async move {
                    while let Some(call) = shared.0.get(shared.1.fetch_add(1, Ordering::Relaxed)) {
                        send(&connection, call).await;
                    }
                })
            };
            join_all((0..IN_FLIGHT).map(worker)).await.into_iter().for_each(|outcome| outcome.unwrap());
            shared.0.len() as f64 / started.elapsed().as_secs_f64()
        })
    }

    /// The milliseconds that each of several calls takes, one at a time, and the size of the last answer.
    pub(super) fn times(&self, call: &Call, count: usize) -> (Vec<f64>, usize) {
        self.runtime.block_on(async {
            let (connection, mut times, mut size) = (self.connect().await, Vec::new(), 0);
            for _ in 0..count {
                let started = Instant::now();
                size = send(&connection, call).await;
                times.push(started.elapsed().as_secs_f64() * 1e3);
            }
            (times, size)
        })
    }

    /// For each write and each watcher, the milliseconds from sending the one until the other has a whole event.
    pub(super) fn fan_out(&self, watch: &Call, watchers: usize, writes: &[Call]) -> Vec<f64> {
        self.runtime.block_on(async {
            let ((arrival, mut arrivals), mut tasks, mut delays) =
                (mpsc::unbounded_channel(), tokio::task::JoinSet::new(), Vec::new());
            for _ in 0..watchers / WATCHES_PER_CONNECTION {
                let connection = self.connect().await;
                for mut events in join_all((0..WATCHES_PER_CONNECTION).map(|_| open(connection.clone(), watch))).await {
                    let arrival = arrival.clone();
                    tasks.spawn(async move {
                        while let Some(chunk) = next_chunk(&mut events).await {
                            if chunk.ends_with(b"\n") {
                                _ = arrival.send(Instant::now());
                            }
                        }
                    });
                }
            }
            let writer = self.connect().await;
            for write in writes {
                let started = Instant::now();
                send(&writer, write).await;
                for _ in 0..watchers {
                    let arrived = tokio::time::timeout(Duration::from_secs(60), arrivals.recv())
                        .await
                        .expect("a watcher missed a write")
                        .unwrap();
                    assert!(arrived > started, "a watcher got an event that no write of ours made");
                    delays.push((arrived - started).as_secs_f64() * 1e3);
                }
            }
            delays
        })
    }
}
