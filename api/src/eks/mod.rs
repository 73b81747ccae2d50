//! Amazon EKS: a cluster, what is seen of it, and its add-ons.

mod addon;
mod network;
mod node_group;
mod rules;
mod status;

use std::{collections::BTreeMap, fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{addon::*, network::*, node_group::*, status::*};
use crate::{DeletionPolicy, NameRef, is_default, yes};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Eks {
    /// Manage creates the cluster and keeps its settings. Observe uses one that exists, and never changes or deletes it. With `network` it is Manage by default.
    pub management: Management,
    /// The AWS region. It cannot be changed.
    pub region: String,
    /// The cluster's name in EKS. By default `<namespace>_<name>`. It cannot be changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(flatten)]
    pub access: AwsAccess,
    /// The program that the user kubeconfig runs for a token.
    #[serde(default)]
    pub token_method: TokenMethod,
    #[serde(flatten)]
    pub settings: EksSettings,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AwsAccess {
    /// A Secret with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and perhaps AWS_SESSION_TOKEN. Without it, the server's own identity is used, if `--ambient-credentials-namespaces` lists this namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub credentials_secret_ref: Option<NameRef>,
    /// A role to assume with those credentials.
    #[serde(default, rename = "assumeRoleARN", skip_serializing_if = "is_default")]
    pub assume_role_arn: String,
}

// What only `management: Manage` takes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EksSettings {
    /// Whether to take over a cluster, node group or access entry that exists and is not Outfitter's.
    #[serde(default)]
    pub adopt: EksAdoptPolicy,
    /// What deleting this object does to the EKS cluster. By default Delete, or Orphan if it was adopted.
    #[serde(skip_serializing_if = "is_default")]
    pub deletion_policy: Option<DeletionPolicy>,
    /// The Kubernetes version, such as "1.34". Raising it upgrades one minor at a time. By default AWS chooses, and nothing is upgraded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: String,
    /// The control plane's IAM role. Give this or `createRole`.
    #[serde(default, rename = "roleARN", skip_serializing_if = "is_default")]
    pub role_arn: String,
    /// Create an IAM role for the control plane, and delete it with the cluster. With `network` that is the default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub create_role: bool,
    /// A VPC to make for the cluster, and to delete with it. Give this or `subnetIDs`.
    #[serde(skip_serializing_if = "is_default")]
    pub network: Option<Network>,
    /// Who may reach the control plane's network interfaces, such as for the private endpoint. It needs `network`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 50))]
    pub ingress_rules: Vec<IngressRule>,
    /// A host in a public subnet that may reach the private endpoint. It needs `network`.
    #[serde(skip_serializing_if = "is_default")]
    pub bastion: Option<Bastion>,
    /// At least two subnets, in two availability zones.
    #[serde(default, rename = "subnetIDs", skip_serializing_if = "is_default")]
    #[schemars(length(max = 32))]
    pub subnet_ids: Vec<String>,
    /// More security groups for the control plane's network interfaces.
    #[serde(default, rename = "securityGroupIDs", skip_serializing_if = "is_default")]
    #[schemars(length(max = 5))]
    pub security_group_ids: Vec<String>,
    /// Who can reach the API server. If it is not given, it is left as it is, and a cluster with `network` begins with both.
    #[serde(skip_serializing_if = "is_default")]
    pub endpoint_access: Option<EndpointAccess>,
    /// The logs to send to CloudWatch; `[]` turns all off. If it is not given, they are left as they are.
    #[serde(skip_serializing_if = "is_default")]
    pub logging: Option<Vec<LogType>>,
    /// A KMS key for the cluster's Secrets. Once in use, it cannot be changed or removed.
    #[serde(default, rename = "encryptionKeyARN", skip_serializing_if = "is_default")]
    pub encryption_key_arn: String,
    /// Tags of the cluster. Those that others set stay.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: BTreeMap<String, String>,
    /// Whether EKS puts its own VPC CNI, CoreDNS and kube-proxy on a new cluster.
    #[serde(default = "yes")]
    pub bootstrap_self_managed_addons: bool,
    /// IAM principals that may use the cluster. Outfitter adds its own.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 100), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["principalARN"]))]
    pub access_entries: Vec<AccessEntry>,
    /// Make the IAM OIDC provider that roles for ServiceAccounts need. It stays until the cluster is deleted.
    #[serde(default, rename = "createOIDCProvider", skip_serializing_if = "is_default")]
    pub create_oidc_provider: bool,
    /// IAM roles for ServiceAccounts, by EKS Pod Identity. They need the add-on eks-pod-identity-agent.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 200), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["namespace", "serviceAccount"]))]
    pub pod_identities: Vec<PodIdentity>,
    /// Managed node groups. One that leaves this list is deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 30), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub node_groups: Vec<NodeGroup>,
}

impl Default for EksSettings {
    fn default() -> Self {
        Self {
            adopt: EksAdoptPolicy::Never,
            deletion_policy: None,
            version: String::new(),
            role_arn: String::new(),
            create_role: false,
            network: None,
            ingress_rules: Vec::new(),
            bastion: None,
            create_oidc_provider: false,
            pod_identities: Vec::new(),
            subnet_ids: Vec::new(),
            security_group_ids: Vec::new(),
            endpoint_access: None,
            logging: None,
            encryption_key_arn: String::new(),
            tags: BTreeMap::new(),
            bootstrap_self_managed_addons: true,
            access_entries: Vec::new(),
            node_groups: Vec::new(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Management {
    Manage,
    Observe,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum EksAdoptPolicy {
    #[default]
    Never,
    Always,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TokenMethod {
    #[default]
    #[serde(rename = "AWSCLI")]
    AwsCli,
    #[serde(rename = "IAMAuthenticator")]
    IamAuthenticator,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum LogType {
    Api,
    Audit,
    Authenticator,
    ControllerManager,
    Scheduler,
}

impl LogType {
    pub const ALL: [Self; 5] = [Self::Api, Self::Audit, Self::Authenticator, Self::ControllerManager, Self::Scheduler];
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct EndpointAccess {
    /// From the internet.
    #[serde(default = "yes")]
    pub public: bool,
    /// From the cluster's VPC.
    #[serde(default)]
    pub private: bool,
    /// The IPv4 networks that may use the public endpoint. By default all.
    #[serde(default, rename = "publicCIDRs", skip_serializing_if = "is_default")]
    #[schemars(length(max = 40))]
    pub public_cidrs: Vec<String>,
}

impl EndpointAccess {
    /// In one spelling: networks masked, sorted and never empty, or none without a public endpoint.
    pub fn normalized(&self) -> Self {
        let mut public_cidrs: Vec<_> = self.public_cidrs.iter().filter_map(|cidr| masked_cidr(cidr).ok()).collect();
        public_cidrs.sort();
        public_cidrs.dedup();
        public_cidrs.extend(public_cidrs.is_empty().then(|| "0.0.0.0/0".into()));
        public_cidrs.retain(|_| self.public);
        Self { public_cidrs, ..*self }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AccessEntry {
    /// The IAM role or user.
    #[serde(rename = "principalARN")]
    pub principal_arn: String,
    /// By default Standard. The role of nodes that EKS does not manage, such as Karpenter's, takes EC2Linux, or in Auto Mode EC2. It cannot be changed.
    #[serde(default, rename = "type", skip_serializing_if = "is_default")]
    pub kind: AccessEntryType,
    /// Its Kubernetes groups.
    #[serde(default, skip_serializing_if = "is_default")]
    pub groups: Vec<String>,
    /// EKS access policies, each for the whole cluster.
    #[serde(default, rename = "policyARNs", skip_serializing_if = "is_default")]
    pub policy_arns: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AccessEntryType {
    #[default]
    Standard,
    #[serde(rename = "EC2Linux")]
    Ec2Linux,
    #[serde(rename = "EC2")]
    Ec2,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodIdentity {
    /// The ServiceAccount's namespace.
    pub namespace: String,
    /// Its name.
    pub service_account: String,
    /// The IAM role, which must trust pods.eks.amazonaws.com.
    #[serde(rename = "roleARN")]
    pub role_arn: String,
}

/// A Kubernetes version as EKS counts them. `1.34`, `v1.34` and `v1.34.2` are the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Minor(u16, u16);

impl Minor {
    /// Of a version that may have a suffix, such as `1.34.2-eks-1234`.
    pub fn of(version: &str) -> Option<Self> {
        version.split(['-', '+']).next()?.parse().ok()
    }

    pub fn next(self) -> Self {
        Self(self.0, self.1.saturating_add(1))
    }
}

impl FromStr for Minor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers: Result<Vec<u16>, _> = text.strip_prefix('v').unwrap_or(text).split('.').map(str::parse).collect();
        match numbers.as_deref() {
            Ok(&[major, minor] | &[major, minor, _]) => Ok(Self(major, minor)),
            _ => Err("must be a Kubernetes version, such as \"1.34\""),
        }
    }
}

impl fmt::Display for Minor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_a_version_are_equal_and_order_is_numeric() {
        assert_eq!(["1.34", "v1.34", "v1.34.2"].map(Minor::of), [Some(Minor(1, 34)); 3]);
        assert!(Minor::of("1.9") < Minor::of("1.10"));
        assert!(["1", "1.x", "1.34.2-eks", "", "1.2.3.4"].iter().all(|text| text.parse::<Minor>().is_err()));
    }

    #[test]
    fn networks_compare_as_masked_sets() {
        let public = |cidrs: &[&str]| {
            let public_cidrs = cidrs.iter().map(ToString::to_string).collect();
            EndpointAccess { public: true, private: false, public_cidrs }.normalized().public_cidrs
        };
        assert_eq!(public(&["10.1.2.3/16", "1.2.3.4/32", "10.1.0.0/16"]), ["1.2.3.4/32", "10.1.0.0/16"]);
        assert_eq!(public(&[]), public(&["::/0", "0.0.0.0/0"]));
    }
}
