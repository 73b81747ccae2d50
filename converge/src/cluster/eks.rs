//! What `status.eks` means for the rest of a ManagedCluster's status.

use outfitter_api::{Cause, ClusterAddon, EKS_READY, EksState, Hook, ManagedCluster, Minor, Standing, Truth};

/// How EKS stands with this generation, unless it has converged or the cluster is not one of EKS.
pub(super) fn shortfall(cluster: &ManagedCluster) -> Option<(Standing, Cause)> {
    cluster.spec.eks.as_ref()?;
    let current = cluster
        .status
        .conditions
        .get(EKS_READY)
        .filter(|condition| condition.observed_generation == cluster.metadata.generation);
    let Some(condition) = current else {
        return Some((Standing::Reconciling, Cause::new("Progressing", "asking EKS")));
    };
    let cause = Cause::new(&condition.reason, &condition.message);
    match condition.status {
        Truth::True => None,
        Truth::Unknown => Some((Standing::Reconciling, cause)),
        Truth::False => Some((Standing::Stalled, cause)),
    }
}

/// Whether there is a control plane to connect to.
pub(crate) fn has_control_plane(cluster: &ManagedCluster) -> bool {
    cluster
        .status
        .eks
        .as_ref()
        .is_some_and(|seen| !seen.endpoint.is_empty() && ![EksState::Creating, EksState::Gone].contains(&seen.state))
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
    let seen = cluster.status.eks.as_ref().filter(|seen| seen.state == EksState::Active && seen.ownership.is_some())?;
    let (live, wanted) = (Minor::of(&seen.version)?, Minor::of(&cluster.spec.eks.as_ref()?.settings.version)?);
    (live < wanted).then(|| format!("{}.0", live.next()))
}

pub(super) fn are_nodes_upgraded(cluster: &ManagedCluster) -> bool {
    let is_current = |seen: &outfitter_api::EksStatus| {
        Minor::of(&seen.node_version).is_none_or(|nodes| Some(nodes) >= Minor::of(&seen.version))
    };
    cluster.spec.eks.as_ref().is_none_or(|eks| eks.settings.version.is_empty())
        || cluster.status.eks.as_ref().is_none_or(is_current)
}

/// Whether an addon has nothing more to do before its cluster is deleted.
pub(super) fn has_taken_leave(addon: &ClusterAddon) -> bool {
    let hook = Hook::BeforeClusterDelete;
    let standing = addon.status.conditions.standing(addon.metadata.generation).map(|(standing, _)| standing);
    addon.spec.bundle.stages.of(hook).is_empty()
        || addon.metadata.is_deleting()
        || standing == Some(Standing::Suspended)
        || addon.status.run.as_ref().is_some_and(|run| run.hook == hook && run.current().is_none())
}
