//! A door on loopback through which another program reaches one API server, the way that we do and only while we may.
//! Its TLS passes through untouched.

use std::{io, net::Ipv4Addr};

use http::Uri;
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;
use tower::{BoxError, ServiceExt};

use super::{
    Session,
    route::{Route, route},
};
use crate::Fence;

const SOCKS: u8 = 5;

/// It closes, with all its connections, when it is dropped.
pub struct Relay {
    _task: AbortOnDropHandle<()>,
}

impl Relay {
    /// Makes the session's `kubeconfig` lead through it.
    pub fn open(session: &Session, fence: Fence, kubeconfig: &mut Value) -> io::Result<Self> {
        let (route, server) = (route(&session.config).map_err(io::Error::other)?, session.config.cluster_url.clone());
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let (port, listener) = (listener.local_addr()?.port(), TcpListener::from_std(listener)?);
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                let (fence, work) = (fence.clone(), carry(client, route.clone(), server.clone()));
                connections.spawn(async move { fence.guard(work).await });
                while connections.try_join_next().is_some() {}
            }
        });
        kubeconfig["clusters"][0]["cluster"]["proxy-url"] = format!("socks5://127.0.0.1:{port}").into();
        Ok(Self { _task: AbortOnDropHandle::new(task) })
    }
}

/// Answers as a SOCKS proxy, and connects to `server` whatever is asked for.
async fn carry(mut client: TcpStream, route: Route, server: Uri) -> Result<(), BoxError> {
    client.set_nodelay(true)?;
    let [_, methods] = client.read_u16().await?.to_be_bytes();
    client.read_exact(&mut vec![0; methods.into()]).await?;
    client.write_all(&[SOCKS, 0]).await?;
    let address_length = match client.read_u32().await?.to_be_bytes() {
        [.., 1] => 4,
        [.., 4] => 16,
        _ => client.read_u8().await?.into(),
    };
    client.read_exact(&mut vec![0; address_length + 2]).await?;
    let connected = route.oneshot(server).await;
    let host_unreachable = if connected.is_ok() { 0 } else { 4 };
    client.write_all(&[SOCKS, host_unreachable, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    copy_bidirectional(&mut client, connected?.inner_mut()).await?;
    Ok(())
}
