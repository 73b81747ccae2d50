use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::is_default;

/// The `amiType` of a launch template that has an image of its own.
pub const CUSTOM_AMI: &str = "CUSTOM";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeGroup {
    /// The node group's name.
    pub name: String,
    /// The nodes' IAM role. Give this or `createRole`. It cannot be changed.
    #[serde(default, rename = "roleARN", skip_serializing_if = "is_default")]
    pub role_arn: String,
    /// Use an IAM role that Outfitter makes for the cluster's nodes. With `network` that is the default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub create_role: bool,
    /// EC2 instance types. By default AWS chooses. They cannot be changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub instance_types: Vec<String>,
    /// The image: `Bottlerocket`, or one of EKS's names such as AL2023_ARM_64_STANDARD, or CUSTOM for a launch template's own. By default Amazon Linux for the instance types. It cannot be changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ami_type: String,
    /// By default OnDemand. It cannot be changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub capacity_type: CapacityType,
    /// The root disk in GiB. By default AWS chooses. It cannot be changed.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 0, max = 65536))]
    pub disk_size: i32,
    /// A launch template of EC2, for all else.
    #[serde(skip_serializing_if = "is_default")]
    pub launch_template: Option<LaunchTemplate>,
    /// Where the nodes go. By default the cluster's subnets. They cannot be changed.
    #[serde(default, rename = "subnetIDs", skip_serializing_if = "is_default")]
    #[schemars(length(max = 32))]
    pub subnet_ids: Vec<String>,
    /// The fewest nodes, and the number to start with.
    #[serde(default = "size::<1>")]
    #[schemars(range(min = 0))]
    pub min_size: i32,
    /// The most nodes. Between the two, the number is left to an autoscaler.
    #[serde(default = "size::<3>")]
    #[schemars(range(min = 1))]
    pub max_size: i32,
    /// Labels of the nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// Taints of the nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 50))]
    pub taints: Vec<Taint>,
}

fn size<const NODES: i32>() -> i32 {
    NODES
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Taint {
    /// The taint's key.
    pub key: String,
    /// The taint's value.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: String,
    /// What it does to pods that do not tolerate it.
    pub effect: TaintEffect,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CapacityType {
    #[default]
    OnDemand,
    Spot,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LaunchTemplate {
    /// Such as lt-0abc. It cannot be changed.
    pub id: String,
    /// A number. Another one replaces the nodes. By default the template's default version when the group is made.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: String,
}

/// What an instance type needs of its image.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Hardware {
    pub is_arm: bool,
    variant: &'static str,
}

impl Hardware {
    /// By its family: a series, a generation, and letters of which `g` stands for Graviton.
    pub fn of(instance_type: &str) -> Self {
        let family = instance_type.split(['.', '-']).next().unwrap_or_default();
        let (series, rest) = family.split_at(family.find(|next: char| next.is_ascii_digit()).unwrap_or(family.len()));
        let variant = match series {
            "p" | "g" | "gr" if family != "g4ad" => "NVIDIA",
            "inf" | "trn" => "NEURON",
            _ => "STANDARD",
        };
        Self { is_arm: family == "a1" || rest.trim_start_matches(char::is_numeric).starts_with('g'), variant }
    }
}

impl NodeGroup {
    /// What to ask EKS for. `None` leaves it to EKS, or to the launch template.
    pub fn ami(&self) -> Result<Option<String>, &'static str> {
        let all = Vec::from_iter(self.instance_types.iter().map(|name| Hardware::of(name)));
        let first = all.first().copied().unwrap_or(Hardware::of(""));
        let (architecture, variant) = (if first.is_arm { "ARM_64" } else { "x86_64" }, first.variant);
        match self.ami_type.as_str() {
            _ if all.iter().any(|other| other.is_arm != first.is_arm) => Err("Arm and x86 need a node group each"),
            CUSTOM_AMI => Ok(None),
            "" | "Bottlerocket" if all.iter().any(|other| *other != first) => {
                Err("only some of them have an accelerator, so give EKS's name of the image as amiType")
            }
            "" if first == Hardware::of("") => Ok(None),
            "" => Ok(Some(format!("AL2023_{architecture}_{variant}"))),
            "Bottlerocket" if variant == "NVIDIA" => Ok(Some(format!("BOTTLEROCKET_{architecture}_NVIDIA"))),
            "Bottlerocket" => Ok(Some(format!("BOTTLEROCKET_{architecture}"))),
            given if !all.is_empty() && given.contains("ARM_64") != first.is_arm => {
                Err("amiType is of another architecture")
            }
            given => Ok(Some(given.into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_image_follows_the_instance_types() {
        for (given, types, expected) in [
            ("", "", Ok("")),
            ("", "m7i-flex.large c7a.large g4ad.xlarge", Ok("")),
            ("", "m7g.large im4gn.large a1.large", Ok("AL2023_ARM_64_STANDARD")),
            ("", "g4dn.xlarge p5.48xlarge gr6.4xlarge", Ok("AL2023_x86_64_NVIDIA")),
            ("", "g5g.xlarge", Ok("AL2023_ARM_64_NVIDIA")),
            ("", "inf2.xlarge trn1.2xlarge", Ok("AL2023_x86_64_NEURON")),
            ("Bottlerocket", "t4g.large", Ok("BOTTLEROCKET_ARM_64")),
            ("Bottlerocket", "g6.xlarge", Ok("BOTTLEROCKET_x86_64_NVIDIA")),
            ("AL2_x86_64_GPU", "g6.xlarge m7i.large", Ok("AL2_x86_64_GPU")),
            ("CUSTOM", "m7g.large", Ok("")),
            ("", "m7g.large m7i.large", Err(())),
            ("", "g6.xlarge m7i.large", Err(())),
            ("AL2023_x86_64_STANDARD", "m7g.large", Err(())),
        ] {
            let instance_types = types.split_whitespace().map(Into::into).collect();
            let ami = NodeGroup { ami_type: given.into(), instance_types, ..NodeGroup::default() }.ami();
            assert_eq!(ami.map(Option::unwrap_or_default).as_deref().map_err(drop), expected, "{given} {types}");
        }
    }
}
