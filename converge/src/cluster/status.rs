//! A ManagedCluster's own status, from what was observed. It is pure.

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{
    APPROVE_CLUSTER, CONTROL_PLANE_READY, Cause, ClusterAddon, ClusterApiStatus, ConditionStatus, Endpoint,
    ManagedCluster, ManagedClusterStatus, Metadata, REMOVAL_HELD, Readiness, Reason, UPGRADE_TO, brief_list, shorten,
};
use outfitter_plan::{guard, restore::Restorable, upgrade};
use outfitter_remote::{Health, cluster_api::View};

use super::{capi::Capi, connector::Probe, eks};
use crate::addons::Connectivity;

pub(super) struct Observed<'a> {
    pub(super) cluster: &'a ManagedCluster,
    pub(super) addons: &'a [ClusterAddon],
    pub(super) capi: &'a Capi,
    pub(super) capi_status: Option<ClusterApiStatus>,
    /// `None` unless it [`has_control_plane`].
    pub(super) probe: Option<Probe>,
    pub(super) cloud_kubeconfig_failure: Option<Cause>,
    pub(super) is_discovery_suspended: bool,
    pub(super) is_upgrade_hinted: bool,
    pub(super) is_namespace_terminating: bool,
}

/// Whether there is anything to connect to, as far as Cluster API and EKS say.
pub(super) fn has_control_plane(cluster: &ManagedCluster, capi: &Capi) -> bool {
    capi.is_ok() && (cluster.spec.eks.is_none() || cluster.has_eks_control_plane())
}

