use aws_sdk_eks::types::{
    self as sdk, AuthenticationMode, ClusterStatus, CreateAccessConfigRequest, EncryptionConfig, LogSetup, Logging,
    Provider, UpdateAccessConfigRequest, VpcConfigRequest, builders::VpcConfigRequestBuilder,
};
use outfitter_api::{EksSettings, EksState, EndpointAccess, LogType, Minor};

use super::{Eks, format_issue, from_sdk, non_empty, to_sdk, update_id};
use crate::{Error, Result, Tags, error::ignore_not_found};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ObservedCluster {
    /// A cluster that is being updated is Active.
    pub state: EksState,
    pub is_updating: bool,
    pub arn: String,
    pub version: String,
    pub endpoint: String,
    pub certificate_authority_data: String,
    pub oidc_issuer: String,
    pub vpc_id: String,
    pub security_group_id: String,
    pub subnet_ids: Vec<String>,
    pub endpoint_access: EndpointAccess,
    pub logging: Vec<LogType>,
    pub encryption_key_arn: String,
    pub deletion_protection: bool,
    /// `None` if the answer does not say.
    pub takes_access_entries: Option<bool>,
    pub tags: Tags,
    pub issues: Vec<String>,
}

/// EKS takes one kind of change in a call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ClusterChange {
    Version(Minor),
    Logging(Vec<LogType>),
    EndpointAccess(EndpointAccess),
    Encryption(String),
    DeletionProtection(bool),
    /// The aws-auth ConfigMap goes on working beside them.
    EnableAccessEntries,
}

fn log_type(kind: LogType) -> sdk::LogType {
    match kind {
        LogType::Api => sdk::LogType::Api,
        LogType::Audit => sdk::LogType::Audit,
        LogType::Authenticator => sdk::LogType::Authenticator,
        LogType::ControllerManager => sdk::LogType::ControllerManager,
        LogType::Scheduler => sdk::LogType::Scheduler,
    }
}

fn logging(enabled: &[LogType]) -> Logging {
    let group = |on: bool| {
        let types: Vec<_> =
            LogType::ALL.into_iter().filter(|kind| enabled.contains(kind) == on).map(log_type).collect();
        (!types.is_empty()).then(|| LogSetup::builder().enabled(on).set_types(Some(types)).build())
    };
    Logging::builder().set_cluster_logging(Some([true, false].into_iter().filter_map(group).collect())).build()
}

fn endpoint_access(access: &EndpointAccess) -> VpcConfigRequestBuilder {
    VpcConfigRequest::builder()
        .endpoint_public_access(access.public)
        .endpoint_private_access(access.private)
        .set_public_access_cidrs(non_empty(&access.normalized().public_cidrs))
}

fn encryption(key: &str) -> EncryptionConfig {
    EncryptionConfig::builder().provider(Provider::builder().key_arn(key).build()).build()
}

impl From<sdk::Cluster> for ObservedCluster {
    fn from(cluster: sdk::Cluster) -> Self {
        let text = |text: Option<&str>| text.unwrap_or_default().to_owned();
        let network = cluster.resources_vpc_config.clone().unwrap_or_else(|| sdk::VpcConfigResponse::builder().build());
        let groups = || {
            cluster.logging().into_iter().flat_map(Logging::cluster_logging).filter(|group| group.enabled == Some(true))
        };
        let issues = cluster.health().into_iter().flat_map(|health| health.issues());
        Self {
            state: match cluster.status() {
                Some(ClusterStatus::Active | ClusterStatus::Updating) => EksState::Active,
                Some(ClusterStatus::Deleting) => EksState::Deleting,
                Some(ClusterStatus::Failed) => EksState::Failed,
                _ => EksState::Creating,
            },
            is_updating: cluster.status() == Some(&ClusterStatus::Updating),
            arn: text(cluster.arn()),
            version: text(cluster.version()),
            endpoint: text(cluster.endpoint()),
            certificate_authority_data: text(cluster.certificate_authority().and_then(|authority| authority.data())),
            oidc_issuer: text(cluster.identity().and_then(|identity| identity.oidc()?.issuer())),
            vpc_id: text(network.vpc_id()),
            security_group_id: text(network.cluster_security_group_id()),
            subnet_ids: network.subnet_ids().to_vec(),
            endpoint_access: EndpointAccess {
                public: network.endpoint_public_access,
                private: network.endpoint_private_access,
                public_cidrs: network.public_access_cidrs().to_vec(),
            },
            logging: LogType::ALL
                .into_iter()
                .filter(|kind| groups().any(|group| group.types().contains(&log_type(*kind))))
                .collect(),
            encryption_key_arn: text(
                cluster.encryption_config().iter().find_map(|config| config.provider()?.key_arn()),
            ),
            deletion_protection: cluster.deletion_protection == Some(true),
            takes_access_entries: cluster
                .access_config()
                .and_then(|config| Some(*config.authentication_mode()? != AuthenticationMode::ConfigMap)),
            issues: issues.map(|found| format_issue(found.code().map(|code| code.as_str()), found.message())).collect(),
            tags: from_sdk(cluster.tags),
        }
    }
}

