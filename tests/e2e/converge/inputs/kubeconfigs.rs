//! Kubeconfigs and networks as they really are.

use std::sync::atomic::{AtomicUsize, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Response;
use outfitter_lab::{Authority, HttpServer, Proxy, refused_url};

use super::*;

fn kubeconfig(cluster: Value, user: Value) -> String {
    let cluster = with(json!({"insecure-skip-tls-verify": true}), cluster);
    let context = json!({"name": "c", "context": {"cluster": "c", "user": "u"}});
    json!({"current-context": "c", "contexts": [context], "clusters": [{"name": "c", "cluster": cluster}], "users": [{"name": "u", "user": user}]}).to_string()
}

#[test]
fn an_old_certificate_a_proxy_and_a_file_from_windows_work_for_helm_too() {
    let proxy = Proxy::to(WORKLOAD.port());
    let old = WORKLOAD.client_ca().client_v1("operator", &["system:masters"]);
    let [certificate, key] = [old.certificate_pem, old.key_pem].map(|pem| BASE64_STANDARD.encode(pem));
    for file in [
        kubeconfig(
            json!({"server": WORKLOAD.url()}),
            json!({"client-certificate-data": certificate, "client-key-data": key}),
        ),
        kubeconfig(json!({"server": refused_url(), "proxy-url": proxy.url()}), json!({"token": "admin"})),
        format!("\u{feff}---\n# Saved by hand.\n{}\n---\n", WORKLOAD.kubeconfig_text()).replace('\n', "\r\n"),
    ] {
        let fleet = Fleet::new();
        fleet.secret("one", json!({"value": "not yet"}));
        fleet.await_reason("mcl/one", "InvalidKubeconfig");
        fleet.secret("one", json!({"value": file}));
        fleet.set(fleet.helm("web", json!({})), "Installed");
    }
}

#[test]
fn a_cluster_that_asks_for_a_pause_is_not_unreachable() {
    let (fleet, count) = (Fleet::new(), AtomicUsize::new(0));
    let busy = HttpServer::start(Some(&Authority::new("front").server(&["127.0.0.1"])), move |request| {
        let answer = match count.fetch_add(1, Ordering::Relaxed) % 2 {
            0 => Response::builder().status(429).header("Retry-After", "1").body(Vec::new()),
            _ => Response::builder().body(WORKLOAD.api().get(request.uri().path()).body),
        };
        answer.unwrap()
    });
    fleet.add_cluster("busy", &kubeconfig(json!({"server": busy.url()}), json!({"token": "any"})));
    fleet.await_reason("mcl/busy", "Connected");
    assert_eq!(
        fleet
            .hub
            .plane
            .kubectl(&format!("get events -n {} --field-selector type=Warning -o name", fleet.namespace))
            .ok(),
        ""
    );
}
