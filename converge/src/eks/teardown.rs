//! The end of a cluster: its add-ons, then node groups, the control plane, what it has in IAM, and its network.

use outfitter_api::{Cause, EksState, FINALIZER, Reason, brief_list};
use outfitter_cloud::eks::{ClusterChange, Eks, NodeGroupChange, NodeGroupState, ObservedCluster};
use outfitter_plan::guard::{Permit, permit_destruction};

use super::{
    decide::{is_marked, unhealthy},
    pass::{ADOPTED_TAG, EKS_FINALIZER, Incomplete, Pass, failed, waiting},
};

impl Pass<'_> {
    /// Succeeds when nothing is left to wait for.
    pub(super) async fn tear_down(&mut self) -> Result<(), Incomplete> {
        match self.delete_all().await {
            Err(Incomplete::Failed(cause)) => {
                Err(failed(cause.reason, format!("{}; set spec.eks.deletionPolicy to Orphan to let go", cause.message)))
            }
            outcome => outcome,
        }
    }

    async fn delete_all(&mut self) -> Result<(), Incomplete> {
        let (metadata, settings) = (&self.cluster.metadata, &self.spec.settings);
        let Some(permit) = permit_destruction(self.cluster).filter(|_| metadata.has_finalizer(EKS_FINALIZER)) else {
            return self.orphan().await;
        };
        if self.hub.is_namespace_terminating(&metadata.namespace).await.map_err(Incomplete::Failed)? {
            return self.orphan().await;
        }
        let (account, _) = self.account().await?;
        let eks = account.eks(&self.spec.name);
        let live = eks.cluster().await?;
        self.status.state = live.as_ref().map_or(EksState::Gone, |live| live.state);
        let addons = self.addons.of_cluster(&metadata.namespaced_name()).await?;
        let stays = |live: &ObservedCluster| {
            !is_marked(&live.tags, &self.mark)
                || (live.tags.contains_key(ADOPTED_TAG) && settings.deletion_policy.is_none())
        };
        // Neither its add-ons nor its nodes must go from a cluster that will stay.
        if live.as_ref().is_some_and(|live| live.deletion_protection && !stays(live))
            && !self.status.deletion_protection
        {
            return Err(failed(
                Reason::CloudRefused,
                "someone has turned on the EKS cluster's deletion protection; turn it off",
            ));
        }
        let is_kept = live.as_ref().is_some_and(stays);
        if !std::mem::replace(&mut self.status.protection_checked, true) {
            self.record(None).await?;
        }
        match live {
            Some(_) if is_kept => self.record_orphaned(),
            _ if metadata.has_finalizer(FINALIZER) || !addons.is_empty() => {
                return Err(waiting(Reason::Deleting, "its add-ons go first"));
            }
            Some(live) => {
                if live.state != EksState::Deleting {
                    self.delete_cluster(eks, live.deletion_protection, permit).await?;
                }
                return Err(waiting(Reason::Deleting, "EKS is deleting the cluster"));
            }
            None => {
                self.delete_identities(&account, permit).await?;
                Box::pin(self.delete_network(&account, permit)).await?;
            }
        }
        Ok(())
    }

    /// The cluster stays. Its add-ons let go at once if it turns out to be gone, so it is watched until they have.
    async fn orphan(&mut self) -> Result<(), Incomplete> {
        // With its namespace it goes whatever EKS says, and takes nothing along.
        self.status.protection_checked = self.cluster.takes_eks_along();
        if self.cluster.metadata.has_finalizer(FINALIZER) {
            if let Ok((account, _)) = self.account().await
                && let Ok(None) = account.eks(&self.spec.name).cluster().await
            {
                self.status.state = EksState::Gone;
            }
            return Err(waiting(Reason::Deleting, "its add-ons go first"));
        } else if self.cluster.metadata.has_finalizer(EKS_FINALIZER) {
            self.record_orphaned();
        }
        Ok(())
    }

    #[expect(clippy::disallowed_methods, reason = "it has a Permit")]
    async fn delete_cluster(&self, eks: Eks<'_>, is_protected: bool, _: Permit) -> Result<(), Incomplete> {
        if is_protected {
            eks.update(&ClusterChange::DeletionProtection(false)).await?;
            return Err(waiting(Reason::Deleting, "turning off deletion protection"));
        }
        self.delete_node_groups(eks).await?;
        Ok(eks.delete().await?)
    }

    /// Succeeds when there are none.
    async fn delete_node_groups(&self, eks: Eks<'_>) -> Result<(), Incomplete> {
        let (ours, foreign): (Vec<_>, Vec<_>) =
            eks.node_groups().await?.into_iter().partition(|group| is_marked(&group.tags, &self.mark));
        for group in ours.iter().filter(|group| group.state != NodeGroupState::Deleting) {
            eks.change_node_group(&group.settings.name, &NodeGroupChange::Delete).await?;
        }
        if let Some(stuck) = ours.iter().find(|group| group.state == NodeGroupState::DeleteFailed) {
            return Err(Incomplete::Failed(unhealthy(stuck)));
        }
        let [ours, foreign] = [ours, foreign].map(|groups| brief_list(groups.iter().map(|group| &group.settings.name)));
        match (ours.as_str(), foreign.as_str()) {
            ("", "") => Ok(()),
            ("", _) => Err(failed(
                Reason::NotOwned,
                format!("the node groups {foreign} are not Outfitter's, and must be deleted first"),
            )),
            _ => Err(waiting(Reason::Deleting, format!("deleting the node groups {ours}"))),
        }
    }

    fn record_orphaned(&self) {
        let left = format!("left in place: the EKS cluster {} in {}", self.spec.name, self.spec.region);
        self.clusters.record_event(self.cluster, false, &Cause::new(Reason::Orphaned, left));
    }
}
