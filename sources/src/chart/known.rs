//! Holding on to a chart as it was first downloaded, and noticing that its version has been published again.

use std::{sync::Arc, time::Duration};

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
        mut in_use: Vec<(Chart, Version)>,
        stored: &[KnownChart],
        (namespace, hub): (&str, &Hub),
        asker: Asker<'_>,
    ) -> Vec<KnownChart> {
        let mut reviewed = Vec::<KnownChart>::new();
        // A digest that one component gives must not become another's.
        in_use.sort_by_key(|(chart, _)| !chart.digest.is_empty());
        for (chart, version) in in_use.iter().filter(|(chart, _)| chart.git.is_none()) {
            let is_it = |known: &&KnownChart| known.is(chart, &version.to_string());
            let known = stored.iter().find(is_it).cloned();
            if reviewed.iter().any(|other| is_it(&other)) {
                continue;
            }
            let Ok(source) = ChartSource::new(chart, namespace, hub, asker.waker).await else {
                reviewed.extend(known);
                continue;
            };
            let with_digest = |digest| KnownChart {
                repository: chart.repository.clone(),
                name: chart.name.clone(),
                version: version.to_string(),
                digest,
                ..KnownChart::default()
            };
            let last = known.as_ref().map(|known| known.newest.clone()).unwrap_or_default();
            let newest = || self.latest(&source, asker).map_or(last, |it| it.to_string());
            if !chart.digest.is_empty() {
                reviewed.push(KnownChart { newest: newest(), ..with_digest(chart.digest.clone()) });
                continue;
            }
            let at_hand = self.cache.at_hand(&source, version).await;
            let Some(known) = known.or_else(|| Some(with_digest(at_hand.as_ref()?.digest()))) else { continue };
            let mut known = KnownChart { newest: newest(), ..known };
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
                let max_age = self.age_for_reports(is_resync, asker);
                async move { charts.repositories.published(&source, &version, max_age).await }
            });
        answer.value
    }

    fn latest(self: &Arc<Self>, source: &ChartSource, asker: Asker) -> Option<Version> {
        let answer = self.latest.get(source.clone(), self.resync_interval, asker, |is_resync| {
            let (charts, source, max_age) = (self.clone(), source.clone(), self.age_for_reports(is_resync, asker));
            async move { charts.repositories.newest(&source, "*", max_age).await }
        });
        answer.value
    }

    /// What is only reported is not worth another download of an index, unless someone has asked.
    fn age_for_reports(&self, is_resync: bool, asker: Asker) -> Duration {
        if is_resync || asker.reconcile_at.trim().is_empty() { self.resync_interval / 2 } else { FRESH }
    }

    pub(super) async fn kept_archive(&self, source: &ChartSource, expected: &Expected) -> Option<Archive> {
        let Expected::First { namespace, digest } = expected else { return None };
        let file = self.repositories.downloads.copy(self.kept.get(&key(namespace, source, digest))?).await.ok()?;
        Archive::inspect(file).await.ok().filter(|archive| archive.has_digest(digest))
    }
}
