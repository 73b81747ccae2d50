//! A fleet's state. Its JSON is the output of `-o json`.

use std::collections::{BTreeMap, HashMap};

use outfitter_api::{
    Cause, ClusterAddon, ClusterCounts, Conditions, HeldRemoval, ManagedCluster, ManagedService, Metadata, Phase,
    Progress, Readiness, Reason,
};
use serde::Serialize;

use super::advice::advice;

#[derive(Default, Serialize)]
pub(super) struct Report {
    pub(super) services: Vec<Service>,
    pub(super) problems: Vec<Problem>,
}

/// A ManagedService, or a ClusterAddon that someone wrote.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Service {
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) reason: Reason,
    pub(super) counts: Option<ClusterCounts>,
    pub(super) rollout: Option<Progress>,
    pub(super) held_removal: Option<HeldRemoval>,
    pub(super) clusters: Vec<Row>,
}

#[derive(Serialize)]
pub(super) struct Row {
    pub(super) name: String,
    /// What sets the cluster apart, if anything: `not started`, `old revision`, `no longer matches`, `removing`, `suspended` or `unreachable`.
    pub(super) note: &'static str,
    pub(super) components: Vec<Component>,
}

#[derive(PartialEq, Serialize)]
pub(super) struct Component {
    pub(super) name: String,
    pub(super) phase: Phase,
    pub(super) version: String,
}

#[derive(Serialize)]
pub(super) struct Problem {
    pub(super) namespace: String,
    /// `<service>/<component>`, a service, or `cluster`.
    pub(super) subject: String,
    pub(super) clusters: Vec<String>,
    pub(super) reason: Reason,
    /// That of the first cluster.
    pub(super) message: String,
    pub(super) next: String,
}

fn readiness(metadata: &Metadata, conditions: &Conditions) -> (Readiness, Cause) {
    conditions.readiness(metadata.generation).unwrap_or((Readiness::Reconciling, Cause::new(Reason::Pending, "")))
}

fn row(addon: &ClusterAddon, owner: Option<&ManagedService>, cluster: Option<&ManagedCluster>) -> Row {
    let revision = owner.and_then(|service| Some(&service.status.rollout.as_ref()?.revision.id));
    let note = match readiness(&addon.metadata, &addon.status.conditions) {
        (_, cause) if cause.reason == Reason::ClusterUnreachable => "unreachable",
        (Readiness::Suspended, _) => "suspended",
        _ if addon.metadata.is_deleting() => "removing",
        _ if owner.zip(cluster).is_some_and(|(service, cluster)| !service.spec.selects(cluster)) => "no longer matches",
        _ if revision.is_some_and(|id| addon.spec.revision.as_ref().is_none_or(|own| own.id != *id)) => "old revision",
        _ => "",
    };
    let components = addon.status.components.iter().map(|status| Component {
        name: status.name.clone(),
        phase: status.phase,
        version: status.version.clone(),
    });
    Row { name: addon.spec.cluster_ref.name.clone(), note, components: components.collect() }
}

