//! A stand-in for Azure's login service and for the two operations of AKS that discovery needs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Request, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::HttpServer;

const TOKEN: &str = "lab-token";
const PROVIDER: &str = "providers/Microsoft.ContainerService/managedClusters";

/// By resource ID: the cluster as it is listed, and its kubeconfig unless local accounts are off.
type Clusters = BTreeMap<String, (Value, Option<String>)>;

pub struct Aks {
    server: HttpServer,
    clusters: Arc<Mutex<Clusters>>,
}

impl Aks {
    pub fn start() -> Self {
        let clusters = Arc::new(Mutex::new(Clusters::new()));
        let shared = clusters.clone();
        let server = HttpServer::start(None, move |request| {
            let (status, body) = answer(&shared.lock(), &request);
            Response::builder().status(status).body(body.to_string().into_bytes()).unwrap()
        });
        Self { server, clusters }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    /// The content of a Secret.
    pub fn credentials() -> Value {
        json!({"AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "client", "AZURE_CLIENT_SECRET": "a&b=c"})
    }

    pub fn put(&self, subscription: &str, group: &str, name: &str, tags: Value, kubeconfig: Option<String>) {
        let id = format!("/subscriptions/{subscription}/resourcegroups/{group}/{PROVIDER}/{name}");
        let properties = json!({"fqdn": format!("{name}.{group}.invalid"), "provisioningState": "Succeeded"});
        let cluster = json!({"id": id, "name": name, "location": "westeurope", "tags": tags, "properties": properties});
        self.clusters.lock().insert(id, (cluster, kubeconfig));
    }
}

fn answer(clusters: &Clusters, request: &Request<Vec<u8>>) -> (u16, Value) {
    let fields = |text| form_urlencoded::parse(text).into_owned().collect::<HashMap<_, _>>();
    let (path, query) = (request.uri().path(), fields(request.uri().query().unwrap_or_default().as_bytes()));
    let error = |status, code: &str| (status, json!({"error": {"code": code, "message": "refused by the lab"}}));
    if path == "/tenant/oauth2/v2.0/token" {
        let form = fields(request.body());
        let proof = form.get("client_secret").or(form.get("client_assertion"));
        let is_right = proof.is_some_and(|proof| proof == "a&b=c")
            && form["grant_type"] == "client_credentials"
            && form["scope"].ends_with("/.default");
        return if is_right {
            (200, json!({"access_token": TOKEN}))
        } else {
            (401, json!({"error": "invalid_client"}))
        };
    } else if request.headers()["authorization"] != format!("Bearer {TOKEN}") || !query.contains_key("api-version") {
        return error(401, "InvalidAuthenticationToken");
    }
    match (request.method().as_str(), path.strip_suffix(PROVIDER), path.strip_suffix("/listClusterAdminCredential")) {
        ("GET", Some(subscription), _) => {
            let all: Vec<_> = clusters
                .iter()
                .filter(|(id, _)| id.starts_with(subscription))
                .map(|(_, (cluster, _))| cluster)
                .collect();
            let start: usize = query.get("$skiptoken").map_or(0, |token| token.parse().unwrap());
            let host = request.headers()["host"].to_str().unwrap();
            let next =
                (start + 1 < all.len()).then(|| format!("http://{host}{path}?api-version=1&$skiptoken={}", start + 1));
            (200, json!({"value": Vec::from_iter(all.get(start)), "nextLink": next}))
        }
        ("POST", _, Some(id)) => match clusters.get(id) {
            Some((_, Some(kubeconfig))) => {
                (200, json!({"kubeconfigs": [{"name": "clusterAdmin", "value": BASE64_STANDARD.encode(kubeconfig)}]}))
            }
            _ => error(400, "BadRequest"),
        },
        _ => error(404, "NotFound"),
    }
}
