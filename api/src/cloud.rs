//! Clusters of Google Cloud and Azure, and registries that take a cloud's identity.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{FaultKind, Faults, NameRef, is_default, names, recipe::verbatim};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GkeAccess {
    /// The project's ID.
    pub project: String,
    /// The cluster's region or zone.
    pub location: String,
    /// Its name in GKE.
    pub name: String,
    /// A Secret with a service account's key under `credentials.json`. Without it, the server's workload identity is used, if `--ambient-credentials-namespaces` lists this namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub credentials_secret_ref: Option<NameRef>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AksAccess {
    #[serde(flatten)]
    pub subscription: AzureSubscription,
    /// The cluster's resource group.
    pub resource_group: String,
    /// Its name in AKS.
    pub name: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AzureSubscription {
    /// The Azure subscription.
    #[serde(rename = "subscriptionID")]
    pub subscription_id: String,
    /// Which of Azure's clouds has it. By default Public.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cloud: AzureCloud,
    /// A Secret with AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET. Without it, the server's workload identity is used, if `--ambient-credentials-namespaces` lists this namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub credentials_secret_ref: Option<NameRef>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AzureCloud {
    #[default]
    Public,
    #[serde(rename = "USGovernment")]
    UsGovernment,
    China,
}

/// It becomes one segment of a URL's path.
pub(crate) fn check_segment(text: &str) -> Result<(), &'static str> {
    let fits = text.len() <= 100
        && text.contains(char::is_alphanumeric)
        && text.chars().all(|next| next.is_alphanumeric() || "-_.:()".contains(next));
    fits.then_some(()).ok_or("must be 1 to 100 letters, digits or any of -_.:()")
}

impl GkeAccess {
    pub(crate) fn validate(&self, faults: &mut Faults) {
        for (field, value) in [("project", &self.project), ("location", &self.location), ("name", &self.name)] {
            faults.check(format_args!("spec.gke.{field}"), value, check_segment);
        }
        self.credentials_secret_ref.iter().for_each(|secret| secret.validate("spec.gke.credentialsSecretRef", faults));
    }
}

impl AksAccess {
    pub(crate) fn validate(&self, faults: &mut Faults) {
        self.subscription.validate(faults);
        faults.check("spec.aks.resourceGroup", &self.resource_group, check_segment);
        faults.check("spec.aks.name", &self.name, check_segment);
    }
}

impl AzureSubscription {
    pub(crate) fn validate(&self, faults: &mut Faults) {
        faults.check("spec.aks.subscriptionID", &self.subscription_id, |id| {
            let is_uuid = id.len() == 36 && id.chars().all(|next| next.is_ascii_hexdigit() || next == '-');
            is_uuid.then_some(()).ok_or("must be a UUID")
        });
        self.credentials_secret_ref.iter().for_each(|secret| secret.validate("spec.aks.credentialsSecretRef", faults));
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Provider {
    #[serde(rename = "AWS")]
    Aws,
    Azure,
    #[serde(rename = "GCP")]
    Gcp,
}

verbatim!(Provider);

/// A registry that a cloud runs. No other host is given a token of that cloud.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CloudRegistry {
    Ecr { region: String },
    Acr { host: String, cloud: AzureCloud },
    ArtifactRegistry,
}

impl Provider {
    pub fn registry(self, url: &Url) -> Result<CloudRegistry, &'static str> {
        let host = Some(url.authority()).filter(|host| url.scheme() == "oci" && names::dns_subdomain(host).is_ok());
        let host = host.unwrap_or_default();
        let acr = |cloud| Ok(CloudRegistry::Acr { host: host.into(), cloud });
        match (self, &Vec::from_iter(host.split('.'))[..]) {
            (Self::Aws, [_, "dkr", "ecr" | "ecr-fips", region, domain @ ..])
                if names::aws_region(region).is_ok() && domain.join(".") == AwsPartition::of(region).domain =>
            {
                Ok(CloudRegistry::Ecr { region: (*region).into() })
            }
            (Self::Aws, _) => Err("AWS needs a registry such as oci://111122223333.dkr.ecr.eu-west-1.amazonaws.com"),
            (Self::Azure, [_, .., "azurecr", "io"]) => acr(AzureCloud::Public),
            (Self::Azure, [_, .., "azurecr", "us"]) => acr(AzureCloud::UsGovernment),
            (Self::Azure, [_, .., "azurecr", "cn"]) => acr(AzureCloud::China),
            (Self::Azure, _) => Err("Azure needs a registry such as oci://name.azurecr.io"),
            (Self::Gcp, [_, "pkg", "dev"] | [_, "gcr", "io"] | ["gcr", "io"]) => Ok(CloudRegistry::ArtifactRegistry),
            (Self::Gcp, _) => Err("GCP needs a registry such as oci://europe-docker.pkg.dev"),
        }
    }