impl Report {
    /// If `clusters` is a selection, the addons of other clusters are left out.
    pub(super) fn new(
        services: &[ManagedService],
        clusters: &[ManagedCluster],
        addons: &[ClusterAddon],
        is_selection: bool,
    ) -> Self {
        let (mut report, mut groups) = (Self::default(), BTreeMap::new());
        let key = |metadata: &Metadata, name: &str| (metadata.namespace.clone(), name.to_owned());
        let by_name: HashMap<_, _> =
            clusters.iter().map(|cluster| (key(&cluster.metadata, &cluster.metadata.name), cluster)).collect();
        let owners: HashMap<_, _> =
            services.iter().map(|service| (key(&service.metadata, &service.metadata.name), service)).collect();
        for ManagedService { metadata, spec, status } in services {
            let (readiness, cause) = readiness(metadata, &status.conditions);
            let is_its_own = status.problems.iter().all(|problem| problem.reason != cause.reason);
            if (readiness == Readiness::Stalled && is_its_own) || cause.reason == Reason::WaitingForApproval {
                report.note(metadata, &metadata.name, None, &cause, format!("msvc/{}", metadata.name));
            }
            let selected = clusters
                .iter()
                .filter(|cluster| cluster.metadata.namespace == metadata.namespace && spec.selects(cluster));
            let rows = selected.map(|cluster| {
                (
                    cluster.metadata.name.clone(),
                    Row { name: cluster.metadata.name.clone(), note: "not started", components: Vec::new() },
                )
            });
            let rollout = status.rollout.as_ref().map(|rollout| rollout.progress.clone());
            let service = Service {
                reason: cause.reason,
                counts: status.clusters,
                rollout,
                held_removal: status.held_removal.clone(),
                ..Service::default()
            };
            groups.insert(key(metadata, &metadata.name), (service, rows.collect::<BTreeMap<_, _>>()));
        }
        for ManagedCluster { metadata, status, .. } in clusters {
            if let (Readiness::Stalled, cause) = readiness(metadata, &status.conditions) {
                report.note(metadata, "cluster", Some(&metadata.name), &cause, format!("mcl/{}", metadata.name));
            }
        }
        for addon in addons {
            let (metadata, name) = (&addon.metadata, addon.service_name().unwrap_or(&addon.metadata.name));
            let cluster = by_name.get(&key(metadata, &addon.spec.cluster_ref.name)).copied();
            if cluster.is_some() || !is_selection {
                let own = || {
                    (
                        Service {
                            reason: readiness(metadata, &addon.status.conditions).1.reason,
                            ..Service::default()
                        },
                        BTreeMap::new(),
                    )
                };
                let row = row(addon, owners.get(&key(metadata, name)).copied(), cluster);
                groups.entry(key(metadata, name)).or_insert_with(own).1.insert(row.name.clone(), row);
                report.note_addon(addon, name);
            }
        }
        let finish = |((namespace, name), (service, rows)): (_, (_, BTreeMap<_, _>))| Service {
            namespace,
            name,
            clusters: rows.into_values().collect(),
            ..service
        };
        report.services = groups.into_iter().map(finish).collect();
        report
    }

    fn note_addon(&mut self, addon: &ClusterAddon, service: &str) {
        let (metadata, cluster, object) =
            (&addon.metadata, Some(&addon.spec.cluster_ref.name), format!("cad/{}", addon.metadata.name));
        let failing: Vec<_> = addon
            .status
            .components
            .iter()
            .filter(|status| status.phase.is_failing() || status.reason == Reason::Drifted)
            .collect();
        match readiness(metadata, &addon.status.conditions) {
            // The cluster tells of that.
            (_, cause) if [Reason::ClusterUnreachable, Reason::ClusterChanged].contains(&cause.reason) => {}
            (Readiness::Stalled, cause) if failing.is_empty() => self.note(metadata, service, cluster, &cause, object),
            _ => failing.iter().for_each(|status| {
                self.note(
                    metadata,
                    &format!("{service}/{}", status.name),
                    cluster,
                    &Cause::new(status.reason.clone(), &status.message),
                    object.clone(),
                );
            }),
        }
    }

    /// Clusters that have one subject failing for one reason share a problem.
    fn note(
        &mut self,
        Metadata { namespace, .. }: &Metadata,
        subject: &str,
        cluster: Option<&String>,
        Cause { reason, message }: &Cause,
        object: String,
    ) {
        let known = self
            .problems
            .iter_mut()
            .find(|known| (&known.namespace, known.subject.as_str(), &known.reason) == (namespace, subject, reason));
        match known {
            Some(known) => known.clusters.extend(cluster.cloned()),
            None => self.problems.push(Problem {
                namespace: namespace.clone(),
                subject: subject.into(),
                clusters: Vec::from_iter(cluster.cloned()),
                reason: reason.clone(),
                message: message.clone(),
                next: advice(reason, &format!("-n {namespace} {object}")),
            }),
        }
    }
}
