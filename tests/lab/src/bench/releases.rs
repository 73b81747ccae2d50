//! The loop with the real helm, against the helm CLI.

use std::{
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use serde_json::{Value, json};

use super::{
    cost::{Cost, Worker, timed},
    fleet::{Fleet, poll},
    table::{Ratio, Table},
};
use crate::{Chart, ChartRepository, ControlPlane, Line, Relay, Scratch};

/// The environment that Outfitter gives helm.
pub(super) const TUNED: [(&str, &str); 2] = [("GOGC", "200"), ("GOMAXPROCS", "1")];

/// Four control planes, and the sample chart in a repository and as a file.
pub(super) struct Testbed {
    pub(super) planes: [ControlPlane; 4],
    charts: ChartRepository,
    archive: PathBuf,
    _files: Scratch,
}

impl Testbed {
    pub(super) fn new() -> Self {
        let (charts, files, chart) =
            (ChartRepository::start(), Scratch::new("chart"), Chart::sample("sample", "1.0.0"));
        charts.publish(&chart);
        Self {
            planes: [(); 4].map(|()| ControlPlane::workload()),
            charts,
            archive: files.write("sample.tgz", chart.archive()),
            _files: files,
        }
    }

    fn fleet(&self, binary: &Path) -> Fleet {
        let fleet = Fleet::start(binary);
        fleet.join(self.planes.iter().map(ControlPlane::kubeconfig_text));
        fleet
    }

    /// A release in a namespace of its own.
    pub(super) fn component(&self, name: &str, namespace: &str) -> Value {
        json!({"name": name, "helm": {"chart": {"repository": self.charts.url(), "name": "sample", "version": "1.0.0"}, "namespace": namespace}})
    }

    /// Runs `helm VERB` for each name on each cluster.
    pub(super) fn helm(&self, verb: &str, names: &[String]) {
        self.helm_with(&[], verb, names);
    }

    fn helm_with(&self, variables: &[(&str, &str)], verb: &str, names: &[String]) {
        in_parallel(names.len() * self.planes.len(), |index| {
            let (name, plane) = (&names[index / self.planes.len()], &self.planes[index % self.planes.len()]);
            let helm = plane.helm(&format!("{verb} {name} -n {name}")).arg(&self.archive);
            variables.iter().fold(helm, |helm, (variable, value)| helm.env(variable, value)).ok();
        });
    }
}

/// Does the work for each index, for as many at once as Outfitter lets helms compute.
pub(super) fn in_parallel(count: usize, work: impl Fn(usize) + Sync) {
    let (next, cores) = (AtomicUsize::new(0), thread::available_parallelism().unwrap().get());
    let indexes = || std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|it| *it < count);
    thread::scope(|scope| (0..(2 * cores).clamp(4, 16)).for_each(|_| drop(scope.spawn(|| indexes().for_each(&work)))));
}

pub(super) fn names(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|index| format!("{prefix}-{index}")).collect()
}

pub(super) fn install(binary: &Path, runs: usize, with_peers: bool) -> Table {
    let (mut table, testbed) = (
        Table::new("100 releases over 4 clusters", &["helm CLI", "Outfitter", "helm CLI, tuned alike"]),
        Testbed::new(),
    );
    // The first requests to a control plane are slow for both.
    testbed.helm("install --create-namespace", &names("warm", 1));
    for run in 0..runs {
        let fleet = testbed.fleet(binary);
        let theirs = with_peers.then(|| {
            Cost::of(Worker::Helms, || {
                testbed.helm("install --create-namespace --wait", &names(&format!("cli{run}"), 25))
            })
        });
        let ours = Cost::of(Worker::Server(fleet.server.process_id()), || {
            fleet.serve("all", names(&format!("own{run}"), 25).iter().map(|name| testbed.component(name, name)));
            fleet.await_ready("managedservices/all");
        });
        let tuned = with_peers.then(|| {
            Cost::of(Worker::Helms, || {
                let verb = "install --create-namespace --wait --disable-openapi-validation";
                testbed.helm_with(&TUNED, verb, &names(&format!("tuned{run}"), 25));
            })
        });
        for (column, sample) in [theirs, Some(ours), tuned].into_iter().enumerate() {
            let Some(Cost { seconds, peak_megabytes, .. }) = sample else { continue };
            table.add("from apply to Ready, s", Ratio::Inverse, column, seconds);
            table.add("peak memory with every helm, MB", Ratio::Inverse, column, peak_megabytes);
        }
    }
    table
}

pub(super) fn verify(binary: &Path, runs: usize) -> Table {
    const ROW: &str = "after a restart, s";
    let (mut table, testbed, names) = (
        Table::new("Verifying 1,000 unchanged releases", &["helm upgrade", "Outfitter"]),
        Testbed::new(),
        names("app", 250),
    );
    let fleet = testbed.fleet(binary);
    for (index, names) in names.chunks(25).enumerate() {
        fleet.serve(&format!("s{index}"), names.iter().map(|name| testbed.component(name, name)));
        fleet.await_ready(&format!("managedservices/s{index}"));
    }
    let (api, helm_runs) = (fleet.server.direct().with_token("admin"), fleet.server.helm_runs().len());
    let checks = || {
        api.request("GET", "/metrics")
            .try_send()
            .ok()?
            .text()
            .lines()
            .find_map(|line| line.strip_prefix("outfitter_component_checks_total ")?.parse::<usize>().ok())
    };
    for _ in 0..runs {
        fleet.server.kill();
        table.add(
            ROW,
            Ratio::Inverse,
            1,
            timed(|| {
                fleet.server.spawn();
                poll(|| checks() >= Some(1000));
            }),
        );
    }
    assert_eq!(fleet.server.helm_runs().len(), helm_runs, "verifying started a helm");
    fleet.server.kill();
    // Once, since it takes minutes.
    table.add(ROW, Ratio::Inverse, 0, timed(|| testbed.helm("upgrade", &names)));
    table
}

pub(super) fn isolation(binary: &Path, runs: usize) -> Table {
    const HEALTHY: usize = 36;
    let (mut table, testbed) =
        (Table::new("72 releases on 36 clusters", &["alone", "beside 2 dead and 2 hanging"]), Testbed::new());
    testbed.helm("install --create-namespace", &names("warm", 1));
    for (run, column) in (0..runs).flat_map(|run| [(run, run % 2), (run, 1 - run % 2)]) {
        let (fleet, plane) = (Fleet::start(binary), &testbed.planes[0]);
        let faults: Vec<_> = [Line::Cut, Line::Cut, Line::Silent, Line::Silent]
            .into_iter()
            .filter(|_| column == 1)
            .map(|line| (Relay::to(plane.port()), line))
            .collect();
        let faulty = faults.iter().map(|(relay, _)| plane.kubeconfig_text().replace(&plane.url(), &relay.url("https")));
        fleet.join(faulty.chain(testbed.planes.iter().cycle().take(HEALTHY).map(ControlPlane::kubeconfig_text)));
        // They were connected a moment ago, so Outfitter takes them to be well.
        faults.iter().for_each(|(relay, line)| relay.set(*line));
        let seconds = timed(|| {
            fleet.serve(
                "all",
                names("app", 2)
                    .iter()
                    .map(|name| testbed.component(name, &format!("r{run}-{column}-{{{{ .Cluster.metadata.name }}}}"))),
            );
            (faults.len()..).take(HEALTHY).for_each(|index| fleet.await_ready(&format!("clusteraddons/all.c{index}")));
        });
        table.add("from apply to Ready, s", Ratio::OfFirst, column, seconds);
    }
    table
}
