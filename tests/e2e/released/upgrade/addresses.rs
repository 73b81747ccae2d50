//! Addresses that are the same in every run, since the URLs of a cluster and of a chart enter digests.

use outfitter_lab::eventually;
use tokio::{
    net::{TcpListener, TcpStream},
    runtime::{Builder, Runtime},
};

/// A loopback address that nothing else uses, with ports below those that the lab and the kernel hand out.
pub(super) const HOST: &str = "127.79.85.84";
pub(super) const CHARTS: u16 = 18080;
pub(super) const CANARY: u16 = 18441;
pub(super) const PROD: u16 = 18442;
pub(super) const EKS: u16 = 18443;

/// Passes TCP on from ports of `HOST` to the lab's servers, until it is dropped.
pub(super) struct Forwarder {
    _runtime: Runtime,
}

impl Forwarder {
    /// Each route is a port and a server's URL. Another run on this machine that has the ports is waited for.
    pub(super) fn start(routes: &[(u16, String)]) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_io().build().unwrap();
        for (port, url) in routes {
            let listener = eventually(&format!("{HOST}:{port} to be free"), || {
                runtime.block_on(TcpListener::bind((HOST, *port))).map_err(|error| error.to_string())
            });
            runtime.spawn(forward(listener, url.split_once("://").unwrap().1.to_owned()));
        }
        Self { _runtime: runtime }
    }
}

async fn forward(listener: TcpListener, server: String) {
    while let Ok((mut near, _)) = listener.accept().await {
        let server = server.clone();
        tokio::spawn(async move {
            let mut far = TcpStream::connect(server).await?;
            near.set_nodelay(true).and(far.set_nodelay(true))?;
            tokio::io::copy_bidirectional(&mut near, &mut far).await
        });
    }
}
