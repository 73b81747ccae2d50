//! A cluster's settings, ownership and failures.

use super::*;

#[test]
fn settings_converge_one_update_at_a_time_and_then_rest() {
    let cloud = Cloud::new();
    cloud.converge(json!({"tags": {"team": "a", "old": "x"}}));
    cloud.by_hand("TagResource", json!({"resourceArn": cloud.get("")["arn"], "tags": {"theirs": "1"}}));
    let wanted = json!({
        "tags": {"team": "b"}, "logging": ["audit", "api"], "encryptionKeyARN": "arn:aws:kms:eu-west-1:111122223333:key/1",
        "endpointAccess": {"private": true, "publicCIDRs": ["192.0.2.77/24"]},
    });
    let changes = cloud.changes_by(|| cloud.converge(wanted.clone()));
    assert_eq!(
        changes,
        [
            "UntagResource",
            "TagResource",
            "UpdateClusterConfig resourcesVpcConfig",
            "UpdateClusterConfig logging",
            "AssociateEncryptionConfig"
        ]
    );
    let live = cloud.get("");
    assert_eq!(
        [&live["tags"]["team"], &live["tags"]["old"], &live["tags"]["theirs"]],
        [&json!("b"), &Value::Null, &json!("1")]
    );
    assert_eq!(live["resourcesVpcConfig"]["publicAccessCidrs"], json!(["192.0.2.0/24"]));

    let respelled =
        with(wanted, json!({"logging": ["api", "audit"], "version": "v1.34.9", "tokenMethod": "IAMAuthenticator"}));
    assert_eq!(cloud.changes_by(|| cloud.converge(respelled)), [""; 0]);
    assert_eq!(cloud.account.refusals(), ["DescribeCluster ResourceNotFoundException"]);
    until("the other token method", || {
        cloud.fleet.secret_value("one-user-kubeconfig").contains("aws-iam-authenticator")
    });
    assert_mentions(
        &cloud.fleet.apply_object("mcl/one", managed(json!({}))).text(),
        &["spec.eks.encryptionKeyARN", "immutable"],
    );
}

#[test]
fn node_groups_and_access_entries_follow_the_spec_and_leave_those_of_others() {
    let cloud = Cloud::new();
    let (role, policy) = (
        |name: &str| format!("arn:aws:iam::111122223333:role/{name}"),
        |name: &str| format!("arn:aws:eks::aws:cluster-access-policy/{name}"),
    );
    let group = node_group("x", json!({"labels": {"a": "1"}, "taints": [{"key": "t", "effect": "NoSchedule"}]}));
    let entries = json!([{"principalARN": role("x"), "policyARNs": [policy("View")]}, {"principalARN": role("y")}]);
    cloud.converge(json!({"nodeGroups": [group, node_group("y", json!({})), node_group("z", json!({}))], "accessEntries": entries}));
    cloud.by_hand("CreateNodegroup", json!({"nodegroupName": "theirs"}));
    cloud.by_hand("CreateAccessEntry", json!({"principalArn": role("theirs")}));

    let entries = json!([{"principalARN": role("x"), "groups": ["ops"], "policyARNs": [policy("Edit")]}]);
    let groups = json!([node_group("x", json!({"minSize": 2, "labels": {"b": "2"}}))]);
    assert_eq!(
        cloud.changes_by(|| cloud.converge(json!({"nodeGroups": groups, "accessEntries": entries}))),
        [
            "UpdateAccessEntry x",
            "AssociateAccessPolicy x Edit",
            "DisassociateAccessPolicy x View",
            "DeleteAccessEntry y",
            "UpdateNodegroupConfig x",
            "DeleteNodegroup y",
            "DeleteNodegroup z",
        ]
    );
    let live = cloud.get("nodegroup x");
    assert_eq!(
        json!([live["labels"], live["taints"], live["scalingConfig"]["desiredSize"]]),
        json!([{"b": "2"}, [], 2])
    );

    cloud.fleet.delete("mcl/one");
    assert_mentions(&cloud.fleet.await_reason("mcl/one", "NotOwned"), &["theirs", "Orphan"]);
    cloud.fleet.patch("mcl/one", json!({"spec": {"eks": {"deletionPolicy": "Orphan"}}}));
    cloud.fleet.await_gone("mcl/one");
    assert_eq!(cloud.get("nodegroup theirs")["status"], "ACTIVE");
}

#[test]
fn a_cluster_of_someone_else_is_left_alone_until_it_is_adopted_and_then_outlives_its_object() {
    let cloud = Cloud::new();
    let logging = json!({"clusterLogging": [{"enabled": true, "types": ["api"]}]});
    cloud.account.by_hand(REGION, "CreateCluster", cluster_input(&cloud.name(), json!({"logging": logging})));
    for (object, advice) in
        [(managed(json!({"logging": []})), "set adopt"), (from_nothing(json!({"adopt": "Always"})), "without network")]
    {
        cloud.fleet.apply_object("mcl/one", object).ok();
        assert_mentions(&cloud.fleet.await_reason("mcl/one", "NotOwned"), &[advice]);
        cloud.fleet.delete("mcl/one");
        cloud.fleet.await_gone("mcl/one");
    }
    assert_eq!(cloud.account.changes(), [""; 0]);

    cloud.converge(
        json!({"adopt": "Always", "assumeRoleARN": format!("arn:aws:iam::{}:role/ops/hub", cloud.account.id)}),
    );
    assert!(accepts(&cloud.token()));
    cloud.fleet.delete("mcl/one");
    cloud.fleet.await_gone("mcl/one");
    let adoption = [
        "TagResource",
        "UpdateClusterConfig accessConfig",
        "CreateAccessEntry hub",
        "AssociateAccessPolicy hub AmazonEKSClusterAdminPolicy",
    ];
    assert_eq!(cloud.account.changes(), adoption);
    assert_eq!(cloud.get("")["logging"], logging);
}

