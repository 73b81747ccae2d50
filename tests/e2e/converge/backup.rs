use outfitter_lab::{Etcd, Outfitter, Scratch};
use serde_json::{Value, json};

use super::fleet::{Fleet, assert_mentions, until};

/// Every object's UID, spec and inventory.
fn everything(fleet: &Fleet) -> Vec<Value> {
    let lists = ["cad/", "mcl/", "msvc/"].map(|kind| fleet.get(kind)["items"].as_array().unwrap().clone());
    let essence = |object: Value| json!([object["metadata"]["uid"], object["spec"], object["status"]["inventory"]]);
    lists.into_iter().flatten().map(essence).collect()
}

impl Fleet {
    /// As the manual says to.
    pub(super) fn resume_after_restore(&self) {
        let plane = &self.hub.plane;
        let suspended = plane
            .kubectl(&format!("get outfitter -n {} -l outfitter.dev/suspended-by-restore -o name", self.namespace))
            .ok();
        plane
            .kubectl(&format!("patch -n {} {suspended} --type merge -p", self.namespace))
            .arg(r#"{"metadata": {"labels": {"outfitter.dev/suspended-by-restore": null}}, "spec": {"suspend": null}}"#)
            .ok();
    }
}

/// Returns once the loop has been over the cluster.
fn pass_over(fleet: &Fleet) {
    fleet.addon("probe", json!([{"name": "probe", "dependsOn": ["edge/web"], "manifests": {"raw": ""}}]));
    fleet.await_ready("cad/probe");
    fleet.delete("cad/probe");
    fleet.await_gone("cad/probe");
}

#[test]
fn a_backup_brings_a_lost_store_back_on_sled_or_etcd_and_no_release_gets_a_new_revision() {
    let (fleet, files) = (Fleet::alone(&[]), Scratch::new("backup"));
    let (plane, server, file) = (&fleet.hub.plane, &fleet.hub.server, files.path().join("backup"));
    fleet.service("edge", json!([fleet.helm("web", json!({}))]));
    fleet.await_ready("msvc/edge");
    let (before, revision) = (everything(&fleet), fleet.get("cad/")["metadata"]["resourceVersion"].take());

    let back_up = || {
        plane
            .run(crate::binary(), "backup -o")
            .arg(&file)
            .env("KUBECONFIG", files.write("alice", plane.kubeconfig_with_token("alice")))
    };
    assert_mentions(&back_up().fails(), &["cannot list"]);
    plane.kubectl("create clusterrolebinding backup --clusterrole outfitter:backup --user alice").ok();
    until("the role to count", || back_up().run().stderr == "saved 4 objects\n");
    let whole = std::fs::read_to_string(&file).unwrap();
    let restore = |text: &str| plane.run(crate::binary(), "restore -f -").stdin(text);
    let into_sled = |text: &str| restore(text).arg("--data-dir").arg(server.data_dir());
    assert_mentions(&into_sled(&whole).fails(), &["in use by another process"]);
    server.kill();
    assert_mentions(&into_sled(&whole).fails(), &["the store has 4 objects"]);

    std::fs::remove_dir_all(server.data_dir()).unwrap();
    assert_mentions(&into_sled(&whole.replacen("edge", "egde", 1)).fails(), &["checksum does not match"]);
    assert!(!server.data_dir().exists());
    into_sled(&whole).ok();
    server.restart();
    pass_over(&fleet);
    until("the restore to be over", || fleet.get("msvc/edge")["status"]["restored"].is_null());
    fleet.await_ready("msvc/edge");
    assert_eq!(everything(&fleet), before);
    let stale = format!("{}?watch=1&resourceVersion={}", fleet.path("cad/"), crate::text(&revision));
    assert_eq!(plane.api().request("GET", &stale).watch().next().unwrap()["object"]["code"], 410);
    server.kill();

    let etcd = Etcd::start();
    restore(&whole).args(&format!("--suspend --etcd-servers {}", etcd.url())).ok();
    let moved = Outfitter::start(plane, crate::binary(), &["--etcd-servers", &etcd.url()]);
    ["msvc/edge", "mcl/one", "cad/edge.one"].iter().for_each(|object| drop(fleet.await_reason(object, "Suspended")));
    fleet.resume_after_restore();
    pass_over(&fleet);
    fleet.await_ready("msvc/edge");
    assert!(everything(&fleet).iter().zip(&before).all(|(now, then)| now[0] == then[0]));
    assert_eq!(
        (fleet.history("web"), fleet.helm_runs(), moved.helm_runs()),
        (vec!["deployed".into()], vec!["install web".into()], vec![])
    );
}
