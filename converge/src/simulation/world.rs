//! What the fakes share: the clusters as they really are, and what has happened.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use outfitter_api::ObjectRef;
use outfitter_drivers::AnyTarget;
use tokio::time::Instant;

/// How often each kind of event happened.
pub(super) type Tally = BTreeMap<&'static str, u64>;

pub(super) struct Release {
    pub(super) name: String,
    pub(super) mark: String,
    pub(super) digest: String,
    pub(super) objects: Vec<ObjectRef>,
    /// While it is installed, its cluster answers nobody.
    pub(super) breaks: bool,
}

#[derive(Default)]
pub(super) struct Cluster {
    pub(super) has_outage: bool,
    pub(super) releases: HashMap<AnyTarget, Release>,
}

impl Cluster {
    pub(super) fn answers(&self) -> bool {
        !self.has_outage && self.releases.values().all(|release| !release.breaks)
    }
}

pub(super) struct World {
    pub(super) clusters: Vec<Cluster>,
    pub(super) tally: Tally,
    pub(super) violations: BTreeSet<String>,
    pub(super) log: Vec<String>,
    started: Instant,
}

impl World {
    pub(super) fn new(clusters: usize) -> Self {
        let clusters = (0..clusters).map(|_| Cluster::default()).collect();
        Self { clusters, tally: Tally::new(), violations: BTreeSet::new(), log: Vec::new(), started: Instant::now() }
    }

    pub(super) fn count(&mut self, event: &'static str) {
        *self.tally.entry(event).or_default() += 1;
    }

    pub(super) fn note(&mut self, line: impl std::fmt::Display) {
        self.log.push(format!("{:>8.1}s {line}", self.started.elapsed().as_secs_f64()));
    }

    pub(super) fn violate(&mut self, rule: String) {
        self.note(format_args!("VIOLATION: {rule}"));
        self.violations.insert(rule);
    }
}

/// A ManagedCluster's name starts with `c` and the index of the cluster that it leads to.
pub(super) fn index_of(managed_cluster: &str) -> usize {
    managed_cluster[1..2].parse().unwrap()
}

pub(super) fn server(index: usize) -> String {
    format!("https://127.0.0.1:100{index}")
}

/// `None` for the hub.
pub(super) fn index_at(server: &str) -> Option<usize> {
    server.strip_prefix("https://127.0.0.1:100")?.trim_end_matches('/').parse().ok()
}
