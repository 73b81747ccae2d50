//! Plain objects as kubectl takes them.

use super::*;

#[test]
fn objects_come_in_any_order_from_files_that_were_joined_or_exported() {
    let fleet = Fleet::new();
    let files = [
        "apiVersion: v1\nkind: Pod\nmetadata: {name: a, namespace: $}\nspec: {serviceAccountName: own, priorityClassName: $, containers: [{name: a, image: a}]}",
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  {name: exported, namespace: $, resourceVersion: '7', uid: 0a-1, \
         managedFields: [{manager: kubectl}], creationTimestamp: '2020-01-01T00:00:00Z'}\ndata: {a: first}",
        "apiVersion: scheduling.k8s.io/v1\nkind: PriorityClass\nmetadata: {name: $}\nvalue: 1",
        "apiVersion: v1\nkind: Namespace\nmetadata: {name: $}",
        "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: own, namespace: $}",
    ];
    let raw = files
        .map(|file| format!("\u{feff}{file}\n").replace('\n', "\r\n"))
        .join("---\r\n")
        .replace('$', &fleet.namespace);
    for says in ["first", "second"] {
        fleet.set(json!({"name": "raw", "wait": false, "manifests": {"raw": raw.replace("first", says)}}), "Installed");
        assert_eq!(fleet.live("cm/exported")["data"]["a"], says);
    }
    assert_eq!(fleet.on_cluster("pod/a")["spec"]["priority"], 1);
    let failures =
        fleet.hub.plane.kubectl(&format!("get events -n {} --field-selector type=Warning -o name", fleet.namespace));
    assert_eq!(failures.ok(), "");
}
