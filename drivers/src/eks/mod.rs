//! The driver of EKS add-ons.

mod addon;
mod content;
mod decide;
mod role;

use std::sync::Arc;

use outfitter_api::{Cause, EksAddon, NamespacedName, ObjectRef, Reason};
use outfitter_cloud::Account;
use outfitter_plan::{Manifest, Redactor, guard::Permit};
use serde_json::json;

use self::{addon::Addon, content::AddonContent};
use crate::{
    Applied, ApplyPolicy, Attempt, AwsAccounts, Clients, ClusterInfo, Inputs, Preview, Removal, Resolved, Sides,
    Unresolved, driver::Driver,
};

pub(crate) struct EksAddons {
    accounts: AwsAccounts,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct AddonTarget {
    name: String,
    cluster: NamespacedName,
    eks_name: String,
}

impl EksAddons {
    pub(crate) fn new(clients: &Clients) -> Self {
        Self { accounts: clients.aws_accounts.clone() }
    }

    fn account(&self, target: &AddonTarget) -> Result<Arc<Account>, Cause> {
        self.accounts
            .latest(&target.cluster)
            .ok_or_else(|| Cause::new(Reason::NoCredentials, "the cluster has no AWS credentials"))
    }
}

impl Driver for EksAddons {
    type Spec<'a> = &'a EksAddon;
    type Identity = String;
    type Target = AddonTarget;
    type Content = AddonContent;

    fn target(name: String, cluster: &ClusterInfo) -> AddonTarget {
        AddonTarget { name, cluster: cluster.name.clone(), eks_name: cluster.eks_name.clone().unwrap_or_default() }
    }

    async fn resolve(&self, addon: Self::Spec<'_>, inputs: &Inputs<'_>) -> Result<Resolved<AddonContent>, Unresolved> {
        Ok(content::resolve(addon, inputs)?)
    }

    async fn apply(
        &self,
        at: &Attempt<'_>,
        target: &AddonTarget,
        content: &AddonContent,
        policy: &ApplyPolicy,
    ) -> Result<Applied, Cause> {
        let account = self.account(target)?;
        let mut applied = Addon::new(at, account.eks(&target.eks_name), &target.name).apply(content, policy).await?;
        if let Applied::Installed { note: note @ None, .. } = &mut applied {
            // The credentials need not have the rights to find out.
            *note = role::unusable(&account, &target.eks_name, &content.role_arn).await.unwrap_or_default();
        }
        Ok(applied)
    }

    async fn difference(
        &self,
        at: &Attempt<'_>,
        target: &AddonTarget,
        content: &AddonContent,
    ) -> Result<Option<String>, Cause> {
        Addon::new(at, self.account(target)?.eks(&target.eks_name), &target.name).difference(content).await
    }

    async fn remove(&self, at: &Attempt<'_>, target: &AddonTarget, _: Permit) -> Result<Removal, Cause> {
        Addon::new(at, self.account(target)?.eks(&target.eks_name), &target.name).remove().await.map(|()| Removal::Done)
    }

    async fn preview(
        &self,
        _: &Preview<'_>,
        _: &AddonTarget,
        sides: [Option<&AddonContent>; 2],
        _: &mut Redactor,
    ) -> Result<Sides, Cause> {
        let settings = |addon: &AddonContent| Manifest {
            id: ObjectRef::new(("", "EKS"), "", "add-on"),
            body: json!({"version": addon.version, "configuration": addon.configuration, "serviceAccountRoleARN": addon.role_arn}),
        };
        let [old, new] = sides.map(|side| Vec::from_iter(side.map(settings)));
        Ok(Sides { old, new, ..Sides::default() })
    }
}
