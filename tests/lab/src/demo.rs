//! A small fleet with the example applied.

use std::path::Path;

use serde_json::json;

use crate::{Chart, ChartRepository, ControlPlane, Outfitter, Scratch, shell_setup};

const EXAMPLE: &str = include_str!("../../../manifests/examples/edge.yaml");

pub struct Demo {
    pub outfitter: Outfitter,
    pub hub: ControlPlane,
    pub prod: ControlPlane,
    pub staging: ControlPlane,
    pub charts: ChartRepository,
}

impl Demo {
    /// Returns when the example's service, in the namespace `fleet`, is Ready.
    pub fn start(binary: &Path) -> Self {
        let charts = ChartRepository::start();
        charts.publish(&Chart::sample("sample", "1.0.0"));
        let demo = std::thread::scope(|scope| {
            let workloads = [(); 2].map(|()| scope.spawn(ControlPlane::workload));
            let hub = ControlPlane::hub();
            let outfitter = Outfitter::start(&hub, binary, &[]);
            let [prod, staging] = workloads.map(|thread| thread.join().expect("a workload cluster did not start"));
            Self { outfitter, hub, prod, staging, charts }
        });

        demo.hub.create_namespace("fleet");
        for (name, cluster) in demo.clusters() {
            let secret = json!({
                "metadata": {"name": format!("{name}-kubeconfig")},
                "stringData": {"value": cluster.kubeconfig_text()},
            });
            demo.hub.api().post("/api/v1/namespaces/fleet/secrets", &secret).ok();
        }
        demo.hub.apply("fleet", &demo.example());
        demo.hub.kubectl("wait -n fleet msvc/edge --for condition=Ready --timeout 120s").ok();
        demo
    }

    /// A line for a shell, after which docs/tutorial.md can be followed. It works while `directory` lives.
    pub fn shell_setup(&self, directory: &Scratch) -> String {
        directory.write("edge.yaml", self.example());
        shell_setup(directory, self.outfitter.binary(), &[&[("hub", &self.hub)], &self.clusters()[..]].concat())
    }

    fn clusters(&self) -> [(&str, &ControlPlane); 2] {
        [("prod-1", &self.prod), ("staging-1", &self.staging)]
    }

    fn example(&self) -> String {
        EXAMPLE.replace("https://charts.example.com", &self.charts.url())
    }
}
