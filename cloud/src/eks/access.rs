use aws_sdk_eks::types::{AccessScope, AccessScopeType};
use outfitter_api::{AccessEntry, AccessEntryType};

use super::{Eks, from_sdk, non_empty, to_sdk};
use crate::{Error, Result, Tags, error::ignore_not_found};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ObservedAccessEntry {
    pub settings: AccessEntry,
    pub arn: String,
    pub tags: Tags,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AccessChange {
    Create { kind: AccessEntryType, groups: Vec<String>, tags: Tags },
    SetGroups(Vec<String>),
    Associate(String),
    Disassociate(String),
    Delete,
}

const TYPES: [(AccessEntryType, &str); 2] = [(AccessEntryType::Ec2Linux, "EC2_LINUX"), (AccessEntryType::Ec2, "EC2")];

impl Eks<'_> {
    pub async fn access_entries(self) -> Result<Vec<ObservedAccessEntry>> {
        let principals =
            self.client.list_access_entries().cluster_name(self.name).into_paginator().items().send().try_collect();
        let mut entries = Vec::new();
        for principal_arn in principals.await.map_err(Error::from_sdk("ListAccessEntries"))? {
            entries.extend(ignore_not_found(Box::pin(self.access_entry(principal_arn)).await)?);
        }
        Ok(entries)
    }

    async fn access_entry(self, principal_arn: String) -> Result<ObservedAccessEntry> {
        let request = self.client.describe_access_entry().cluster_name(self.name).principal_arn(&principal_arn);
        let entry = request.send().await.map_err(Error::from_sdk("DescribeAccessEntry"))?.access_entry;
        let entry = entry.ok_or_else(|| Error::malformed("DescribeAccessEntry", "entry"))?;
        let request =
            self.client.list_associated_access_policies().cluster_name(self.name).principal_arn(&principal_arn);
        let policies = request
            .into_paginator()
            .items()
            .send()
            .try_collect()
            .await
            .map_err(Error::from_sdk("ListAssociatedAccessPolicies"))?;
        Ok(ObservedAccessEntry {
            settings: AccessEntry {
                principal_arn,
                kind: TYPES.into_iter().find(|(_, name)| entry.r#type() == Some(name)).unwrap_or_default().0,
                groups: entry.kubernetes_groups.unwrap_or_default(),
                policy_arns: policies.into_iter().filter_map(|policy| policy.policy_arn).collect(),
            },
            arn: entry.access_entry_arn.unwrap_or_default(),
            tags: from_sdk(entry.tags),
        })
    }

    pub async fn change_access(self, principal: &str, change: &AccessChange) -> Result<()> {
        let Self { client, name } = self;
        match change {
            AccessChange::Create { kind, groups, tags } => {
                let kind = TYPES.into_iter().find(|(ours, _)| ours == kind).map(|(_, name)| name.into());
                let request = client.create_access_entry().cluster_name(name).principal_arn(principal);
                let request = request.set_type(kind).set_kubernetes_groups(non_empty(groups)).set_tags(to_sdk(tags));
                Box::pin(request.send()).await.map(drop).map_err(Error::from_sdk("CreateAccessEntry"))
            }
            AccessChange::SetGroups(groups) => {
                let request = client.update_access_entry().cluster_name(name).principal_arn(principal);
                Box::pin(request.set_kubernetes_groups(Some(groups.clone())).send())
                    .await
                    .map(drop)
                    .map_err(Error::from_sdk("UpdateAccessEntry"))
            }
            AccessChange::Associate(policy) => {
                let request =
                    client.associate_access_policy().cluster_name(name).principal_arn(principal).policy_arn(policy);
                let request = request.access_scope(AccessScope::builder().r#type(AccessScopeType::Cluster).build());
                Box::pin(request.send()).await.map(drop).map_err(Error::from_sdk("AssociateAccessPolicy"))
            }
            AccessChange::Disassociate(policy) => {
                let request =
                    client.disassociate_access_policy().cluster_name(name).principal_arn(principal).policy_arn(policy);
                Box::pin(request.send()).await.map(drop).map_err(Error::from_sdk("DisassociateAccessPolicy"))
            }
            AccessChange::Delete => {
                let request = client.delete_access_entry().cluster_name(name).principal_arn(principal);
                Box::pin(request.send()).await.map(drop).map_err(Error::from_sdk("DeleteAccessEntry"))
            }
        }
    }
}
