//! A real member of etcd.

use std::net::{Ipv4Addr, TcpStream};

use rustix::process::Signal;

use crate::{Authority, Command, Port, Process, Scratch, tools};

pub struct Etcd {
    process: Process,
    url: String,
    client_port: Port,
    _peer_port: Port,
    _data: Scratch,
}

impl Etcd {
    /// Its data is in memory, if there is room.
    pub fn start() -> Self {
        Self::launch(Scratch::in_memory("etcd"), None)
    }

    /// It serves TLS, and only to clients with a certificate of `authority`.
    pub fn with_tls(authority: &Authority) -> Self {
        Self::launch(Scratch::in_memory("etcd"), Some(authority))
    }

    /// The members of one cluster.
    pub fn three() -> [Self; 3] {
        let ports = [(); 3].map(|()| Port::reserve());
        let members = ports.each_ref().map(Self::as_member).join(",");
        ports.map(|port| Self::join(Scratch::in_memory("etcd"), None, port, &members))
    }

    fn as_member(peer_port: &Port) -> String {
        format!("m{}={}", peer_port.number, peer_port.url("http"))
    }

    pub(crate) fn launch(data: Scratch, authority: Option<&Authority>) -> Self {
        let peer_port = Port::reserve();
        let members = Self::as_member(&peer_port);
        Self::join(data, authority, peer_port, &members)
    }

    fn join(data: Scratch, authority: Option<&Authority>, peer_port: Port, members: &str) -> Self {
        let client_port = Port::reserve();
        let (url, peers) = (client_port.url(if authority.is_some() { "https" } else { "http" }), peer_port.url("http"));
        let mut command = Command::isolated(&tools().etcd, data.path())
            .args(&format!("--name m{} --data-dir data --logger zap --log-level error", peer_port.number))
            .args(&format!("--listen-client-urls {url} --advertise-client-urls {url}"))
            .args(&format!("--listen-peer-urls {peers} --initial-advertise-peer-urls {peers}"))
            .args(&format!("--initial-cluster {members}"));
        if let Some(authority) = authority {
            let serving = authority.server(&["127.0.0.1"]);
            for (flag, content) in [
                ("cert-file", serving.certificate_pem),
                ("key-file", serving.key_pem),
                ("trusted-ca-file", authority.pem()),
            ] {
                command = command.arg(format!("--{flag}")).arg(data.write(flag, content));
            }
            command = command.arg("--client-cert-auth");
        }
        if cfg!(target_arch = "aarch64") {
            // etcd 3.4 refuses to start on Arm without it.
            command = command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        let process = command.spawn();
        // A refused connection would cost kube-apiserver a second of back-off.
        process.wait_until("etcd to listen", || {
            TcpStream::connect((Ipv4Addr::LOCALHOST, client_port.number)).map(drop).map_err(|error| error.to_string())
        });
        Self { process, url, client_port, _peer_port: peer_port, _data: data }
    }

    pub fn url(&self) -> String {
        self.url.clone()
    }

    pub fn port(&self) -> u16 {
        self.client_port.number
    }

    pub(crate) fn process_id(&self) -> u32 {
        self.process.id()
    }

    /// It keeps its connections, and answers nothing.
    pub fn pause(&self, is_paused: bool) {
        self.process.signal(if is_paused { Signal::STOP } else { Signal::CONT });
    }

    pub fn kill(&self) {
        self.process.kill_group();
    }
}
