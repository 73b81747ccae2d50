//! The AKS clusters of a subscription, from Azure Resource Manager's REST API.

use std::collections::HashSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use outfitter_api::AksAccess;
use reqwest::Method;
use serde_json::Value;
use url::Url;

use super::Azure;
use crate::{Error, Result, Tags, Token, http::join_segments};

const API_VERSION: &str = "api-version=2024-09-01";
/// The application that stands for the API server of every AKS cluster, in each of Azure's clouds.
const AKS_SERVER: &str = "6dae42f8-4368-4678-94ff-3960e28e3630";

pub struct AksCluster {
    /// Its resource ID.
    pub id: String,
    pub name: String,
    pub resource_group: String,
    pub location: String,
    /// The names of its API server.
    pub hosts: Vec<String>,
    pub tags: Tags,
    pub has_local_accounts: bool,
}

impl Azure {
    fn url<'a>(&self, segments: impl IntoIterator<Item = &'a str>) -> Url {
        let mut url = join_segments(&self.base, segments);
        url.set_query(Some(API_VERSION));
        url
    }

    async fn call(&self, operation: &str, method: Method, url: Url) -> Result<Value> {
        let request = || self.http.request(method.clone(), url.clone()).header("content-length", 0);
        self.bearer.send(operation, || self.token(self.audience), request).await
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

    /// That of the cluster's local administrator.
    pub async fn admin_kubeconfig(&self, cluster: &AksCluster) -> Result<Vec<u8>> {
        self.kubeconfig(cluster.id.split('/').skip(1), "listClusterAdminCredential").await
    }

    /// Where the cluster has Entra ID, it has no credential, and names a program that gets one.
    pub async fn user_kubeconfig(
        &self,
        AksAccess { subscription, resource_group, name }: &AksAccess,
    ) -> Result<Vec<u8>> {
        let id = [
            "subscriptions",
            &subscription.subscription_id,
            "resourceGroups",
            resource_group,
            "providers",
            "Microsoft.ContainerService",
            "managedClusters",
            name,
        ];
        self.kubeconfig(id.into_iter(), "listClusterUserCredential").await
    }

    async fn kubeconfig<'a>(&self, id: impl Iterator<Item = &'a str>, operation: &'a str) -> Result<Vec<u8>> {
        let url = self.url(id.chain([operation]));
        let body = self.call(operation, Method::POST, url).await?;
        let encoded = body["kubeconfigs"][0]["value"].as_str();
        encoded
            .and_then(|encoded| BASE64_STANDARD.decode(encoded).ok())
            .ok_or_else(|| Error::malformed(operation, "kubeconfig"))
    }

    pub async fn cluster_token(&self) -> Result<Token> {
        self.token(AKS_SERVER).await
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
        has_local_accounts: cluster["properties"]["disableLocalAccounts"] != true,
        tags: serde_json::from_value(cluster["tags"].clone()).unwrap_or_default(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_next_link_to_another_server_is_refused() {
        let base = Url::parse("https://management.azure.com").unwrap();
        assert!(next_page(&base, "https://management.azure.com:443/subscriptions?page=2").is_some());
        assert!(next_page(&base, "https://management.azure.com.example.com/").is_none());
        assert!(next_page(&base, "http://management.azure.com/").is_none());
    }
}
