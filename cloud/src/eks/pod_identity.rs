use outfitter_api::PodIdentity;

use super::{Eks, from_sdk, to_sdk};
use crate::{Error, Result, Tags, error::ignore_not_found};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ObservedPodIdentity {
    pub settings: PodIdentity,
    pub id: String,
    pub arn: String,
    pub tags: Tags,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PodIdentityChange {
    Create { tags: Tags },
    SetRole { id: String },
    Delete { id: String },
}

impl Eks<'_> {
    pub async fn pod_identities(self) -> Result<Vec<ObservedPodIdentity>> {
        let listed = self
            .client
            .list_pod_identity_associations()
            .cluster_name(self.name)
            .into_paginator()
            .items()
            .send()
            .try_collect();
        let mut all = Vec::new();
        for summary in listed.await.map_err(Error::from_sdk("ListPodIdentityAssociations"))? {
            let request = self
                .client
                .describe_pod_identity_association()
                .cluster_name(self.name)
                .set_association_id(summary.association_id);
            let response = ignore_not_found(
                Box::pin(request.send()).await.map_err(Error::from_sdk("DescribePodIdentityAssociation")),
            )?;
            all.extend(response.and_then(|response| response.association).map(|found| ObservedPodIdentity {
                settings: PodIdentity {
                    namespace: found.namespace.unwrap_or_default(),
                    service_account: found.service_account.unwrap_or_default(),
                    role_arn: found.role_arn.unwrap_or_default(),
                },
                id: found.association_id.unwrap_or_default(),
                arn: found.association_arn.unwrap_or_default(),
                tags: from_sdk(found.tags),
            }));
        }
        Ok(all)
    }

    pub async fn change_pod_identity(self, identity: &PodIdentity, change: &PodIdentityChange) -> Result<()> {
        let (Self { client, name }, PodIdentity { namespace, service_account, role_arn }) = (self, identity);
        match change {
            PodIdentityChange::Create { tags } => {
                let request = client.create_pod_identity_association().cluster_name(name).namespace(namespace);
                let request = request.service_account(service_account).role_arn(role_arn).set_tags(to_sdk(tags));
                Box::pin(request.send()).await.map(drop).map_err(Error::from_sdk("CreatePodIdentityAssociation"))
            }
            PodIdentityChange::SetRole { id } => {
                let request = client.update_pod_identity_association().cluster_name(name).association_id(id);
                Box::pin(request.role_arn(role_arn).send())
                    .await
                    .map(drop)
                    .map_err(Error::from_sdk("UpdatePodIdentityAssociation"))
            }
            PodIdentityChange::Delete { id } => {
                let request = client.delete_pod_identity_association().cluster_name(name).association_id(id);
                Box::pin(request.send()).await.map(drop).map_err(Error::from_sdk("DeletePodIdentityAssociation"))
            }
        }
    }
}
