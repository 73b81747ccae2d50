//! Brings a release to the middle of a rollout, stops it, and records what it leaves.

use std::path::Path;

use outfitter_lab::Command;
use serde_json::json;

use super::{
    addresses::{self, HOST},
    await_reason, await_status, eks, objects,
    world::World,
};
use crate::{
    released::{API, Entries, items, write},
    until,
};

const EKS_THINGS: [&str; 4] = [
    "eu-west-1 Found_1",
    "eu-west-1 fleet_cloud",
    "eu-west-1 fleet_cloud addon coredns",
    "eu-west-1 fleet_cloud nodegroup main",
];

pub(super) fn record(folder: &Path) {
    // Their defaults would be recorded, and would be drift under CRDs that have none.
    assert!(std::env::var_os("OUTFITTER_UPSTREAM_CRDS").is_none(), "record without OUTFITTER_UPSTREAM_CRDS");
    let world = World::start();
    let server = world.install(&[]);
    server.restart();
    add_clusters(&world);
    install(&world);
    change(&world);

    let hub = world.hub.api();
    write(&folder.join("store.json"), &objects::stored(&hub));
    assert!(server.terminate().success());
    let archive = Command::isolated("tar".as_ref(), server.data_dir().parent().unwrap());
    archive.arg("-czf").arg(folder.join("data.tar.gz")).args("data/format data/sled").ok();
    let live = objects::live(&world).into_iter().map(|(key, object)| (key, objects::portable(&object)));
    write(&folder.join("clusters.json"), &live.collect());
    write(&folder.join("eks.json"), &eks::read(&world.account, EKS_THINGS));
    let id = hub.get("/api/v1/namespaces/kube-system").ok()["metadata"]["uid"].take();
    write(&folder.join("installation.json"), &Entries::from([("id".into(), id)]));
}

fn add_clusters(world: &World) {
    for (name, port) in [("canary", addresses::CANARY), ("prod", addresses::PROD)] {
        // With no CA and the lab's token, it is the same in every run.
        let cluster = json!({"server": format!("https://{HOST}:{port}"), "insecure-skip-tls-verify": true});
        let kubeconfig = json!({
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": "admin"}}],
        });
        let secret = json!({"metadata": {"name": name}, "stringData": {"value": kubeconfig.to_string()}});
        world.hub.api().post("/api/v1/namespaces/fleet/secrets", &secret).ok();
    }
    eks::create_cluster(&world.account, "Found_1", json!({"cost center": "R&D", "discover": "me"}));
    apply(world, include_str!("clusters.yaml"));
    await_reason(world, "managedclusters/cloud", "Connected");
    eks::fix_endpoint(&world.account, "fleet_cloud");
    until("every cluster to be Ready at its fixed address", || {
        let clusters = world.hub.api().get(&format!("{API}/managedclusters")).ok();
        let statuses = items(&clusters["items"]).iter().map(|cluster| &cluster["status"]);
        statuses.filter(|status| status["apiServer"]["host"] == HOST && super::reason(status) == "Connected").count()
            == 4
    });
}

fn install(world: &World) {
    world.publish("1.0.0");
    apply(world, include_str!("installed.yaml"));
    await_status(world, "managedservices/edge", "its first gate", |status| status["rollout"]["token"].is_string());
    world.hub.run(crate::binary(), "approve edge -n fleet --yes").ok();
    for service in ["edge", "retiring", "reverted"] {
        await_reason(world, &format!("managedservices/{service}"), "Converged");
    }
    for addon in ["standalone", "rolled-back", "cloud"] {
        await_reason(world, &format!("clusteraddons/{addon}"), "Converged");
    }
    for (_, api) in &world.planes()[1..] {
        let scaled = json!({"spec": {"replicas": 3}});
        api.merge("/apis/apps/v1/namespaces/web/deployments/web?fieldManager=autoscaler", &scaled).ok();
    }
}

fn change(world: &World) {
    let patch = |object: &str, patch| {
        let request = world.hub.api().request("PATCH", &format!("{API}/namespaces/fleet/{object}"));
        request.body("application/json-patch+json", serde_json::to_string(&patch).unwrap()).send().ok();
    };
    let set = |path: &str, value: &str| json!({"op": "add", "path": path, "value": value});
    // Suspended, so that the three changes make one revision.
    patch("managedservices/edge", json!([{"op": "add", "path": "/spec/suspend", "value": true}]));
    await_reason(world, "managedservices/edge", "Suspended");
    world.publish("1.1.0");
    let values = json!({"data": {"values.yaml": "fromConfigMap: second"}});
    world.hub.api().merge("/api/v1/namespaces/fleet/configmaps/values", &values).ok();
    patch(
        "managedservices/edge",
        json!([
            set("/spec/components/1/helm/values/revision", "second"),
            set("/metadata/annotations/outfitter.dev~1reconcile-at", "second"),
            {"op": "remove", "path": "/spec/suspend"},
        ]),
    );
    await_status(world, "managedservices/edge", "the second revision at its gate", |status| {
        let (rollout, revision) = (&status["rollout"], &status["rollout"]["revision"]);
        rollout["phase"] == "WaitingForApproval"
            && revision["versions"][0]["version"] == "1.1.0"
            && revision["values"].to_string().contains("second")
    });

    patch("managedservices/retiring", json!([{"op": "remove", "path": "/spec/components"}]));
    await_status(world, "managedservices/retiring", "a hold", |status| status["heldRemoval"]["count"] == 2);

    let refused = "{apiVersion: v1, kind: ConfigMap, metadata: {name: reverted}, data: {not a key: x}}";
    patch("managedservices/reverted", json!([set("/spec/components/0/manifests/raw", refused)]));
    await_status(world, "managedservices/reverted", "a revert", |status| status["rollout"]["phase"] == "Reverted");
    await_reason(world, "clusteraddons/reverted.canary", "Converged");

    let broken = [set("/spec/components/0/helm/values/image", "app:broken"), set("/spec/components/0/timeout", "5s")];
    patch("clusteraddons/rolled-back", json!(broken));
    await_reason(world, "clusteraddons/rolled-back", "RolledBack");
}

fn apply(world: &World, yaml: &str) {
    let yaml = yaml.replace("CHARTS", &format!("http://{HOST}:{}", addresses::CHARTS));
    world.hub.kubectl("apply --server-side -n fleet -f -").stdin(&yaml).ok();
}
