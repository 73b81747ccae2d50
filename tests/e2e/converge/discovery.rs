//! ManagedClusters from the inventories of EKS, AKS and Cluster API.

use outfitter_lab::{Aks, eventually};
use serde_json::{Value, json};

use super::{
    eks::cluster_input,
    fleet::{AKS, AWS, Fleet, WORKLOAD, assert_mentions, until},
};

fn await_clusters(fleet: &Fleet, expected: &[&str]) {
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
fn an_aks_cluster_and_its_secret_come_back_at_once_and_go_with_their_discovery() {
    const SUBSCRIPTION: &str = "00000000-0000-0000-0000-000000000001";
    let fleet = Fleet::in_cloud();
    for (group, kubeconfig) in
        [("North", Some(WORKLOAD.kubeconfig_text())), ("south", Some(WORKLOAD.kubeconfig_text())), ("locked", None)]
    {
        AKS.put(SUBSCRIPTION, group, "web", json!({"group": group}), kubeconfig);
    }
    fleet.secret("azure", Aks::credentials());
    fleet.service("base", json!([fleet.helm("web", json!({}))]));
    fleet.patch("msvc/base", json!({"spec": {"clusterSelector": {"matchLabels": {"name": null, "group": "North"}}}}));
    fleet.apply(
        "cdisc/azure",
        json!({"aks": {"subscriptionID": SUBSCRIPTION, "credentialsSecretRef": {"name": "azure"}}, "interval": "1h"}),
    );
    assert_mentions(&fleet.await_reason("cdisc/azure", "CloudRefused"), &["locked/web"]);
    assert_eq!(fleet.names("mcl"), ["web-north", "web-south"]);
    fleet.await_ready("cad/base.web-north");

    let path = fleet.path("mcl/").trim_end_matches('/').to_owned();
    let watch = fleet.hub.plane.api().request("GET", &format!("{path}?watch=true")).watch();
    for object in ["secret/web-south-kubeconfig", "mcl/web-south"].repeat(5) {
        let uid = fleet.get(object)["metadata"]["uid"].clone();
        fleet.delete(object);
        fleet.await_replaced(object, &uid);
        fleet.await_reason("mcl/web-south", "Connected");
        let owner = || {
            fleet.hub.plane.api().get(&fleet.path("secret/web-south-kubeconfig")).json()["metadata"]["ownerReferences"]
                [0]["uid"]
                .take()
        };
        until("the Secret to have its owner", || owner() == fleet.get("mcl/web-south")["metadata"]["uid"]);
    }
    fleet.patch("cdisc/azure", json!({"spec": {"suspend": true}}));
    let history: String =
        watch.map(|event| event.to_string()).take_while(|event| !event.contains("Suspended")).collect();
    assert!(!history.contains("NotFound"), "{history}");

    fleet.delete("cdisc/azure");
    await_clusters(&fleet, &[]);
    until("the Secrets to go", || fleet.names("secret") == ["azure"]);
    assert_eq!(fleet.history("web"), ["deployed"]);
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
