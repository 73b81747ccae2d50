//! The renderings that clusters share.

use std::{sync::Arc, time::Duration};

use moka::{future::Cache, policy::EvictionPolicy};
use outfitter_remote::Connection;
use outfitter_sources::{Archive, values_may_vary};
use prometheus_client::metrics::{counter::Counter, family::Family};

use super::{Renderer, Rendering};

const MEMORY_LIMIT: u64 = 128 << 20;
const FIRST_USERS_LIMIT: u64 = 10_000;
const IDLE_LIMIT: Duration = Duration::from_secs(600);

/// All that a rendering is a function of.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    /// The release's names, its values and its patches.
    content: String,
    chart: String,
    capabilities: String,
    skip_schema_validation: bool,
}

#[derive(Clone)]
pub struct Renderings {
    /// Installs and upgrades, by their path.
    pub revisions: Family<[(&'static str, &'static str); 1], Counter>,
    is_on: bool,
    /// The API server of the first cluster with those inputs.
    first_users: Cache<Key, String>,
    /// `None` for one that cannot be shared.
    done: Cache<Key, Option<Arc<Rendering>>>,
}

impl Renderings {
    pub fn new(is_on: bool) -> Self {
        let weight = |_: &Key, rendering: &Option<Arc<Rendering>>| rendering.as_ref().map_or(1 << 10, |it| it.weight());
        Self {
            revisions: Family::default(),
            is_on,
            first_users: Cache::builder()
                .eviction_policy(EvictionPolicy::lru())
                .max_capacity(FIRST_USERS_LIMIT)
                .build(),
            done: Cache::builder()
                .eviction_policy(EvictionPolicy::lru())
                .weigher(weight)
                .max_capacity(MEMORY_LIMIT)
                .time_to_idle(IDLE_LIMIT)
                .build(),
        }
    }

    /// The first cluster gets none, so inputs that only one has cost nothing.
    pub(crate) async fn get(
        &self,
        connection: &Connection,
        chart: &Archive,
        renderer: &Renderer<'_>,
    ) -> Option<Arc<Rendering>> {
        let content = renderer.content;
        // How large integers are passed is settled for each cluster.
        if !self.is_on || chart.may_vary || values_may_vary(&content.values) || !content.large_integers.is_empty() {
            return None;
        }
        let capabilities = connection.capabilities().await?;
        let key = Key {
            content: content.digest.clone(),
            chart: chart.digest(),
            capabilities: capabilities.digest(),
            skip_schema_validation: content.switches.skip_schema_validation,
        };
        let first = self.first_users.get_with_by_ref(&key, async { connection.server.clone() }).await;
        if first == connection.server && !self.done.contains_key(&key) {
            return None;
        }
        let render = async {
            let (record, release) = (renderer.pure_record(&capabilities).await?, content.release.clone());
            tokio::task::spawn_blocking(move || Rendering::new(record, &release).map(Arc::new)).await.ok()?
        };
        self.done.get_with(key, Box::pin(render)).await
    }

    pub(crate) fn count(&self, path: &'static str) {
        self.revisions.get_or_create(&[("path", path)]).inc();
    }
}
