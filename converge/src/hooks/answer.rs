//! Whether a hook has to wait.

use outfitter_api::{
    ClusterAddon, ClusterAddonSpec, DeletionPolicy, Hook, ManagedCluster, ManagedClusterSpec, brief_list, names,
};
use outfitter_apiserver::registry::Filter;
use outfitter_plan::upgrade::has_reached;
use serde_json::Value;

use crate::{channels::UpgradeHints, store::Store};

pub(crate) struct Hooks {
    pub(crate) clusters: Store<ManagedClusterSpec>,
    pub(crate) addons: Store<ClusterAddonSpec>,
    pub(crate) upgrade_hints: UpgradeHints,
}

impl Hooks {
    /// What the call is to wait for, if anything. A Cluster that no ManagedCluster names is never held.
    pub(super) async fn hold(&self, hook: Hook, request: &Value) -> Result<Option<String>, String> {
        let metadata = &request["cluster"]["metadata"];
        let identity = metadata["namespace"]
            .as_str()
            .filter(|namespace| names::dns_label(namespace).is_ok())
            .zip(metadata["name"].as_str());
        let (namespace, name) = identity.ok_or("the request has no cluster with a namespace and a name")?;
        let version =
            request["toKubernetesVersion"].as_str().or(request["kubernetesVersion"].as_str()).unwrap_or_default();

        let mut hold = None;
        let clusters = self.clusters.list(namespace, Filter::All).await.map_err(|error| error.to_string())?;
        for cluster in clusters
            .iter()
            .filter(|cluster| cluster.spec.cluster_api.as_ref().is_some_and(|reference| reference.name == name))
        {
            let addons =
                self.addons.of_cluster(&cluster.metadata.namespaced_name()).await.map_err(|error| error.to_string())?;
            let awaits_workers =
                cluster.status.upgrade.as_ref().is_some_and(|upgrade| upgrade.step == Hook::AfterControlPlaneUpgrade);
            if hook == Hook::AfterClusterUpgrade && awaits_workers {
                self.upgrade_hints.send(cluster.metadata.namespaced_name());
            }
            hold = hold.or(reason_to_wait(hook, version, cluster, &addons));
        }
        Ok(hold)
    }
}

fn reason_to_wait(hook: Hook, version: &str, cluster: &ManagedCluster, addons: &[ClusterAddon]) -> Option<String> {
    let waiting_for = |names: Vec<&String>| {
        (!names.is_empty()).then(|| format!("Outfitter waits for the ClusterAddons {}", brief_list(names)))
    };
    match (hook, &cluster.status.upgrade) {
        _ if addons.is_empty() => None,
        (Hook::AfterControlPlaneInitialized, _) => None,
        (Hook::BeforeClusterDelete, _) if cluster.spec.deletion_policy == DeletionPolicy::Orphan => None,
        (Hook::BeforeClusterDelete, _) => {
            let staged = addons.iter().filter(|addon| !addon.spec.bundle.stages.of(hook).is_empty());
            waiting_for(staged.filter(|addon| !addon.has_run(hook)).map(|addon| &addon.metadata.name).collect())
        }
        (_, Some(upgrade)) if has_reached(&upgrade.to, version) => match upgrade.step {
            // A step on the way, in an upgrade over several minors.
            _ if hook != Hook::BeforeClusterUpgrade && !has_reached(version, &upgrade.to) => None,
            step if step > hook => None,
            step => waiting_for(upgrade.held_by.iter().collect())
                .or_else(|| (step < hook).then(|| format!("Outfitter has not yet seen the cluster get past {step:?}"))),
        },
        _ if has_reached(&cluster.status.kubernetes_version, version) => None,
        _ => Some(format!("Outfitter has not yet seen this upgrade of the ManagedCluster {}", cluster.metadata.name)),
    }
}
