//! Which ManagedClusters a discovery should have. It is pure.

use std::collections::{HashMap, HashSet};

use outfitter_api::{
    AksAccess, Cause, ClusterDiscovery, DISCOVERY_LABEL, DeletionPolicy, Eks, GkeAccess, KubeconfigAccess,
    ManagedCluster, ManagedClusterSpec, Management, Metadata, NameRef, Reason, SecretKeyRef,
};
use outfitter_cloud::Tags;
use outfitter_plan::{carry_labels, cloud::discovered_names};

use super::listing::{Found, Listings, Origin};

/// Holds the id under which a cluster was found.
const DISCOVERED_AS: &str = "outfitter.dev/discovered-as";
const DISCOVERED_LABELS: &str = "outfitter.dev/discovered-labels";

pub(super) struct Child<'a> {
    pub(super) wanted: ManagedCluster,
    pub(super) existing: Option<&'a ManagedCluster>,
    pub(super) kubeconfig: Option<&'a [u8]>,
}

#[derive(Default)]
pub(super) struct Plan<'a> {
    pub(super) children: Vec<Child<'a>>,
    pub(super) pruned: Vec<&'a ManagedCluster>,
    /// Those that stay because nothing is known of them just now.
    pub(super) unknown: usize,
    /// The ids of clusters that have a ManagedCluster of someone else's.
    pub(super) skipped: Vec<&'a str>,
    pub(super) problems: Vec<Cause>,
}

fn id_of(cluster: &ManagedCluster) -> Option<&str> {
    cluster.metadata.annotations.get(DISCOVERED_AS).map(String::as_str)
}

pub(super) fn plan<'a>(
    discovery: &ClusterDiscovery,
    listings: &'a Listings,
    clusters: &'a [ManagedCluster],
) -> Plan<'a> {
    let is_ours = |cluster: &&ManagedCluster| {
        id_of(cluster).is_some()
            && (cluster.metadata.labels.get(DISCOVERY_LABEL) == Some(&discovery.metadata.name)
                || cluster.metadata.is_owned_by(&discovery.metadata))
    };
    let (ours, others): (Vec<_>, Vec<_>) = clusters.iter().partition(is_ours);
    let mut ours: HashMap<_, _> =
        ours.into_iter().map(|cluster| (id_of(cluster).unwrap_or_default(), cluster)).collect();
    let mut names: HashSet<_> = clusters.iter().map(|cluster| cluster.metadata.name.clone()).collect();
    if let Some(cause) = changed_account(listings, ours.keys().copied()) {
        return Plan { unknown: ours.len(), problems: vec![cause], ..Plan::default() };
    }
    let mut plan = Plan::default();
    let about =
        |subject: &str, cause: &Cause| Cause::new(cause.reason.clone(), format!("{subject}: {}", cause.message));
    for (scope, listing) in listings.iter().filter_map(|(scope, listing)| Some((scope, listing.as_ref()?))) {
        plan.problems.extend(listing.failure.as_ref().map(|failure| about(scope, failure)));
        for found in &listing.found {
            let existing = ours.remove(found.id.as_str());
            let (labels, origin) = match &found.details {
                Ok(details) => details,
                Err(cause) => {
                    plan.unknown += usize::from(existing.is_some());
                    plan.problems.push(about(&found.id, cause));
                    continue;
                }
            };
            let mut free_name =
                || discovered_names(&found.name, &found.id).into_iter().find(|name| names.insert(name.clone()));
            // Of two discoveries the first keeps a cluster, and both give way to a ManagedCluster that someone wrote.
            let mut rivals = others.iter().filter(|other| existing.is_none() || id_of(other).is_none());
            let base = match existing {
                // It is made again once it is gone.
                Some(existing) if existing.metadata.is_deleting() => continue,
                _ if rivals.any(|other| is_the_same(other, found, origin)) => {
                    plan.pruned.extend(existing);
                    plan.skipped.push(&found.id);
                    continue;
                }
                Some(existing) => Some(existing.clone()),
                None if found.in_doubt => continue,
                None => free_name().map(|name| new_cluster(discovery, name, origin)),
            };
            let kubeconfig = if let Origin::Aks { kubeconfig, .. } = origin { kubeconfig.as_deref() } else { None };
            match base {
                Some(base) => plan.children.push(Child {
                    wanted: as_child(base, discovery, &found.id, (labels, origin)),
                    existing,
                    kubeconfig,
                }),
                None => plan
                    .problems
                    .push(Cause::new(Reason::NameTaken, format!("{}: other ManagedClusters have its names", found.id))),
            }
        }
    }
    for (id, cluster) in ours.into_iter().filter(|(_, cluster)| !cluster.metadata.is_deleting()) {
        // A scope that has left the spec has no clusters.
        match listings.get(id.split('/').next().unwrap_or_default()) {
            Some(listing) if listing.as_ref().is_none_or(|listing| listing.failure.is_some()) => plan.unknown += 1,
            _ => plan.pruned.push(cluster),
        }
    }
    plan
}

