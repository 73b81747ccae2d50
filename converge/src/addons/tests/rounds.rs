//! What is installed and removed, and in which order.

use super::*;

#[test]
fn independent_components_go_side_by_side_and_leave_in_reverse() {
    let mut cluster = Cluster::default();
    cluster.set("x", 1, json!([{"name": "top", "dependsOn": ["a", "b"]}, {"name": "a"}, {"name": "b"}]));
    assert_eq!(cluster.settle(), ["+a +b", "+top"]);
    assert_eq!(cluster.set("x", 1, json!([])).settle(), ["-top", "-a -b"]);
    assert!(cluster.addons[0].status.inventory.is_empty() && cluster.phases().is_empty());
}

#[test]
fn install_false_removes_just_that_one() {
    let mut cluster = Cluster::default();
    let components = |install| json!([{"name": "a", "install": install}, {"name": "b", "dependsOn": ["a"]}]);
    cluster.set("x", 1, components(true)).settle();
    assert_eq!(cluster.set("x", 1, components(false)).settle(), ["-a"]);
    assert_eq!(cluster.phases(), [Phase::Absent, Phase::Ready]);
}

#[test]
fn what_is_unknown_or_unreachable_changes_nothing() {
    let mut cluster = Cluster::default();
    cluster.set("x", 1, release("a", "r")).settle();
    let before = cluster.addons.clone();
    cluster.reports.clear();
    assert!(cluster.round(&Connectivity::Probing).is_empty() && cluster.addons == before);

    assert!(cluster.set("x", 1, release("a", "?")).settle().is_empty());
    assert!(cluster.set("x", 1, release("renamed", "?")).settle().is_empty());
    assert!(cluster.delete("x").round(&Connectivity::Down(Cause::default())).is_empty());
    assert_eq!(cluster.addons[0].status.inventory, before[0].status.inventory);
    assert_eq!(cluster.settle(), ["-r"]);
}

#[test]
fn a_release_passes_along_a_chain_of_holders_even_if_none_gets_to_run() {
    let (mut cluster, down) = (Cluster::default(), Connectivity::Down(Cause::default()));
    assert_eq!(cluster.set("x", 1, release("a", "r")).settle(), ["+r"]);
    for (next, last) in [("y", "x"), ("z", "y")] {
        cluster.set(next, 1, release("b", "r")).delete(last);
        (0..3).for_each(|_| drop(cluster.round(&down)));
        assert_eq!(cluster.addons.len(), 1);
    }
    assert!(cluster.settle().is_empty());
    assert_eq!((cluster.releases["r"].as_str(), cluster.addons[0].status.inventory[0].inherited_marks.len()), ("z", 0));
    assert_eq!(cluster.delete("z").settle(), ["-r"]);
}

#[test]
fn a_superseded_component_satisfies_its_dependents() {
    let mut cluster = Cluster::default();
    cluster.set("high", 2, json!([{"name": "r"}])).set(
        "low",
        1,
        json!([{"name": "r"}, {"name": "app", "dependsOn": ["r"]}]),
    );
    assert_eq!(cluster.settle(), ["+r", "+app"]);
    assert_eq!(cluster.phases(), [Phase::Ready, Phase::Superseded, Phase::Ready]);
    assert_eq!(cluster.delete("high").delete("low").settle(), ["-app", "-r"]);
}

#[test]
fn a_cycle_across_addons_does_not_hang_their_deletion() {
    let mut cluster = Cluster::default();
    cluster.set("x", 1, json!([{"name": "a"}])).set("y", 1, json!([{"name": "b", "dependsOn": ["x/a"]}])).settle();
    cluster.set("x", 1, json!([{"name": "a", "dependsOn": ["y/b"]}])).settle();
    assert_eq!(cluster.delete("x").delete("y").settle(), ["-a -b"]);
}

#[test]
fn a_condition_that_has_held_at_one_step_is_asked_again_at_the_next() {
    let condition = json!({"objects": [], "expression": "true"});
    let stage = |name| json!({"component": name, "waitForPreCondition": condition, "waitForPostCondition": condition});
    let mut cluster = Cluster::default();
    cluster.set("x", 1, json!([{"name": "b"}, {"name": "a"}])).addons[0].spec.bundle.stages =
        from_value(json!({"AfterControlPlaneInitialized": [stage("a"), stage("b")]})).unwrap();
    let steps = ["a", "b"].map(|name| {
        [format!("WaitingForPreCondition({name})"), format!("+{name}"), format!("WaitingForPostCondition({name})")]
    });
    assert_eq!(cluster.settle(), steps.concat());
}

#[test]
fn peers_that_have_each_recorded_a_release_agree_on_its_holder() {
    let recorded = |name, is_ready| {
        let mut cluster = Cluster::default();
        cluster.set(name, 1, release("a", "r")).round(&up());
        cluster.addons[0].status.components[0].version = if is_ready { "1.0.0".into() } else { String::new() };
        cluster.addons.remove(0)
    };
    for (holder, other) in [(recorded("y", true), recorded("x", false)), (recorded("x", false), recorded("y", false))] {
        let loses = |own: &ClusterAddon, peer: &ClusterAddon| {
            let addons = [observe(own), Addon { intent: Intent::Peer, ..observe(peer) }];
            decide(&addons, &ClusterInfo::default(), &up(), &TaskStates::default())[0].tasks.is_empty()
        };
        assert_eq!([loses(&holder, &other), loses(&other, &holder)], [false, true]);
    }
}
