use serde_json::{Value, from_value, json};

use super::*;
use crate::revision::with_pins;

fn service(components: Value) -> ManagedService {
    let spec = json!({"clusterSelector": {}, "revisionHistoryLimit": 1, "components": components});
    from_value(json!({"metadata": {"name": "s", "uid": "u"}, "spec": spec})).unwrap()
}

fn chart(name: &str, version: &str) -> Value {
    json!({"name": name, "helm": {"chart": {"repository": "https://a", "name": name, "version": version}}})
}

fn content(components: Value) -> RevisionContent {
    with_pins(&Installation("i".into()), &service(components), Revision::default())
}

#[test]
fn a_change_is_told_by_its_components() {
    let old = content(json!([chart("a", "1.0.0"), chart("b", "1.0.0"), chart("c", "1.0.0")]));
    let mut edited = chart("b", "1.0.0");
    edited["wait"] = false.into();
    let new = content(json!([chart("a", "2.0.0"), edited, chart("d", "3.0.0")]));
    assert_eq!(changes::describe(None, &old), "a 1.0.0, b 1.0.0, c 1.0.0");
    assert_eq!(changes::describe(Some(&old), &new), "a 1.0.0 -> 2.0.0, b edited, d 3.0.0 added, c removed");
}

#[test]
fn only_what_no_cluster_pin_or_revert_needs_is_pruned() {
    let versions = Vec::from_iter((1..=7).map(|major| content(json!([chart("a", &format!("{major}.0.0"))]))));
    let mut service = service(json!([]));
    service.metadata.set_annotation(PIN_REVISION, "3");
    let clusters = [from_value(json!({"metadata": {"name": "c"}, "spec": {}})).unwrap()];
    let spec = json!({"clusterRef": {"name": "c"}, "revision": versions[1].revision});
    let children = [from_value(json!({"metadata": {"name": "s.c"}, "spec": spec})).unwrap()];
    let (fleet, mut history) = (Fleet::new(&service, &clusters, &children), History::new(&service, Vec::new()));
    for version in &versions {
        history.records.push(history.next(&Installation("i".into()), &fleet, version).unwrap());
        assert_eq!(history.next(&Installation("i".into()), &fleet, version), None);
    }
    history.records[4].status.outcome = Outcome::Complete;
    let rollout =
        json!({"revision": {"id": ""}, "phase": "Halted", "lastGood": history.reference(&versions[3].revision.id)});
    let surplus = history.surplus(&fleet, &from_value(json!({"rollout": rollout})).unwrap());
    assert_eq!(Vec::from_iter(surplus.iter().map(|record| &record.metadata.name)), ["s.0006", "s.0001"]);
}