#[test]
fn failures_are_told_and_outlasted() {
    let cloud = Cloud::new();
    let (fleet, account) = (&cloud.fleet, &cloud.account);
    account.fault("CreateCluster", Some("throttle"));
    cloud.manage(json!({}));
    fleet.await_reason("mcl/one", "CloudThrottled");
    account.fault("CreateCluster", None);
    fleet.await_reason("mcl/one", "Connected");

    account.fault("UpdateClusterConfig", Some("hold"));
    cloud.by_hand("UpdateClusterConfig", json!({"accessConfig": {"authenticationMode": "API_AND_CONFIG_MAP"}}));
    cloud.manage(json!({"logging": ["api"]}));
    fleet.await_reason("mcl/one", "CloudBusy");
    account.fault("UpdateClusterConfig", Some("fail"));
    assert_mentions(&fleet.await_reason("mcl/one", "UpdateFailed"), &["updating logging", "the lab made it fail"]);
    account.fault("UpdateClusterConfig", None);
    fleet.await_reason("mcl/one", "Connected");

    let other = AWS.account();
    fleet.secret("aws", other.credentials());
    fleet.await_reason("mcl/one", "AccountChanged");
    assert_eq!(other.changes(), [""; 0]);
    fleet.secret("aws", account.credentials());
    fleet.await_reason("mcl/one", "Connected");
}

#[test]
fn a_cluster_deleted_behind_our_back_lets_go_of_its_add_ons_and_is_made_again() {
    let cloud = Cloud::new();
    cloud.converge(json!({}));
    cloud.fleet.service("base", json!([eks_addon("csi", json!({}))]));
    cloud.fleet.await_ready("msvc/base");
    let changes = cloud.changes_by(|| {
        cloud.by_hand("DeleteCluster", json!({}));
        cloud.fleet.reconcile_now("mcl/one");
        until("the add-on to be back", || cloud.get("addon csi")["status"] == "ACTIVE");
    });
    assert_eq!(changes, ["CreateCluster", "CreateAddon csi v1.34.0-eksbuild.2"]);
}

#[test]
fn deleting_the_namespace_deletes_no_cluster() {
    let cloud = Cloud::new();
    cloud.converge(json!({}));
    cloud.fleet.service("base", json!([eks_addon("csi", json!({}))]));
    cloud.fleet.await_ready("msvc/base");
    let (hub, path) = (cloud.fleet.hub.plane.api(), format!("/api/v1/namespaces/{}", cloud.fleet.namespace));
    let changes = cloud.changes_by(|| {
        hub.delete(&path).ok();
        until("the namespace to go", || hub.get(&path).code == 404);
    });
    assert_eq!(changes, [""; 0]);
}

#[test]
fn the_servers_own_identity_serves_only_the_listed_namespaces() {
    let account = AWS.account();
    let keys: Vec<_> = account
        .credentials()
        .as_object()
        .unwrap()
        .iter()
        .map(|(key, value)| format!("{key}={}", text(value)))
        .collect();
    let hub = Hub::start(&[
        "--aws-endpoint-url",
        &AWS.url(),
        "--ambient-credentials-namespaces",
        "a,default",
        &keys[0],
        &keys[1],
    ]);
    let other = Fleet::empty(hub);
    let listed = other.in_default();
    let mut cluster = managed(json!({}));
    cluster["spec"]["eks"].as_object_mut().unwrap().remove("credentialsSecretRef");
    for (fleet, reason) in [(other, "NoCredentials"), (listed, "Connected")] {
        fleet.apply_object("mcl/one", cluster.clone()).ok();
        fleet.await_reason("mcl/one", reason);
    }
    assert_eq!(account.changes(), ["CreateCluster"]);
}

#[test]
fn what_eks_would_refuse_is_refused() {
    let fleet = Fleet::in_cloud();
    for (changes, field) in [
        (json!({"region": "evil.example.com/"}), "spec.eks.region"),
        (json!({"version": "latest"}), "spec.eks.version"),
        (json!({"subnetIDs": ["subnet-a"]}), "spec.eks.subnetIDs"),
        (json!({"management": "Observe"}), "needs management: Manage"),
        (json!({"tags": {"outfitter.dev/owner": "x"}}), "reserved"),
        (json!({"endpointAccess": {"public": false}}), "spec.eks.endpointAccess"),
        (json!({"nodeGroups": [node_group("a", json!({"minSize": 9}))]}), "nodeGroups[0].minSize"),
    ] {
        assert_mentions(&fleet.apply_object("mcl/one", managed(changes)).text(), &["\"code\":422", field]);
    }
}