impl Observed<'_> {
    pub(super) fn status(&self, now: Timestamp) -> (ManagedClusterStatus, (Readiness, Cause), Connectivity) {
        let generation = self.cluster.metadata.generation;
        let mut status = ManagedClusterStatus {
            observed_generation: generation,
            cluster_api: self.capi_status.clone(),
            discovery_suspended: self.is_discovery_suspended,
            ..self.cluster.status.clone()
        };
        status.restored = self.cluster.restored().cloned();
        // Cluster API vouches for a cluster that it has made again.
        let uids = [&self.cluster.status, &status]
            .map(|status| status.cluster_api.as_ref().map_or("", |theirs| theirs.uid.as_str()));
        if !uids[0].is_empty() && uids[0] != uids[1] {
            status.cluster_id.clear();
        }
        let (connectivity, is_up, cause) = self.control_plane(&mut status);
        status.conditions.set(CONTROL_PLANE_READY, is_up, &cause, generation, now);
        if let Ok(view) = self.capi {
            self.follow_version(&mut status, view.as_ref());
        }
        if let Some(eks) = status.eks.as_mut().filter(|_| eks::awaits_deletion_stages(self.cluster)) {
            eks.cleared_for_deletion =
                self.is_namespace_terminating || self.addons.iter().all(eks::is_ready_for_deletion);
        }
        let readiness = self.readiness(&status, is_up, cause);
        if readiness.1.reason == Reason::RemovalHeld {
            status.conditions.set(REMOVAL_HELD, ConditionStatus::True, &readiness.1, generation, now);
        } else {
            status.conditions.0.retain(|condition| condition.kind != REMOVAL_HELD);
        }
        (status, readiness, connectivity)
    }

    /// Puts the server and its version in the status, and says what ControlPlaneReady is.
    fn control_plane(&self, status: &mut ManagedClusterStatus) -> (Connectivity, ConditionStatus, Cause) {
        let down = |cause: Cause| (Connectivity::Down(cause.clone()), ConditionStatus::False, cause);
        let connecting = (
            Connectivity::Probing,
            ConditionStatus::Unknown,
            Cause::new(Reason::Connecting, "the API server has not answered yet"),
        );
        let Some(Probe { connection, health, expiry, .. }) = &self.probe else {
            return match (self.capi, &eks::not_ready(self.cluster)) {
                (Err(cause), _) | (_, Some((Readiness::Stalled, cause))) => down(cause.clone()),
                _ => connecting,
            };
        };
        status.credentials_expire_at = expiry.map(|time| format!("{time:.0}"));
        let endpoint = connection.as_ref().and_then(|(_, server)| endpoint(server.as_ref()?));
        let is_same_server = endpoint.is_none() || endpoint == status.api_server;
        // Once a cluster is known, another server has to show that it is the same one before templates see it.
        if endpoint.is_some() && status.cluster_id.is_empty() {
            status.api_server.clone_from(&endpoint);
        }
        let last =
            status.conditions.get(CONTROL_PLANE_READY).filter(|_| is_same_server || !status.new_cluster_id.is_empty());
        let last = last.map(|last| (last.status, last.cause()));
        if *health != Health::Unknown {
            status.new_cluster_id.clear();
        }
        match (health, last) {
            (Health::Up { id: Some(id), .. }, _) if !self.accepts(&status.cluster_id, id) => {
                status.new_cluster_id.clone_from(id);
                down(self.changed(&status.cluster_id, id))
            }
            (Health::Up { version, id }, _) => {
                if id.is_some() || !is_same_server {
                    status.cluster_id = id.clone().unwrap_or_default();
                }
                (status.kubernetes_version, status.api_server) = (version.clone(), endpoint);
                let connection = connection.as_ref().map_or(0, |(id, _)| *id);
                (
                    Connectivity::Up { connection },
                    ConditionStatus::True,
                    Cause::new(Reason::Connected, "the API server answers"),
                )
            }
            (Health::Down(cause), _) => down(cause.clone()),
            // Until the first probe after a restart has ended, the last one's result stands, so that a restart writes
            // nothing. Any other failure was the kubeconfig's, and is over if there is a connection to probe.
            (Health::Unknown, Some((ConditionStatus::False, cause)))
                if [Reason::Unauthorized, Reason::Unreachable, Reason::ClusterChanged].contains(&cause.reason) =>
            {
                down(cause)
            }
            (Health::Unknown, Some((ConditionStatus::True, cause))) => {
                (Connectivity::Probing, ConditionStatus::True, cause)
            }
            (Health::Unknown, _) => connecting,
        }
    }

    /// EKS vouches for its clusters, since it gives their address and their CA.
    fn accepts(&self, known: &str, found: &str) -> bool {
        ["", found].contains(&known)
            || self.cluster.spec.eks.is_some()
            || self.cluster.metadata.annotation(APPROVE_CLUSTER) == found
    }

    fn changed(&self, known: &str, found: &str) -> Cause {
        let Metadata { namespace, name, .. } = &self.cluster.metadata;
        let message = format!(
            "its credentials lead to the cluster {found}, and no longer to {known}, so nothing is installed or removed; \
             put the right ones back, or run `outfitter approve -n {namespace} mcl/{name}` to install on the new cluster"
        );
        Cause::new(Reason::ClusterChanged, message)
    }

    fn follow_version(&self, status: &mut ManagedClusterStatus, view: Option<&View>) {
        let by_capi = view.and_then(View::control_plane_version).map(|version| shorten(version, 64));
        if let Some(version) = by_capi.or_else(|| eks::version(self.cluster, &status.kubernetes_version)) {
            status.kubernetes_version = version;
        }
        let (by_eks, by_annotation) = (eks::announced(self.cluster), self.cluster.metadata.annotations.get(UPGRADE_TO));
        let observed = upgrade::Observed {
            version: &status.kubernetes_version,
            announced: view.and_then(View::wanted_version).or(by_eks.as_ref().or(by_annotation).map(String::as_str)),
            workers_upgraded: eks::are_nodes_upgraded(self.cluster)
                && view.is_none_or(|view| view.are_workers_upgraded(self.is_upgrade_hinted)),
            addons: self.addons,
        };
        status.upgrade = upgrade::advance(status.upgrade.as_ref(), &observed);
    }

    fn readiness(&self, status: &ManagedClusterStatus, is_up: ConditionStatus, cause: Cause) -> (Readiness, Cause) {
        let cluster = self.cluster;
        let suspended = |why| (Readiness::Suspended, Cause::new(Reason::Suspended, why));
        let is_paused = self.capi.is_ok() && status.cluster_api.as_ref().is_some_and(|theirs| theirs.paused);
        let eks_upgrade = status.upgrade.as_ref().filter(|_| cluster.spec.eks.is_some());
        match is_up {
            _ if let Some(held) = &status.held_removal => {
                let hold = guard::describe(held, &format!("mcl/{}", cluster.metadata.name), &cluster.metadata);
                (Readiness::Stalled, Cause::new(Reason::RemovalHeld, hold))
            }
            _ if cluster.has_passed_the_guard() && !cluster.is_deletion_cleared() => eks::not_ready(cluster).unwrap_or(
                (Readiness::Reconciling, Cause::new(Reason::Deleting, "asking EKS whether the cluster is protected")),
            ),
            _ if cluster.metadata.is_deleting() && !cluster.is_deletion_cleared() => (
                Readiness::Reconciling,
                Cause::new(Reason::Deleting, "its deletion waits a few seconds, to be judged with others"),
            ),
            _ if cluster.metadata.is_deleting() => {
                self.deletion(Some(cause).filter(|_| is_up == ConditionStatus::False))
            }
            _ if cluster.spec.suspend => suspended("spec.suspend is set"),
            _ if is_paused => suspended("its Cluster is paused"),
            _ if status.discovery_suspended => suspended("its ClusterDiscovery is suspended"),
            _ if let Some(readiness) = eks::not_ready(cluster) => readiness,
            _ if let Some(failure) = &self.cloud_kubeconfig_failure => (Readiness::Stalled, failure.clone()),
            ConditionStatus::True
                if let Some(failure) = self.probe.as_ref().and_then(|probe| probe.renewal_failure.clone()) =>
            {
                (Readiness::Stalled, failure)
            }
            ConditionStatus::True if let Some(upgrade) = eks_upgrade => {
                let message = format!("the upgrade to {} is at {:?}", upgrade.to, upgrade.step);
                (Readiness::Reconciling, Cause::new(Reason::Upgrading, message))
            }
            ConditionStatus::True => (Readiness::Ready, cause),
            ConditionStatus::Unknown => (Readiness::Reconciling, cause),
            ConditionStatus::False => (Readiness::Stalled, cause),
        }
    }

    fn deletion(&self, unreachable: Option<Cause>) -> (Readiness, Cause) {
        let waiting =
            format!("its deletion waits for {}", brief_list(self.addons.iter().map(|addon| &addon.metadata.name)));
        match unreachable {
            Some(Cause { reason, message }) => {
                let message = format!("{waiting}, and {message}; set spec.deletionPolicy to Orphan to let go");
                (Readiness::Stalled, Cause::new(reason, message))
            }
            None => (Readiness::Reconciling, Cause::new(Reason::Deleting, waiting)),
        }
    }
}