impl Eks<'_> {
    pub async fn cluster(self) -> Result<Option<ObservedCluster>> {
        let response = Box::pin(self.client.describe_cluster().name(self.name).send())
            .await
            .map_err(Error::from_sdk("DescribeCluster"));
        let cluster = response
            .and_then(|response| response.cluster.ok_or_else(|| Error::malformed("DescribeCluster", "cluster")));
        Ok(ignore_not_found(cluster)?.map(Into::into))
    }

    pub async fn create(self, settings: &EksSettings, role_arn: &str, tags: &Tags) -> Result<()> {
        let network = settings.endpoint_access.as_ref().map_or_else(VpcConfigRequest::builder, endpoint_access);
        let network = network
            .set_subnet_ids(Some(settings.subnet_ids.clone()))
            .set_security_group_ids(non_empty(&settings.security_group_ids));
        let access = CreateAccessConfigRequest::builder()
            .authentication_mode(AuthenticationMode::Api)
            .bootstrap_cluster_creator_admin_permissions(true);
        let request = self
            .client
            .create_cluster()
            .name(self.name)
            .set_version(Minor::of(&settings.version).map(|version| version.to_string()))
            .role_arn(role_arn)
            .resources_vpc_config(network.build())
            .set_logging(settings.logging.as_deref().map(logging))
            .set_encryption_config(non_empty(&settings.encryption_key_arn).map(|key| vec![encryption(&key)]))
            .access_config(access.build())
            .bootstrap_self_managed_addons(settings.bootstrap_self_managed_addons)
            .set_tags(to_sdk(tags));
        Box::pin(request.send()).await.map(drop).map_err(Error::from_sdk("CreateCluster"))
    }

    /// Returns the id of the update.
    pub async fn update(self, change: &ClusterChange) -> Result<Option<String>> {
        let request = self.client.update_cluster_config().name(self.name);
        let request = match change {
            ClusterChange::Version(version) => {
                let request = self.client.update_cluster_version().name(self.name).version(version.to_string());
                return Ok(update_id(
                    Box::pin(request.send()).await.map_err(Error::from_sdk("UpdateClusterVersion"))?.update,
                ));
            }
            ClusterChange::Encryption(key) => {
                let request = self
                    .client
                    .associate_encryption_config()
                    .cluster_name(self.name)
                    .encryption_config(encryption(key));
                return Ok(update_id(
                    Box::pin(request.send()).await.map_err(Error::from_sdk("AssociateEncryptionConfig"))?.update,
                ));
            }
            ClusterChange::DeletionProtection(is_on) => request.deletion_protection(*is_on),
            ClusterChange::Logging(enabled) => request.logging(logging(enabled)),
            ClusterChange::EndpointAccess(access) => request.resources_vpc_config(endpoint_access(access).build()),
            ClusterChange::EnableAccessEntries => request.access_config(
                UpdateAccessConfigRequest::builder().authentication_mode(AuthenticationMode::ApiAndConfigMap).build(),
            ),
        };
        Ok(update_id(Box::pin(request.send()).await.map_err(Error::from_sdk("UpdateClusterConfig"))?.update))
    }

    pub async fn delete(self) -> Result<()> {
        ignore_not_found(
            Box::pin(self.client.delete_cluster().name(self.name).send())
                .await
                .map_err(Error::from_sdk("DeleteCluster")),
        )
        .map(drop)
    }
}
