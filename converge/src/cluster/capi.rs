//! What the hub's objects of Cluster API say of a cluster.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use outfitter_api::{Cause, ClusterApiStatus, ManagedCluster, ObjectRef, Presence};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    connection::Connection,
    context::Context,
    news::{Kind, Watched},
    objects,
    queue::{Key, Name},
};

pub(crate) const CLUSTER: Kind = ("cluster.x-k8s.io/v1beta2", "Cluster");
const OLDER_CLUSTER: Kind = ("cluster.x-k8s.io/v1beta1", "Cluster");
pub(crate) const WATCHED: &[Watched] = &[(CLUSTER, "clusters", None), (OLDER_CLUSTER, "clusters", None)];

/// Only the Cluster is watched. The objects that it refers to are read again this often.
const LIFETIME: Duration = Duration::from_secs(60);
/// During an upgrade, and after a failure.
const SHORT_LIFETIME: Duration = Duration::from_secs(2);

/// `.CAPI` as templates see it: `Cluster`, `ControlPlane` and `InfraCluster`.
#[derive(Clone)]
pub(crate) struct View(pub(crate) Value);

impl View {
    fn cluster(&self) -> &Value {
        &self.0["Cluster"]
    }

    pub(super) fn status(&self) -> ClusterApiStatus {
        let metadata = &self.cluster()["metadata"];
        ClusterApiStatus {
            presence: if metadata["deletionTimestamp"].is_null() { Presence::Present } else { Presence::Deleting },
            paused: self.cluster()["spec"]["paused"] == true
                || !metadata["annotations"]["cluster.x-k8s.io/paused"].is_null(),
            labels: serde_json::from_value(metadata["labels"].clone()).unwrap_or_default(),
        }
    }

    pub(super) fn wanted_version(&self) -> Option<&str> {
        self.cluster()["spec"]["topology"]["version"].as_str()
    }

    /// The lowest version of its machines, so it rises only when the whole control plane has.
    pub(super) fn control_plane_version(&self) -> Option<&str> {
        self.0["ControlPlane"]["status"]["version"].as_str().map(|version| version.trim_start_matches('v'))
    }

    /// Whether the nodes have the new version too. `hinted` says that AfterClusterUpgrade was called, which anyone can do.
    pub(super) fn are_workers_upgraded(&self, hinted: bool) -> bool {
        let pending = objects::annotation(self.cluster(), "runtime.cluster.x-k8s.io/pending-hooks").unwrap_or_default();
        let is_pending = |hook| pending.split(',').any(|name| name.trim() == hook);
        // v1beta1 has the newer conditions in a list of their own.
        let lists = [&self.cluster()["status"], &self.cluster()["status"]["v1beta2"]]
            .map(|status| status["conditions"].as_array());
        let conditions =
            |kind| lists.into_iter().flatten().flatten().filter(move |condition| condition["type"] == kind);
        let rolling = conditions("RollingOut").any(|condition| condition["status"] == "True");
        let is_current =
            |generation: &Value| generation.is_null() || *generation == self.cluster()["metadata"]["generation"];
        let reconciled = conditions("TopologyReconciled")
            .all(|condition| condition["status"] == "True" && is_current(&condition["observedGeneration"]));
        let earlier = ["AfterControlPlaneUpgrade", "BeforeWorkersUpgrade", "AfterWorkersUpgrade"];
        !rolling
            && !earlier.into_iter().any(is_pending)
            && if is_pending("AfterClusterUpgrade") { hinted } else { reconciled }
    }
}

#[derive(Default)]
pub(super) struct Follower {
    /// The Cluster's name, and the last good reading of it. `None` if it is known not to exist.
    known: Option<(String, Option<View>)>,
    failure: Cause,
    fresh: Arc<AtomicBool>,
    expiry: Option<AbortOnDropHandle<()>>,
}

impl Follower {
    /// A failure to read is reported only if there has been no good reading.
    pub(super) async fn view(
        &mut self,
        context: &Context,
        cluster: &ManagedCluster,
        name: &str,
    ) -> Result<Option<View>, Cause> {
        let renamed = self.known.take_if(|(known, _)| known != name).is_some();
        if !self.fresh.swap(true, Ordering::Relaxed) || renamed {
            let news = context.capi_news.about([Name::beside(&cluster.metadata, name)]);
            let last = self.known.as_ref().and_then(|(_, view)| view.as_ref());
            let outcome = read(context.hub.connection(), &cluster.metadata.namespace, name, last).await;
            let rising = |view: &View| {
                view.wanted_version()
                    .is_some_and(|wanted| wanted.trim_start_matches('v') != cluster.status.kubernetes_version)
            };
            let lifetime = if outcome.as_ref().map_or(true, |view| view.as_ref().is_some_and(rising)) {
                SHORT_LIFETIME
            } else {
                LIFETIME
            };
            match outcome {
                Ok(view) => self.known = Some((name.into(), view)),
                Err(cause) => self.failure = Cause::new(&cause.reason, cause.message),
            }
            let (fresh, queue, key) =
                (self.fresh.clone(), context.queue.clone(), Key::Cluster(Name::of(&cluster.metadata)));
            self.expiry = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                let _ = tokio::time::timeout(lifetime, news).await;
                fresh.store(false, Ordering::Relaxed);
                queue.add(key);
            })));
        }
        self.known.as_ref().map(|(_, view)| view.clone()).ok_or_else(|| self.failure.clone())
    }
}

