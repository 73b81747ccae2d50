//! The CloudFormation stack that has a cluster's network.

use std::{collections::BTreeMap, net::Ipv4Addr};

use outfitter_api::{
    AwsPartition, Bastion, BastionStatus, Eks, EksStatus, Hardware, IngressRule, NatGateways, Network, Protocol,
    masked_cidr, parse_cidr,
};
use serde_json::{Map, Value, json};

use crate::short_hash;

/// By their IDs, since each account has its own names for zones.
const ZONES_WITHOUT_EKS: [&str; 3] = ["use1-az3", "usw1-az2", "cac1-az3"];
const DIGEST_OUTPUT: &str = "Inputs";

pub type Outputs = BTreeMap<String, String>;

pub struct Stack<'a> {
    pub eks: &'a Eks,
    pub network: &'a Network,
}

fn reference(name: &str) -> Value {
    json!({"Ref": name})
}

#[derive(Default)]
struct Template {
    resources: Map<String, Value>,
    outputs: Map<String, Value>,
}

impl Template {
    fn add(&mut self, name: &str, kind: &str, properties: Value) -> &mut Value {
        self.resources.entry(name).or_insert(json!({"Type": format!("AWS::{kind}"), "Properties": properties}))
    }

    fn output(&mut self, name: &str, value: impl Into<Value>) {
        self.outputs.insert(name.into(), json!({"Value": value.into()}));
    }
}

