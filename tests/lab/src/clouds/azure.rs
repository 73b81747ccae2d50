//! Microsoft Entra ID, and the three operations of AKS.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Request;
use serde_json::{Value, json};

use super::{Answer, Clouds, State, descriptions, form, header};

pub(super) const SECRET: &str = "a&b=c";
pub(super) const CLUSTERS: &str = "6dae42f8-4368-4678-94ff-3960e28e3630";
const PROVIDER: &str = "providers/Microsoft.ContainerService/managedClusters";

impl Clouds {
    /// The content of a Secret.
    pub fn azure_credentials() -> Value {
        json!({"AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "client", "AZURE_CLIENT_SECRET": SECRET})
    }

    pub fn put_aks(&self, subscription: &str, group: &str, name: &str, has_local_accounts: bool) {
        let id = format!("/subscriptions/{subscription}/resourcegroups/{group}/{PROVIDER}/{name}");
        let properties =
            json!({"fqdn": format!("{name}.{group}.invalid"), "disableLocalAccounts": !has_local_accounts});
        let cluster = json!({"id": id, "name": name, "location": "westeurope", "tags": {"group": group}, "properties": properties});
        self.state.lock().clusters.insert(id.to_lowercase(), cluster);
    }
}

fn error(status: u16, code: &str) -> Answer {
    (status, json!({"error": {"code": code, "message": "refused by the lab"}}))
}

impl State {
    pub(super) fn azure_token(&mut self, request: &Request<Vec<u8>>) -> Answer {
        let form = form(request.body());
        let proof = form.get("client_secret").or(form.get("client_assertion"));
        match form["scope"].strip_suffix("/.default").filter(|_| proof.is_some_and(|proof| proof == SECRET)) {
            Some(audience) if form["grant_type"] == "client_credentials" => {
                let (token, seconds) = (self.tokens.issue(audience), self.tokens.lifetime.as_secs());
                (
                    200,
                    json!({"token_type": "Bearer", "access_token": token, "expires_in": seconds, "ext_expires_in": seconds}),
                )
            }
            _ => (401, json!({"error": "invalid_client", "error_description": "AADSTS7000215: Invalid client secret"})),
        }
    }

    pub(super) fn aks(&mut self, request: &Request<Vec<u8>>) -> Answer {
        let (host, path) = (header(request, "host"), request.uri().path().to_lowercase());
        let audience = format!("https://{}", if host.starts_with("127.") { "management.azure.com" } else { host });
        match self.refusal(request, &audience) {
            Some(401) => return error(401, "ExpiredAuthenticationToken"),
            Some(status) => return error(status, "TooManyRequests"),
            None => {}
        }
        let (id, operation) = path.rsplit_once('/').unwrap();
        let answer = match (operation, self.clusters.get(id)) {
            ("managedclusters", _) => {
                let subscription = path.trim_end_matches(&PROVIDER.to_lowercase());
                let all = Vec::from_iter(
                    self.clusters.iter().filter(|(id, _)| id.starts_with(subscription)).map(|(_, it)| it),
                );
                let start = form(request.uri().query().unwrap().as_bytes())
                    .get("$skiptoken")
                    .map_or(0, |it| it.parse().unwrap());
                let next =
                    format!("https://{host}{}?api-version=2024-09-01&$skiptoken={}", request.uri().path(), start + 1);
                json!({"value": Vec::from_iter(all.get(start)), "nextLink": (start + 1 < all.len()).then_some(next)})
            }
            (_, None) => return error(404, "ResourceNotFound"),
            ("listclusterusercredential", _) => self.kubeconfigs(json!({"exec": {"command": "kubelogin"}})),
            (_, Some(cluster)) if cluster["properties"]["disableLocalAccounts"] == true => {
                return error(400, "BadRequest");
            }
            _ => self.kubeconfigs(json!({"token": "admin"})),
        };
        descriptions::check_aks(request, &answer).unwrap();
        (200, answer)
    }

    fn kubeconfigs(&self, user: Value) -> Value {
        let cluster =
            json!({"server": format!("https://{}", self.plane.0), "certificate-authority-data": self.plane.1});
        let file = json!({"contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}], "clusters": [{"name": "a", "cluster": cluster}], "users": [{"name": "a", "user": user}]});
        json!({"kubeconfigs": [{"name": "a", "value": BASE64_STANDARD.encode(file.to_string())}]})
    }
}
