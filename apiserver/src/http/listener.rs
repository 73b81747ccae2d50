//! Connections: accepting them, their limits, and ending them.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::future::BoxFuture;
use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_io_timeout::TimeoutStream;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::{Server, batching::Batching};
use crate::auth::Peer;

/// The front proxy sends a header for each of a user's groups.
const HEADER_BYTES: u32 = 1 << 20;
const HEADER_COUNT: usize = 2048;
/// Every user's watches share the front proxy's few connections.
const STREAMS_PER_CONNECTION: u32 = 1000;
const PING_INTERVAL: Duration = Duration::from_secs(30);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

impl Server {
    /// Serves until `shutdown`, then ends the watches and lets other requests finish.
    /// Boxed, so that it is compiled in this crate and not in the binary's.
    pub fn serve(
        self,
        listener: TcpListener,
        tls: rustls::ServerConfig,
        shutdown: CancellationToken,
    ) -> BoxFuture<'static, ()> {
        Box::pin(self.accept(listener, tls, shutdown))
    }

    async fn accept(self, listener: TcpListener, tls: rustls::ServerConfig, shutdown: CancellationToken) {
        let (server, acceptor) = (Arc::new(self), TlsAcceptor::from(Arc::new(tls)));
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                () = shutdown.cancelled() => break,
                Some(_) = connections.join_next() => {}
                accepted = listener.accept() => match accepted {
                    Ok((stream, _)) => drop(connections.spawn(server.clone().accept_connection(stream, acceptor.clone()))),
                    Err(error) => {
                        // Out of file descriptors, most likely: let some connections end.
                        tracing::warn!(%error, "cannot accept a connection");
                        sleep(Duration::from_millis(100)).await;
                    }
                },
            }
        }
        drop(listener);
        server.stopping.cancel();
        let _ = timeout(SHUTDOWN_TIMEOUT, async { while connections.join_next().await.is_some() {} }).await;
    }

    async fn accept_connection(self: Arc<Self>, stream: TcpStream, acceptor: TlsAcceptor) {
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(self.request_timeout));
        let stream = Batching::new(Box::pin(stream));
        _ = stream.drive(self.serve_connection(stream.clone(), acceptor)).await;
    }

    async fn serve_connection(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        acceptor: TlsAcceptor,
    ) {
        let Ok(Ok(stream)) = timeout(self.request_timeout, acceptor.accept(stream)).await else { return };
        let peer = Arc::new(Peer::new(stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec()));

        let used = AtomicBool::new(false);
        let service = service_fn(|request| {
            used.store(true, Ordering::Relaxed);
            let (server, peer) = (self.clone(), peer.clone());
            async move { Ok::<_, Infallible>(server.handle(peer, request).await) }
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        let mut http1 = builder.http1();
        http1.timer(TokioTimer::new()).header_read_timeout(self.request_timeout);
        http1.max_headers(HEADER_COUNT).max_buf_size(HEADER_BYTES as usize);
        let mut http2 = builder.http2();
        http2.timer(TokioTimer::new()).keep_alive_interval(PING_INTERVAL);
        http2.max_header_list_size(HEADER_BYTES).max_concurrent_streams(STREAMS_PER_CONNECTION);

        let mut connection = std::pin::pin!(builder.serve_connection_with_upgrades(TokioIo::new(stream), service));
        let silent = async {
            sleep(self.request_timeout).await;
            if used.load(Ordering::Relaxed) {
                std::future::pending::<()>().await;
            }
        };
        tokio::select! {
            _ = &mut connection => {}
            () = silent => {}
            () = self.stopping.cancelled() => {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        }
    }
}
