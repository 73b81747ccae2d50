use aws_sdk_eks::types::{AddonStatus, AddonVersionInfo, ResolveConflicts};
use outfitter_api::{ConflictPolicy, Minor};

use super::{Eks, format_issue, from_sdk, non_empty, to_sdk, update_id};
use crate::{Error, Result, Tags, error::ignore_not_found};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct AddonSettings {
    pub version: String,
    /// JSON or YAML. When it is sent, empty leaves what is there.
    pub configuration: String,
    /// Likewise.
    pub role_arn: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ObservedAddon {
    pub settings: AddonSettings,
    pub state: AddonState,
    pub arn: String,
    pub tags: Tags,
    pub issues: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum AddonState {
    #[default]
    Active,
    /// It is being created or updated.
    Changing,
    Degraded,
    /// Its creation or its last update has failed.
    Failed,
    Deleting,
    DeleteFailed,
}

impl Eks<'_> {
    pub async fn addon(self, name: &str) -> Result<Option<ObservedAddon>> {
        let response = Box::pin(self.client.describe_addon().cluster_name(self.name).addon_name(name).send())
            .await
            .map_err(Error::from_sdk("DescribeAddon"));
        let addon =
            response.and_then(|response| response.addon.ok_or_else(|| Error::malformed("DescribeAddon", "add-on")));
        let Some(addon) = ignore_not_found(addon)? else { return Ok(None) };
        let issues = addon.health().into_iter().flat_map(|health| health.issues());
        Ok(Some(ObservedAddon {
            state: match addon.status() {
                Some(AddonStatus::Active) => AddonState::Active,
                Some(AddonStatus::Degraded) => AddonState::Degraded,
                Some(AddonStatus::CreateFailed | AddonStatus::UpdateFailed) => AddonState::Failed,
                Some(AddonStatus::Deleting) => AddonState::Deleting,
                Some(AddonStatus::DeleteFailed) => AddonState::DeleteFailed,
                _ => AddonState::Changing,
            },
            issues: issues.map(|found| format_issue(found.code().map(|code| code.as_str()), found.message())).collect(),
            settings: AddonSettings {
                version: addon.addon_version.unwrap_or_default(),
                configuration: addon.configuration_values.unwrap_or_default(),
                role_arn: addon.service_account_role_arn.unwrap_or_default(),
            },
            arn: addon.addon_arn.unwrap_or_default(),
            tags: from_sdk(addon.tags),
        }))
    }

    /// The add-on's default version for this version of Kubernetes, or its `latest`.
    pub async fn addon_version(self, name: &str, kubernetes: Minor, latest: bool) -> Result<Option<String>> {
        let kubernetes = kubernetes.to_string();
        let request = self.client.describe_addon_versions().addon_name(name).kubernetes_version(&kubernetes);
        let addons = request
            .into_paginator()
            .items()
            .send()
            .try_collect()
            .await
            .map_err(Error::from_sdk("DescribeAddonVersions"))?;
        let fits = |offer: &&AddonVersionInfo| {
            offer
                .compatibilities()
                .iter()
                .any(|fit| fit.cluster_version() == Some(&kubernetes) && (latest || fit.default_version))
        };
        let versions = addons
            .iter()
            .flat_map(|addon| addon.addon_versions())
            .filter(fits)
            .filter_map(|offer| offer.addon_version());
        Ok(versions.max_by_key(|version| semver::Version::parse(version.trim_start_matches('v')).ok()).map(Into::into))
    }

    pub async fn create_addon(
        self,
        name: &str,
        desired: &AddonSettings,
        on_conflict: ConflictPolicy,
        tags: &Tags,
    ) -> Result<()> {
        let request = self
            .client
            .create_addon()
            .cluster_name(self.name)
            .addon_name(name)
            .addon_version(&desired.version)
            .set_configuration_values(non_empty(&desired.configuration))
            .set_service_account_role_arn(non_empty(&desired.role_arn))
            .resolve_conflicts(if on_conflict == ConflictPolicy::Fail {
                ResolveConflicts::None
            } else {
                ResolveConflicts::Overwrite
            })
            .set_tags(to_sdk(tags));
        Box::pin(request.send()).await.map(drop).map_err(Error::from_sdk("CreateAddon"))
    }

    /// Returns the id of the update.
    pub async fn update_addon(
        self,
        name: &str,
        desired: &AddonSettings,
        on_conflict: ConflictPolicy,
    ) -> Result<Option<String>> {
        let request = self
            .client
            .update_addon()
            .cluster_name(self.name)
            .addon_name(name)
            .addon_version(&desired.version)
            .set_configuration_values(non_empty(&desired.configuration))
            .set_service_account_role_arn(non_empty(&desired.role_arn))
            .resolve_conflicts(match on_conflict {
                ConflictPolicy::Overwrite => ResolveConflicts::Overwrite,
                ConflictPolicy::Preserve => ResolveConflicts::Preserve,
                ConflictPolicy::Fail => ResolveConflicts::None,
            });
        Ok(update_id(Box::pin(request.send()).await.map_err(Error::from_sdk("UpdateAddon"))?.update))
    }

    pub async fn delete_addon(self, name: &str) -> Result<()> {
        let request = self.client.delete_addon().cluster_name(self.name).addon_name(name);
        ignore_not_found(Box::pin(request.send()).await.map_err(Error::from_sdk("DeleteAddon"))).map(drop)
    }
}
