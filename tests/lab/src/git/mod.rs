//! A Git repository with a working copy, which git's own backend serves over HTTPS with a login.

mod ssh;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Request, Response};

pub use self::ssh::SshServer;
use crate::{Authority, Command, HttpServer, Programs, Scratch};

const USERNAME: &str = "reader";
const PASSWORD: &str = "git-password";
const BEARER_TOKEN: &str = "git-token";

pub struct GitRepository {
    server: HttpServer,
    authority: Authority,
    state: Arc<State>,
}

struct State {
    home: Scratch,
    programs: Programs,
    is_down: AtomicBool,
}

impl GitRepository {
    /// Its branch is `main`.
    pub fn start() -> Self {
        let state = Arc::new(State { home: Scratch::new("git"), programs: Programs::install(), is_down: false.into() });
        let (authority, shared) = (Authority::new("git-ca"), state.clone());
        let server = HttpServer::start(Some(&authority.server(&["localhost"])), move |request| shared.answer(&request));
        let repository = Self { server, authority, state };
        fs::create_dir(repository.folder()).unwrap();
        repository.git("init --quiet --initial-branch=main").ok();
        repository
    }

    /// By a name, which has to be resolved. Without `.git` it is redirected.
    pub fn url(&self) -> String {
        format!("{}/fleet.git", self.server.url().replace("127.0.0.1", "localhost"))
    }

    /// What a Secret needs to have.
    pub fn login(&self) -> serde_json::Value {
        serde_json::json!({"username": USERNAME, "password": PASSWORD, "ca.crt": self.authority.pem()})
    }

    pub fn token_login(&self) -> serde_json::Value {
        serde_json::json!({"bearerToken": BEARER_TOKEN, "ca.crt": self.authority.pem()})
    }

    /// The working copy.
    pub fn folder(&self) -> PathBuf {
        self.state.home.path().join("fleet.git")
    }

    pub fn git(&self, arguments: &str) -> Command {
        let git = self.state.programs.command("git", &self.folder()).env("GIT_CONFIG_NOSYSTEM", "1");
        git.args("-c user.name=Lab -c user.email=lab@example.com").args(arguments)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        self.state.home.write(&format!("fleet.git/{path}"), content)
    }

    /// Writes these files, commits the whole working copy, and returns the commit.
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        files.iter().for_each(|(path, text)| drop(self.write(path, text)));
        self.git("add --all").ok();
        self.git("commit --quiet --allow-empty --message=change").ok();
        self.git("rev-parse HEAD").ok().trim().into()
    }

    /// While it is not available, every answer is a 503.
    pub fn set_available(&self, is_available: bool) {
        self.state.is_down.store(!is_available, Ordering::Relaxed);
    }
}

impl State {
    fn answer(&self, request: &Request<Vec<u8>>) -> Response<Vec<u8>> {
        let header = |name: &str| request.headers().get(name).map_or("", |value| value.to_str().unwrap());
        let logins = [
            format!("Basic {}", BASE64_STANDARD.encode(format!("{USERNAME}:{PASSWORD}"))),
            format!("Bearer {BEARER_TOKEN}"),
        ];
        let (path, query, response) =
            (request.uri().path(), request.uri().query().unwrap_or_default(), Response::builder());
        let response = match path.strip_prefix("/fleet/") {
            _ if self.is_down.load(Ordering::Relaxed) => response.status(503),
            Some(rest) => response.status(301).header("Location", format!("/fleet.git/{rest}?{query}")),
            None if !logins.iter().any(|login| login == header("authorization")) => {
                response.status(401).header("WWW-Authenticate", "Basic realm=\"lab\"")
            }
            None => {
                let exchange = Scratch::new("cgi");
                exchange.write("request", request.body());
                let variables = [
                    ("REQUEST_METHOD", request.method().as_str()),
                    ("PATH_INFO", path),
                    ("QUERY_STRING", query),
                    ("CONTENT_TYPE", header("content-type")),
                    ("HTTP_CONTENT_ENCODING", header("content-encoding")),
                    ("GIT_PROTOCOL", header("git-protocol")),
                    ("GIT_HTTP_EXPORT_ALL", "1"),
                ];
                let backend = self.programs.command("sh", exchange.path()).env("GIT_PROJECT_ROOT", self.home.path());
                let backend = variables.into_iter().fold(backend, |backend, (name, value)| backend.env(name, value));
                backend.arg("-c").arg("git http-backend <request >response").run();
                return from_cgi(&exchange.path().join("response"));
            }
        };
        response.body(Vec::new()).unwrap()
    }
}

fn from_cgi(file: &Path) -> Response<Vec<u8>> {
    let mut text = fs::read(file).unwrap();
    let body = text.split_off(text.windows(4).position(|end| end == b"\r\n\r\n").unwrap() + 4);
    let headers = str::from_utf8(&text).unwrap().lines().filter_map(|line| line.split_once(": "));
    let response = headers.fold(Response::builder(), |response, (name, value)| match name {
        "Status" => response.status(&value[..3]),
        _ => response.header(name, value),
    });
    response.body(body).unwrap()
}
