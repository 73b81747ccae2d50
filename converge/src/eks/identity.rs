//! What a cluster has in IAM: two roles, and its OIDC provider.

use outfitter_api::{OWNER_MARK, Reason};
use outfitter_cloud::{
    Account, Identity,
    eks::{ObservedCluster, ObservedNodeGroup},
};
use outfitter_plan::{
    cloud::{eks_node_role_name, eks_role_name},
    guard::Permit,
};
use tokio::time::Instant;

use super::{
    decide::is_marked,
    pass::{Incomplete, Pass, failed},
};

const NODE_POLICIES: [&str; 3] =
    ["AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistryReadOnly"];

impl Pass<'_> {
    pub(super) async fn ensure_cluster_role(&mut self, account: &Account) -> Result<String, Incomplete> {
        let name = eks_role_name(&self.spec.region, &self.spec.name);
        self.ensure_role(account, &name, "eks.amazonaws.com", &["AmazonEKSClusterPolicy"]).await
    }

    /// If a node group that needs it is yet to be made.
    pub(super) async fn ensure_node_role(
        &mut self,
        account: &Account,
        identity: &Identity,
        live: &[ObservedNodeGroup],
    ) -> Result<(), Incomplete> {
        let users = Vec::from_iter(self.spec.settings.node_groups.iter().filter(|group| group.create_role));
        if users.is_empty() {
            return Ok(());
        }
        let name = eks_node_role_name(&self.spec.region, &self.spec.name);
        self.status.node_role_arn = format!("arn:{}:iam::{}:role/{name}", identity.partition, identity.account_id);
        if users.iter().any(|group| live.iter().all(|live| live.settings.name != group.name)) {
            self.unless_restored("creating a node group")?;
            self.record(None).await?;
            self.ensure_role(account, &name, &account.partition().ec2_principal(), &NODE_POLICIES).await?;
        }
        Ok(())
    }

    async fn ensure_role(
        &mut self,
        account: &Account,
        name: &str,
        principal: &str,
        policies: &[&str],
    ) -> Result<String, Incomplete> {
        let role = match account.role(name).await? {
            Some(role) if is_marked(&role.tags, &self.mark) => role,
            Some(role) => {
                let message =
                    format!("the role {} exists and is not this ManagedCluster's; give it as roleARN", role.arn);
                return Err(failed(Reason::NotOwned, message));
            }
            None => {
                self.retry.role_created = Some(Instant::now());
                account.create_role(name, principal, (OWNER_MARK, &self.mark)).await?
            }
        };
        account.attach_policies(name, policies).await?;
        Ok(role.arn)
    }

    /// One that someone else has made serves as well.
    pub(super) async fn ensure_oidc_provider(
        &mut self,
        account: &Account,
        live: &ObservedCluster,
    ) -> Result<(), Incomplete> {
        if !self.spec.settings.create_oidc_provider {
            return Ok(());
        }
        let arn = account.oidc_provider_arn(&live.oidc_issuer).await?;
        if self.status.oidc_provider_arn != arn {
            // That of an earlier cluster of this name.
            self.delete_oidc_provider(account).await?;
            self.status.oidc_provider_arn.clone_from(&arn);
            self.record(None).await?;
        }
        if account.oidc_provider(&arn).await?.is_none() {
            self.unless_restored("creating its OIDC provider")?;
            account.create_oidc_provider(&live.oidc_issuer, (OWNER_MARK, &self.mark)).await?;
        }
        Ok(())
    }

    async fn delete_oidc_provider(&self, account: &Account) -> Result<(), Incomplete> {
        let arn = &self.status.oidc_provider_arn;
        if !arn.is_empty() && account.oidc_provider(arn).await?.is_some_and(|found| is_marked(&found.tags, &self.mark))
        {
            account.delete_oidc_provider(arn).await?;
        }
        Ok(())
    }

    pub(super) async fn delete_identities(&self, account: &Account, _: Permit) -> Result<(), Incomplete> {
        let (region, cluster, settings) = (&self.spec.region, &self.spec.name, &self.spec.settings);
        self.delete_oidc_provider(account).await?;
        let has_node_role =
            !self.status.node_role_arn.is_empty() || settings.node_groups.iter().any(|group| group.create_role);
        for (name, may_exist) in [
            (eks_node_role_name(region, cluster), has_node_role),
            (eks_role_name(region, cluster), settings.create_role || self.status.role_created),
        ] {
            if may_exist && account.role(&name).await?.is_some_and(|role| is_marked(&role.tags, &self.mark)) {
                account.delete_role(&name).await?;
            }
        }
        Ok(())
    }
}
