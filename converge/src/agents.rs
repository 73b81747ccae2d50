//! Admits agents to the subresource `tunnel`. Every replica does, since any may need the cluster for a plan.

use std::sync::Arc;

use futures::FutureExt;
use http::{HeaderMap, HeaderValue};
use outfitter_api::{NamespacedName, describe};
use outfitter_apiserver::registry::{Accepted, ApiError, WebSocket};
use outfitter_remote::{Hub, Replicas, tunnel::REPLICA_HEADER};
use serde_json::Value;

use crate::metrics::TUNNELS;

pub(crate) struct Agents {
    pub(crate) hub: Arc<Hub>,
    pub(crate) replicas: Replicas,
}

struct Counted;

impl Drop for Counted {
    fn drop(&mut self) {
        TUNNELS.dec();
    }
}

impl WebSocket for Agents {
    fn check(&self, cluster: &Value) -> Result<(), ApiError> {
        let has_agent = cluster["spec"]["agent"].is_object();
        has_agent.then_some(()).ok_or_else(|| ApiError::bad_request("the ManagedCluster has no spec.agent"))
    }

    fn accept(&self, namespace: &str, name: &str, headers: &HeaderMap) -> Result<Accepted, ApiError> {
        let (hub, replicas, cluster) = (self.hub.clone(), self.replicas.clone(), NamespacedName::new(namespace, name));
        if headers.get_all(REPLICA_HEADER).iter().any(|reached| *reached == replicas.own) {
            return Err(ApiError::stale("the agent has a tunnel to this replica, and the hub leads to no other"));
        }
        let mut headers = HeaderMap::new();
        headers.insert(REPLICA_HEADER, HeaderValue::try_from(&replicas.own).map_err(ApiError::internal)?);
        let serve = async move |socket| {
            let _counted = (TUNNELS.inc(), Counted);
            hub.tunnels().serve(cluster, socket, replicas).await.map_err(|error| describe(&*error))
        };
        Ok(Accepted { headers, serve: Box::new(|socket| serve(socket).boxed()) })
    }
}
