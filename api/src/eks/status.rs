use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::is_default;

/// True when EKS has the spec, Unknown while it is getting there, and False when it is failing.
pub const EKS_READY: &str = "EKSReady";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EksStatus {
    /// Where the cluster is in its life. Gone means that it existed, and no longer does.
    pub state: EksState,
    /// The cluster's ARN.
    #[serde(default, skip_serializing_if = "is_default")]
    pub arn: String,
    /// The AWS account. Credentials of another account are refused from then on.
    #[serde(default, rename = "accountID", skip_serializing_if = "is_default")]
    pub account_id: String,
    /// The control plane's minor version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: String,
    /// The API server's URL.
    #[serde(default, skip_serializing_if = "is_default")]
    pub endpoint: String,
    /// The API server's CA, as base64 of PEM.
    #[serde(default, skip_serializing_if = "is_default")]
    pub certificate_authority_data: String,
    /// The URL that issues the cluster's ServiceAccount tokens.
    #[serde(default, skip_serializing_if = "is_default")]
    pub oidc_issuer: String,
    /// The cluster's VPC.
    #[serde(default, rename = "vpcID", skip_serializing_if = "is_default")]
    pub vpc_id: String,
    /// The CloudFormation stack that has its `network`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stack: String,
    /// A digest of the inputs that the stack was last given. If they have failed, only others are tried.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stack_attempt: String,
    /// The addresses of that VPC.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cidr: String,
    /// Its availability zones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure_domains: Vec<String>,
    /// Its private subnets, in the order of the zones. They are the cluster's.
    #[serde(default, rename = "subnetIDs", skip_serializing_if = "is_default")]
    pub subnet_ids: Vec<String>,
    /// Its public subnets.
    #[serde(default, rename = "publicSubnetIDs", skip_serializing_if = "is_default")]
    pub public_subnet_ids: Vec<String>,
    /// Its security groups: `additional`, which has the `ingressRules`, and `bastion`.
    #[serde(default, rename = "securityGroupIDs", skip_serializing_if = "is_default")]
    pub security_group_ids: BTreeMap<String, String>,
    /// Its bastion.
    #[serde(skip_serializing_if = "is_default")]
    pub bastion: Option<BastionStatus>,
    /// The IAM OIDC provider of `createOIDCProvider`.
    #[serde(default, rename = "oidcProviderARN", skip_serializing_if = "is_default")]
    pub oidc_provider_arn: String,
    /// The role that Outfitter makes for node groups with `createRole`.
    #[serde(default, rename = "nodeRoleARN", skip_serializing_if = "is_default")]
    pub node_role_arn: String,
    /// The security group that EKS made for the cluster.
    #[serde(default, rename = "clusterSecurityGroupID", skip_serializing_if = "is_default")]
    pub cluster_security_group_id: String,
    /// The KMS key that is in use.
    #[serde(default, rename = "encryptionKeyARN", skip_serializing_if = "is_default")]
    pub encryption_key_arn: String,
    /// The Secret with a kubeconfig for programs, whose token Outfitter renews.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubeconfig_secret: String,
    /// The Secret with a kubeconfig for people, who bring their own AWS identity.
    #[serde(default, skip_serializing_if = "is_default")]
    pub user_kubeconfig_secret: String,
    /// Whether the cluster is Outfitter's, and how it came to be.
    #[serde(skip_serializing_if = "is_default")]
    pub ownership: Option<Ownership>,
    /// Whether Outfitter may have created a role for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub role_created: bool,
    /// Whether Outfitter may have turned EKS's deletion protection on, and so turns it off with the spec's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deletion_protection: bool,
    /// Whether Outfitter may have made Pod Identity associations for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_pod_identities: bool,
    /// The tags that Outfitter may have set, and so removes when they leave the spec.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tag_keys: Vec<String>,
    /// The update that EKS is making.
    #[serde(skip_serializing_if = "is_default")]
    pub update: Option<EksUpdate>,
    /// The lowest version among Outfitter's node groups.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_version: String,
    /// Whether a deletion has found that EKS does not protect the cluster. Until then nothing is torn down.
    #[serde(default, skip_serializing_if = "is_default")]
    pub protection_checked: bool,
    /// Whether the add-ons' BeforeClusterDelete stages are over, so that the teardown can begin.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cleared_for_deletion: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BastionStatus {
    /// Its EC2 instance.
    #[serde(rename = "instanceID")]
    pub instance_id: String,
    /// Its address.
    #[serde(rename = "publicIP")]
    pub public_ip: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum EksState {
    #[default]
    Absent,
    Creating,
    Active,
    Failed,
    Deleting,
    Gone,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Ownership {
    Created,
    Adopted,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EksUpdate {
    /// Its id in EKS.
    pub id: String,
    /// What it does.
    pub description: String,
    /// The node group, if it is not the control plane's.
    #[serde(skip_serializing_if = "is_default")]
    pub node_group: Option<String>,
    /// The version that it leads to, if it is an upgrade.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: String,
}
