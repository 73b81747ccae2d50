//! A door on loopback through which another program reaches one API server, the way that we do and only while we may.

mod proxy;
mod socks;

use std::{io, net::Ipv4Addr};

use serde_json::Value;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use super::{Connection, route::route};
use crate::Fence;

/// It closes, with all its connections, when it is dropped.
pub struct Relay {
    _task: AbortOnDropHandle<()>,
}

impl Relay {
    /// Makes the connection's `kubeconfig` lead through one, unless there is no fence and the program can dial by itself.
    pub fn open(connection: &Connection, fence: Option<Fence>, kubeconfig: &mut Value) -> io::Result<Option<Self>> {
        let session = connection.session();
        let (relay, url) = match fence {
            _ if session.is_tunnelled() => {
                let (sessions, password) = (connection.sessions(), format!("{:032x}", rand::random::<u128>()));
                let login = format!("outfitter:{password}");
                let url = format!("http://{login}@");
                let carry = move |client| proxy::carry(client, sessions.clone(), login.clone());
                (Self::listen(fence.unwrap_or_default(), carry)?, url)
            }
            Some(fence) => {
                let route = route(&session.config).map_err(io::Error::other)?;
                let carry = move |client| socks::carry(client, route.clone(), session.config.cluster_url.clone());
                (Self::listen(fence, carry)?, "socks5://".into())
            }
            None => return Ok(None),
        };
        kubeconfig["clusters"][0]["cluster"]["proxy-url"] = format!("{url}127.0.0.1:{}", relay.1).into();
        Ok(Some(relay.0))
    }

    /// Returns its port too.
    pub(super) fn listen<F>(fence: Fence, carry: impl Fn(TcpStream) -> F + Send + 'static) -> io::Result<(Self, u16)>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let (port, listener) = (listener.local_addr()?.port(), TcpListener::from_std(listener)?);
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                _ = client.set_nodelay(true);
                let (fence, work) = (fence.clone(), carry(client));
                connections.spawn(async move { fence.guard(work).await });
                while connections.try_join_next().is_some() {}
            }
        });
        Ok((Self { _task: AbortOnDropHandle::new(task) }, port))
    }
}