pub(crate) async fn read(
    hub: &Connection,
    namespace: &str,
    name: &str,
    last: Option<&View>,
) -> Result<Option<View>, Cause> {
    let id = |(api_version, kind): (&str, &str), name: &str| ObjectRef {
        api_version: api_version.into(),
        kind: kind.into(),
        namespace: namespace.into(),
        name: name.into(),
    };
    let Some(cluster) = objects::get(hub, &id(CLUSTER, name)).await? else {
        // Without the kind, nothing is known of the cluster.
        let served = hub.serves(&id(CLUSTER, name)).await? || hub.serves(&id(OLDER_CLUSTER, name)).await?;
        return if served { Ok(None) } else { Err(not_installed()) };
    };
    let mut view = json!({});
    for (key, field) in [("ControlPlane", "controlPlaneRef"), ("InfraCluster", "infrastructureRef")] {
        let text = |part: &str| cluster["spec"][field][part].as_str();
        // v1beta2 gives only the group. A version that does not exist leads to one that does.
        let api_version =
            text("apiVersion").map_or_else(|| format!("{}/v0", text("apiGroup").unwrap_or_default()), Into::into);
        let reference = id((&api_version, text("kind").unwrap_or_default()), text("name").unwrap_or_default());
        // We read with our own rights, so a reference must not lead templates to a Secret.
        if reference.group().ends_with(".cluster.x-k8s.io") && reference.check().is_ok() {
            // They go before the Cluster does, and values must not change for that.
            view[key] = objects::get(hub, &reference)
                .await?
                .map(steady)
                .or_else(|| Some(last?.0[key].clone()))
                .unwrap_or_default();
        }
    }
    view["Cluster"] = steady(cluster);
    Ok(Some(View(view)))
}

fn steady(mut object: Value) -> Value {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|field, _| !["managedFields", "resourceVersion"].contains(&field.as_str()));
    }
    object
}

/// The name and the labels of each Cluster in the namespace. Without the kind, that is not known.
pub(crate) async fn list(hub: &Connection, namespace: &str) -> Result<Vec<(String, BTreeMap<String, String>)>, Cause> {
    for (api_version, kind) in [CLUSTER, OLDER_CLUSTER] {
        let like = ObjectRef {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: String::new(),
        };
        if hub.serves(&like).await? {
            let identity = |cluster: &Value| {
                let labels = serde_json::from_value(cluster["metadata"]["labels"].clone()).unwrap_or_default();
                (cluster["metadata"]["name"].as_str().unwrap_or_default().to_owned(), labels)
            };
            return Ok(hub.list(&like, "").await?.iter().map(identity).collect());
        }
    }
    Err(not_installed())
}

fn not_installed() -> Cause {
    Cause::new("ClusterAPINotInstalled", "the hub does not serve Clusters of cluster.x-k8s.io")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_are_upgraded_when_the_cluster_says_so_and_a_call_counts_only_if_it_is_due() {
        let topology = |status: &str, generation: u32| json!({"conditions": [{"type": "TopologyReconciled", "status": status, "observedGeneration": generation}]});
        for (pending, status, hinted, expected) in [
            ("", topology("True", 2), false, true),
            ("", topology("True", 1), false, false),
            ("", topology("False", 2), true, false),
            ("", json!({"v1beta2": {"conditions": [{"type": "RollingOut", "status": "True"}]}}), true, false),
            ("AfterClusterUpgrade", topology("False", 2), true, true),
            ("AfterClusterUpgrade", topology("False", 2), false, false),
            ("AfterClusterUpgrade,AfterWorkersUpgrade", topology("False", 2), true, false),
        ] {
            let metadata = json!({"generation": 2, "annotations": {"runtime.cluster.x-k8s.io/pending-hooks": pending}});
            let view = View(json!({"Cluster": {"metadata": metadata, "status": status}}));
            assert_eq!(view.are_workers_upgraded(hinted), expected, "{pending} {status} {hinted}");
        }
    }
}
