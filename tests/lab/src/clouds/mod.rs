//! Stand-ins for Azure, Google Cloud and the three clouds' registries, under their real names and behind a proxy. All their
//! clusters are one real control plane, which asks about each token.

mod azure;
mod descriptions;
mod google;
mod registry;
mod tokens;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Request, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::tokens::Tokens;
use crate::aws::json_response;
use crate::{Authority, Aws, ControlPlane, HttpServer, OciRegistry, Proxy, Scratch};

const HOSTS: [&str; 14] = [
    "127.0.0.1",
    "login.microsoftonline.com",
    "login.microsoftonline.us",
    "management.azure.com",
    "management.usgovcloudapi.net",
    "oauth2.googleapis.com",
    "container.googleapis.com",
    "sts.cn-north-1.amazonaws.com.cn",
    "eks.cn-north-1.amazonaws.com.cn",
    "iam.cn-north-1.amazonaws.com.cn",
    "api.ecr.eu-west-1.amazonaws.com",
    registry::ECR,
    registry::ACR,
    registry::GAR,
];

pub struct Clouds {
    pub plane: ControlPlane,
    /// What each cloud's registry has.
    pub registry: OciRegistry,
    state: Arc<Mutex<State>>,
    server: HttpServer,
    /// For the control plane, and for the metadata server of GKE.
    plain: HttpServer,
    proxy: Proxy,
    home: Scratch,
}

struct State {
    tokens: Tokens,
    /// By their paths.
    clusters: BTreeMap<String, Value>,
    /// The control plane's address, and its CA in base64.
    plane: (String, String),
    google_key: rcgen::KeyPair,
    is_unruly: bool,
    refuses_next_token: bool,
    calls: usize,
    missing_zone: Option<String>,
    hosts: BTreeSet<String>,
}

type Answer = (u16, Value);

fn form(text: &[u8]) -> HashMap<String, String> {
    form_urlencoded::parse(text).into_owned().collect()
}

fn header<'a>(request: &'a Request<Vec<u8>>, name: &str) -> &'a str {
    request.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

impl Clouds {
    pub const REGISTRIES: [(&str, &str); 3] =
        [("AWS", registry::ECR), ("Azure", registry::ACR), ("GCP", registry::GAR)];

    /// What is meant for AWS goes to `aws`.
    pub fn start(aws: &Aws) -> Self {
        descriptions::load();
        let (home, authority, registry) = (Scratch::new("clouds"), Authority::new("clouds"), OciRegistry::start());
        home.write("ca.crt", authority.pem());
        let state = Arc::new(Mutex::new(State {
            tokens: Tokens::default(),
            clusters: BTreeMap::new(),
            plane: Default::default(),
            google_key: rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap(),
            is_unruly: false,
            refuses_next_token: false,
            calls: 0,
            missing_zone: None,
            hosts: BTreeSet::new(),
        }));
        let serve = |identity| {
            let (state, aws, backend) = (state.clone(), aws.handler(), registry.host());
            HttpServer::start(identity, move |mut request| {
                let host = request.uri().authority().map_or(header(&request, "host"), |it| it.as_str()).to_owned();
                request.headers_mut().insert("host", host.parse().unwrap());
                state.lock().hosts.insert(host.clone());
                match host.as_str() {
                    registry::ECR | registry::ACR | registry::GAR => registry::answer(&state, &backend, &request),
                    _ if host.starts_with("api.ecr.") => registry::ecr_token(&mut state.lock().tokens, aws(&request)),
                    _ if host.contains(".amazonaws.") => aws(&request),
                    _ => state.lock().answer(&request),
                }
            })
        };
        let identity = authority.server(&HOSTS);
        let (server, plain) = (serve(Some(&identity)), serve(None));
        let plane = ControlPlane::workload_of_a_cloud(&format!("{}/authenticate", plain.url()));
        state.lock().plane = (format!("127.0.0.1:{}", plane.port()), BASE64_STANDARD.encode(plane.client_ca().pem()));
        let proxy = Proxy::to(server.url().rsplit(':').next().unwrap().parse().unwrap());
        Self { plane, registry, state, server, plain, proxy, home }
    }

    /// In place of a cloud's endpoint.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// For a server: the proxy and the CA, and a workload identity in Azure and in Google Cloud.
    pub fn environment(&self) -> Vec<String> {
        let token = self.home.write("token", azure::SECRET);
        vec![
            format!("HTTPS_PROXY={}", self.proxy.url()),
            "NO_PROXY=127.0.0.1,localhost".into(),
            format!("SSL_CERT_FILE={}", self.home.path().join("ca.crt").display()),
            format!("GCE_METADATA_HOST={}", self.plain.url().trim_start_matches("http://")),
            format!("AZURE_FEDERATED_TOKEN_FILE={}", token.display()),
            "AZURE_TENANT_ID=tenant".into(),
            "AZURE_CLIENT_ID=client".into(),
        ]
    }

    pub fn set_token_lifetime(&self, lifetime: Duration) {
        self.state.lock().tokens.lifetime = lifetime;
    }

    /// From now on, every third call of AKS and GKE is throttled, and a token expires for them after one call.
    pub fn become_unruly(&self) {
        self.state.lock().is_unruly = true;
    }

    pub fn has_valid_tokens(&self) -> bool {
        self.state.lock().tokens.has_any()
    }

    /// Those that have been asked anything.
    pub fn hosts(&self) -> BTreeSet<String> {
        self.state.lock().hosts.clone()
    }

    /// Of every cluster whose path has this in it.
    pub fn delete_clusters(&self, part: &str) {
        self.state.lock().clusters.retain(|path, _| !path.contains(part));
    }
}

impl State {
    fn answer(&mut self, request: &Request<Vec<u8>>) -> Response<Vec<u8>> {
        let (status, body) = match Vec::from_iter(request.uri().path().split('/').skip(1))[..] {
            ["authenticate"] => self.review(request),
            [_, "oauth2", "v2.0", "token"] => self.azure_token(request),
            ["token"] | ["computeMetadata", ..] => self.google_token(request),
            ["subscriptions", ..] => self.aks(request),
            _ => self.gke(request),
        };
        let mut response = json_response(status, &body);
        response.headers_mut().extend((status == 429).then(|| (http::header::RETRY_AFTER, 1.into())));
        response.headers_mut().extend(
            request
                .headers()
                .get("metadata-flavor")
                .map(|flavor| (http::HeaderName::from_static("metadata-flavor"), flavor.clone())),
        );
        response
    }

    fn review(&self, request: &Request<Vec<u8>>) -> Answer {
        let review: Value = serde_json::from_slice(request.body()).unwrap();
        let token = review["spec"]["token"].as_str().unwrap_or_default();
        let is_valid = [azure::CLUSTERS, google::AUDIENCE].iter().any(|audience| self.tokens.is_valid(token, audience));
        let status =
            json!({"authenticated": is_valid, "user": {"username": "outfitter", "groups": ["system:masters"]}});
        (200, json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "status": status}))
    }

    /// The status code with which a call of an API is turned away.
    fn refusal(&mut self, request: &Request<Vec<u8>>, audience: &str) -> Option<u16> {
        let token = header(request, "authorization").trim_start_matches("Bearer ");
        self.calls += usize::from(self.is_unruly);
        match self.calls % 3 {
            _ if !self.tokens.is_valid(token, audience) => Some(401),
            1 => Some(429),
            _ => self.tokens.is_worn(token, self.is_unruly).then_some(401),
        }
    }
}
