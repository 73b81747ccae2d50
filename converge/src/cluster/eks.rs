//! What `status.eks` means for the rest of a ManagedCluster's status.

use outfitter_api::{
    Cause, ClusterAddon, ConditionStatus, EKS_READY, EksState, Hook, ManagedCluster, Minor, Readiness, Reason,
};

/// What EKS says of this generation, unless it has converged or the cluster is not one of EKS.
pub(super) fn not_ready(cluster: &ManagedCluster) -> Option<(Readiness, Cause)> {
    cluster.spec.eks.as_ref()?;
    let current = cluster
        .status
        .conditions
        .get(EKS_READY)
        .filter(|condition| condition.observed_generation == cluster.metadata.generation);
    let Some(condition) = current else {
        return Some((Readiness::Reconciling, Cause::new(Reason::Progressing, "asking EKS")));
    };
    let cause = condition.cause();
    match condition.status {
        ConditionStatus::True => None,
        ConditionStatus::Unknown => Some((Readiness::Reconciling, cause)),
        ConditionStatus::False => Some((Readiness::Stalled, cause)),
    }
}

/// The minor version is EKS's, because the API server's rises before an upgrade has ended. The rest is the API server's.
pub(super) fn version(cluster: &ManagedCluster, probed: &str) -> Option<String> {
    let minor = Minor::of(&cluster.status.eks.as_ref()?.version)?;
    let fitting =
        [probed, &cluster.status.kubernetes_version].into_iter().find(|version| Minor::of(version) == Some(minor));
    Some(fitting.map_or_else(|| format!("{minor}.0"), Into::into))
}

/// The next minor version, if the spec asks for more than the cluster has.
pub(super) fn announced(cluster: &ManagedCluster) -> Option<String> {
    let observed = cluster
        .status
        .eks
        .as_ref()
        .filter(|observed| observed.state == EksState::Active && observed.ownership.is_some())?;
    let (live, wanted) = (Minor::of(&observed.version)?, Minor::of(&cluster.spec.eks.as_ref()?.settings.version)?);
    (live < wanted).then(|| format!("{}.0", live.next()))
}

pub(super) fn are_nodes_upgraded(cluster: &ManagedCluster) -> bool {
    let is_current = |observed: &outfitter_api::EksStatus| {
        Minor::of(&observed.node_version).is_none_or(|nodes| Some(nodes) >= Minor::of(&observed.version))
    };
    cluster.spec.eks.as_ref().is_none_or(|eks| eks.settings.version.is_empty())
        || cluster.status.eks.as_ref().is_none_or(is_current)
}

/// The cluster is deleted, and its add-ons' stages of BeforeClusterDelete come before anything is torn down.
pub(super) fn awaits_deletion_stages(cluster: &ManagedCluster) -> bool {
    cluster.status.eks.is_some() && cluster.is_deletion_cleared() && !cluster.is_being_torn_down()
}

/// Whether an addon has nothing more to do before its cluster is deleted.
pub(super) fn is_ready_for_deletion(addon: &ClusterAddon) -> bool {
    let hook = Hook::BeforeClusterDelete;
    addon.spec.bundle.stages.of(hook).is_empty()
        || addon.metadata.is_deleting()
        || matches!(addon.readiness(), Some((Readiness::Suspended, _)))
        || addon.has_run(hook)
}