    /// `path` is that of its parent.
    pub(crate) fn validate(self, path: &str, url: &Url, plain_http: bool, faults: &mut Faults) {
        if let Some(why) = self.registry(url).err().or(plain_http.then_some("a cloud's token needs TLS")) {
            faults.add(FaultKind::Invalid, format_args!("{path}.provider"), why);
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AwsPartition {
    pub name: &'static str,
    pub domain: &'static str,
    /// IAM's one endpoint, without the domain, and the region that it is signed for.
    pub iam: (&'static str, &'static str),
}

impl AwsPartition {
    pub fn of(region: &str) -> Self {
        let (name, domain, iam) = match Vec::from_iter(region.split('-'))[..] {
            ["cn", ..] => ("aws-cn", "amazonaws.com.cn", ("iam.cn-north-1", "cn-north-1")),
            ["us", "gov", ..] => ("aws-us-gov", "amazonaws.com", ("iam.us-gov", "us-gov-west-1")),
            ["us", "iso", ..] => ("aws-iso", "c2s.ic.gov", ("iam.us-iso-east-1", "us-iso-east-1")),
            ["us", "isob", ..] => ("aws-iso-b", "sc2s.sgov.gov", ("iam.us-isob-east-1", "us-isob-east-1")),
            ["eu", "isoe", ..] => ("aws-iso-e", "cloud.adc-e.uk", ("iam.eu-isoe-west-1", "eu-isoe-west-1")),
            ["us", "isof", ..] => ("aws-iso-f", "csp.hci.ic.gov", ("iam.us-isof-south-1", "us-isof-south-1")),
            ["eusc", ..] => ("aws-eusc", "amazonaws.eu", ("iam.eusc-de-east-1", "eusc-de-east-1")),
            _ => ("aws", "amazonaws.com", ("iam", "us-east-1")),
        };
        Self { name, domain, iam }
    }

    /// The ARN of one of AWS's own IAM policies.
    pub fn policy(self, name: &str) -> String {
        format!("arn:{}:iam::aws:policy/{name}", self.name)
    }

    /// Whom the role of an EC2 instance has to trust.
    pub fn ec2_principal(self) -> String {
        let has_its_own = ["aws-cn", "aws-iso", "aws-iso-b"].contains(&self.name);
        format!("ec2.{}", if has_its_own { self.domain } else { "amazonaws.com" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_goes_only_to_a_registry_of_its_cloud() {
        for (provider, host, is_taken) in [
            (Provider::Aws, "1.dkr.ecr.eu-west-1.amazonaws.com", true),
            (Provider::Aws, "1.dkr.ecr.cn-north-1.amazonaws.com.cn", true),
            (Provider::Aws, "1.dkr.ecr.eu-west-1.amazonaws.com.example.com", false),
            (Provider::Aws, "1.dkr.ecr.s3.amazonaws.com", false),
            (Provider::Aws, "a.azurecr.io", false),
            (Provider::Azure, "a.azurecr.us", true),
            (Provider::Azure, "a.notazurecr.io", false),
            (Provider::Azure, "a.azurecr.io:8443", false),
            (Provider::Gcp, "europe-docker.pkg.dev", true),
            (Provider::Gcp, "gcr.io", true),
            (Provider::Gcp, "gcr.io.example.com", false),
        ] {
            assert_eq!(provider.registry(&format!("oci://{host}/a").parse().unwrap()).is_ok(), is_taken, "{host}");
        }
    }
}
