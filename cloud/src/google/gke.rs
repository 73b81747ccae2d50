//! The clusters of GKE.

use outfitter_api::GkeAccess;
use serde_json::Value;

use super::Google;
use crate::{Error, Result, Tags, http::join_segments};

#[derive(Debug, PartialEq, Eq)]
pub struct GkeCluster {
    pub name: String,
    pub location: String,
    pub labels: Tags,
    pub is_deleting: bool,
    /// The best way to its API server. It is empty while the cluster is being made.
    pub host: String,
    /// As base64 of PEM. `None` for a host whose certificate the world trusts.
    pub certificate_authority_data: Option<String>,
}

impl Google {
    async fn get(&self, operation: &str, project: &str, location: &str, name: Option<&str>) -> Result<Value> {
        let url = join_segments(
            &self.base,
            ["v1", "projects", project, "locations", location, "clusters"].into_iter().chain(name),
        );
        self.bearer.send(operation, || self.token(), || self.http.get(url.clone())).await
    }

    /// All of them, or an error. The list has no pages.
    pub async fn clusters(&self, project: &str) -> Result<Vec<GkeCluster>> {
        const OPERATION: &str = "listing clusters";
        let list = self.get(OPERATION, project, "-", None).await?;
        if let Some(zone) = list["missingZones"][0].as_str() {
            return Err(Error::malformed(OPERATION, &format!("clusters of {zone}, which cannot be reached")));
        }
        let clusters = list["clusters"].as_array().into_iter().flatten();
        clusters
            .map(|cluster| cluster_of(cluster).ok_or_else(|| Error::malformed(OPERATION, "name for a cluster")))
            .collect()
    }

    pub async fn cluster(&self, GkeAccess { project, location, name, .. }: &GkeAccess) -> Result<GkeCluster> {
        const OPERATION: &str = "getting the cluster";
        let cluster = cluster_of(&self.get(OPERATION, project, location, Some(name)).await?);
        cluster.filter(|cluster| !cluster.host.is_empty()).ok_or_else(|| Error::malformed(OPERATION, "endpoint yet"))
    }
}

/// A DNS endpoint that takes outside traffic comes first, since no list of networks stands in its way.
fn cluster_of(cluster: &Value) -> Option<GkeCluster> {
    let endpoints = &cluster["controlPlaneEndpointsConfig"];
    let (by_name, by_address) = (&endpoints["dnsEndpointConfig"], &endpoints["ipEndpointsConfig"]);
    let name = by_name["endpoint"]
        .as_str()
        .filter(|_| by_name["allowExternalTraffic"] == true || by_address["enabled"] == false);
    let authority = cluster["masterAuth"]["clusterCaCertificate"].as_str().filter(|_| name.is_none());
    Some(GkeCluster {
        name: cluster["name"].as_str()?.into(),
        location: cluster["location"].as_str()?.into(),
        labels: serde_json::from_value(cluster["resourceLabels"].clone()).unwrap_or_default(),
        is_deleting: cluster["status"] == "STOPPING",
        host: name.or(cluster["endpoint"].as_str()).unwrap_or_default().into(),
        certificate_authority_data: authority.map(Into::into),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_dns_endpoint_is_taken_where_it_is_open_or_the_only_one() {
        for (is_open, has_address, expected) in [
            (false, true, ("10.0.0.1", true)),
            (true, true, ("a.gke.goog", false)),
            (false, false, ("a.gke.goog", false)),
        ] {
            let endpoints = json!({"dnsEndpointConfig": {"endpoint": "a.gke.goog", "allowExternalTraffic": is_open}, "ipEndpointsConfig": {"enabled": has_address}});
            let cluster = json!({"name": "a", "location": "b", "endpoint": "10.0.0.1", "masterAuth": {"clusterCaCertificate": "c"}, "controlPlaneEndpointsConfig": endpoints});
            let found = cluster_of(&cluster).unwrap();
            assert_eq!((found.host.as_str(), found.certificate_authority_data.is_some()), expected);
        }
    }
}
