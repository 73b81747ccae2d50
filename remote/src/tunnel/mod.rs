//! The way to a cluster that can only dial out.
//!
//! Its agent opens a WebSocket to each replica. Within that runs HTTP/2 with the roles reversed: the hub sends Kubernetes
//! requests without credentials, and the agent passes them to its API server with its own. The hub serves nothing there.

mod agent;
mod hub;

use std::{io, time::Duration};

use bytes::Bytes;
use futures::{SinkExt, StreamExt, TryStreamExt, future};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Message,
        protocol::{Role, WebSocketConfig},
    },
};
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};

pub use self::{
    agent::Agent,
    hub::{Tunnel, Tunnels},
};

/// In the answer to a handshake, the replica that gives it. In a handshake, those to which the agent has a tunnel already.
pub const REPLICA_HEADER: &str = "outfitter-replica";
/// The hub puts the IDs of all its replicas here, as a JSON list.
const REPLICAS_PATH: &str = "/outfitter/replicas";
/// Asks the agent to show that it can still make connections, to its API server and to the hub.
const PROOF_HEADER: &str = "outfitter-proof";
/// Says why the agent has no answer to pass on.
const FAILURE_HEADER: &str = "outfitter-failure";

/// Each end pings a silent tunnel this often, and waits as long for the answer.
const PING_INTERVAL: Duration = Duration::from_secs(15);
/// Far above a frame of HTTP/2.
const MESSAGE_LIMIT: usize = 1 << 20;
const READ_BUFFER: usize = 16 << 10;

/// The bytes in a WebSocket's binary messages.
async fn byte_stream(socket: Upgraded, role: Role) -> TokioIo<impl AsyncRead + AsyncWrite + Send + Unpin> {
    let config = WebSocketConfig::default().read_buffer_size(READ_BUFFER);
    let config = config.max_message_size(Some(MESSAGE_LIMIT)).max_frame_size(Some(MESSAGE_LIMIT));
    let (sink, stream) = WebSocketStream::from_raw_socket(TokioIo::new(socket), role, Some(config)).await.split();
    let read = stream.try_filter(|message| future::ready(message.is_binary())).map_ok(Message::into_data);
    let write =
        sink.sink_map_err(io::Error::other).with(|bytes: Bytes| future::ok::<_, io::Error>(Message::Binary(bytes)));
    let halves = (StreamReader::new(read.map_err(io::Error::other)), SinkWriter::new(CopyToBytes::new(write)));
    TokioIo::new(tokio::io::join(halves.0, halves.1))
}
