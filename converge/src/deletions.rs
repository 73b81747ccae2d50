//! The controller that has the guard judge a namespace's deleted ManagedClusters together. It writes `status.teardown`,
//! and nothing is torn down before that.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use outfitter_api::{
    ClusterAddonSpec, ManagedCluster, ManagedClusterSpec, ManagedClusterStatus, ManagedServiceSpec, Metadata, Teardown,
};
use outfitter_apiserver::registry::{ApiError, Filter};
use outfitter_plan::guard::{Deletion, DeletionState, Deletions, assess_deletions};
use outfitter_remote::Hub;

use crate::{
    clock,
    queue::Reconciled,
    store::{Store, WRITES_AT_ONCE},
};

/// No write tells of it when the namespace of held deletions is deleted.
const NAMESPACE_POLL: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct DeletionController {
    pub(crate) clusters: Store<ManagedClusterSpec>,
    pub(crate) addons: Store<ClusterAddonSpec>,
    pub(crate) services: Store<ManagedServiceSpec>,
    pub(crate) hub: Arc<Hub>,
    pub(crate) limit: usize,
}

impl DeletionController {
    pub(crate) async fn reconcile(&self, namespace: &str) -> Reconciled {
        let clusters = self.clusters.list(namespace, Filter::All).await?;
        let Deletions { recent, mut states, settle_time } = self.assess(namespace, &clusters).await?;
        let is_waiting = |state: &DeletionState| !matches!(state, DeletionState::Going(_));
        let must_wait = states.iter().any(|(_, state)| is_waiting(state));
        // Deleting a namespace orphans, so there is nothing to hold. While the hub cannot say, what waits goes on waiting.
        if must_wait && self.hub.is_namespace_terminating(namespace).await == Ok(true) {
            states
                .iter_mut()
                .filter(|(_, state)| is_waiting(state))
                .for_each(|(_, state)| *state = DeletionState::Going(Teardown::Kept));
        }

        let keeper = clusters.iter().find(|cluster| !cluster.metadata.is_deleting());
        if let Some(keeper) = keeper {
            self.write(keeper, |status| status.recent_deletions.clone_from(&recent)).await?;
        }
        let states: HashMap<_, _> = states.iter().map(|(cluster, state)| (&cluster.metadata.name, state)).collect();
        let others =
            clusters.iter().filter(|cluster| keeper.is_none_or(|keeper| keeper.metadata.name != cluster.metadata.name));
        let writes = others.map(|cluster| {
            let state = states.get(&cluster.metadata.name).copied();
            self.write(cluster, move |status| {
                status.recent_deletions.clear();
                match state {
                    Some(DeletionState::Held(held)) => {
                        (status.teardown, status.held_removal) = (None, Some(held.clone()))
                    }
                    Some(DeletionState::Going(teardown)) => {
                        (status.teardown, status.held_removal) = (Some(*teardown), None)
                    }
                    Some(DeletionState::Settling) | None => {}
                }
            })
        });
        let writes: Vec<_> = writes.collect();
        stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).try_collect::<()>().await?;
        Ok(must_wait.then(|| settle_time.unwrap_or(NAMESPACE_POLL)))
    }

    /// It writes nothing.
    pub(crate) async fn assess<'a>(
        &self,
        namespace: &str,
        clusters: &'a [ManagedCluster],
    ) -> Result<Deletions<'a>, ApiError> {
        let (services, mut deleted) = (self.services.list(namespace, Filter::All).await?, Vec::new());
        for cluster in clusters.iter().filter(|cluster| cluster.metadata.is_deleting()) {
            deleted.push(Deletion::new(
                cluster,
                &self.addons.of_cluster(&cluster.metadata.namespaced_name()).await?,
                &services,
            ));
        }
        Ok(assess_deletions(clusters, &deleted, self.limit, clock::now()))
    }

    /// It outlasts a race with the cluster's other controllers, since the rest of a half-approved set would be held again.
    async fn write(&self, listed: &ManagedCluster, change: impl Fn(&mut ManagedClusterStatus)) -> Result<(), ApiError> {
        let mut current = Some(listed.clone());
        while let Some(ManagedCluster { metadata, status: before, .. }) = current {
            let (Metadata { namespace, name, resource_version, .. }, mut status) = (&metadata, before.clone());
            change(&mut status);
            if status == before {
                break;
            }
            match self.clusters.update_status(namespace, name, resource_version, &status).await {
                Err(error) if error.is_stale() => {}
                outcome => return outcome.map(drop),
            }
            current = self.clusters.get(namespace, name).await?.filter(|cluster| cluster.metadata.uid == metadata.uid);
        }
        Ok(())
    }
}
