//! The manual's IAM policy, and the table of partitions.

use std::{collections::BTreeSet, fs};

use outfitter_api::AwsPartition;
use outfitter_lab::python_package;
use regex::Regex;

use super::*;
use crate::{in_repository, manual::blocks};

/// What AWS checks beside an operation, for the way in which the code calls it; and what CloudFormation calls, with the
/// caller's rights, for a type of resource.
const IMPLIED: [(&str, &str); 19] = [
    ("sts:AssumeRole", "sts:TagSession"),
    ("iam:CreateRole", "iam:TagRole iam:PassRole"),
    ("iam:CreateOpenIDConnectProvider", "iam:TagOpenIDConnectProvider"),
    ("eks:CreateNodegroup", "ec2:DescribeSubnets ec2:DescribeLaunchTemplateVersions ec2:RunInstances"),
    ("cloudformation:CreateStack", "cloudformation:SetStackPolicy ec2:CreateTags ec2:DeleteTags"),
    ("ecr:GetAuthorizationToken", "ecr:BatchGetImage ecr:GetDownloadUrlForLayer ecr:ListImages"),
    ("EC2::VPC", "ec2:CreateVpc ec2:DeleteVpc ec2:DescribeVpcs ec2:ModifyVpcAttribute ec2:DescribeVpcAttribute"),
    ("EC2::InternetGateway", "ec2:CreateInternetGateway ec2:DeleteInternetGateway ec2:DescribeInternetGateways"),
    ("EC2::VPCGatewayAttachment", "ec2:AttachInternetGateway ec2:DetachInternetGateway"),
    (
        "EC2::Subnet",
        "ec2:CreateSubnet ec2:DeleteSubnet ec2:DescribeSubnets ec2:ModifySubnetAttribute ec2:DescribeNetworkAcls",
    ),
    ("EC2::RouteTable", "ec2:CreateRouteTable ec2:DeleteRouteTable ec2:DescribeRouteTables"),
    ("EC2::Route", "ec2:CreateRoute ec2:DeleteRoute ec2:ReplaceRoute"),
    ("EC2::SubnetRouteTableAssociation", "ec2:AssociateRouteTable ec2:DisassociateRouteTable"),
    ("EC2::EIP", "ec2:AllocateAddress ec2:ReleaseAddress ec2:DescribeAddresses ec2:DisassociateAddress"),
    ("EC2::NatGateway", "ec2:CreateNatGateway ec2:DeleteNatGateway ec2:DescribeNatGateways"),
    (
        "EC2::SecurityGroup",
        "ec2:CreateSecurityGroup ec2:DeleteSecurityGroup ec2:AuthorizeSecurityGroupIngress ec2:RevokeSecurityGroupIngress",
    ),
    (
        "EC2::Instance",
        "ec2:RunInstances ec2:TerminateInstances ec2:DescribeInstances ec2:DescribeKeyPairs ec2:StartInstances ec2:StopInstances ec2:ModifyInstanceAttribute ssm:GetParameters",
    ),
    ("IAM::Role", "iam:GetRolePolicy iam:ListRolePolicies iam:DeleteRolePolicy iam:UntagRole"),
    (
        "IAM::InstanceProfile",
        "iam:CreateInstanceProfile iam:DeleteInstanceProfile iam:GetInstanceProfile iam:AddRoleToInstanceProfile iam:RemoveRoleFromInstanceProfile",
    ),
];

/// Each call names its operation, for its errors.
fn calls() -> BTreeSet<String> {
    let call =
        Regex::new(r#"(?:from_sdk\(|\(\s*(Iam|Ec2|CloudFormation),\s*|const OPERATION: &str = )"([A-Z]\w+)""#).unwrap();
    let mut calls = BTreeSet::new();
    for file in ["aws", "eks"]
        .into_iter()
        .flat_map(|folder| fs::read_dir(in_repository(&format!("cloud/src/{folder}"))).unwrap())
    {
        let path = file.unwrap().path();
        let usual = if path.parent().unwrap().ends_with("eks") {
            "eks"
        } else if path.ends_with("ecr.rs") {
            "ecr"
        } else {
            "sts"
        };
        let code = fs::read_to_string(path).unwrap();
        calls.extend(
            call.captures_iter(&code)
                .map(|found| format!("{}:{}", found.get(1).map_or(usual, |it| it.as_str()).to_lowercase(), &found[2])),
        );
    }
    calls
}

#[test]
fn the_policy_in_the_manual_has_what_the_code_calls_and_no_more() {
    let (mut needed, templates) = (calls(), network::templates());
    let resources = templates.iter().flat_map(|template| template["Resources"].as_object().unwrap().values());
    let types = BTreeSet::from_iter(resources.map(|resource| text(&resource["Type"]).trim_start_matches("AWS::")));
    assert_eq!(types.iter().find(|kind| IMPLIED.iter().all(|(known, _)| known != *kind)), None);
    for (cause, actions) in IMPLIED {
        assert!(needed.contains(cause) || types.contains(cause), "nothing needs {cause}");
        needed.extend(actions.split(' ').map(Into::into));
    }
    // Anybody may ask who they are.
    assert!(needed.remove("sts:GetCallerIdentity"));

    let page = fs::read_to_string(in_repository("docs/eks.md")).unwrap();
    let policy: Value = serde_json::from_str(blocks(&page, "json").next().unwrap()).unwrap();
    let listed =
        policy["Statement"].as_array().unwrap().iter().flat_map(|statement| statement["Action"].as_array().unwrap());
    let listed = BTreeSet::from_iter(listed.map(|action| text(action).to_owned()));
    assert_eq!(Vec::from_iter(needed.symmetric_difference(&listed)), Vec::<&String>::new());
}

#[test]
fn every_region_that_botocore_knows_has_its_partition() {
    let known: Value =
        serde_json::from_slice(&fs::read(python_package("botocore").join("data/endpoints.json")).unwrap()).unwrap();
    let partitions = known["partitions"].as_array().unwrap();
    assert!(partitions.len() >= 8);
    for partition in partitions {
        let iam = &partition["services"]["iam"];
        for region in partition["regions"].as_object().unwrap().keys() {
            let AwsPartition { name, domain, iam: (host, signed_for) } = AwsPartition::of(region);
            assert_eq!([name, domain], [text(&partition["partition"]), text(&partition["dnsSuffix"])]);
            if let Some(endpoint) = iam["partitionEndpoint"].as_str().map(|name| &iam["endpoints"][name]) {
                assert_eq!(
                    [&*format!("{host}.{domain}"), signed_for],
                    [text(&endpoint["hostname"]), text(&endpoint["credentialScope"]["region"])]
                );
            }
        }
    }
}
