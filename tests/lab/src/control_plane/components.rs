//! The programs of a control plane, and their flags. File names are relative to the directory each runs in.

use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;

use rcgen::KeyPair;

use crate::port::Port;
use crate::{Authority, Command, Process, Scratch, tools};

const TOKENS: &str = "admin,admin,1,system:masters\nalice,alice,2\nbob,bob,3\n";

pub(super) struct Etcd {
    _process: Process,
    client_port: Port,
    _peer_port: Port,
    _data: Scratch,
}

impl Etcd {
    pub(super) fn start() -> Self {
        let (data, client_port, peer_port) = (Scratch::in_memory("etcd"), Port::reserve(), Port::reserve());
        let (clients, peers) = (client_port.url("http"), peer_port.url("http"));
        let mut command = Command::isolated(&tools().etcd, data.path())
            .args("--name lab --data-dir data --logger zap --log-level error")
            .args(&format!("--listen-client-urls {clients} --advertise-client-urls {clients}"))
            .args(&format!("--listen-peer-urls {peers} --initial-advertise-peer-urls {peers}"))
            .args(&format!("--initial-cluster lab={peers}"));
        if cfg!(target_arch = "aarch64") {
            // etcd 3.4 refuses to start on Arm without it.
            command = command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        let process = command.spawn();
        // A refused connection would cost kube-apiserver a second of back-off.
        process.wait_until("etcd to listen", || {
            TcpStream::connect((Ipv4Addr::LOCALHOST, client_port.number)).map(drop).map_err(|error| error.to_string())
        });
        Self { _process: process, client_port, _peer_port: peer_port, _data: data }
    }
}

pub(super) fn apiserver(
    home: &Scratch,
    port: &Port,
    etcd: &Etcd,
    ca: &Authority,
    proxy_ca: &Authority,
    flags: &str,
) -> Process {
    let serving = ca.server(&["localhost", "127.0.0.1"]);
    let proxy = proxy_ca.client("front-proxy-client", &[]);
    let token_key = KeyPair::generate().unwrap();
    let files = [
        ("tls-cert-file", serving.certificate_pem),
        ("tls-private-key-file", serving.key_pem),
        ("client-ca-file", ca.pem()),
        ("token-auth-file", TOKENS.to_owned()),
        ("service-account-key-file", token_key.public_key_pem()),
        ("service-account-signing-key-file", token_key.serialize_pem()),
        ("requestheader-client-ca-file", proxy_ca.pem()),
        ("proxy-client-cert-file", proxy.certificate_pem),
        ("proxy-client-key-file", proxy.key_pem),
    ];
    let mut command = Command::isolated(&tools().kube_apiserver, home.path());
    for (flag, content) in files {
        command = command.arg(format!("--{flag}")).arg(home.write(flag, content));
    }
    command
        .args(&format!("--etcd-servers {} --secure-port {}", etcd.client_port.url("http"), port.number))
        // The endpoint reconciler would reject a loopback address.
        .args("--bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none")
        .args("--authorization-mode RBAC --service-account-issuer https://localhost")
        .args("--service-cluster-ip-range 10.96.0.0/16 --allow-privileged")
        .args("--requestheader-allowed-names front-proxy-client --requestheader-username-headers X-Remote-User")
        .args("--requestheader-uid-headers X-Remote-Uid --requestheader-group-headers X-Remote-Group")
        .args("--requestheader-extra-headers-prefix X-Remote-Extra-")
        .args("--enable-priority-and-fairness=false --profiling=false")
        .args(flags)
        .spawn()
}

pub(super) fn controller_manager(home: &Scratch, kubeconfig: &Path) -> Process {
    Command::isolated(&tools().kube_controller_manager, home.path())
        .args("--controllers garbagecollector,namespace,serviceaccount,clusterrole-aggregation")
        .args("--secure-port 0 --leader-elect=false --kube-api-qps 1000 --kube-api-burst 2000 --kubeconfig")
        .arg(kubeconfig)
        .spawn()
}
