//! What keeps an EKS cluster when its ManagedCluster is deleted.

use super::*;

#[test]
fn orphan_keeps_the_eks_cluster_unless_its_own_policy_says_delete() {
    for (own, expected) in [(json!({}), &[][..]), (json!({"deletionPolicy": "Delete"}), &["DeleteCluster"])] {
        let cloud = Cloud::new();
        cloud.fleet.apply_object("mcl/one", with(managed(own), json!({"spec": {"deletionPolicy": "Orphan"}}))).ok();
        cloud.fleet.await_reason("mcl/one", "Connected");
        let changes = cloud.changes_by(|| {
            cloud.fleet.delete("mcl/one");
            cloud.fleet.await_gone("mcl/one");
        });
        assert_eq!(changes, expected);
    }
}

#[test]
fn destroying_a_second_cluster_is_held() {
    let Cloud { fleet, account } = &Cloud::new();
    for name in ["mcl/one", "mcl/two"] {
        fleet.apply_object(name, managed(json!({}))).ok();
        fleet.await_reason(name, "Connected");
    }
    let destroyed = || account.changes().iter().filter(|change| *change == "DeleteCluster").count();
    fleet.hub.plane.kubectl(&format!("delete managedclusters --all --wait=false -n {}", fleet.namespace)).ok();
    for name in ["mcl/one", "mcl/two"] {
        assert_mentions(&fleet.await_reason(name, "RemovalHeld"), &["the EKS cluster", "more than one cloud cluster"]);
    }
    assert_eq!(destroyed(), 0);
    fleet.outfitter("approve --yes").ok();
    until("both to go", || fleet.names("mcl").is_empty());
    assert_eq!(destroyed(), 2);
}

#[test]
fn deletion_protection_is_set_in_eks_too() {
    let cloud = Cloud::new();
    for is_protected in [true, false] {
        let spec = json!({"spec": {"deletionProtection": is_protected}});
        cloud.fleet.apply_object("mcl/one", with(managed(json!({})), spec)).ok();
        cloud.fleet.await_reason("mcl/one", "Connected");
        until("EKS to follow", || cloud.get("")["deletionProtection"] == is_protected);
    }
    cloud.fleet.delete("mcl/one");
    cloud.fleet.await_gone("mcl/one");
}

#[test]
fn protection_that_someone_else_has_set_is_found_before_anything_is_deleted() {
    let cloud @ Cloud { fleet, account } = &Cloud::new();
    cloud.converge(json!({"nodeGroups": [node_group("main", json!({}))]}));
    fleet.service("base", json!([eks_addon("csi", json!({})), fleet.helm("web", json!({}))]));
    fleet.await_ready("msvc/base");
    account.set(&cloud.thing(""), "deletionProtection", json!(true));
    let changes = cloud.changes_by(|| {
        fleet.delete("mcl/one");
        assert_mentions(&fleet.await_reason("mcl/one", "CloudRefused"), &["deletion protection"]);
    });
    assert!(changes.is_empty() && fleet.get("cad/base.one")["metadata"]["deletionTimestamp"].is_null());
    account.set(&cloud.thing(""), "deletionProtection", json!(false));
    fleet.await_gone("mcl/one");
    assert_eq!((account.resources().len(), cloud.live("cm/web").code), (0, 404));
}
