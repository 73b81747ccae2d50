//! The main job on public charts: install, upgrade, resync and removal.

mod cases;
mod charts;
mod cluster;
mod sharing;
mod twins;

use std::time::{Duration, Instant};

use outfitter_lab::{ChartRepository, ControlPlane, Outfitter};
use serde_json::{Value, json};

use crate::{checks, until, with};
use charts::Release;
use cluster::Cluster;

const API: &str = "/apis/outfitter.dev/v1alpha1/namespaces/default";
/// For twelve runs of helm, on charts of megabytes, beside the other tests.
const TIMEOUT: Duration = Duration::from_secs(600);

#[test]
fn one_service_installs_upgrades_resyncs_and_removes_its_charts_on_two_clusters() {
    let _alone = crate::CORES.write();
    let repository = ChartRepository::start();
    let releases = charts::publish(&repository);
    let (hub, clusters) = (ControlPlane::hub(), [Cluster::start(), Cluster::start()]);
    let outfitter = Outfitter::start(&hub, crate::binary(), &["--resync-interval", "10s"]);
    for (index, cluster) in clusters.iter().enumerate() {
        register(&hub, &format!("cluster-{index}"), cluster);
    }
    let apply = |values: fn(&Release) -> Value| {
        let components = releases.iter().map(|release| {
            let chart = json!({"repository": repository.url(), "name": release.name, "version": release.version});
            json!({"name": release.name, "helm": {"chart": chart, "values": values(release)}})
        });
        let spec = json!({"clusterSelector": {}, "components": components.collect::<Value>()});
        let service = object("ManagedService", "platform", spec);
        let plan = hub.run(crate::binary(), "plan -n default -f -").stdin(&service).run();
        // One of the charts looks its CA up, or makes one.
        let mut masked = plan.stdout.lines().filter(|line| line.contains("[redacted]"));
        assert!(plan.code == Some(1) && masked.all(|line| line.contains("caBundle")), "{}{}", plan.stdout, plan.stderr);
        hub.apply("default", &service);
        await_ready(&hub);
    };
    let assert_state = |revision: u32, is_changed: bool| {
        let expected: Vec<_> = releases.iter().map(|it| format!("{} {revision} deployed", it.name)).collect();
        for cluster in &clusters {
            assert_eq!(cluster.releases(), expected);
            for Release { field, .. } in &releases {
                assert_eq!(cluster.plane.kubectl(&format!("get {field}")).ok() == "3", is_changed, "{field}");
            }
        }
    };

    apply(|release| release.values.clone());
    assert_state(1, false);

    apply(|release| with(release.values.clone(), release.change.clone()));
    assert_state(2, true);

    let activity = || (clusters.each_ref().map(Cluster::writes), outfitter.helm_runs());
    let (before, status) = (activity(), hub.kubectl("get msvc,cad -o yaml").ok());
    assert!(before.0.iter().all(|writes| writes.len() > releases.len()), "the audit log is not kept: {before:?}");
    // Each component is checked once in an interval, and this is three rounds' worth.
    let enough = checks(&outfitter) + 3 * clusters.len() * releases.len();
    until("three resyncs", || checks(&outfitter) >= enough);
    assert_eq!(activity(), before);
    assert_eq!(hub.kubectl("get msvc,cad -o yaml").ok(), status);
    assert!(!status.contains("Drift"), "{status}");

    // Those resyncs would have found drift.
    let Release { name, field, .. } = &releases[0];
    clusters[0].plane.kubectl(&format!("scale deploy/{name} -n {name} --replicas 7")).ok();
    until("the drift to be corrected", || clusters[0].plane.kubectl(&format!("get {field}")).ok() == "3");

    let mut installed = Vec::new();
    for (cluster, Release { name, .. }) in
        clusters.iter().flat_map(|it| releases.iter().map(move |release| (it, release)))
    {
        let manifest = cluster.plane.helm(&format!("get manifest {name} -n {name}")).ok();
        let objects = cluster.get_objects(name, &manifest).ok();
        installed.push((cluster, name, manifest, objects));
    }
    hub.kubectl("delete msvc platform --timeout 280s").ok();
    assert_eq!(hub.kubectl("get cad -o name").ok(), "");
    for (cluster, name, manifest, objects) in installed {
        // No CRD is ever deleted.
        let crds: Vec<_> = objects.lines().filter(|object| object.starts_with("customresourcedefinition.")).collect();
        let left = cluster.get_objects(name, &manifest).arg("--ignore-not-found").ok();
        assert_eq!(left.lines().collect::<Vec<_>>(), crds);
    }
    for cluster in &clusters {
        assert_eq!(cluster.plane.kubectl("get secret -A -l owner=helm -o name").ok(), "");
    }
}

fn object(kind: &str, name: &str, spec: Value) -> String {
    json!({"apiVersion": "outfitter.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string()
}

fn register(hub: &ControlPlane, name: &str, cluster: &Cluster) {
    let secret = json!({"metadata": {"name": name}, "stringData": {"value": cluster.outfitter_kubeconfig()}});
    hub.api().post("/api/v1/namespaces/default/secrets", &secret).ok();
    hub.apply("default", &object("ManagedCluster", name, json!({"kubeconfig": {"secretRef": {"name": name}}})));
}

/// Waits until the service's current spec is Ready on both clusters.
fn await_ready(hub: &ControlPlane) {
    let started = Instant::now();
    let is_ready = |service: &Value| {
        let status = &service["status"];
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        status["observedGeneration"] == service["metadata"]["generation"]
            && status["clusters"]["ready"] == 2
            && conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
    };
    // Each watch begins with the present state, and ends before the lab would give up on it.
    let watch = || hub.api().request("GET", &format!("{API}/managedservices?watch=true&timeoutSeconds=30")).watch();
    while !watch().any(|event| is_ready(&event["object"])) {
        assert!(started.elapsed() < TIMEOUT, "{}", hub.run(crate::binary(), "status -n default").run().stdout);
    }
}
