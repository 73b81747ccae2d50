//! EKS add-ons as components.

use super::*;

fn equipped(component: Value) -> Cloud {
    let cloud = Cloud::new();
    cloud.converge(json!({}));
    cloud.fleet.addon("a", json!([component]));
    cloud
}

#[test]
fn a_change_of_configuration_alone_is_sent_and_an_equal_one_is_not() {
    let dns = |configuration: Value| {
        eks_addon("coredns", with(json!({"version": "latest", "onConflict": "Preserve"}), configuration))
    };
    let cloud = equipped(dns(json!({"configuration": {"replicas": 2}})));
    let fleet = &cloud.fleet;
    let updates = |component: Value| {
        let changes = cloud.changes_by(|| {
            fleet.addon("a", json!([component]));
            fleet.await_ready("cad/a");
        });
        changes.iter().filter(|change| change.starts_with("UpdateAddon")).count()
    };
    assert_eq!(fleet.await_component("cad/a", "coredns", "Installed")["version"], "v1.34.0-eksbuild.10");
    assert_eq!(cloud.get("addon coredns")["owner"], "OVERWRITE");
    assert_eq!(updates(dns(json!({"configuration": {"replicas": 3}}))), 1);
    assert_eq!(cloud.get("addon coredns")["owner"], "PRESERVE");
    assert_eq!(
        updates(dns(
            json!({"configurationTemplate": "replicas: {{ len .Cluster.metadata.name }}", "version": "1.34.0-eksbuild.10"})
        )),
        0
    );

    cloud.by_hand("UpdateAddon", json!({"addonName": "coredns", "configurationValues": "{\"replicas\": 9}"}));
    fleet.reconcile_now("cad/a");
    fleet.await_component("cad/a", "coredns", "DriftCorrected");
    assert_mentions(text(&cloud.get("addon coredns")["configurationValues"]), &["3"]);
    assert_eq!(updates(dns(json!({}))), 1);
    assert_eq!(cloud.get("addon coredns")["configurationValues"], "{}");

    // A configuration that the spec does not give outlasts an upgrade.
    cloud.by_hand("UpdateAddon", json!({"addonName": "coredns", "configurationValues": "{\"replicas\": 9}"}));
    assert_eq!(updates(dns(json!({"version": "default"}))), 1);
    assert_mentions(text(&cloud.get("addon coredns")["configurationValues"]), &["9"]);
}

#[test]
fn a_failed_or_degraded_add_on_shows_its_issues_and_stays_updatable() {
    let cloud = Cloud::new();
    let (fleet, account) = (&cloud.fleet, &cloud.account);
    ["CreateAddon", "UpdateAddon"].iter().for_each(|operation| account.fault(operation, Some("fail")));
    cloud.converge(json!({}));
    fleet.addon("a", json!([eks_addon("csi", json!({"onConflict": "Fail"}))]));
    assert_mentions(text(&fleet.await_event("AddonFailed")["message"]), &["ConfigurationConflict", ".spec.replicas"]);
    account.fault("UpdateAddon", None);
    fleet.await_ready("cad/a");

    let issue = json!({"code": "InsufficientNumberOfReplicas", "message": "no nodes"});
    account.set(&cloud.thing("addon csi"), "health", json!({"issues": [issue]}));
    account.set(&cloud.thing("addon csi"), "status", "DEGRADED".into());
    fleet.reconcile_now("cad/a");
    assert_mentions(text(&fleet.await_component("cad/a", "csi", "Degraded")["message"]), &["no nodes"]);
    fleet.addon("a", json!([eks_addon("csi", json!({"version": "v2.0.0"}))]));
    assert_eq!(fleet.await_component("cad/a", "csi", "Installed")["version"], "v2.0.0");
}

#[test]
fn an_add_on_that_we_did_not_create_is_left_alone_and_ours_is_handed_over() {
    let cloud = equipped(eks_addon("csi", json!({})));
    let fleet = &cloud.fleet;
    cloud.by_hand("CreateAddon", json!({"addonName": "cni", "addonVersion": "v0.1.0"}));
    fleet.await_ready("cad/a");
    let changes = cloud.changes_by(|| {
        fleet.addon("b", json!([eks_addon("cni", json!({})), eks_addon("csi", json!({}))]));
        fleet.await_component("cad/b", "cni", "NotOwned");
        fleet.await_component("cad/b", "csi", "WantedTwice");
        fleet.delete("cad/a");
        fleet.await_component("cad/b", "csi", "Installed");
        fleet.delete("cad/b");
        fleet.await_gone("cad/b");
    });
    assert_eq!(changes, ["TagResource", "DeleteAddon csi"]);
}

#[test]
fn it_needs_a_cluster_of_eks() {
    let fleet = Fleet::new();
    fleet.addon("a", json!([eks_addon("csi", json!({}))]));
    fleet.await_component("cad/a", "csi", "NotEKS");
}
