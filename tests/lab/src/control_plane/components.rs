//! The programs of a control plane, and their flags. File names are relative to the directory each runs in.

use std::path::Path;

use rcgen::KeyPair;

use crate::port::Port;
use crate::{Authority, Command, Etcd, Process, Scratch, tools};

const TOKENS: &str = "admin,admin,1,system:masters\nalice,alice,2\nbob,bob,3\n";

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
        .args(&format!("--etcd-servers {} --secure-port {}", etcd.url(), port.number))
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
        .args("--controllers garbagecollector,namespace,serviceaccount,clusterrole-aggregation,pvc-protection")
        .args("--controllers serviceaccount-token --service-account-private-key-file service-account-signing-key-file")
        .args("--secure-port 0 --leader-elect=false --kube-api-qps 1000 --kube-api-burst 2000 --kubeconfig")
        .arg(kubeconfig)
        .spawn()
}
