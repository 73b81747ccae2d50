//! Against implementations that are not ours: the AWS CLI, and moto.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use outfitter_lab::Moto;

use super::*;

/// A token's URL and parameters, less the two that the time decides.
fn form_of(token: &str) -> Vec<String> {
    let url =
        String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token.strip_prefix("k8s-aws-v1.").unwrap()).unwrap()).unwrap();
    let timeless = |part: &str| {
        ["X-Amz-Date", "X-Amz-Signature"].into_iter().find(|key| part.starts_with(key)).unwrap_or(part).to_owned()
    };
    let mut parts: Vec<_> = url.split(['?', '&']).map(timeless).collect();
    parts.sort();
    parts
}

#[test]
fn our_token_is_what_the_aws_cli_makes_from_the_user_kubeconfig() {
    let cloud = Cloud::new();
    cloud.converge(json!({}));
    let kubeconfig: Value = serde_json::from_str(&cloud.fleet.secret_value("one-user-kubeconfig")).unwrap();
    let command = &kubeconfig["users"][0]["user"]["exec"];
    let arguments = command["args"].as_array().unwrap().iter().map(text).collect::<Vec<_>>().join(" ");
    let token_by = |arguments: &str| {
        let credential: Value = serde_json::from_str(&AWS.cli(&cloud.account, arguments).ok()).unwrap();
        assert_eq!(credential["apiVersion"], command["apiVersion"]);
        text(&credential["status"]["token"]).to_owned()
    };
    let (ours, theirs) = (cloud.token(), token_by(&arguments));
    assert_eq!(form_of(&ours), form_of(&theirs));
    assert!(accepts(&ours) && accepts(&theirs));
    assert!(!accepts(&token_by(&arguments.replace(&cloud.name(), "another"))));
}

#[test]
fn moto_takes_the_same_calls() {
    let moto = Moto::start();
    let fleet = Fleet::empty(Hub::start(&["--aws-endpoint-url", &moto.url()]));
    let ask = |arguments: &str| moto.ask(&format!("--region {REGION} {arguments}"));
    let converge = |tags: Value| {
        let group = json!({"name": "main", "labels": {"a": "b"}, "maxSize": 5});
        let settings =
            json!({"name": "c", "version": "1.33", "createOIDCProvider": true, "tags": tags, "nodeGroups": [group]});
        fleet.apply_object("mcl/one", from_nothing(settings)).ok();
        // moto's CA is not a certificate, so this is as far as a cluster of its gets.
        fleet.await_reason("mcl/one", "InvalidKubeconfig");
    };
    fleet.secret("aws", json!({"AWS_ACCESS_KEY_ID": "lab", "AWS_SECRET_ACCESS_KEY": "lab"}));
    let networks = || ["vpcs", "subnets", "security-groups"].map(|kind| ask(&format!("ec2 describe-{kind}")));
    let before = networks();
    converge(json!({"old": "1"}));
    converge(json!({"new": "2"}));

    let cluster = &ask("eks describe-cluster --name c")["cluster"];
    assert_eq!(json!([cluster["version"], cluster["tags"]["old"], cluster["tags"]["new"]]), json!(["1.33", null, "2"]));
    let role = text(&cluster["roleArn"]).rsplit('/').next().unwrap();
    assert_eq!(
        ask(&format!("iam list-attached-role-policies --role-name {role}"))["AttachedPolicies"][0]["PolicyName"],
        "AmazonEKSClusterPolicy"
    );
    let group = &ask("eks describe-nodegroup --cluster-name c --nodegroup-name main")["nodegroup"];
    assert_eq!(json!([group["labels"], group["scalingConfig"]["maxSize"]]), json!([{"a": "b"}, 5]));

    let (status, filter) =
        (fleet.get("mcl/one")["status"]["eks"].take(), "--filters Name=tag:kubernetes.io/role/internal-elb,Values=1");
    let private = ask(&format!("ec2 describe-subnets {filter} --query sort_by(Subnets,&AvailabilityZone)[].SubnetId"));
    assert!(
        private == status["subnetIDs"] && private == group["subnets"] && private.as_array().unwrap().len() == 3,
        "{status}"
    );
    assert_eq!(
        ask("ec2 describe-instances --query Reservations[].Instances[].InstanceId"),
        json!([status["bastion"]["instanceID"]])
    );
    assert_eq!(
        ask("iam list-open-id-connect-providers --query OpenIDConnectProviderList[].Arn"),
        json!([status["oidcProviderARN"]])
    );

    fleet.delete("mcl/one");
    // moto does not tell that an interface is a NAT gateway's, and its CloudFormation deletes neither that nor a route table.
    assert_mentions(&fleet.await_reason("mcl/one", "NetworkInUse"), &["the network interface"]);
    let in_vpc = format!("--filters Name=vpc-id,Values={}", text(&status["vpcID"]));
    for (kind, query, removal) in [
        (
            "route-tables",
            "RouteTables[].Associations[?!Main][].RouteTableAssociationId",
            "disassociate-route-table --association-id",
        ),
        ("route-tables", "RouteTables[?!Associations].RouteTableId", "delete-route-table --route-table-id"),
        (
            "network-interfaces",
            "NetworkInterfaces[?!(Attachment.InstanceId)].NetworkInterfaceId",
            "delete-network-interface --network-interface-id",
        ),
    ] {
        for id in ask(&format!("ec2 describe-{kind} {in_vpc} --query {query}")).as_array().unwrap() {
            ask(&format!("ec2 {removal} {}", text(id)));
        }
    }
    fleet.await_gone("mcl/one");
    assert_eq!(json!([ask("eks list-clusters")["clusters"], ask("iam list-roles")["Roles"]]), json!([[], []]));
    let left = [
        "iam list-open-id-connect-providers --query OpenIDConnectProviderList",
        "cloudformation describe-stacks --query Stacks",
    ];
    assert_eq!((left.map(ask), networks()), ([json!([]), json!([])], before));
}
