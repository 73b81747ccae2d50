//! What each released format stored. Every later version must open these files, so they are never changed.

use std::convert::identity;

use outfitter_lab::{Api, Command, ControlPlane, Etcd, Outfitter};
use serde_json::{Value, json};

use super::hub::*;
use crate::in_repository;

fn fixture(name: &str) -> std::path::PathBuf {
    in_repository("tests/fixtures/format-1").join(name)
}

fn by_uid(objects: impl Iterator<Item = Value>) -> Vec<Value> {
    let mut objects: Vec<_> =
        objects.map(|object| with(object, json!({"metadata": {"resourceVersion": ""}}))).collect();
    objects.sort_by_key(|object| object["metadata"]["uid"].to_string());
    objects
}

/// Without what a restore sets, to have the loop look before it acts.
fn without_holds(mut object: Value) -> Value {
    object["status"].as_object_mut().map(|status| status.remove("restored"));
    let revision = object.pointer_mut("/spec/revision").and_then(Value::as_object_mut);
    if revision.and_then(|revision| revision.remove("paused")).is_some() {
        object["metadata"]["generation"] = (object["metadata"]["generation"].as_i64().unwrap() - 1).into();
    }
    object
}

#[test]
fn the_data_directory_the_etcd_keys_and_the_backup_of_format_1_open_whole() {
    let lines = |name: &str| {
        std::fs::read_to_string(fixture(name))
            .unwrap()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect::<Vec<Value>>()
    };
    let expected = by_uid(lines("backup.jsonl").into_iter().filter(|line| line["kind"].is_string()));
    assert_eq!(expected.len(), 8);
    let plane = ControlPlane::hub();
    let check = |server: &Outfitter, as_stored: fn(Value) -> Value| {
        server.restart();
        let list = |path: &str| {
            items(&server.direct().with_token("admin").get(&format!("{ROOT}/{path}")).ok()["items"]).to_vec()
        };
        let kinds = ["clusteraddons", "clusterdiscoveries", "managedclusters", "managedservices", "servicetemplates"];
        assert_eq!(by_uid(kinds.into_iter().flat_map(list).map(as_stored)), expected);
        assert_eq!(
            list("clusteraddons?fieldSelector=spec.clusterRef.name=prod-1&labelSelector=outfitter.dev/service=edge")
                .len(),
            1
        );
        // The table reads each object as its type.
        contains(&plane.kubectl("get msvc -n fleet").ok(), "Converged");
        server.kill();
    };

    let server = Outfitter::install(&plane, crate::binary(), &["--api-only"]);
    Command::isolated("tar".as_ref(), server.data_dir().parent().unwrap()).arg("-xzf").arg(fixture("data.tar.gz")).ok();
    check(&server, identity);

    std::fs::remove_dir_all(server.data_dir()).unwrap();
    plane.run(crate::binary(), "restore -f").arg(fixture("backup.jsonl")).arg("--data-dir").arg(server.data_dir()).ok();
    check(&server, without_holds);

    let etcd = Etcd::start();
    lines("etcd.jsonl").iter().for_each(|pair| drop(Api::new(&etcd.url(), "").post("/v3/kv/put", pair).ok()));
    check(&Outfitter::install(&plane, crate::binary(), &["--api-only", "--etcd-servers", &etcd.url()]), identity);
}
