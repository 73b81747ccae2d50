//! The warning for the deletion of a ManagedCluster that will be held.

use outfitter_api::ManagedCluster;
use outfitter_apiserver::registry::{Advisor, ApiError, Filter};
use outfitter_plan::guard::{DeletionState, describe};
use serde::Deserialize;
use serde_json::Value;

use crate::deletions::DeletionController;

pub(crate) struct DeletionPreviewer(pub(crate) DeletionController);

impl DeletionPreviewer {
    async fn hold(&self, object: &Value) -> Result<Option<String>, ApiError> {
        if object["metadata"]["deletionTimestamp"].is_null() {
            return Ok(None);
        }
        let deleted = ManagedCluster::deserialize(object).map_err(ApiError::internal)?;
        let (metadata, name) = (&deleted.metadata, &deleted.metadata.name);
        let mut clusters = self.0.clusters.list(&metadata.namespace, Filter::All).await?;
        // Once something is held, its status says so, and each further deletion need not judge all others again.
        if let Some(held) = clusters.iter().find(|cluster| cluster.status.held_removal.is_some()) {
            let namespace = &held.metadata.namespace;
            return Ok(Some(format!(
                "deletions of ManagedClusters wait for approval; see `outfitter status -n {namespace}`"
            )));
        }
        clusters
            .iter_mut()
            .filter(|cluster| cluster.metadata.name == *name)
            .for_each(|cluster| *cluster = deleted.clone());
        let deletions = self.0.assess(&metadata.namespace, &clusters).await?;
        Ok(deletions.states.iter().find_map(|(cluster, state)| match state {
            DeletionState::Held(held) if cluster.metadata.name == *name => {
                Some(describe(held, &format!("mcl/{name}"), metadata))
            }
            _ => None,
        }))
    }
}

#[async_trait::async_trait]
impl Advisor for DeletionPreviewer {
    async fn warnings(&self, object: &Value, _: bool) -> Vec<String> {
        let hold = self.hold(object).await;
        Vec::from_iter(hold.unwrap_or_else(|error| Some(format!("cannot tell whether this will be held: {error}"))))
    }

    async fn plan(&self, _: &Value, _: &str) -> Result<Value, ApiError> {
        Err(ApiError::bad_request("this server makes no plan for a ManagedCluster"))
    }
}
