//! Repositories and registries as they are really served.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Request, Response};
use outfitter_lab::{Authority, HttpServer, OciRegistry};
use parking_lot::Mutex;

use super::*;
use crate::converge::fleet::saying;

fn redirect(to: &str) -> Response<Vec<u8>> {
    Response::builder().status(302).header("Location", to).body(Vec::new()).unwrap()
}

/// A repository whose index is as loose as helm allows.
fn serve(request: &Request<Vec<u8>>) -> Response<Vec<u8>> {
    let index = "\u{feff}apiVersion: v1\r\nentries:\r\n  other:\r\n  - {name: other, version: 1.0.0, appVersion: 81e4521, urls: [x]}\r\n  \
                 \"sample\":\r\n  -\r\n  - {name: sample, version: not-one}\r\n  - name: \"sample\"# c\r\n    appVersion: 81e4521\r\n    \
                 version: v1.0\r\n    urls: [../files/a b.tgz?raw=1]\r\n";
    Response::new(if request.uri().path().ends_with(".tgz") {
        saying("1.0.0", "served").archive()
    } else {
        index.into()
    })
}

#[test]
fn a_certificate_that_signs_itself_and_a_loose_index_will_do() {
    let (fleet, identity) = (Fleet::new(), Authority::self_signed_server(&["127.0.0.1"]));
    let server = HttpServer::start(Some(&identity), |request| serve(&request));
    let web = fleet.helm(
        "web",
        json!({"chart": {"repository": format!("{}/stable", server.url()), "secretRef": {"name": "repo"}}}),
    );
    fleet.secret("repo", json!({"ca.crt": Authority::self_signed_server(&["127.0.0.1"]).certificate_pem}));
    fleet.set(web, "RepositoryUnavailable");
    fleet.secret("repo", json!({"ca.crt": identity.certificate_pem}));
    fleet.await_message("web", "served");
}

#[test]
fn a_login_follows_no_redirect_to_another_host_at_any_hop() {
    let (fleet, seen) = (Fleet::new(), Arc::new(Mutex::new(Vec::new())));
    let log = seen.clone();
    let mirror = HttpServer::start(None, move |request| {
        log.lock().push(request.headers().contains_key("authorization"));
        request.uri().path().strip_prefix("/first").map_or_else(|| serve(&request), redirect)
    });
    let target = mirror.url();
    let repository = HttpServer::start(None, move |request| match request.headers().contains_key("authorization") {
        true => redirect(&format!("{target}/first{}", request.uri().path())),
        false => Response::builder().status(401).body(Vec::new()).unwrap(),
    });
    fleet.secret("repo", json!({"username": "user", "password": "right"}));
    fleet.set(
        fleet.helm("web", json!({"chart": {"repository": repository.url(), "secretRef": {"name": "repo"}}})),
        "Installed",
    );
    // The index has no digest, so the check for a republished chart downloads the archive again.
    crate::until("two hops each for the index, the archive and that check", || seen.lock().len() >= 6);
    assert_eq!(*seen.lock(), [false; 6]);
}

#[test]
fn a_repository_that_asks_for_a_pause_gets_it() {
    let (fleet, times) = (Fleet::new(), Arc::new(Mutex::new(Vec::new())));
    let log = times.clone();
    let server = HttpServer::start(None, move |request| {
        log.lock().push(Instant::now());
        if log.lock().len() > 1 {
            serve(&request)
        } else {
            Response::builder().status(429).header("Retry-After", "4").body(Vec::new()).unwrap()
        }
    });
    fleet.set(fleet.helm("web", json!({"chart": {"repository": server.url()}})), "Installed");
    let times = times.lock();
    assert!(times[1] - times[0] >= Duration::from_secs(4));
}

#[test]
fn an_exact_version_is_the_literal_tag() {
    let (fleet, registry) = (Fleet::new(), OciRegistry::start());
    registry.push(&saying("3.7.1", "plain"));
    registry.push(&saying("9.0.0", "padded"));
    registry.tag("sample", "9.0.0", "3.07.1");
    let tagged = |name, version: &str| {
        fleet.helm(name, json!({"chart": {"repository": registry.url(), "plainHTTP": true, "version": version}}))
    };
    fleet.addon("a", json!([tagged("padded", "3.07.1"), tagged("plain", "3.7.1")]));
    fleet.await_ready("cad/a");
    assert_eq!([fleet.message("padded"), fleet.message("plain")], ["padded", "plain"]);
}

/// A token service stands before the real registry, and refuses to list its tags.
#[test]
fn a_docker_config_is_read_as_oras_reads_it() {
    let (fleet, registry) = (Fleet::new(), OciRegistry::start());
    registry.push(&saying("1.0.0", "private"));
    let behind = outfitter_lab::Api::new(&registry.url().replace("oci:", "http:").replace("/charts", ""), "");
    let basic = BASE64_STANDARD.encode("user:right");
    let expected = format!("Basic {basic}");
    let front = HttpServer::start(None, move |request| {
        let header = |name: &str| request.headers().get(name).map_or("", |value| value.to_str().unwrap());
        let (path, answer) = (request.uri().path(), Response::builder());
        let is_known = header("authorization") == expected
            || String::from_utf8_lossy(request.body()).contains("refresh_token=identity");
        if path == "/token" && is_known {
            answer.body(json!({"access_token": "granted"}).to_string().into())
        } else if header("authorization") == "Bearer granted" && !path.ends_with("/tags/list") {
            let reply = behind.request("GET", path).header("Accept", header("accept")).send();
            answer.status(reply.code).body(reply.body)
        } else {
            let challenge = format!("Bearer realm=\"http://{}/token\",service=\"lab\"", header("host"));
            answer.status(401).header("WWW-Authenticate", challenge).body(Vec::new())
        }
        .unwrap()
    });
    let host = front.url().replace("http://", "");
    let logins = [
        ("auth", json!({"auth": basic, "username": ""})),
        ("identity", json!({"identitytoken": "identity"})),
        ("token", json!({"registrytoken": "granted"})),
    ];
    let components = logins.map(|(name, login)| {
        fleet.secret(name, json!({".dockerconfigjson": json!({"auths": {&host: login}}).to_string()}));
        fleet.helm(name, json!({"chart": {"repository": format!("oci://{host}/charts"), "plainHTTP": true, "secretRef": {"name": name}}}))
    });
    fleet.addon("a", json!(components));
    fleet.await_ready("cad/a");
}
