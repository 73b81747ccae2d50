//! Releases that outlive what they were installed with.

use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};

use super::*;
use crate::converge::{charts::crd, health::HOOK};

fn edit_manifest(fleet: &Fleet, revision: u32, edit: impl FnOnce(&str) -> String) {
    let (secret, mut record) = (format!("secret/sh.helm.release.v1.web.v{revision}"), String::new());
    let packed =
        BASE64_STANDARD.decode(BASE64_STANDARD.decode(text(&fleet.live(&secret)["data"]["release"])).unwrap()).unwrap();
    GzDecoder::new(&packed[..]).read_to_string(&mut record).unwrap();
    let (mut record, mut packer) =
        (serde_json::from_str::<Value>(&record).unwrap(), GzEncoder::new(Vec::new(), Compression::fast()));
    record["manifest"] = edit(text(&record["manifest"])).into();
    packer.write_all(record.to_string().as_bytes()).unwrap();
    fleet.patch_live(&secret, json!({"stringData": {"release": BASE64_STANDARD.encode(packer.finish().unwrap())}}));
}

/// The lab has one version of Kubernetes, so the record is made to look as an older one would have left it.
#[test]
fn a_release_with_removed_apis_and_an_odd_object_stays_ready_and_is_upgraded_and_removed() {
    let fleet = Fleet::alone(&["--resync-interval", "1s"]);
    let budget = |name: &str| {
        format!(
            "---\napiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {{name: {name}}}\nspec: {{minAvailable: 1}}\n"
        )
    };
    let age = |revision| {
        let gone = "apiVersion: policy/v1beta1\nkind: PodSecurityPolicy\nmetadata: {name: old}";
        edit_manifest(&fleet, revision, |now| {
            format!("{}\n---\n{gone}\n---\n[odd", now.replace("policy/v1", "policy/v1beta1"))
        });
    };
    fleet.set(fleet.web_with("1.0.0", &(budget("kept") + &budget("dropped")), json!({})), "Installed");
    let uid = fleet.on_cluster("pdb/kept")["metadata"]["uid"].take();
    age(1);
    fleet.await_resyncs(2);
    fleet.await_component("cad/a", "web", "Installed");

    fleet.set(fleet.web_with("2.0.0", &budget("kept"), json!({})), "Installed");
    assert_eq!(fleet.history("web"), ["superseded", "deployed"]);
    assert_eq!(
        (&fleet.on_cluster("pdb/kept")["metadata"]["uid"], fleet.on_cluster("pdb/dropped")),
        (&uid, Value::Null)
    );
    age(2);
    fleet.delete("cad/a");
    fleet.await_gone("cad/a");
    assert_eq!(fleet.on_cluster("pdb/kept"), Value::Null);
}

#[test]
fn a_crd_that_two_charts_ship_is_never_downgraded() {
    let fleet = Fleet::new();
    let shipping = |name: &str, version: &str, fields: &[&str]| {
        let properties: Value = fields.iter().map(|field| (*field, json!({"type": "string"}))).collect();
        let things = crd(&format!("{}.example.com", fleet.namespace), "things", "a")
            .replace(r#"{"a":{"type":"string"}}"#, &properties.to_string());
        fleet.addon(name, json!([fleet.helm(name, fleet.chart(version, &[("crds/things.yaml", &things)]))]));
        fleet.await_ready(&format!("cad/{name}"));
        let schema = fleet.on_cluster("crd/things.$.example.com")["spec"]["versions"][0]["schema"].take();
        schema["openAPIV3Schema"]["properties"].as_object().unwrap().keys().cloned().collect::<String>()
    };
    assert_eq!(shipping("first", "1.0.0", &["a", "b", "x"]), "abx");
    assert_eq!(shipping("first", "2.0.0", &["a", "b"]), "ab");
    assert_eq!(shipping("second", "3.0.0", &["a"]), "ab");
    assert_eq!(shipping("second", "4.0.0", &["a", "b", "c"]), "abc");
    assert_eq!(shipping("first", "5.0.0", &["a", "b"]), "abc");
}

#[test]
fn retries_push_no_good_revision_out_of_the_history() {
    let fleet = Fleet::new();
    let web = |values: Value| fleet.helm("web", json!({"maxHistory": 3, "values": values}));
    for replicas in 1..=4 {
        fleet.set(web(json!({"replicas": replicas})), "Installed");
    }
    assert_eq!(fleet.history("web"), ["superseded", "superseded", "deployed"]);
    fleet.set(web(json!({"replicas": "many"})), "UpgradeFailed");
    until("four retries", || fleet.helm_runs().len() >= 9);
    let history = fleet.history("web");
    assert!(history[..3] == ["superseded", "superseded", "deployed"] && history.len() <= 5, "{history:?}");
    fleet.set(web(json!({"replicas": 5})), "Installed");
    assert_eq!(fleet.history("web"), ["superseded", "superseded", "deployed"]);
}

#[test]
fn pods_may_need_the_hook_that_runs_after_them() {
    let fleet = Fleet::new();
    WORKLOAD.kubelet().hold_unhealthy(&fleet.namespace, "web");
    fleet.set(fleet.helm("web", fleet.chart("1.0.0", &[HOOK])), "AwaitingHealth");
    assert_eq!(fleet.history("web"), ["deployed"]);
    WORKLOAD.kubelet().release(&fleet.namespace, "web");
    fleet.await_ready("cad/a");
}

#[test]
fn a_workload_can_leave_the_default_strategy_in_place() {
    for is_chart in [true, false] {
        let fleet = Fleet::new();
        WORKLOAD.create_namespace(&fleet.namespace);
        let service = |version, strategy: &str| {
            let worker = format!("{}  strategy: {strategy}", switches::WORKER.replace("APP", "a"));
            let raw = json!({"name": "raw", "manifests": {"raw": worker.replace('$', &fleet.namespace)}});
            json!({"clusterSelector": {}, "components": [if is_chart { fleet.web_with(version, &worker, json!({})) } else { raw }]})
        };
        fleet.apply("msvc/edge", service("1.0.0", "{}"));
        fleet.await_ready("msvc/edge");
        let (uid, edit) = (fleet.live("deploy/worker")["metadata"]["uid"].take(), service("2.0.0", "{type: Recreate}"));
        let plan = fleet.plan(edit.clone(), "");
        assert_eq!(plan.code, Some(1), "{plan:?}");
        fleet.apply("msvc/edge", edit);
        fleet.await_ready("msvc/edge");
        let worker = fleet.live("deploy/worker");
        assert_eq!([&worker["spec"]["strategy"], &worker["metadata"]["uid"]], [&json!({"type": "Recreate"}), &uid]);
    }
}
