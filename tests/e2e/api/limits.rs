//! Each limit, and its Status.

use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::Arc,
    time::Duration,
};

use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::{Value, json};

use super::hub::{
    APPLY, FAR_FUTURE, Hub, JSON_PATCH, ROOT, addon, bulky, contains, refused, space, until, until_code, with,
    with_values,
};

fn nested(depth: usize) -> Value {
    (0..depth).fold(json!(1), |inner, _| json!({"a": inner}))
}

#[test]
fn bodies_objects_and_annotations_have_a_size() {
    let space = space();
    for api in [&space.api, &space.hub.direct(), &space.hub.direct().http1()] {
        refused(api.post(&space.addons(""), &bulky("a", 3 << 20)), 413, "limit is 3145728");
    }
    refused(space.post(&bulky("a", 2 << 20)), 413, "the limit is 1564672");
    let annotations = json!({"metadata": {"annotations": {"a": "x".repeat(256 << 10)}}});
    refused(space.post(&with(addon("a"), annotations)), 422, "metadata.annotations: Too long");
}

#[test]
fn nesting_has_a_depth() {
    let space = space();
    let deepest = space.post(&with_values("a", nested(60))).ok();
    space.api.put(&space.addons("/a"), &deepest).ok();
    refused(space.post(&with_values("b", nested(61))), 422, "more than 64 levels");
    for content_type in ["application/json", "application/yaml"] {
        let reply = space.api.request("POST", &space.addons("")).body(content_type, "[".repeat(1 << 20)).send();
        refused(reply, 400, "cannot be handled");
    }
}

#[test]
fn yaml_aliases_cannot_multiply_a_body() {
    let space = space();
    let levels = (1..12).map(|level| format!("l{level}: &l{level} [{}]\n", format!("*l{},", level - 1).repeat(9)));
    let many = format!("l0: &l0 x\n{}", levels.collect::<String>());
    let long = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(1000));
    for body in [many, long] {
        let reply = space.api.request("PATCH", &space.addons("/a?fieldManager=m")).body(APPLY, body).send();
        refused(reply, 400, "error decoding patch");
    }
}

#[test]
fn a_json_patch_is_bounded_in_operations_copies_and_depth() {
    let space = space();
    space.create("a");
    let patch = |operations: Value| {
        space.api.request("PATCH", &space.addons("/a")).body(JSON_PATCH, operations.to_string()).send()
    };
    let test = json!({"op": "test", "path": "/spec/priority", "value": 100});
    patch(vec![test.clone(); 10_000].into()).ok();
    refused(patch(vec![test; 10_001].into()), 413, "maximum operations");
    let copy = |to: String| json!({"op": "copy", "from": "/spec", "path": to});
    refused(patch((0..40).map(|index| copy(format!("/spec/{index}"))).collect()), 422, "copies or moves more than");
    refused(patch((0..100).map(|_| copy("/spec/a".into())).collect()), 422, "levels deep");
}

fn connect(hub: &Hub) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", hub.server.port())).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream
}

/// A connection on which `start` is sent, and then nothing.
fn stall(hub: &Hub, start: &str) -> impl Read + use<> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(hub.server.ca_pem().as_bytes()).unwrap()).unwrap();
    let builder = rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config =
        builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth();
    let session = rustls::ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
    let mut stream = rustls::StreamOwned::new(session, connect(hub));
    stream.write_all(start.as_bytes()).and_then(|()| stream.flush()).unwrap();
    stream
}

/// What the server sends before it hangs up.
fn last_words(mut stream: impl Read) -> String {
    let mut words = Vec::new();
    let end = stream.read_to_end(&mut words);
    assert!(!end.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock), "the connection is still open");
    String::from_utf8_lossy(&words).into_owned()
}

fn half_a_write(path: &str) -> String {
    format!("POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer admin\r\nContent-Length: 9\r\n\r\n{{")
}

#[test]
fn too_many_requests_get_429_but_never_the_probe_or_a_watch() {
    let hub = Hub::private(&["--max-requests-inflight", "1", "--max-mutating-requests-inflight", "1"]);
    let space = hub.space();
    let mut stalled = Vec::new();
    let write = until_code(429, || {
        // It may lose the one place to the request below, so each round brings another.
        stalled.push(stall(&hub, &half_a_write(&space.addons(""))));
        space.api.delete(&space.addons("/absent"))
    });
    assert_eq!(write.header("retry-after"), Some("1"));
    space.api.get(&space.addons("")).ok();

    // A read at a version that is never reached holds its place for a while.
    let waiting = || space.api.get(&space.addons(&format!("?resourceVersion={FAR_FUTURE}")));
    let read = until_code(429, || {
        std::thread::scope(|scope| {
            let rivals = [scope.spawn(waiting), scope.spawn(waiting)];
            until("one of them to end", || rivals.iter().any(|rival| rival.is_finished()));
            space.api.get(ROOT).ok();
            assert_eq!(space.watch("").code, 200);
            rivals.map(|rival| rival.join().unwrap()).into_iter().min_by_key(|reply| reply.code).unwrap()
        })
    });
    refused(read, 429, "Too many requests");

    drop(stalled);
    until_code(201, || space.post(&addon("a")));
}

#[test]
fn slow_clients_are_dropped_and_a_quiet_watch_is_not() {
    let hub = Hub::private(&["--request-timeout", "3s"]);
    let space = hub.space();
    let watches = [space.watch(""), hub.direct().http1().request("GET", &space.addons("?watch=1")).watch()];
    let (no_handshake, no_request) = (connect(&hub), stall(&hub, ""));
    let (half_a_head, half_a_body) = (stall(&hub, "GET / HTTP/1.1\r\n"), stall(&hub, &half_a_write(&space.addons(""))));

    assert_eq!([last_words(no_handshake), last_words(no_request)], ["", ""]);
    assert!(!last_words(half_a_head).contains("200"));
    contains(&last_words(half_a_body), r#""reason":"Timeout""#);
    let created = until_code(201, || space.post(&addon("a"))).json();
    for mut watch in watches {
        assert_eq!(watch.next().unwrap()["object"], created);
    }
}
