//! A cluster from an empty account.

use outfitter_api::Eks;
use outfitter_lab::{Command, Scratch, cfn_lint};
use outfitter_plan::network::Stack;

use super::*;

impl Cloud {
    fn build(&self, changes: Value) -> outfitter_lab::Reply {
        self.fleet.apply_object("mcl/one", from_nothing(changes))
    }

    fn stack(&self) -> Value {
        self.account.get(&format!("stack {}", text(&self.fleet.get("mcl/one")["status"]["eks"]["stack"])))
    }
}

#[test]
fn a_cluster_gets_its_network_and_add_ons_and_leaves_nothing_behind() {
    let cloud @ Cloud { fleet, account } = &Cloud::new();
    fleet.service("base", json!([fleet.helm("web", json!({}))]));
    cloud.build(json!({})).ok();
    fleet.await_reason("mcl/one", "Connected");
    fleet.await_ready("msvc/base");
    let (status, private) =
        (fleet.get("mcl/one")["status"]["eks"].take(), json!(["privatesubnet0", "privatesubnet1", "privatesubnet2"]));
    assert_eq!(
        ["subnetIDs", "failureDomains", "securityGroupIDs", "bastion"].map(|field| &status[field]),
        [
            &private,
            &json!(["zone-a", "zone-b", "zone-c"]),
            &json!({"additional": "additionalgroup", "bastion": "bastiongroup"}),
            &json!({"instanceID": "bastion", "publicIP": "192.0.2.1"})
        ]
    );
    let (network, nodes) = (cloud.get("")["resourcesVpcConfig"].take(), cloud.get("nodegroup main"));
    assert_eq!(
        [&network["subnetIds"], &nodes["subnets"], &nodes["nodeRole"]],
        [&private, &private, &status["nodeRoleARN"]]
    );
    assert_eq!(
        json!([network["securityGroupIds"], network["endpointPrivateAccess"]]),
        json!([["additionalgroup"], true])
    );

    for (changes, why) in [
        (json!({"network": {"cidr": "10.1.0.0/16"}}), "would replace the VPC"),
        (json!({"network": {"availabilityZones": 2}}), "would replace the cluster's subnets"),
        (json!({"network": {"natGateways": "None"}}), "would cut off the nodes"),
        (
            json!({"ingressRules": [{"description": "{{resolve:secretsmanager:a}}", "fromPort": 1, "cidrs": ["10.0.0.0/8"]}]}),
            "description",
        ),
    ] {
        assert_mentions(&cloud.build(changes).text(), &["Invalid", why]);
    }
    let rule = json!({"description": "vpn", "fromPort": 443, "cidrs": ["192.0.2.7/24"]});
    let changes = cloud.changes_by(|| {
        cloud.build(json!({"ingressRules": [rule], "bastion": {"enabled": false}})).ok();
        fleet.await_reason("mcl/one", "Connected");
    });
    let rules = cloud.stack()["template"]["Resources"]["AdditionalGroup"]["Properties"]["SecurityGroupIngress"].take();
    assert_eq!(
        rules,
        json!([{"Description": "vpn", "IpProtocol": "tcp", "FromPort": 443, "ToPort": 443, "CidrIp": "192.0.2.0/24"}])
    );
    assert!(changes == ["UpdateStack"] && fleet.get("mcl/one")["status"]["eks"]["bastion"].is_null());

    account.put("interface a", json!({"description": "ELB net/ingress/1"}));
    let mut changes = cloud.changes_by(|| {
        fleet.delete("mcl/one");
        assert_mentions(
            &fleet.await_reason("mcl/one", "NetworkInUse"),
            &["vpc-1 still has the load balancer net/ingress/1,"],
        );
        account.put("interface a", Value::Null);
        fleet.await_gone("mcl/one");
    });
    changes.retain(|change| change != "DetachRolePolicy");
    assert_eq!(changes, ["DeleteNodegroup main", "DeleteCluster", "DeleteRole", "DeleteRole", "DeleteStack"]);
    assert_eq!(account.resources(), [""; 0]);
}

#[test]
fn a_failed_stack_shows_its_first_cause_and_is_tried_again_when_asked_and_orphan_keeps_it() {
    let cloud @ Cloud { fleet, account } = &Cloud::new();
    let cause = "Address0 (AWS::EC2::EIP): The maximum number of addresses";
    cloud.build(json!({"network": {"availabilityZones": 4}})).ok();
    assert_mentions(&fleet.await_reason("mcl/one", "NetworkFailed"), &["has 3 zones"]);
    for (operation, changes) in
        [("CreateStack", json!({})), ("UpdateStack", json!({"network": {"natGateways": "PerZone"}}))]
    {
        account.fault(operation, Some("roll-back"));
        cloud.build(changes).ok();
        fleet.await_status("mcl/one", cause, |status| status.to_string().contains(cause).then_some(()));
        account.fault(operation, None);
        fleet.reconcile_now("mcl/one");
        fleet.await_reason("mcl/one", "Connected");
    }
    let of_the_stack = Vec::from_iter(account.changes().into_iter().filter(|change| change.ends_with("Stack")));
    assert_eq!(of_the_stack, ["CreateStack", "DeleteStack", "CreateStack", "UpdateStack", "UpdateStack"]);

    let everything = account.resources();
    fleet.patch("mcl/one", json!({"spec": {"deletionPolicy": "Orphan"}}));
    fleet.delete("mcl/one");
    fleet.await_gone("mcl/one");
    assert_eq!(account.resources(), everything);
}

/// Every way in which the spec changes the template.
pub(super) fn templates() -> Vec<Value> {
    let rule = |protocol, port: Value| json!({"protocol": protocol, "fromPort": port, "cidrs": ["192.0.2.0/24", "10.0.0.0/8"]});
    let rules =
        json!([rule("tcp", json!(443)), rule("udp", json!(53)), rule("icmp", json!(null)), rule("all", json!(null))]);
    let by_ssh = json!({"instanceType": "t4g.micro", "allowedCIDRs": ["192.0.2.0/24"], "sshKeyName": "ops"});
    let extras = [json!({"bastion": null}), json!({}), json!({"bastion": by_ssh, "ingressRules": rules})];
    let shapes = [("Single", 3), ("PerZone", 6), ("None", 2)]
        .into_iter()
        .flat_map(|shape| extras.clone().map(|extra| (shape, extra)));
    let template = |((nat, zones), extra)| {
        let own = json!({"management": "Manage", "name": "fleet_prod-1", "network": {"natGateways": nat}});
        let eks: Eks = serde_json::from_value(from_nothing(with(own, extra))["spec"]["eks"].take()).unwrap();
        let zones = Vec::from_iter("abcdef".chars().take(zones).map(|zone| format!("us-east-1{zone}")));
        Stack { network: eks.settings.network.as_ref().unwrap(), eks: &eks }.template(&zones)
    };
    shapes.map(template).collect()
}

#[test]
fn cfn_lint_passes_each_shape_of_the_template() {
    let home = Scratch::new("templates");
    // Zones are named outright, since the list that CloudFormation would choose from can change under a cluster.
    let lint = || Command::isolated(&cfn_lint(), home.path()).args("--ignore-checks W3010 --template");
    let files = templates()
        .into_iter()
        .enumerate()
        .map(|(index, template)| home.write(&format!("{index}.json"), template.to_string()));
    files.fold(lint(), Command::arg).ok();
    assert!(!lint().arg(home.write("bad.json", templates()[0].to_string().replace("CidrBlock", "Cidr"))).run().success);
}
