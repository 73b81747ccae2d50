//! The AKS clusters of a subscription, from Azure Resource Manager's REST API.

use std::collections::HashSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use url::Url;

use crate::{Error, ErrorKind, Result, Tags};

const AUTHORITY: &str = "https://login.microsoftonline.com";
const RESOURCE_MANAGER: &str = "https://management.azure.com";
const API_VERSION: &str = "api-version=2024-09-01";

pub struct AzureLogin {
    tenant: String,
    /// The rest of the token request. It holds the credential.
    fields: Vec<(&'static str, String)>,
}

impl AzureLogin {
    pub fn with_secret(tenant: String, client: String, secret: String) -> Self {
        Self { tenant, fields: vec![("client_id", client), ("client_secret", secret)] }
    }

    /// The identity that Microsoft Entra Workload ID gives this pod.
    pub async fn of_workload() -> Result<Self> {
        let denied = |why| Error {
            kind: ErrorKind::Denied,
            message: format!("the server has no Azure workload identity: {why}"),
        };
        let variable = |name| std::env::var(name).map_err(|_| denied(format!("{name} is not set")));
        let token = tokio::fs::read_to_string(variable("AZURE_FEDERATED_TOKEN_FILE")?)
            .await
            .map_err(|error| denied(error.to_string()))?;
        let fields = vec![
            ("client_id", variable("AZURE_CLIENT_ID")?),
            ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer".into()),
            ("client_assertion", token.trim().into()),
        ];
        Ok(Self { tenant: variable("AZURE_TENANT_ID")?, fields })
    }
}

pub struct AksCluster {
    /// Its resource ID.
    pub id: String,
    pub name: String,
    pub resource_group: String,
    pub location: String,
    /// The names of its API server.
    pub hosts: Vec<String>,
    pub tags: Tags,
}

pub struct Aks {
    http: reqwest::Client,
    base: Url,
    token: String,
}

async fn send(operation: &str, request: RequestBuilder) -> Result<Value> {
    let response = request.send().await.map_err(|error| Error::unavailable(operation, &error))?;
    match (response.status(), response.json::<Value>().await) {
        (status, Ok(body)) if status.is_success() => Ok(body),
        (status, Err(error)) if status.is_success() => Err(Error::unavailable(operation, &error)),
        (status, body) => {
            // Resource Manager nests its error, and the login service does not.
            let body = body.unwrap_or_default();
            let code = body["error"]["code"].as_str().or(body["error"].as_str()).unwrap_or_default();
            let message = body["error"]["message"].as_str().or(body["error_description"].as_str()).unwrap_or_default();
            Err(Error::from_response(operation, status.as_u16(), code, message))
        }
    }
}

/// Each of `segments` stays one segment, whatever is in it.
fn join_segments<'a>(base: &Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

impl Aks {
    /// `endpoint` takes the place of both the login service and Resource Manager.
    pub async fn sign_in(endpoint: Option<&str>, login: &AzureLogin) -> Result<Self> {
        let parse = |usual| {
            Url::parse(endpoint.unwrap_or(usual)).map_err(|error| Error::unavailable("the Azure endpoint", &error))
        };
        let (http, scope) = (crate::http::client()?, format!("{RESOURCE_MANAGER}/.default"));
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("grant_type", "client_credentials"), ("scope", &scope)])
            .extend_pairs(&login.fields)
            .finish();
        let request = http.post(join_segments(&parse(AUTHORITY)?, [login.tenant.as_str(), "oauth2", "v2.0", "token"]));
        let body =
            send("signing in", request.header("content-type", "application/x-www-form-urlencoded").body(form)).await?;
        let token = body["access_token"].as_str().ok_or_else(|| Error::malformed("signing in", "token"))?.into();
        Ok(Self { http, base: parse(RESOURCE_MANAGER)?, token })
    }

    fn url<'a>(&self, segments: impl IntoIterator<Item = &'a str>) -> Url {
        let mut url = join_segments(&self.base, segments);
        url.set_query(Some(API_VERSION));
        url
    }

    async fn call(&self, operation: &str, method: Method, url: Url) -> Result<Value> {
        send(operation, self.http.request(method, url).bearer_auth(&self.token).header("content-length", 0)).await
    }

    /// All of them, or an error.
    pub async fn clusters(&self, subscription: &str) -> Result<Vec<AksCluster>> {
        const OPERATION: &str = "listing clusters";
        let mut url =
            self.url(["subscriptions", subscription, "providers", "Microsoft.ContainerService", "managedClusters"]);
        let (mut clusters, mut visited) = (Vec::new(), HashSet::new());
        loop {
            let page = self.call(OPERATION, Method::GET, url).await?;
            for cluster in page["value"].as_array().ok_or_else(|| Error::malformed(OPERATION, "list"))? {
                clusters.push(cluster_of(cluster).ok_or_else(|| Error::malformed(OPERATION, "ID for a cluster"))?);
            }
            let Some(link) = page["nextLink"].as_str().filter(|link| !link.is_empty()) else { return Ok(clusters) };
            let next = next_page(&self.base, link).filter(|next| visited.insert(next.clone()));
            url = next.ok_or_else(|| Error::malformed(OPERATION, "usable nextLink"))?;
        }
    }

    /// The kubeconfig of the cluster's local administrator. A user's needs a program to be run.
    pub async fn kubeconfig(&self, cluster: &AksCluster) -> Result<Vec<u8>> {
        const OPERATION: &str = "listClusterAdminCredential";
        let body =
            self.call(OPERATION, Method::POST, self.url(cluster.id.split('/').skip(1).chain([OPERATION]))).await?;
        let encoded = body["kubeconfigs"][0]["value"].as_str();
        encoded
            .and_then(|encoded| BASE64_STANDARD.decode(encoded).ok())
            .ok_or_else(|| Error::malformed(OPERATION, "kubeconfig"))
    }
}

/// The token goes to no other server.
fn next_page(base: &Url, link: &str) -> Option<Url> {
    Url::parse(link).ok().filter(|next| next.origin() == base.origin())
}

fn cluster_of(cluster: &Value) -> Option<AksCluster> {
    let id = cluster["id"].as_str()?;
    let hosts = ["fqdn", "privateFQDN"].iter().filter_map(|field| cluster["properties"][field].as_str());
    Some(AksCluster {
        id: id.into(),
        name: cluster["name"].as_str()?.into(),
        resource_group: id.split('/').nth(4)?.into(),
        location: cluster["location"].as_str().unwrap_or_default().into(),
        hosts: hosts.map(Into::into).collect(),
        tags: serde_json::from_value(cluster["tags"].clone()).unwrap_or_default(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_next_link_to_another_server_is_refused() {
        let base = Url::parse(RESOURCE_MANAGER).unwrap();
        assert!(next_page(&base, "https://management.azure.com:443/subscriptions?page=2").is_some());
        assert!(next_page(&base, "https://management.azure.com.example.com/").is_none());
        assert!(next_page(&base, "http://management.azure.com/").is_none());
    }
}
