//! For a program that has the credentials. Its TLS passes through untouched.

use http::Uri;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::TcpStream,
};
use tower::{BoxError, ServiceExt};

use crate::connection::route::Route;

const SOCKS: u8 = 5;

/// Answers as a SOCKS proxy, and connects to `server` whatever is asked for.
pub(super) async fn carry(mut client: TcpStream, route: Route, server: Uri) -> Result<(), BoxError> {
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
