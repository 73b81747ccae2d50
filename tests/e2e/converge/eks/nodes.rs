//! Node groups, and the identities of nodes and pods.

use super::*;

#[test]
fn a_node_group_gets_its_image_its_capacity_type_and_its_launch_template() {
    let cloud = Cloud::new();
    let groups = |version| {
        let arm =
            json!({"instanceTypes": ["m7g.large"], "capacityType": "Spot", "diskSize": 80, "subnetIDs": ["subnet-c"]});
        let own = json!({"amiType": "CUSTOM", "launchTemplate": {"id": "lt-1", "version": version}});
        json!({"nodeGroups": [node_group("arm", arm), node_group("own", own)]})
    };
    cloud.converge(groups("1"));
    let arm = cloud.get("nodegroup arm");
    assert_eq!(
        json!(["amiType", "capacityType", "diskSize", "subnets"].map(|field| &arm[field])),
        json!(["AL2023_ARM_64_STANDARD", "SPOT", 80, ["subnet-c"]])
    );
    assert_eq!(cloud.changes_by(|| cloud.converge(groups("2"))), ["UpdateNodegroupVersion own"]);
    let own = cloud.get("nodegroup own");
    assert_eq!(json!([own["amiType"], own["launchTemplate"]]), json!([null, {"id": "lt-1", "version": "2"}]));
    let refusal = cloud.fleet.apply_object("mcl/one", managed(json!({"nodeGroups": [node_group("arm", json!({}))]})));
    assert_mentions(&refusal.text(), &["capacityType", "another name"]);
}

#[test]
fn a_group_goes_only_when_its_successor_has_as_many_nodes_ready() {
    let cloud @ Cloud { fleet, account } = &Cloud::new();
    let (new, group) = (&fleet.namespace, |name| json!({"nodeGroups": [node_group(name, json!({"maxSize": 9}))]}));
    cloud.converge(group("old"));
    account.set(&cloud.thing("nodegroup old"), "scalingConfig", json!({"minSize": 1, "maxSize": 9, "desiredSize": 3}));
    let join = |index: u8, is_ready| {
        let metadata = json!({"name": format!("{new}-{index}"), "labels": {"eks.amazonaws.com/nodegroup": new}});
        AWS.plane
            .api()
            .post(
                "/api/v1/nodes",
                &json!({"metadata": metadata, "status": {"conditions": [{"type": "Ready", "status": is_ready}]}}),
            )
            .ok();
    };
    [(0, "True"), (1, "True"), (2, "False")].into_iter().for_each(|(index, is_ready)| join(index, is_ready));
    cloud.manage(group(new));
    fleet.await_status("mcl/one", "the wait", |status| {
        status.to_string().contains("once 3 of its nodes are Ready, and 2 are").then_some(())
    });
    assert_eq!(
        json!([
            cloud.get(&format!("nodegroup {new}"))["scalingConfig"]["desiredSize"],
            cloud.get("nodegroup old")["status"]
        ]),
        json!([3, "ACTIVE"])
    );
    join(3, "True");
    fleet.await_reason("mcl/one", "Connected");
    assert!(cloud.get("nodegroup old").is_null());
}

#[test]
fn an_add_ons_role_needs_an_oidc_provider_or_a_pod_identity_and_karpenters_nodes_get_their_entry() {
    let cloud @ Cloud { fleet, .. } = &Cloud::new();
    let entries = json!([{"principalARN": ROLE, "type": "EC2Linux"}]);
    let identity = |role: &str| json!({"accessEntries": entries, "podIdentities": [{"namespace": "a", "serviceAccount": "b", "roleARN": role}]});
    let expect = |settings, changes: &[&str], reason| {
        assert_eq!(cloud.changes_by(|| cloud.converge(settings)), changes);
        fleet.reconcile_now("cad/a");
        fleet.await_reason("cad/a", reason);
    };
    cloud.converge(json!({"accessEntries": entries}));
    assert_eq!(cloud.get(&format!("entry {ROLE}"))["type"], "EC2_LINUX");
    fleet.addon("a", json!([eks_addon("csi", json!({"serviceAccountRoleARN": ROLE}))]));
    assert_mentions(&fleet.await_reason("cad/a", "NoOIDCProvider"), &["createOIDCProvider"]);

    expect(identity(ROLE), &["CreatePodIdentityAssociation"], "Converged");
    expect(identity(&format!("{ROLE}2")), &["UpdatePodIdentityAssociation"], "NoOIDCProvider");
    let by_oidc = json!({"accessEntries": entries, "createOIDCProvider": true});
    expect(by_oidc, &["CreateOpenIDConnectProvider", "DeletePodIdentityAssociation"], "Converged");
}
