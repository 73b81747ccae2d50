use std::{
    fmt,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use prometheus_client::{
    collector::Collector,
    encoding::DescriptorEncoder,
    metrics::{
        MetricType,
        counter::Counter,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

pub(crate) static COMMIT_TIME: LazyLock<Histogram> =
    LazyLock::new(|| Histogram::new(exponential_buckets(0.00025, 2.0, 15)));
pub(crate) static COMMIT_FAILURES: LazyLock<Counter> = LazyLock::new(Counter::default);

pub fn register_metrics(registry: &mut Registry, data_dir: &Path) {
    registry.register("commit_duration_seconds", "Time for a commit to become durable", COMMIT_TIME.clone());
    registry.register("commit_failures", "Commits that were refused or failed", COMMIT_FAILURES.clone());
    registry.register_collector(Box::new(FreeSpace(data_dir.into())));
}

#[derive(Debug)]
struct FreeSpace(PathBuf);

impl Collector for FreeSpace {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let Ok(free) = crate::filesystem::free_bytes(&self.0) else { return Ok(()) };
        encoder
            .encode_descriptor("disk_free_bytes", "Room on the data directory's disk.", None, MetricType::Gauge)?
            .encode_gauge(&free)
    }
}
