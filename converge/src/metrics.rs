use std::{collections::BTreeMap, fmt, sync::LazyLock};

use outfitter_api::{Conditions, Phase, Readiness, Spec};
use outfitter_drivers::HelmCli;
use prometheus_client::{
    collector::Collector,
    encoding::DescriptorEncoder,
    metrics::{MetricType, counter::Counter, gauge::Gauge},
    registry::Registry,
};
use serde::Deserialize;

use crate::store::{Store, Stores};

pub(crate) static LEADER: LazyLock<Gauge> = LazyLock::new(Gauge::default);
pub(crate) static QUEUE_DEPTH: LazyLock<Gauge> = LazyLock::new(Gauge::default);
pub(crate) static CHECKS: LazyLock<Counter> = LazyLock::new(Counter::default);

pub(crate) fn register(registry: &mut Registry, stores: Stores, helm: &HelmCli) {
    registry.register("leader", "1 while this replica runs the loop", LEADER.clone());
    registry.register("queue_depth", "Reconciliations that are due and have not finished", QUEUE_DEPTH.clone());
    registry.register(
        "component_checks",
        "Times that a component was found or made to be as it should be",
        CHECKS.clone(),
    );
    registry.register("helm_runs", "Runs of helm that were to change a cluster", helm.runs.clone());
    registry.register_collector(Box::new(StatusCollector(stores)));
}

/// Counts the stored statuses at each scrape.
struct StatusCollector(Stores);

impl fmt::Debug for StatusCollector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("StatusCollector")
    }
}

#[derive(Deserialize)]
struct StatusOnly {
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Conditions,
    components: Vec<Component>,
}

#[derive(Deserialize)]
struct Component {
    phase: Phase,
}

#[derive(Default)]
struct Counts {
    components: BTreeMap<Vec<(&'static str, String)>, i64>,
    stalled: BTreeMap<Vec<(&'static str, String)>, i64>,
}

impl Counts {
    fn add<S: Spec>(&mut self, store: &Store<S>) {
        store.for_each_cached(|StatusOnly { status }| {
            for Component { phase } in status.components {
                *self.components.entry(vec![("phase", format!("{phase:?}"))]).or_default() += 1;
            }
            if let Some((Readiness::Stalled, cause)) = status.conditions.latest() {
                // The encoder escapes nothing.
                let reason = cause.reason.as_str().chars().filter(char::is_ascii_alphanumeric).collect();
                *self.stalled.entry(vec![("kind", S::KIND.into()), ("reason", reason)]).or_default() += 1;
            }
        });
    }
}

impl Collector for StatusCollector {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let (stores, mut counts) = (&self.0, Counts::default());
        counts.add(&stores.addons);
        counts.add(&stores.clusters);
        counts.add(&stores.discoveries);
        counts.add(&stores.services);
        counts.add(&stores.templates);
        for (name, help, counts) in [
            ("components", "Components by phase.", counts.components),
            ("stalled_objects", "Objects that are Stalled.", counts.stalled),
        ] {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            counts.iter().try_for_each(|(labels, count)| family.encode_family(labels)?.encode_gauge(count))?;
        }
        Ok(())
    }
}
