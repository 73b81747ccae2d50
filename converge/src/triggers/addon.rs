//! Which keys a write of a ClusterAddon concerns. There are many, so only a little of each is read.

use std::{
    collections::{HashSet, VecDeque},
    time::Duration,
};

use outfitter_api::{Metadata, NameRef};

use parking_lot::Mutex;
use serde::{Deserialize, de::IgnoredAny};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::each_change;
use crate::{
    context::Context,
    queue::{Key, Name},
};

/// A service reads all of its children, so the news from them is gathered for this long first.
const CHILD_NEWS_DELAY: Duration = Duration::from_millis(200);
/// An addon that stays suspended needs nothing but its status. Its cluster takes its turn after one of these pauses:
/// the longer while more such writes are coming in, which are not to be slowed down.
const LEISURELY_PAUSE: Duration = Duration::from_millis(4);
const YIELDING_PAUSE: Duration = Duration::from_millis(100);

#[derive(Deserialize)]
struct Outline {
    metadata: Metadata,
    spec: SpecOutline,
    #[serde(default)]
    status: StatusOutline,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SpecOutline {
    cluster_ref: NameRef,
    #[serde(default)]
    suspend: bool,
    #[serde(default)]
    components: Vec<ComponentOutline>,
    #[serde(default)]
    overrides: Vec<OverrideOutline>,
    stages: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct OverrideOutline {
    #[serde(default)]
    components: Vec<ComponentOutline>,
}

#[derive(Deserialize)]
struct ComponentOutline {
    helm: Option<HelmOutline>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HelmOutline {
    service_template: Option<String>,
}

impl SpecOutline {
    fn templates(&self) -> impl Iterator<Item = &str> {
        let components = self.components.iter().chain(self.overrides.iter().flat_map(|change| &change.components));
        components.filter_map(|component| component.helm.as_ref()?.service_template.as_deref())
    }
}

#[derive(Default, Deserialize)]
struct StatusOutline {
    #[serde(default)]
    inventory: Vec<IgnoredAny>,
}

impl AsRef<Metadata> for Outline {
    fn as_ref(&self) -> &Metadata {
        &self.metadata
    }
}

impl Outline {
    /// A cluster's upgrade or deletion waits for the status of an addon with stages, even of a suspended one.
    fn is_dormant(&self) -> bool {
        self.spec.suspend
            && self.spec.stages.is_none()
            && self.status.inventory.is_empty()
            && !self.metadata.is_deleting()
    }
}

pub(super) async fn follow(context: &Context) {
    let (queue, leisurely, news) = (&context.queue, Mutex::new((VecDeque::new(), HashSet::new())), Notify::new());
    let react = async |addon: &Outline, previous: Option<&Outline>, more_than_status| {
        let Outline { metadata, spec, .. } = addon;
        let cluster = Name::beside(metadata, &spec.cluster_ref.name);
        if !addon.is_dormant() || !previous.is_none_or(Outline::is_dormant) {
            queue.add(Key::Cluster(cluster));
        } else if more_than_status {
            let (order, waiting) = &mut *leisurely.lock();
            order.extend(waiting.insert(cluster.clone()).then_some(cluster));
            news.notify_one();
        }
        if let Some((service, _)) = metadata.name.split_once('.') {
            queue.add_after(Key::Service(Name::beside(metadata, service)), CHILD_NEWS_DELAY);
        }
        // A template that is being deleted waits for its last user.
        let used = previous.filter(|_| more_than_status).into_iter().flat_map(|old| old.spec.templates());
        used.for_each(|name| queue.add(Key::Template(Name::beside(metadata, name))));
        Ok(())
    };
    let pace = async {
        loop {
            let next = {
                let (order, waiting) = &mut *leisurely.lock();
                order.pop_front().inspect(|cluster| _ = waiting.remove(cluster))
            };
            let Some(cluster) = next else {
                news.notified().await;
                continue;
            };
            queue.add(Key::Cluster(cluster));
            if timeout(LEISURELY_PAUSE, news.notified()).await.is_ok() {
                sleep(YIELDING_PAUSE).await;
            }
        }
    };
    tokio::join!(each_change(&context.addons, react), pace);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_suspended_addon_that_nothing_waits_for_is_dormant() {
        let is_dormant = |part: &str, field: &str, value| {
            let mut addon = json!({"metadata": {"name": "a"}, "spec": {"clusterRef": {"name": "c"}, "suspend": true}});
            addon[part][field] = value;
            serde_json::from_value::<Outline>(addon).unwrap().is_dormant()
        };
        assert!(is_dormant("status", "inventory", json!([])));
        assert!(!is_dormant("status", "inventory", json!([{}])));
        assert!(!is_dormant("spec", "suspend", json!(false)));
        assert!(!is_dormant("spec", "stages", json!({})));
        assert!(!is_dormant("metadata", "deletionTimestamp", json!("2026-01-01T00:00:00Z")));
    }
}
