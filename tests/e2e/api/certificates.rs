use base64::{Engine, prelude::BASE64_STANDARD};
use outfitter_lab::{Api, Authority, ControlPlane, Outfitter, Scratch};
use serde_json::json;

use super::hub::*;

const API_SERVICE: &str = "/apis/apiregistration.k8s.io/v1/apiservices/v1alpha1.outfitter.dev";
const SECRET: &str = "/api/v1/namespaces/outfitter-system/secrets/outfitter-tls";

/// By a new connection.
fn is_served_under(server: &Outfitter, ca_pem: &str) -> bool {
    Api::new(&server.url(), ca_pem).request("GET", "/livez").try_send().is_ok()
}

#[test]
fn its_own_certificate_is_renewed_while_it_serves_and_the_hub_trusts_it_throughout() {
    let Hub { server, plane } = Hub::private(&["--tls-cert-lifetime", "60s"]);
    let first = server.ca_pem();
    until("another certificate to be served", || {
        assert!(is_served_under(&server, &server.ca_pem()));
        plane.api().get(&format!("{ROOT}/clusteraddons")).ok();
        !is_served_under(&server, &first)
    });
    assert!(server.ca_pem().contains(&first), "it was replaced only when it had expired");
    plane.api().merge(API_SERVICE, &json!({"spec": {"caBundle": null}})).ok();
    until("the caBundle to be back", || {
        plane.api().get(API_SERVICE).ok()["spec"]["caBundle"] == plane.api().get(SECRET).ok()["data"]["ca.crt"]
    });

    plane.api().merge(SECRET, &json!({"metadata": {"labels": null}})).ok();
    server.kill();
    server.spawn();
    until("a refusal", || server.logs().contains("the Secret outfitter-tls is someone else's"));
}

#[test]
fn certificate_files_are_read_again_and_broken_ones_are_passed_over() {
    let (plane, files, authorities) =
        (ControlPlane::hub(), Scratch::new("tls"), [Authority::new("old"), Authority::new("new")]);
    let issue = |authority: &Authority| {
        let identity = authority.server(&["outfitter.outfitter-system.svc", "127.0.0.1"]);
        [files.write("crt", identity.certificate_pem), files.write("key", identity.key_pem)]
            .map(|path| path.display().to_string())
    };
    let [certificate, key] = issue(&authorities[0]);
    let server = Outfitter::install(
        &plane,
        crate::binary(),
        &["--api-only", "--tls-cert-file", &certificate, "--tls-private-key-file", &key],
    );
    plane.api().merge(API_SERVICE, &json!({"spec": {"caBundle": BASE64_STANDARD.encode(authorities[0].pem())}})).ok();
    server.restart();
    files.write("key", "junk");
    until("a complaint", || server.logs().contains("the private key is not PEM"));
    assert!(is_served_under(&server, &authorities[0].pem()));
    issue(&authorities[1]);
    until("the new certificate", || is_served_under(&server, &authorities[1].pem()));
    assert_eq!(plane.api().get(SECRET).code, 404);
}
