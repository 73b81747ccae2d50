//! Cuts a plan into pages. One may end in the middle of a cluster, which the next page then has too.

use futures::{StreamExt, stream};
use outfitter_api::ClusterPlan;
use tokio::time::Instant;

/// `CLUSTER` once that is done, and `CLUSTER/N` once its first N changes are.
#[derive(Default)]
pub(super) struct Cursor<'a> {
    cluster: &'a str,
    done: Option<usize>,
}

impl<'a> Cursor<'a> {
    pub(super) fn parse(text: &'a str) -> Self {
        let (cluster, done) = text.split_once('/').unwrap_or((text, ""));
        Self { cluster, done: done.parse().ok() }
    }

    pub(super) fn has_more_of(&self, cluster: &str) -> bool {
        cluster > self.cluster || (cluster == self.cluster && self.done.is_some())
    }
}

/// A cluster's changes, without their details.
pub(super) struct Found<K, C> {
    pub(super) cluster: K,
    pub(super) name: String,
    pub(super) errors: Vec<String>,
    pub(super) changes: Vec<C>,
}

/// The plans, and the cursor of the rest if the deadline has come first. A page has at least one change.
pub(super) async fn fill<K: Copy, C, F: Future<Output = ClusterPlan>>(
    found: Vec<Found<K, C>>,
    cursor: &Cursor<'_>,
    deadline: Option<Instant>,
    detail: impl Fn(K, C) -> F,
) -> (Vec<ClusterPlan>, Option<String>) {
    let (mut plans, mut work) = (Vec::new(), Vec::new());
    for (index, Found { cluster, name, errors, changes }) in found.into_iter().enumerate() {
        let done = cursor.done.filter(|_| name == cursor.cluster);
        for (position, change) in changes.into_iter().enumerate().skip(done.unwrap_or(0)) {
            work.push(unless_late(deadline.filter(|_| !work.is_empty()), (index, position), detail(cluster, change)));
        }
        plans.push(ClusterPlan {
            name,
            errors: if done.is_some() { Vec::new() } else { errors },
            ..ClusterPlan::default()
        });
    }
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut parts = stream::iter(work).buffered(cores.clamp(2, 10));
    while let Some(((index, position), part)) = parts.next().await {
        let Some(mut part) = part else {
            let next = format!("{}/{position}", plans[index].name);
            plans.truncate(index + 1);
            return (plans, Some(next));
        };
        plans[index].append(&mut part);
    }
    (plans, None)
}

async fn unless_late<P, F: Future>(deadline: Option<Instant>, place: P, work: F) -> (P, Option<F::Output>) {
    (place, if deadline.is_none_or(|deadline| Instant::now() < deadline) { Some(work.await) } else { None })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn slow_changes_take_several_pages_and_each_comes_once() {
        let (mut next, mut pages, mut seen) = (Some(String::new()), 0, Vec::new());
        while let Some(text) = next {
            let cursor = Cursor::parse(&text);
            let names = ["a", "b", "c"].into_iter().filter(|name| cursor.has_more_of(name));
            let found = names.map(|name| Found {
                cluster: name,
                name: name.into(),
                errors: vec![name.into()],
                changes: Vec::from_iter(0..12),
            });
            let detail = async |cluster, change| {
                tokio::time::sleep(Duration::from_secs(25)).await;
                ClusterPlan { errors: vec![format!("{cluster}{change}")], ..ClusterPlan::default() }
            };
            let plans;
            let started = Instant::now();
            (plans, next) = fill(found.collect(), &cursor, Some(started + Duration::from_secs(10)), detail).await;
            assert!(started.elapsed() < Duration::from_secs(60));
            seen.extend(plans.into_iter().flat_map(|plan| plan.errors));
            pages += 1;
        }
        let expected = ["a", "b", "c"]
            .map(|name| [name.into()].into_iter().chain((0..12).map(move |change| format!("{name}{change}"))));
        assert_eq!((seen, pages > 3), (expected.into_iter().flatten().collect(), true));
    }
}
