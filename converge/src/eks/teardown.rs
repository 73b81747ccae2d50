//! The end of a cluster: its add-ons, then node groups, the control plane, and the role.

use outfitter_api::{CLUSTER_REF_FIELD, Cause, EksState, FINALIZER};
use outfitter_apiserver::registry::Filter;
use outfitter_cloud::eks::{Eks, NodeGroupChange, NodeGroupState};
use outfitter_plan::cloud::eks_role_name;

use super::{
    ADOPTED_TAG, Halt, Pass,
    decide::{is_marked, unhealthy},
    failed, waiting,
};
use crate::context::brief_list;

impl Pass<'_> {
    /// Succeeds when nothing is left to wait for.
    pub(super) async fn tear_down(&mut self) -> Result<(), Halt> {
        match self.delete_all().await {
            Err(Halt::Failed(cause)) => Err(failed(
                &cause.reason,
                format!("{}; set spec.eks.deletionPolicy to Orphan to let go", cause.message),
            )),
            outcome => outcome,
        }
    }

    async fn delete_all(&mut self) -> Result<(), Halt> {
        let (context, metadata, settings) = (self.context, &self.cluster.metadata, &self.spec.settings);
        let is_ours_to_delete = metadata.has_finalizer(super::FINALIZER) && self.cluster.takes_eks_along();
        if !is_ours_to_delete || context.hub.is_going(&metadata.namespace).await.map_err(Halt::Failed)? {
            return self.let_go().await;
        }
        let (account, _) = self.account().await?;
        let eks = account.eks(&self.spec.name);
        let seen = eks.cluster().await?;
        self.status.state = seen.as_ref().map_or(EksState::Gone, |seen| seen.state);
        let addons = context
            .addons
            .list(&metadata.namespace, Filter::Field { path: CLUSTER_REF_FIELD, value: &metadata.name })
            .await?;
        match seen {
            Some(seen)
                if !is_marked(&seen.tags, &self.mark)
                    || (seen.tags.contains_key(ADOPTED_TAG) && settings.deletion_policy.is_none()) =>
            {
                self.leave()
            }
            _ if metadata.has_finalizer(FINALIZER) || !addons.is_empty() => {
                return Err(waiting("Deleting", "its add-ons go first"));
            }
            Some(seen) => {
                if seen.state != EksState::Deleting {
                    self.delete_node_groups(eks).await?;
                    eks.delete().await?;
                }
                return Err(waiting("Deleting", "EKS is deleting the cluster"));
            }
            None if settings.create_role || self.status.role_created => {
                let name = eks_role_name(&self.spec.region, &self.spec.name);
                if account.role(&name).await?.is_some_and(|role| is_marked(&role.tags, &self.mark)) {
                    account.delete_role(&name).await?;
                }
            }
            None => {}
        }
        Ok(())
    }

    /// The cluster stays. Its add-ons let go at once if it turns out to be gone, so it is watched until they have.
    async fn let_go(&mut self) -> Result<(), Halt> {
        if self.cluster.metadata.has_finalizer(FINALIZER) {
            if let Ok((account, _)) = self.account().await
                && let Ok(None) = account.eks(&self.spec.name).cluster().await
            {
                self.status.state = EksState::Gone;
            }
            return Err(waiting("Deleting", "its add-ons go first"));
        } else if self.cluster.metadata.has_finalizer(super::FINALIZER) {
            self.leave();
        }
        Ok(())
    }

    /// Succeeds when there are none.
    async fn delete_node_groups(&self, eks: Eks<'_>) -> Result<(), Halt> {
        let (ours, foreign): (Vec<_>, Vec<_>) =
            eks.node_groups().await?.into_iter().partition(|group| is_marked(&group.tags, &self.mark));
        for group in ours.iter().filter(|group| group.state != NodeGroupState::Deleting) {
            eks.change_node_group(&group.settings.name, &NodeGroupChange::Delete).await?;
        }
        if let Some(stuck) = ours.iter().find(|group| group.state == NodeGroupState::DeleteFailed) {
            return Err(Halt::Failed(unhealthy(stuck)));
        }
        let [ours, foreign] = [ours, foreign].map(|groups| brief_list(groups.iter().map(|group| &group.settings.name)));
        match (ours.as_str(), foreign.as_str()) {
            ("", "") => Ok(()),
            ("", _) => Err(failed(
                "NotOwned",
                format!("the node groups {foreign} are not Outfitter's, and must be deleted first"),
            )),
            _ => Err(waiting("Deleting", format!("deleting the node groups {ours}"))),
        }
    }

    fn leave(&self) {
        let left = format!("left in place: the EKS cluster {} in {}", self.spec.name, self.spec.region);
        self.context.events.record(self.cluster, false, &Cause::new("Orphaned", left));
    }
}