impl Stack<'_> {
    /// Of the spec alone, so that a new version of Outfitter updates no stack.
    pub fn digest(&self) -> String {
        let (Network { cidr, availability_zones, nat_gateways }, settings) = (self.network, &self.eks.settings);
        let rules = settings
            .ingress_rules
            .iter()
            .map(|it| json!([it.description, it.protocol, it.from_port, it.to_port, it.cidrs]));
        let bastion = self.bastion().map(|it| json!([it.instance_type, it.allowed_cidrs, it.ssh_key_name]));
        short_hash(
            json!([cidr, availability_zones, nat_gateways, Value::from_iter(rules), bastion, settings.tags])
                .to_string(),
            20,
        )
    }

    pub fn is_current(&self, outputs: &Outputs) -> bool {
        outputs.get(DIGEST_OUTPUT) == Some(&self.digest())
    }

    /// `available` has the name and the ID of each zone.
    pub fn choose_zones(&self, mut available: Vec<(String, String)>) -> Result<Vec<String>, String> {
        available.retain(|(_, id)| !ZONES_WITHOUT_EKS.contains(&id.as_str()));
        available.sort();
        let too_few = format!("{} has {} zones for EKS; lower availabilityZones", self.eks.region, available.len());
        let chosen = available.get(..self.network.availability_zones as usize).ok_or(too_few)?;
        Ok(chosen.iter().map(|(name, _)| name.clone()).collect())
    }

    fn bastion(&self) -> Option<&Bastion> {
        self.eks.settings.bastion.as_ref().filter(|bastion| bastion.enabled)
    }

    fn tags(&self, name: &str, more: &[(&str, &str)]) -> Value {
        let name = format!("{}/{name}", self.eks.name);
        [("Name", name.as_str())].iter().chain(more).map(|(key, value)| json!({"Key": key, "Value": value})).collect()
    }

    /// The `index`th part of the VPC that has `bits` more in its prefix.
    fn part(&self, bits: u32, index: usize) -> String {
        let (first, prefix) = parse_cidr(&self.network.cidr).unwrap_or((Ipv4Addr::UNSPECIFIED, 16));
        let offset = (index as u32).checked_shl(32_u32.saturating_sub(prefix + bits)).unwrap_or_default();
        format!("{}/{}", Ipv4Addr::from_bits(first.to_bits().wrapping_add(offset)), prefix + bits)
    }

    pub fn template(&self, zones: &[String]) -> Value {
        let (mut template, vpc) = (Template::default(), reference("VPC"));
        let properties = json!({"CidrBlock": self.network.cidr, "EnableDnsHostnames": true, "EnableDnsSupport": true, "Tags": self.tags("vpc", &[])});
        template.add("VPC", "EC2::VPC", properties);
        template.add("Gateway", "EC2::InternetGateway", json!({"Tags": self.tags("gateway", &[])}));
        template.add(
            "Attachment",
            "EC2::VPCGatewayAttachment",
            json!({"VpcId": vpc, "InternetGatewayId": reference("Gateway")}),
        );
        template.add("PublicRoutes", "EC2::RouteTable", json!({"VpcId": vpc, "Tags": self.tags("public", &[])}));
        let route = json!({"RouteTableId": reference("PublicRoutes"), "DestinationCidrBlock": "0.0.0.0/0", "GatewayId": reference("Gateway")});
        template.add("PublicRoute", "EC2::Route", route)["DependsOn"] = "Attachment".into();
        zones.iter().enumerate().for_each(|(index, zone)| self.add_zone(&mut template, index, zone));

        let mut rules = Vec::from_iter(self.eks.settings.ingress_rules.iter().flat_map(ingress));
        if let Some(bastion) = self.bastion() {
            self.add_bastion(&mut template, bastion);
            rules.push(json!({"Description": "bastion", "IpProtocol": "tcp", "FromPort": 443, "ToPort": 443, "SourceSecurityGroupId": reference("BastionGroup")}));
        }
        self.add_group(&mut template, "Additional", rules);
        template.output("VPC", vpc);
        template.output("CIDR", self.network.cidr.as_str());
        template.output("Zones", zones.join(","));
        template.output(DIGEST_OUTPUT, self.digest());
        json!({"AWSTemplateFormatVersion": "2010-09-09", "Description": format!("The network of the EKS cluster {}", self.eks.name), "Resources": template.resources, "Outputs": template.outputs})
    }

    /// A private subnet has an eighth of the VPC, since each pod takes an address. The public ones share its last quarter.
    fn add_zone(&self, template: &mut Template, index: usize, zone: &str) {
        let (name, vpc) = (|kind: &str| format!("{kind}{index}"), reference("VPC"));
        let cluster = format!("kubernetes.io/cluster/{}", self.eks.name);
        for (side, cidr, role, routes) in [
            ("Private", self.part(3, index), "kubernetes.io/role/internal-elb", name("PrivateRoutes")),
            ("Public", self.part(5, 24 + index), "kubernetes.io/role/elb", "PublicRoutes".into()),
        ] {
            let (subnet, tags) = (name(&format!("{side}Subnet")), [(role, "1"), (cluster.as_str(), "shared")]);
            let tags = self.tags(&format!("{}-{zone}", side.to_lowercase()), &tags);
            let properties = json!({"VpcId": vpc, "AvailabilityZone": zone, "CidrBlock": cidr, "MapPublicIpOnLaunch": side == "Public", "Tags": tags});
            template.add(&subnet, "EC2::Subnet", properties);
            let properties = json!({"SubnetId": reference(&subnet), "RouteTableId": reference(&routes)});
            template.add(&name(&format!("{side}Association")), "EC2::SubnetRouteTableAssociation", properties);
            template.output(&subnet, reference(&subnet));
        }
        template.add(
            &name("PrivateRoutes"),
            "EC2::RouteTable",
            json!({"VpcId": vpc, "Tags": self.tags(&format!("private-{zone}"), &[])}),
        );
        let at = match self.network.nat_gateways {
            NatGateways::None => return,
            NatGateways::Single => 0,
            NatGateways::PerZone => index,
        };
        if at == index {
            template.add(&name("Address"), "EC2::EIP", json!({"Domain": "vpc"}))["DependsOn"] = "Attachment".into();
            let address = json!({"Fn::GetAtt": [name("Address"), "AllocationId"]});
            let properties = json!({"AllocationId": address, "SubnetId": reference(&name("PublicSubnet")), "Tags": self.tags(&format!("nat-{zone}"), &[])});
            template.add(&name("NAT"), "EC2::NatGateway", properties);
        }
        let properties = json!({"RouteTableId": reference(&name("PrivateRoutes")), "DestinationCidrBlock": "0.0.0.0/0", "NatGatewayId": reference(&format!("NAT{at}"))});
        template.add(&name("PrivateRoute"), "EC2::Route", properties);
    }

    fn add_group(&self, template: &mut Template, role: &str, rules: Vec<Value>) {
        let (name, role) = (format!("{role}Group"), role.to_lowercase());
        let properties = json!({"GroupDescription": format!("{} {role}", self.eks.name), "VpcId": reference("VPC"), "SecurityGroupIngress": rules, "Tags": self.tags(&role, &[])});
        template.add(&name, "EC2::SecurityGroup", properties);
        template.output(&name, reference(&name));
    }

    fn add_bastion(
        &self,
        template: &mut Template,
        Bastion { instance_type, allowed_cidrs, ssh_key_name, .. }: &Bastion,
    ) {
        let ssh = IngressRule {
            description: "ssh".into(),
            protocol: Protocol::Tcp,
            from_port: Some(22),
            to_port: None,
            cidrs: allowed_cidrs.clone(),
        };
        self.add_group(template, "Bastion", ingress(&ssh));
        let partition = AwsPartition::of(&self.eks.region);
        let policy = json!({"Fn::Sub": "arn:${AWS::Partition}:iam::aws:policy/AmazonSSMManagedInstanceCore"});
        let statement =
            json!({"Effect": "Allow", "Principal": {"Service": partition.ec2_principal()}, "Action": "sts:AssumeRole"});
        let trust = json!({"Version": "2012-10-17", "Statement": [statement]});
        template.add(
            "BastionRole",
            "IAM::Role",
            json!({"AssumeRolePolicyDocument": trust, "ManagedPolicyArns": [policy]}),
        );
        template.add("BastionProfile", "IAM::InstanceProfile", json!({"Roles": [reference("BastionRole")]}));
        let architecture = if Hardware::of(instance_type).is_arm { "arm64" } else { "x86_64" };
        let mut properties = json!({
            "ImageId": format!("{{{{resolve:ssm:/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-{architecture}}}}}"),
            "InstanceType": instance_type, "IamInstanceProfile": reference("BastionProfile"), "SubnetId": reference("PublicSubnet0"),
            "SecurityGroupIds": [reference("BastionGroup")], "Tags": self.tags("bastion", &[]),
        });
        if !ssh_key_name.is_empty() {
            properties["KeyName"] = ssh_key_name.as_str().into();
        }
        template.add("Bastion", "EC2::Instance", properties)["DependsOn"] =
            json!(["PublicRoute", "PublicAssociation0"]);
        template.output("Bastion", reference("Bastion"));
        template.output("BastionIP", json!({"Fn::GetAtt": ["Bastion", "PublicIp"]}));
    }
}