fn endpoint(server: &str) -> Option<Endpoint> {
    let url = url::Url::parse(server).ok()?;
    let host = url.host_str()?.trim_matches(['[', ']']).into();
    Some(Endpoint { url: server.into(), host, port: url.port_or_known_default()?.into() })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    const SERVER: &str = "https://a:6443";

    /// Ready and its reason, and what addons are told. `last` is the stored reason of ControlPlaneReady.
    fn outcome(changes: &Value, last: Option<Reason>, capi: Capi, health: Health) -> String {
        let mut cluster = json!({"metadata": {}, "spec": {}, "status": {"apiServer": endpoint(SERVER)}});
        outfitter_plan::merge(&mut cluster, changes.clone());
        let mut cluster: ManagedCluster = from_value(cluster).unwrap();
        if let Some(reason) = last {
            let is_up = (reason == Reason::Connected).into();
            cluster.status.conditions.set(
                CONTROL_PLANE_READY,
                is_up,
                &Cause::new(reason, ""),
                0,
                Timestamp::UNIX_EPOCH,
            );
        }
        let observed = Observed {
            cluster: &cluster,
            addons: &[],
            capi: &capi,
            capi_status: None,
            probe: has_control_plane(&cluster, &capi).then(|| Probe {
                renewal_failure: None,
                expiry: None,
                connection: Some((0, Some(SERVER.into()))),
                health,
            }),
            cloud_kubeconfig_failure: None,
            is_discovery_suspended: false,
            is_upgrade_hinted: false,
            is_namespace_terminating: false,
        };
        let (_, (readiness, cause), connectivity) = observed.status(Timestamp::UNIX_EPOCH);
        let connectivity = match connectivity {
            Connectivity::Up { .. } => "up",
            Connectivity::Probing => "probing",
            Connectivity::Down(_) => "down",
        };
        format!("{readiness:?} {} {connectivity}", cause.reason)
    }

    #[test]
    fn the_last_probe_of_the_same_server_stands_until_the_next_has_ended() {
        let moved = json!({"status": {"apiServer": endpoint("https://b:6443")}});
        for (changes, last, expected) in [
            (json!({}), None, "Reconciling Connecting probing"),
            (json!({}), Some(Reason::Connected), "Ready Connected probing"),
            (json!({}), Some(Reason::Unreachable), "Stalled Unreachable down"),
            (json!({}), Some(Reason::InvalidKubeconfig), "Reconciling Connecting probing"),
            (moved.clone(), Some(Reason::Connected), "Reconciling Connecting probing"),
            (moved, Some(Reason::Unreachable), "Reconciling Connecting probing"),
        ] {
            assert_eq!(outcome(&changes, last.clone(), Ok(None), Health::Unknown), expected, "{changes} {last:?}");
        }
    }

    #[test]
    fn another_cluster_is_refused_until_it_is_approved_or_its_provider_vouches_for_it() {
        let known = |mut changes: Value| {
            outfitter_plan::merge(&mut changes, json!({"status": {"clusterID": "old"}}));
            changes
        };
        let approved = |id| known(json!({"metadata": {"annotations": {APPROVE_CLUSTER: id}}}));
        for (changes, found, expected) in [
            (json!({}), Some("new"), "Ready Connected up"),
            (known(json!({})), Some("old"), "Ready Connected up"),
            (known(json!({})), None, "Ready Connected up"),
            (known(json!({})), Some("new"), "Stalled ClusterChanged down"),
            (approved("another"), Some("new"), "Stalled ClusterChanged down"),
            (approved("new"), Some("new"), "Ready Connected up"),
            (
                known(json!({"status": {"clusterAPI": {"presence": "Present", "uid": "former"}}})),
                Some("new"),
                "Ready Connected up",
            ),
        ] {
            let health = Health::Up { version: "1.34.0".into(), id: found.map(Into::into) };
            assert_eq!(outcome(&changes, Some(Reason::Connected), Ok(None), health), expected, "{changes} {found:?}");
        }
    }

    #[test]
    fn deletion_suspension_and_the_clusters_provider_outrank_the_probe() {
        let (up, down) = (
            || Health::Up { version: "1.34.0".into(), id: None },
            || Health::Down(Cause::new(Reason::Unreachable, "")),
        );
        let deleted = json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}, "spec": {"suspend": true}, "status": {"teardown": "Cleared"}});
        let eks = json!({"spec": {"eks": {"name": "c", "region": "r", "management": "Observe"}}});
        for (changes, capi, health, expected) in [
            (json!({}), Ok(None), up(), "Ready Connected up"),
            (json!({}), Ok(None), down(), "Stalled Unreachable down"),
            (json!({}), Err(Cause::new(Reason::ClusterGone, "")), up(), "Stalled ClusterGone down"),
            (eks, Ok(None), up(), "Reconciling Progressing probing"),
            (json!({"spec": {"suspend": true}}), Ok(None), down(), "Suspended Suspended down"),
            (deleted.clone(), Ok(None), up(), "Reconciling Deleting up"),
            (deleted, Ok(None), down(), "Stalled Unreachable down"),
        ] {
            assert_eq!(outcome(&changes, Some(Reason::Connected), capi, health), expected, "{changes}");
        }
    }
}