/// Another account's credentials would pass for the disappearance of every cluster. `ids` are of those that were found before.
fn changed_account<'a>(listings: &Listings, ids: impl Iterator<Item = &'a str>) -> Option<Cause> {
    let listed = listings.values().flatten().find_map(|listing| listing.account.as_ref())?;
    let known = ids.filter_map(|id| id.split('/').nth(1)).find(|known| known != listed)?;
    let advice = "put the right ones back, or make another ClusterDiscovery for them";
    Some(Cause::new(
        Reason::AccountChanged,
        format!("its clusters are in the AWS account {known}, and the credentials are of {listed}; {advice}"),
    ))
}

fn is_the_same(other: &ManagedCluster, found: &Found, origin: &Origin) -> bool {
    let server = other.status.api_server.as_ref().filter(|_| other.spec.eks.is_none());
    match origin {
        Origin::Eks { region, name, arn, endpoint } => {
            let in_this_account = other.status.eks.as_ref().is_none_or(|seen| seen.arn.is_empty() || seen.arn == *arn);
            other.spec.eks.as_ref().is_some_and(|eks| (&eks.region, &eks.name) == (region, name) && in_this_account)
                || server.is_some_and(|server| server.url.eq_ignore_ascii_case(endpoint.trim_end_matches('/')))
        }
        Origin::Gke { access, host } => {
            let place = |gke: &GkeAccess| [&gke.project, &gke.location, &gke.name].map(String::clone);
            other.spec.gke.as_ref().map(place) == Some(place(access))
                || server.is_some_and(|server| server.host == *host)
        }
        Origin::Aks { access, hosts, .. } => {
            let place = |aks: &AksAccess| {
                [&aks.subscription.subscription_id, &aks.resource_group, &aks.name].map(|part| part.to_lowercase())
            };
            id_of(other) == Some(&found.id)
                || other.spec.aks.as_ref().map(place) == Some(place(access))
                || server.is_some_and(|server| hosts.iter().any(|host| host.eq_ignore_ascii_case(&server.host)))
        }
        Origin::ClusterApi { name } => other.spec.cluster_api.as_ref().is_some_and(|reference| reference.name == *name),
    }
}

fn new_cluster(discovery: &ClusterDiscovery, name: String, origin: &Origin) -> ManagedCluster {
    let mut spec = ManagedClusterSpec { deletion_policy: DeletionPolicy::Orphan, ..ManagedClusterSpec::default() };
    match origin.clone() {
        Origin::Eks { region, name, .. } => {
            let (access, token_method, settings) = Default::default();
            spec.eks = Some(Eks { management: Management::Observe, region, name, access, token_method, settings });
        }
        // Their access follows each listing.
        Origin::Gke { .. } | Origin::Aks { .. } => {}
        Origin::ClusterApi { name } => spec.cluster_api = Some(NameRef { name }),
    }
    let metadata = Metadata { name, namespace: discovery.metadata.namespace.clone(), ..Metadata::default() };
    ManagedCluster { metadata, spec, status: Default::default() }
}

/// What others have set stays: labels, `vars`, and the rest of the spec.
fn as_child(
    mut cluster: ManagedCluster,
    discovery: &ClusterDiscovery,
    id: &str,
    (labels, origin): (&Tags, &Origin),
) -> ManagedCluster {
    let metadata = &mut cluster.metadata;
    carry_labels(
        metadata,
        DISCOVERED_LABELS,
        &labels.clone().into_iter().chain(discovery.spec.labels.clone()).collect(),
    );
    metadata.labels.insert(DISCOVERY_LABEL.into(), discovery.metadata.name.clone());
    metadata.annotations.insert(DISCOVERED_AS.into(), id.into());
    metadata.set_controller(discovery.as_owner(false));
    if let Some((eks, inventory)) = cluster.spec.eks.as_mut().zip(discovery.spec.eks.as_ref()) {
        eks.access = inventory.access.clone();
    }
    let own =
        KubeconfigAccess { secret_ref: SecretKeyRef { name: cluster.issued_kubeconfig_secret(), key: String::new() } };
    let spec = &mut cluster.spec;
    // A way in that someone else has given it stays.
    let is_ours = spec.agent.is_none() && spec.kubeconfig.as_ref().is_none_or(|given| *given == own);
    match origin {
        Origin::Gke { access, .. } if is_ours => spec.gke = Some(access.clone()),
        Origin::Aks { kubeconfig: Some(_), .. } if is_ours => (spec.kubeconfig, spec.aks) = (Some(own), None),
        Origin::Aks { access, .. } if is_ours => (spec.kubeconfig, spec.aks) = (None, Some(access.clone())),
        _ => {}
    }
    cluster
}
