//! A real OCI registry: CNCF distribution.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::chart::{Chart, archive_name};
use crate::port::Port;
use crate::{Api, Authority, Command, Process, Scratch, tools};

/// The least that bcrypt allows: the registry hashes the password again for every request.
const BCRYPT_COST: u32 = 4;

pub struct OciRegistry {
    _process: Process,
    port: Port,
    access: Option<Access>,
    home: Scratch,
}

struct Access {
    authority: Authority,
    username: String,
    password: String,
}

impl OciRegistry {
    /// Plain HTTP, open to all.
    pub fn start() -> Self {
        Self::serve(None)
    }

    /// HTTPS under its own CA, with basic authentication.
    pub fn private(username: &str, password: &str) -> Self {
        let authority = Authority::new("registry-ca");
        Self::serve(Some(Access { authority, username: username.to_owned(), password: password.to_owned() }))
    }

    fn serve(access: Option<Access>) -> Self {
        let (home, port) = (Scratch::new("registry"), Port::reserve());
        let mut config = json!({
            "version": "0.1",
            "log": {"level": "error", "accesslog": {"disabled": true}},
            "storage": {"filesystem": {"rootdirectory": home.path().join("storage")}},
            "http": {"addr": format!("127.0.0.1:{}", port.number)},
        });
        let mut api = Api::new(&port.url("http"), "");
        if let Some(Access { authority, username, password }) = &access {
            let identity = authority.server(&["localhost", "127.0.0.1"]);
            let hash = bcrypt::hash_with_salt(password, BCRYPT_COST, [0; 16]).unwrap();
            let users = format!("{username}:{}\n", hash.format_for_version(bcrypt::Version::TwoY));
            config["auth"] = json!({"htpasswd": {"realm": "lab", "path": home.write("htpasswd", users)}});
            config["http"]["tls"] = json!({
                "certificate": home.write("tls.crt", identity.certificate_pem),
                "key": home.write("tls.key", identity.key_pem),
            });
            home.write("ca.crt", authority.pem());
            api = Api::new(&port.url("https"), &authority.pem());
        }
        let process = Command::isolated(tools::registry(), home.path())
            .arg("serve")
            .arg(home.write("config.yaml", config.to_string()))
            // It exports traces unless it is told not to.
            .env("OTEL_TRACES_EXPORTER", "none")
            .spawn();
        process.wait_until("the registry to answer", || api.probe("/"));
        Self { _process: process, port, access, home }
    }

    /// `oci://127.0.0.1:PORT/charts`, under which each chart has its name.
    pub fn url(&self) -> String {
        format!("{}/charts", self.port.url("oci"))
    }

    pub(crate) fn host(&self) -> String {
        format!("127.0.0.1:{}", self.port.number)
    }

    #[track_caller]
    pub fn ca_pem(&self) -> String {
        self.access.as_ref().expect("only a private registry has a CA").authority.pem()
    }

    #[track_caller]
    pub fn push(&self, chart: &Chart) {
        let archive = self.home.write(&archive_name(&chart.name, &chart.version), chart.archive());
        self.helm("push").arg(archive).arg(self.url()).ok();
    }

    /// Gives a chart of an open registry another tag, which may be one that `helm push` would not make.
    #[track_caller]
    pub fn tag(&self, name: &str, version: &str, tag: &str) {
        const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
        let api = Api::new(&self.port.url("http"), "");
        let request = |method, tag| api.request(method, &format!("/v2/charts/{name}/manifests/{tag}"));
        let manifest = request("GET", version).header("Accept", MANIFEST).send().text();
        assert_eq!(request("PUT", tag).body(MANIFEST, manifest).send().code, 201);
    }

    /// flux, oras or cosign in `home`, with what it needs to reach a private registry.
    pub fn client(&self, name: &str, home: &Scratch) -> Command {
        let Access { authority, username, password } = self.access.as_ref().expect("it is not private");
        let auth = BASE64_STANDARD.encode(format!("{username}:{password}"));
        home.write(
            ".docker/config.json",
            json!({"auths": {format!("127.0.0.1:{}", self.port.number): {"auth": auth}}}).to_string(),
        );
        Command::isolated(&tools::publishing_tool(name), home.path())
            .env("SSL_CERT_FILE", home.write(".ca.crt", authority.pem()))
    }

    /// helm with what it needs to reach this registry, and no cluster.
    pub(crate) fn helm(&self, arguments: &str) -> Command {
        let helm = Command::isolated(&tools().helm, self.home.path()).args("--kubeconfig /dev/null").args(arguments);
        match &self.access {
            Some(Access { username, password, .. }) => {
                helm.args("--ca-file ca.crt --username").arg(username).arg("--password").arg(password)
            }
            None => helm.arg("--plain-http"),
        }
    }
}
