//! Holding on to a chart as it was first downloaded, and noticing that its version has been published again.

use std::sync::Arc;

use outfitter_api::{Chart, KnownChart};
use outfitter_plan::Version;
use outfitter_remote::Hub;
use serde_json::json;

use super::{Archive, ChartSource, Charts, Expected};
use crate::{Asker, FRESH};

/// What was verified by other keys, or by none, is not the same.
fn key(namespace: &str, source: &ChartSource, digest: &str) -> String {
    json!([namespace, source.public_url(), source.name, source.keys.0, digest]).to_string()
}

impl Charts {
    /// The record of the charts that are `in_use`, given the `stored` one. A chart enters it once it has been downloaded.
    pub async fn review(
        self: &Arc<Self>,
        in_use: Vec<(Chart, Version)>,
        stored: &[KnownChart],
        (namespace, hub): (&str, &Hub),
        asker: Asker<'_>,
    ) -> Vec<KnownChart> {
        let mut reviewed = Vec::<KnownChart>::new();
        for (chart, version) in in_use.iter().filter(|(chart, _)| chart.digest.is_empty() && chart.git.is_none()) {
            let is_it = |known: &&KnownChart| known.is(chart, &version.to_string());
            let known = stored.iter().find(is_it).cloned();
            if reviewed.iter().any(|other| is_it(&other)) {
                continue;
            }
            let Ok(source) = ChartSource::new(chart, namespace, hub, asker.waker).await else {
                reviewed.extend(known);
                continue;
            };
            let at_hand = self.cache.at_hand(&source, version).await;
            let first = |archive: &Arc<Archive>| KnownChart {
                repository: chart.repository.clone(),
                name: chart.name.clone(),
                version: version.to_string(),
                digest: archive.digest(),
                republished: String::new(),
            };
            let Some(mut known) = known.or_else(|| at_hand.as_ref().map(first)) else { continue };
            let key = key(namespace, &source, &known.digest);
            match at_hand.filter(|archive| archive.has_digest(&known.digest)) {
                // Without it, a changed chart is refused after a restart.
                Some(archive) => _ = self.kept.keep(&key, archive.path()),
                None => _ = self.kept.get(&key),
            }
            if let Some(published) = self.published(source, version, asker) {
                known.republished = if published == known.digest { String::new() } else { published };
            }
            reviewed.push(known);
        }
        reviewed
    }

    fn published(self: &Arc<Self>, source: ChartSource, version: &Version, asker: Asker) -> Option<String> {
        let answer =
            self.published.get((source.clone(), version.spelling().into()), self.resync_interval, asker, |is_resync| {
                let (charts, version) = (self.clone(), version.clone());
                let max_age =
                    if is_resync || asker.reconcile_at.trim().is_empty() { self.resync_interval / 2 } else { FRESH };
                async move { charts.repositories.published(&source, &version, max_age).await }
            });
        answer.value
    }

    pub(super) async fn kept_archive(&self, source: &ChartSource, expected: &Expected) -> Option<Archive> {
        let Expected::First { namespace, digest } = expected else { return None };
        let file = self.repositories.downloads.copy(self.kept.get(&key(namespace, source, digest))?).await.ok()?;
        Archive::inspect(file).await.ok().filter(|archive| archive.has_digest(digest))
    }
}
