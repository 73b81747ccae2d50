//! One pass over a cluster in EKS: what it works with, and how it stores what it has learnt.

use std::{fmt::Display, sync::Arc};

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{
    Cause, ClusterAddonSpec, ConditionStatus, EKS_READY, Eks, EksStatus, ManagedCluster, ManagedClusterSpec, Readiness,
    Reason,
};
use outfitter_apiserver::registry::ApiError;
use outfitter_cloud::{Account, ErrorKind, Identity};
use outfitter_remote::{Backoff, Hub, Waker};
use tokio::time::Instant;

use crate::{channels::CloudKubeconfigs, credentials::Credentials, store::Store};

/// It outlasts the cluster's other finalizer, so add-ons go first.
pub(super) const EKS_FINALIZER: &str = "outfitter.dev/eks";
pub(super) const ADOPTED_TAG: &str = "outfitter.dev/adopted";

/// What decides how soon to look again.
#[derive(Default)]
pub(crate) struct RetryState {
    /// The generation and `reconcile-at`. A change of either starts afresh.
    pub(super) inputs: (i64, String),
    pub(super) backoff: Backoff,
    pub(super) waiting: Option<(Cause, Instant)>,
    pub(super) role_created: Option<Instant>,
    /// The update that failed last, and why. It stays on show while that update is tried again.
    pub(super) failed_update: Option<(String, Cause)>,
}

/// Why a pass ends before the cluster is as specified.
pub(super) enum Incomplete {
    /// EKS is at work.
    Waiting(Cause),
    Throttled(Cause),
    Failed(Cause),
    Registry(ApiError),
}

impl From<outfitter_cloud::Error> for Incomplete {
    fn from(error: outfitter_cloud::Error) -> Self {
        match error.kind {
            ErrorKind::Busy => Self::Waiting(error.into()),
            ErrorKind::Throttled => Self::Throttled(error.into()),
            _ => Self::Failed(error.into()),
        }
    }
}

impl From<ApiError> for Incomplete {
    fn from(error: ApiError) -> Self {
        Self::Registry(error)
    }
}

pub(super) fn waiting(reason: Reason, message: impl Display) -> Incomplete {
    Incomplete::Waiting(Cause::new(reason, message))
}

pub(super) fn failed(reason: Reason, message: impl Display) -> Incomplete {
    Incomplete::Failed(Cause::new(reason, message))
}

pub(super) struct Pass<'a> {
    pub(super) clusters: &'a Store<ManagedClusterSpec>,
    pub(super) addons: &'a Store<ClusterAddonSpec>,
    pub(super) hub: &'a Hub,
    pub(super) credentials: &'a Credentials,
    pub(super) kubeconfigs: &'a CloudKubeconfigs,
    pub(super) waker: Waker,
    /// As it was when the pass began.
    pub(super) cluster: &'a ManagedCluster,
    pub(super) spec: &'a Eks,
    pub(super) mark: String,
    pub(super) status: EksStatus,
    pub(super) retry: RetryState,
    /// EKS was compared with the spec, and no restore stands in the way.
    pub(super) is_as_specified: bool,
}

impl Pass<'_> {
    pub(super) async fn account(&self) -> Result<(Arc<Account>, Identity), Incomplete> {
        let account =
            self.credentials.account_of(self.cluster, self.spec, &self.waker).await.map_err(Incomplete::Failed)?;
        let identity = account.identity().await?.clone();
        Ok((account, identity))
    }

    /// The object as it is now, unless it has gone or been replaced.
    async fn current(&self) -> Result<Option<ManagedCluster>, ApiError> {
        let metadata = &self.cluster.metadata;
        Ok(self
            .clusters
            .get(&metadata.namespace, &metadata.name)
            .await?
            .filter(|current| current.metadata.uid == metadata.uid))
    }

    /// Stores the status. It outlasts a race with the cluster controller, because it may hold an update's id.
    pub(super) async fn record(&self, eks_ready: Option<(ConditionStatus, Cause)>) -> Result<(), ApiError> {
        while let Some(mut current) = self.current().await? {
            let (mut status, generation) = (current.status.clone(), self.cluster.metadata.generation);
            let cleared_for_deletion = status.eks.is_some_and(|eks| eks.cleared_for_deletion);
            status.eks = Some(EksStatus { cleared_for_deletion, ..self.status.clone() });
            status.restored.take_if(|_| self.is_as_specified);
            if let Some((is_ready, cause)) = &eks_ready {
                status.conditions.set(EKS_READY, *is_ready, cause, generation, Timestamp::now());
            }
            let metadata = &current.metadata;
            let written = match &eks_ready {
                // The cluster controller has finished.
                Some((is_ready, cause))
                    if metadata.is_deleting() && !metadata.has_finalizer(outfitter_api::FINALIZER) =>
                {
                    status.observed_generation = metadata.generation;
                    let readiness =
                        if *is_ready == ConditionStatus::False { Readiness::Stalled } else { Readiness::Reconciling };
                    self.clusters.write_status(&mut current, status, (readiness, cause.clone())).await.map(drop)
                }
                _ if status == current.status => Ok(()),
                _ => self
                    .clusters
                    .update_status(&metadata.namespace, &metadata.name, &metadata.resource_version, &status)
                    .await
                    .map(drop),
            };
            if !written.as_ref().is_err_and(ApiError::is_stale) {
                return written;
            }
        }
        Ok(())
    }

    /// Adding it fails for an object that has been deleted meanwhile, and so nothing is created for one.
    pub(super) async fn set_finalizer(&self, held: bool) -> Result<(), ApiError> {
        let mut current = self.current().await?.unwrap_or_else(|| self.cluster.clone());
        if current.metadata.has_finalizer(EKS_FINALIZER) != held {
            current.metadata.finalizers.retain(|finalizer| finalizer != EKS_FINALIZER);
            current.metadata.finalizers.extend(held.then(|| EKS_FINALIZER.into()));
            self.clusters.update_finalizers(&current).await?;
        }
        Ok(())
    }
}
