//! Clusters that are reached by agents.

use std::path::Path;

use serde_json::json;

use super::{
    cost::timed,
    fleet::{Fleet, resident},
    releases::{Testbed, names},
    table::{MEGABYTE, Ratio, Table},
};
use crate::{ControlPlane, process::memory};

pub(super) fn compare(binary: &Path, runs: usize) -> Table {
    const MANY: usize = 300;
    let (mut table, testbed) = (Table::new("Agents", &["directly", "by agents"]), Testbed::new());
    let fleet_of = |count, column| {
        let (fleet, planes) = (Fleet::start(binary), testbed.planes.iter().cycle().take(count));
        let kubeconfigs = planes.map(ControlPlane::kubeconfig_text);
        let mut agents = Vec::new();
        match column {
            0 => fleet.join(kubeconfigs),
            _ => agents = fleet.join_by_agents(kubeconfigs),
        }
        (fleet, agents)
    };
    testbed.helm("install --create-namespace", &names("warm", 1));
    for (run, column) in (0..runs).flat_map(|run| [(run, run % 2), (run, 1 - run % 2)]) {
        let (fleet, agents) = fleet_of(4, column);
        let seconds = timed(|| {
            fleet.serve("all", names(&format!("r{run}-{column}"), 25).iter().map(|name| testbed.component(name, name)));
            fleet.await_ready("managedservices/all");
        });
        table.add("100 releases over 4 clusters, s", Ratio::OfFirst, column, seconds);
        if let Some(peak) = agents.iter().filter_map(|agent| memory(agent.process_id(), "VmHWM")).max() {
            table.add("an agent's peak memory in that, MB", Ratio::OfFirst, column, peak as f64 / MEGABYTE);
        }
    }
    for column in 0..2 {
        let (fleet, _agents) = fleet_of(MANY, column);
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("m{column}-{{{{ .Cluster.metadata.name }}}}")}});
        let seconds = timed(|| {
            fleet.serve("all", [json!({"name": "map", "manifests": {"template": map.to_string()}})].into_iter());
            fleet.await_ready("managedservices/all");
        });
        table.add("one object on 300 clusters, s", Ratio::OfFirst, column, seconds);
        table.add("the server's memory with those, MB", Ratio::OfFirst, column, resident(&[fleet.server.process_id()]));
    }
    table
}