fn ingress(IngressRule { description, protocol, from_port, to_port, cidrs }: &IngressRule) -> Vec<Value> {
    let (from, to) = (from_port.unwrap_or(-1), to_port.or(*from_port).unwrap_or(-1));
    let rule = |cidr| match protocol {
        Protocol::All => json!({"Description": description, "IpProtocol": "-1", "CidrIp": cidr}),
        _ => {
            json!({"Description": description, "IpProtocol": protocol, "FromPort": from, "ToPort": to, "CidrIp": cidr})
        }
    };
    cidrs.iter().filter_map(|cidr| masked_cidr(cidr).ok()).map(rule).collect()
}

/// Has CloudFormation itself refuse an update that would take the VPC or a subnet from under a cluster.
pub fn stack_policy() -> Value {
    let types = json!({"StringEquals": {"ResourceType": ["AWS::EC2::VPC", "AWS::EC2::Subnet"]}});
    json!({"Statement": [
        {"Effect": "Allow", "Principal": "*", "Action": "Update:*", "Resource": "*"},
        {"Effect": "Deny", "Principal": "*", "Action": ["Update:Replace", "Update:Delete"], "Resource": "*", "Condition": types},
    ]})
}

pub fn copy_to_status(outputs: &Outputs, status: &mut EksStatus) {
    let output = |name: &str| outputs.get(name).cloned();
    let subnets = |side: &str| (0..).map_while(|index| output(&format!("{side}Subnet{index}"))).collect();
    (status.vpc_id, status.cidr) = (output("VPC").unwrap_or_default(), output("CIDR").unwrap_or_default());
    status.failure_domains = output("Zones").iter().flat_map(|zones| zones.split(',')).map(Into::into).collect();
    (status.subnet_ids, status.public_subnet_ids) = (subnets("Private"), subnets("Public"));
    let groups = ["Additional", "Bastion"]
        .into_iter()
        .filter_map(|role| Some((role.to_lowercase(), output(&format!("{role}Group"))?)));
    status.security_group_ids = groups.collect();
    status.bastion = output("Bastion")
        .map(|instance_id| BastionStatus { instance_id, public_ip: output("BastionIP").unwrap_or_default() });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_stack<T>(network: Value, read: impl FnOnce(Stack) -> T) -> T {
        let eks = json!({"management": "Manage", "region": "us-east-1", "name": "c", "network": network});
        let eks: Eks = serde_json::from_value(eks).unwrap();
        read(Stack { network: eks.settings.network.as_ref().unwrap(), eks: &eks })
    }

    #[test]
    fn subnets_lie_in_the_vpc_and_do_not_overlap() {
        for cidr in ["10.0.0.0/16", "192.168.252.0/22"] {
            let template = with_stack(json!({"cidr": cidr}), |stack| stack.template(&vec![String::new(); 6]));
            let range = |cidr: &str| {
                parse_cidr(cidr)
                    .map(|(first, bits)| (first.to_bits(), first.to_bits() + (1 << (32 - bits)), bits))
                    .unwrap()
            };
            let subnets =
                template["Resources"].as_object().unwrap().values().filter(|it| it["Type"] == "AWS::EC2::Subnet");
            let mut ranges =
                Vec::from_iter(subnets.map(|subnet| range(subnet["Properties"]["CidrBlock"].as_str().unwrap())));
            ranges.sort();
            assert!(ranges.len() == 12 && ranges.is_sorted_by(|a, b| a.1 <= b.0) && ranges.iter().all(|it| it.2 <= 28));
            assert!(range(cidr).0 <= ranges[0].0 && ranges[11].1 <= range(cidr).1);
        }
    }

    #[test]
    fn a_zone_that_eks_refuses_is_passed_over() {
        let zones =
            [("c", "use1-az1"), ("a", "use1-az3"), ("b", "use1-az2")].map(|(name, id)| (name.into(), id.into()));
        let chosen =
            |count| with_stack(json!({"availabilityZones": count}), |stack| stack.choose_zones(zones.to_vec()));
        assert_eq!(chosen(2).unwrap(), ["b", "c"]);
        assert_eq!(chosen(3).unwrap_err(), "us-east-1 has 2 zones for EKS; lower availabilityZones");
    }
}
