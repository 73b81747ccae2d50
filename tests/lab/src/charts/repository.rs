//! A classic Helm repository: an index and archives over HTTP.

use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{Request, Response};
use parking_lot::Mutex;

use super::chart::{Chart, archive_name};
use super::index::Index;
use crate::{Authority, HttpServer};

pub struct ChartRepository {
    server: HttpServer,
    authority: Option<Authority>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    index: Index,
    files: HashMap<String, Vec<u8>>,
    /// The `Authorization` header that every request must have.
    authorization: Option<String>,
    unavailable: bool,
    requests: Vec<String>,
}

impl ChartRepository {
    /// Plain HTTP, open to all.
    pub fn start() -> Self {
        Self::serve(None, None)
    }

    /// HTTPS under its own CA, with basic authentication.
    pub fn private(username: &str, password: &str) -> Self {
        let authorization = format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{password}")));
        Self::serve(Some(Authority::new("repository-ca")), Some(authorization))
    }

    fn serve(authority: Option<Authority>, authorization: Option<String>) -> Self {
        let mut state = State { authorization, ..State::default() };
        state.write_index();
        let state = Arc::new(Mutex::new(state));
        let identity = authority.as_ref().map(|authority| authority.server(&["localhost", "127.0.0.1"]));
        let shared = state.clone();
        let server = HttpServer::start(identity.as_ref(), move |request| shared.lock().answer(&request));
        Self { server, authority, state }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    #[track_caller]
    pub fn ca_pem(&self) -> String {
        self.authority.as_ref().expect("only a private repository has a CA").pem()
    }

    /// Adds a chart, or replaces the one with its name and version.
    pub fn publish(&self, chart: &Chart) {
        self.publish_archive(&chart.name, &chart.version, chart.archive());
    }

    /// Like `publish`, for what `helm package` made.
    pub fn publish_archive(&self, name: &str, version: &str, archive: Vec<u8>) {
        let mut state = self.state.lock();
        state.index.add(name, version, &archive);
        state.files.insert(format!("/{}", archive_name(name, version)), archive);
        state.write_index();
    }

    /// Serves another file beside the charts.
    pub fn put(&self, name: &str, content: impl Into<Vec<u8>>) {
        self.state.lock().files.insert(format!("/{name}"), content.into());
    }

    /// Keeps the index at about `bytes`, with entries of other charts before and after the published ones.
    pub fn pad_index(&self, bytes: usize) {
        let mut state = self.state.lock();
        state.index.padded_size = bytes;
        state.write_index();
    }

    /// While it is not available, every answer is a 503.
    pub fn set_available(&self, available: bool) {
        self.state.lock().unavailable = !available;
    }

    /// The path of every request so far, refused ones too.
    pub fn requests(&self) -> Vec<String> {
        self.state.lock().requests.clone()
    }
}

impl State {
    fn write_index(&mut self) {
        self.files.insert("/index.yaml".to_owned(), self.index.render().into_bytes());
    }

    fn answer(&mut self, request: &Request<Vec<u8>>) -> Response<Vec<u8>> {
        let path = request.uri().path();
        self.requests.push(path.to_owned());
        let given = request.headers().get(AUTHORIZATION);
        let authorized = self.authorization.as_ref().is_none_or(|wanted| given.is_some_and(|given| given == wanted));
        let response = Response::builder();
        match self.files.get(&path.replace("%2B", "+")) {
            _ if self.unavailable => response.status(503).body(Vec::new()),
            _ if !authorized => response.status(401).header(WWW_AUTHENTICATE, "Basic realm=\"lab\"").body(Vec::new()),
            Some(content) => response.body(content.clone()),
            None => response.status(404).body(Vec::new()),
        }
        .unwrap()
    }
}
