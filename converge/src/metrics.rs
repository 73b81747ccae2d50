use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, LazyLock},
};

use outfitter_api::{Conditions, Object, Phase, Spec, Standing};
use outfitter_apiserver::registry::Handle;
use prometheus_client::{
    collector::Collector,
    encoding::DescriptorEncoder,
    metrics::{MetricType, counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use serde::Deserialize;

use crate::context::Context;

pub(crate) static LEADER: LazyLock<Gauge> = LazyLock::new(Gauge::default);
pub(crate) static QUEUE_DEPTH: LazyLock<Gauge> = LazyLock::new(Gauge::default);
pub(crate) static CHECKS: LazyLock<Counter> = LazyLock::new(Counter::default);
pub(crate) static HELM_RUNS: LazyLock<Family<[(&str, &str); 2], Counter>> = LazyLock::new(Family::default);

pub(crate) fn register(registry: &mut Registry, context: Arc<Context>) {
    registry.register("leader", "1 while this replica runs the loop", LEADER.clone());
    registry.register("queue_depth", "Reconciliations that are due and have not finished", QUEUE_DEPTH.clone());
    registry.register(
        "component_checks",
        "Times that a component was found or made to be as it should be",
        CHECKS.clone(),
    );
    registry.register("helm_runs", "Runs of helm that were to change a cluster", HELM_RUNS.clone());
    registry.register_collector(Box::new(Census(context)));
}

/// Counts the stored statuses at each scrape.
struct Census(Arc<Context>);

impl fmt::Debug for Census {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Census")
    }
}

#[derive(Deserialize)]
struct Glance {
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
    fn add<S: Spec>(&mut self, handle: &Handle<Object<S>>) {
        handle.for_each_cached(|Glance { status }| {
            for Component { phase } in status.components {
                *self.components.entry(vec![("phase", format!("{phase:?}"))]).or_default() += 1;
            }
            if let Some((Standing::Stalled, mut cause)) = status.conditions.latest() {
                // The encoder escapes nothing.
                cause.reason.retain(|next| next.is_ascii_alphanumeric());
                *self.stalled.entry(vec![("kind", S::KIND.into()), ("reason", cause.reason)]).or_default() += 1;
            }
        });
    }
}

impl Collector for Census {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let (context, mut counts) = (&self.0, Counts::default());
        counts.add(&context.addons);
        counts.add(&context.clusters);
        counts.add(&context.discoveries);
        counts.add(&context.services);
        counts.add(&context.templates);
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
