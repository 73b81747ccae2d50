//! Downloaded charts, within a size limit. One that a job still holds stays on disk until it is done.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use moka::{Expiry, policy::EvictionPolicy};
use outfitter_api::Cause;
use outfitter_plan::Version;

use super::{archive::Archive, source::ChartSource};
use crate::FRESH;

type Outcome = Result<Arc<Archive>, Cause>;

/// By version, and by digest if it is not the first that was downloaded.
pub(crate) struct Cache(moka::future::Cache<(ChartSource, String, String), Outcome>);

struct FailuresExpire;

impl<K> Expiry<K, Outcome> for FailuresExpire {
    fn expire_after_create(&self, _: &K, outcome: &Outcome, _: Instant) -> Option<Duration> {
        outcome.is_err().then_some(FRESH)
    }

    fn expire_after_update(&self, key: &K, outcome: &Outcome, now: Instant, _: Option<Duration>) -> Option<Duration> {
        self.expire_after_create(key, outcome, now)
    }
}

impl Cache {
    pub(crate) fn new(bytes: u64) -> Self {
        let size = |_: &_, outcome: &Outcome| {
            outcome.as_ref().map_or(0, |archive| archive.file.size.try_into().unwrap_or(u32::MAX))
        };
        let builder = moka::future::Cache::builder().eviction_policy(EvictionPolicy::lru());
        Self(builder.max_capacity(bytes).weigher(size).expire_after(FailuresExpire).build())
    }

    pub(crate) async fn at_hand(&self, source: &ChartSource, version: &Version) -> Option<Arc<Archive>> {
        self.0.get(&(source.clone(), version.spelling().into(), String::new())).await?.ok()
    }

    /// Runs `download` only if the chart is not at hand. Those who ask meanwhile share its outcome.
    pub(crate) async fn get(
        &self,
        (source, version, digest): (&ChartSource, &Version, &str),
        download: impl Future<Output = Result<Archive, Cause>>,
    ) -> Outcome {
        let outcome = self
            .0
            .get_with((source.clone(), version.spelling().into(), digest.into()), async {
                download.await.map(Arc::new)
            })
            .await;
        // Makes room now, and not at some later use.
        self.0.run_pending_tasks().await;
        outcome
    }
}

#[cfg(test)]
mod tests {
    use outfitter_api::Reason;

    use super::*;
    use crate::net::Download;

    fn source() -> ChartSource {
        ChartSource::unsigned("https://r".parse().unwrap(), "c", Default::default())
    }

    fn archive() -> Archive {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        Archive {
            file: Download { path, size: 10, digest: String::new() },
            has_crds: false,
            may_have_hooks: false,
            stored_as: None,
            name: String::new(),
            version: String::new(),
            origin: String::new(),
            uses_lookup: false,
            may_vary: false,
        }
    }

    #[tokio::test]
    async fn the_least_recently_used_chart_makes_room() {
        let (cache, mut downloads) = (Cache::new(25), Vec::new());
        for version in ["1", "2", "1", "3", "1", "2"] {
            let download = async {
                downloads.push(version);
                Ok(archive())
            };
            cache.get((&source(), &version.parse().unwrap(), ""), download).await.unwrap();
        }
        assert_eq!(downloads, ["1", "2", "3", "2"]);
    }

    #[tokio::test]
    async fn a_failure_is_shared_for_a_while_and_the_success_after_it_stays() {
        let (cache, source, version) = (Cache::new(25), source(), "1".parse().unwrap());
        let (started, failure) = (Instant::now(), || async { Err(Cause::new(Reason::RepositoryUnavailable, "")) });
        assert!(cache.get((&source, &version, ""), failure()).await.is_err());
        while cache.get((&source, &version, ""), async { Ok(archive()) }).await.is_err() {
            assert!(started.elapsed() < 30 * FRESH, "the failure is kept for ever");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        assert!(started.elapsed() >= FRESH);
        assert!(cache.get((&source, &version, ""), failure()).await.is_ok());
    }
}
