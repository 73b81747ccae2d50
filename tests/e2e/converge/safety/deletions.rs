//! Deleting ManagedClusters, and services.

use super::*;

fn await_held(fleet: &Fleet, count: usize) {
    for index in 0..count {
        let cluster = format!("mcl/c{index:02}");
        fleet.await_status(&cluster, "the hold", |status| (status["heldRemoval"]["count"] == count).then_some(()));
    }
}

#[test]
fn deleting_every_cluster_is_held_whole_with_one_token() {
    let fleet = with_notes(Fleet::empty(Hub::start(&[])), 7, json!({}));
    fleet.hub.plane.kubectl(&format!("delete managedclusters --all --wait=false -n {}", fleet.namespace)).ok();
    await_held(&fleet, 7);
    fleet.hub.server.restart();
    assert_mentions(
        &fleet.await_reason("mcl/c00", "RemovalHeld"),
        &["uninstalling note from 7 clusters", "--cluster-deletion-limit", "outfitter approve", "--keep"],
    );
    assert_mentions(&fleet.outfitter("status").ok(), &["RemovalHeld", "outfitter approve"]);
    assert_eq!(fleet.all_say("says"), ["1"; 7]);

    assert_eq!(fleet.outfitter("approve --yes").ok().matches("approved").count(), 1);
    until("the clusters to go", || fleet.names("mcl").is_empty());
    assert_eq!(fleet.all_say("says"), [""; 0]);
}

#[test]
fn deleting_a_file_of_six_clusters_and_their_service_is_held_as_its_dry_run_says() {
    let fleet = with_notes(Fleet::new(), 6, json!({}));
    let cluster = |index| json!({"apiVersion": "outfitter.dev/v1alpha1", "kind": "ManagedCluster", "metadata": {"name": format!("c{index:02}")}});
    let file: String = (0..6).map(|index| format!("{}\n", cluster(index))).chain([file_of(json!({}))]).collect();
    let delete = |flags: &str| {
        fleet.hub.plane.kubectl(&format!("delete -f - --wait=false -n {} {flags}", fleet.namespace)).stdin(&file).run()
    };
    assert_mentions(&delete("--dry-run=server").stderr, &["from 6 clusters waits for approval"]);
    assert_mentions(&delete("").stderr, &["approval"]);
    await_held(&fleet, 6);
    assert_eq!(fleet.all_say("says"), ["1"; 6]);

    eventually("all to go", || {
        fleet.outfitter("approve --keep --yes").ok();
        let left = [fleet.names("mcl"), fleet.names("msvc"), fleet.names("cad")].concat();
        if left == ["one"] { Ok(()) } else { Err(format!("{left:?}")) }
    });
    assert_eq!(fleet.all_say("says"), ["1"; 6]);
}

#[test]
fn a_held_deletion_of_a_service_names_the_command_that_keeps_everything() {
    let fleet = with_notes(Fleet::new(), 3, json!({"removalLimit": 2}));
    fleet.delete(SERVICE);
    fleet.await_hold(3);
    let keep = format!("outfitter approve -n {} edge --keep", fleet.namespace);
    for advice in [fleet.await_reason(SERVICE, "RemovalHeld"), fleet.outfitter("status").ok()] {
        assert!(advice.contains(&keep) && !advice.contains("undo"), "{advice}");
    }
    fleet.outfitter("approve edge --keep --yes").ok();
    fleet.await_gone(SERVICE);
    assert_eq!((fleet.all_say("says").len(), fleet.names("cad").len()), (3, 0));
}

#[test]
fn a_protected_cluster_goes_only_with_its_namespace() {
    let fleet = Fleet::new();
    fleet.patch("mcl/one", json!({"spec": {"deletionProtection": true}}));
    for deletion in ["mcl/one", "mcl --all", "mcl/one --dry-run=server"] {
        let refusal = fleet.hub.plane.kubectl(&format!("delete {deletion} -n {}", fleet.namespace)).fails();
        assert_mentions(&refusal, &["deletionProtection"]);
    }
    fleet.hub.plane.kubectl(&format!("delete namespace {} --wait=false", fleet.namespace)).ok();
    fleet.await_gone("mcl/one");
}
