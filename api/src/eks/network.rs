//! The network that Outfitter makes for a cluster.

use std::net::Ipv4Addr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{EksSettings, EksStatus};
use crate::{FaultKind, Faults, is_default};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Network {
    /// The VPC's addresses, from /16 to /22. It cannot be changed.
    #[serde(default = "default_cidr")]
    pub cidr: String,
    /// How many zones get a private and a public subnet. It cannot be changed.
    #[serde(default = "three")]
    #[schemars(range(min = 2, max = 6))]
    pub availability_zones: i32,
    /// How the private subnets reach the internet. With None, nodes go in the public subnets.
    #[serde(default)]
    pub nat_gateways: NatGateways,
}

fn default_cidr() -> String {
    "10.0.0.0/16".into()
}

fn three() -> i32 {
    3
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NatGateways {
    #[default]
    Single,
    PerZone,
    None,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IngressRule {
    /// What it is for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: String,
    /// The protocol. `icmp` and `all` take no ports.
    #[serde(default)]
    pub protocol: Protocol,
    /// The first port.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 0, max = 65535))]
    pub from_port: Option<i32>,
    /// The last port. By default the first.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 0, max = 65535))]
    pub to_port: Option<i32>,
    /// The IPv4 networks that are let in.
    #[schemars(length(max = 50))]
    pub cidrs: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
    Icmp,
    All,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Bastion {
    /// Whether there is one.
    #[serde(default = "crate::yes")]
    pub enabled: bool,
    /// Its EC2 instance type.
    #[serde(default = "default_instance_type")]
    pub instance_type: String,
    /// The IPv4 networks that may reach it by SSH. With none, it is reached by Session Manager only.
    #[serde(default, rename = "allowedCIDRs", skip_serializing_if = "is_default")]
    #[schemars(length(max = 50))]
    pub allowed_cidrs: Vec<String>,
    /// A key pair of EC2.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ssh_key_name: String,
}

fn default_instance_type() -> String {
    "t3.micro".into()
}

/// Its first address, and the length of its prefix.
pub fn parse_cidr(cidr: &str) -> Result<(Ipv4Addr, u32), &'static str> {
    let parts =
        cidr.split_once('/').and_then(|(address, bits)| address.parse::<Ipv4Addr>().ok().zip(bits.parse::<u32>().ok()));
    let (address, bits) =
        parts.filter(|(_, bits)| *bits <= 32).ok_or("must be an IPv4 network, such as 192.0.2.0/24")?;
    Ok((Ipv4Addr::from_bits(address.to_bits() & u32::MAX.checked_shl(32 - bits).unwrap_or(0)), bits))
}

/// In one spelling.
pub fn masked_cidr(cidr: &str) -> Result<String, &'static str> {
    parse_cidr(cidr).map(|(address, bits)| format!("{address}/{bits}"))
}

/// It goes into a template, where braces would ask for a parameter or a secret.
fn plain_text(text: &str) -> Result<(), &'static str> {
    let fits = text.len() <= 255
        && text.chars().all(|next| next.is_ascii_alphanumeric() || " ._-:/()#,@[]+=&;!$*".contains(next));
    fits.then_some(()).ok_or("must be at most 255 letters, digits, spaces or any of ._-:/()#,@[]+=&;!$*")
}

impl EksSettings {
    pub(super) fn validate_network(&self, faults: &mut Faults) {
        for (field, _) in [("bastion", self.bastion.is_some()), ("ingressRules", !self.ingress_rules.is_empty())]
            .into_iter()
            .filter(|(_, is_given)| *is_given && self.network.is_none())
        {
            faults.add(FaultKind::Forbidden, format_args!("spec.eks.{field}"), "it needs network");
        }
        if let Some(network) = &self.network {
            faults.exactly_one("spec.eks", &[("network", true), ("subnetIDs", !self.subnet_ids.is_empty())]);
            faults.check("spec.eks.network.cidr", &network.cidr, |cidr| match parse_cidr(cidr)? {
                (_, 16..=22) if masked_cidr(cidr)? == cidr => Ok(()),
                _ => Err("must be the first address of a network from /16 to /22, such as 10.0.0.0/16"),
            });
            if !self.security_group_ids.is_empty() {
                faults.add(FaultKind::Forbidden, "spec.eks.securityGroupIDs", "a new VPC has none; give ingressRules");
            }
        }
        for (index, IngressRule { description, protocol, from_port, to_port, cidrs }) in
            self.ingress_rules.iter().enumerate()
        {
            let path = format!("spec.eks.ingressRules[{index}]");
            faults.check(format_args!("{path}.description"), description, plain_text);
            cidrs.iter().for_each(|cidr| faults.check(format_args!("{path}.cidrs"), cidr, parse_cidr));
            let fault = match (protocol, from_port, to_port) {
                _ if cidrs.is_empty() => "it needs cidrs",
                (Protocol::Tcp | Protocol::Udp, Some(from), to) if to.is_none_or(|to| *from <= to) => continue,
                (Protocol::Tcp | Protocol::Udp, ..) => "it needs a fromPort, and no lower toPort",
                (Protocol::Icmp | Protocol::All, None, None) => continue,
                (Protocol::Icmp | Protocol::All, ..) => "this protocol takes no ports",
            };
            faults.add(FaultKind::Invalid, path, fault);
        }
        if let Some(Bastion { instance_type, allowed_cidrs, ssh_key_name, .. }) = &self.bastion {
            faults.check("spec.eks.bastion.instanceType", instance_type, crate::names::dns_subdomain);
            faults.check("spec.eks.bastion.sshKeyName", ssh_key_name, plain_text);
            allowed_cidrs.iter().for_each(|cidr| faults.check("spec.eks.bastion.allowedCIDRs", cidr, parse_cidr));
        }
    }

    /// Until the VPC is there, a mistake can be mended.
    pub(super) fn validate_network_change(&self, old: &Self, seen: &EksStatus, faults: &mut Faults) {
        let has_begun = !seen.arn.is_empty() || !seen.cidr.is_empty();
        let (new, old) = match (&self.network, &old.network) {
            (Some(new), Some(old)) if !seen.cidr.is_empty() => (new, old),
            (Some(_), None) | (None, Some(_)) if has_begun => {
                return faults.add(FaultKind::Forbidden, "spec.eks.network", "a cluster cannot move to another VPC");
            }
            _ => return,
        };
        let zones = new.availability_zones;
        for (field, is_refused, why) in [
            ("cidr", ![&old.cidr, &seen.cidr].contains(&&new.cidr), "a change would replace the VPC"),
            (
                "availabilityZones",
                zones != old.availability_zones && zones as usize != seen.failure_domains.len(),
                "a change would replace the cluster's subnets",
            ),
            (
                "natGateways",
                new.nat_gateways == NatGateways::None && old.nat_gateways != NatGateways::None,
                "None would cut off the nodes in the private subnets",
            ),
        ] {
            if is_refused {
                faults.add(FaultKind::Forbidden, format_args!("spec.eks.network.{field}"), why);
            }
        }
    }
}
