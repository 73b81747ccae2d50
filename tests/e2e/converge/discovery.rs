//! ManagedClusters from the inventories of EKS, AKS and Cluster API.

use outfitter_lab::eventually;
use serde_json::{Value, json};

use super::{
    eks::cluster_input,
    fleet::{AWS, Fleet, assert_mentions, until},
};

pub(super) fn await_clusters(fleet: &Fleet, expected: &[&str]) {
    eventually(&format!("{expected:?}"), || {
        Some(fleet.names("mcl")).filter(|names| names != expected).map_or(Ok(()), |names| Err(format!("{names:?}")))
    });
}

#[test]
fn eks_clusters_come_and_go_and_a_bad_region_prunes_nothing() {
    let (fleet, account) = (Fleet::in_cloud(), AWS.account());
    let (west, east) = ("eu-west-1", "us-east-1");
    let create = |region, name, tags: Value| {
        account.by_hand(region, "CreateCluster", cluster_input(name, json!({"tags": tags})))
    };
    let delete = |region, name| account.by_hand(region, "DeleteCluster", json!({"name": name}));
    for (region, name) in [(west, "known"), (west, "prod"), (west, "zebra"), (east, "prod")] {
        create(region, name, json!({"env": "prod", "cost center": "R&D"}));
    }
    create(west, "dev", json!({"env": "dev"}));
    fleet.secret("aws", account.credentials());
    fleet.apply("mcl/mine", json!({"eks": {"management": "Observe", "region": west, "name": "known", "credentialsSecretRef": {"name": "aws"}}}));
    fleet.apply("msvc/all", json!({"clusterSelector": {"matchLabels": {"cost-center": "R-D", "tier": "one"}}}));
    let inventory = json!({"regions": [west, east], "credentialsSecretRef": {"name": "aws"}});
    fleet.apply("cdisc/aws", json!({"eks": inventory, "interval": "1s", "labels": {"tier": "one"}, "selector": {"matchLabels": {"env": "prod"}}}));
    fleet.await_reason("cdisc/aws", "Listed");
    assert_eq!(fleet.names("mcl"), ["mine", "prod-eu-west-1", "prod-us-east-1", "zebra-eu-west-1"]);
    until("the service to select them", || fleet.names("cad").len() == 3);

    fleet.patch("mcl/prod-us-east-1", json!({"metadata": {"labels": {"ours": "yes"}}, "spec": {"vars": {"a": 1}}}));
    let arn = account.get("us-east-1 prod")["arn"].clone();
    account.by_hand(east, "UntagResource", json!({"resourceArn": arn, "tagKeys": ["cost center"]}));
    until("the label to go", || fleet.get("mcl/prod-us-east-1")["metadata"]["labels"]["cost-center"].is_null());
    let cluster = fleet.get("mcl/prod-us-east-1");
    assert_eq!(
        json!([cluster["metadata"]["labels"]["ours"], cluster["spec"]["vars"], cluster["spec"]["deletionPolicy"]]),
        json!(["yes", {"a": 1}, "Orphan"])
    );

    account.fault(west, Some("deny-later-pages"));
    assert_mentions(&fleet.await_reason("cdisc/aws", "CloudAccessDenied"), &[west, "ListClusters"]);
    delete(west, "prod");
    delete(east, "prod");
    await_clusters(&fleet, &["mine", "prod-eu-west-1", "zebra-eu-west-1"]);
    account.fault(west, None);
    await_clusters(&fleet, &["mine", "zebra-eu-west-1"]);
    assert_eq!(account.changes(), [""; 0]);
}

#[test]
fn the_keys_of_another_account_delete_no_cluster() {
    let (fleet, account) = (Fleet::in_cloud(), AWS.account());
    account.by_hand("eu-west-1", "CreateCluster", cluster_input("prod", json!({})));
    fleet.secret("aws", account.credentials());
    let inventory = json!({"regions": ["eu-west-1"], "credentialsSecretRef": {"name": "aws"}});
    fleet.apply("cdisc/aws", json!({"eks": inventory, "interval": "1s"}));
    fleet.await_reason("cdisc/aws", "Listed");
    let metadata =
        || ["uid", "deletionTimestamp"].map(|field| fleet.get("mcl/prod-eu-west-1")["metadata"][field].take());
    let before = metadata();

    fleet.secret("aws", AWS.account().credentials());
    assert_mentions(&fleet.await_reason("cdisc/aws", "AccountChanged"), &["put the right ones back"]);
    fleet.secret("aws", account.credentials());
    fleet.await_reason("cdisc/aws", "Listed");
    assert_eq!(metadata(), before);
}

#[test]
fn clusters_of_cluster_api_are_found_as_they_appear() {
    let fleet = Fleet::in_cloud();
    fleet
        .apply("cdisc/capi", json!({"clusterAPI": {}, "interval": "1h", "selector": {"matchLabels": {"env": "prod"}}}));
    fleet.await_reason("cdisc/capi", "ClusterAPINotInstalled");
    fleet.hub.plane.install_crd("cluster-api", "cluster.x-k8s.io/v1beta2", "Cluster", "clusters");
    fleet.await_reason("cdisc/capi", "Listed");
    fleet.apply("mcl/mine", json!({"clusterAPI": {"name": "known"}}));
    for (name, env) in [("dev", "dev"), ("known", "prod"), ("prod", "prod")] {
        fleet
            .apply_object(
                &format!("cluster/{name}"),
                json!({"metadata": {"labels": {"env": env}}, "spec": {"paused": false}}),
            )
            .ok();
    }
    await_clusters(&fleet, &["mine", "prod"]);
    until("its labels", || fleet.get("mcl/prod")["metadata"]["labels"]["env"] == "prod");
    fleet.delete("cluster/prod");
    await_clusters(&fleet, &["mine"]);
}
