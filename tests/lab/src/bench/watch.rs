//! What watching a fleet costs, and how soon it repairs.

use std::{path::Path, thread::sleep, time::Instant};

use serde_json::{Value, json};

use super::{
    fleet::{Fleet, IDLE_WINDOW, poll, resident},
    table::{Ratio, Table},
};
use crate::{ControlPlane, process::cpu_time};

const CLUSTERS: usize = 300;
const COMPONENTS: usize = 10;
const DELETIONS: usize = 30;

/// 20 objects of six kinds, in a namespace for each cluster.
fn component(index: usize) -> Value {
    let (labels, rbac) = (json!({"app": format!("a{index}")}), "rbac.authorization.k8s.io/v1");
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a:1"}]}});
    let kinds = [
        (
            1,
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"selector": {"matchLabels": labels}, "template": pod}}),
        ),
        (10, json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "b"}})),
        (3, json!({"apiVersion": "v1", "kind": "ServiceAccount"})),
        (2, json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "Yg=="}})),
        (2, json!({"apiVersion": rbac, "kind": "Role"})),
        (
            2,
            json!({"apiVersion": rbac, "kind": "RoleBinding", "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "a"}}),
        ),
    ];
    let objects = kinds.into_iter().flat_map(|(count, mut object)| {
        (0..count).map(move |copy| {
            object["metadata"] = json!({"name": format!("a{index}-{copy}")});
            format!("{object}\n")
        })
    });
    json!({"name": format!("a{index}"), "manifests": {"raw": String::from_iter(objects), "namespace": "{{ .Cluster.metadata.name }}"}})
}

/// A new hub that takes up whatever an earlier one has installed.
fn hub(binary: &Path, planes: &[ControlPlane], watches: bool) -> Fleet {
    let fleet = Fleet::with_flags(binary, &["--installation-id=bench", &format!("--watch-clusters={watches}")]);
    fleet.join(planes.iter().cycle().take(CLUSTERS).map(ControlPlane::kubeconfig_text));
    fleet.serve("all", (0..COMPONENTS).map(component));
    fleet.await_ready("managedservices/all");
    fleet
}

pub(super) fn measure(binary: &Path) -> Table {
    let (mut table, planes) =
        (Table::new("300 clusters of 200 objects", &["Outfitter"]), [(); 2].map(|()| ControlPlane::workload()));
    let mut add = |row, value| table.add(row, Ratio::OfFirst, 0, value);
    // The clusters share control planes, so with watches each object's creation would be sent to 150 of them.
    drop(hub(binary, &planes, false));
    let memory = |fleet: &Fleet| resident(&[fleet.server.process_id()]);
    let without = memory(&hub(binary, &planes, false));
    let fleet = hub(binary, &planes, true);
    let with = memory(&fleet);
    add("memory without watches, MB", without);
    add("memory with watches, MB", with);
    add("more for each cluster, kB", 1000.0 * (with - without) / CLUSTERS as f64);

    let mut times = Vec::from_iter((0..DELETIONS).map(|index| {
        let (api, started) = (planes[index % planes.len()].api(), Instant::now());
        let path = format!("/apis/apps/v1/namespaces/c{index}/deployments/a{}-0", index % COMPONENTS);
        api.delete(&path).ok();
        poll(|| api.get(&path).code == 200);
        started.elapsed().as_secs_f64()
    }));
    times.sort_by(f64::total_cmp);
    add("from a deletion to its repair, median, s", times[DELETIONS / 2]);
    add("from a deletion to its repair, longest, s", times[DELETIONS - 1]);

    // The statuses of the repairs are written meanwhile.
    memory(&fleet);
    let (id, revision) = (fleet.server.process_id(), fleet.revision());
    let before = cpu_time(id);
    sleep(IDLE_WINDOW);
    add("idle, % of a core", 100.0 * (cpu_time(id) - before).div_duration_f64(IDLE_WINDOW));
    add("writes while idle", fleet.revision() - revision);
    table
}
