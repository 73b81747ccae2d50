//! Which ClusterAddons a service should have.

use std::collections::{BTreeMap, HashSet};

use outfitter_api::{
    CLUSTER_LABEL, ClusterAddon, ClusterAddonSpec, Edition, FINALIZER, ManagedCluster, ManagedService, Metadata,
    NameRef, Presence, SERVICE_LABEL,
};

/// Set by `kubectl delete --cascade=orphan`, until the garbage collector has disowned the children.
const ORPHAN_FINALIZER: &str = "orphan";

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Create(ClusterAddon),
    Update(ClusterAddon),
    Delete(ClusterAddon),
}

/// A service with its clusters and children, at one moment.
pub(crate) struct Fleet<'a> {
    pub(super) service: &'a ManagedService,
    /// All of the namespace, in order of name.
    clusters: &'a [ManagedCluster],
    /// Each selected cluster, with its child if there is one.
    pub(crate) targets: Vec<(&'a ManagedCluster, Option<&'a ClusterAddon>)>,
    /// Children that the service owns and no longer wants.
    pub(super) leftovers: Vec<&'a ClusterAddon>,
}

pub(crate) fn wants(service: &ManagedService, cluster: &ManagedCluster) -> bool {
    !service.metadata.is_deleting()
        && !cluster.is_being_torn_down()
        && cluster.presence().is_some_and(|presence| presence != Presence::Gone)
        && service.spec.selects(cluster)
}

/// Whether the service is what wants its child on `cluster` gone. If it is not, deleting the child uninstalls nothing.
pub(crate) fn orders_removal(service: &ManagedService, cluster: Option<&ManagedCluster>) -> bool {
    if service.metadata.is_deleting() {
        !service.metadata.has_finalizer(ORPHAN_FINALIZER)
    } else {
        !cluster.is_some_and(|cluster| cluster.presence().is_none() || wants(service, cluster))
    }
}

impl<'a> Fleet<'a> {
    pub(crate) fn new(service: &'a ManagedService, clusters: &'a [ManagedCluster], addons: &'a [ClusterAddon]) -> Self {
        let children = addons.iter().filter(|addon| addon.service_name() == Some(&service.metadata.name));
        let mut children: BTreeMap<_, _> = children.map(|child| (&child.spec.cluster_ref.name, child)).collect();
        // Until its Cluster of Cluster API has been seen, it is not known whether a cluster matches.
        if !service.metadata.is_deleting() {
            clusters
                .iter()
                .filter(|cluster| cluster.presence().is_none())
                .for_each(|unseen| _ = children.remove(&unseen.metadata.name));
        }
        let selected = clusters.iter().filter(|cluster| wants(service, cluster));
        let targets = selected.map(|cluster| (cluster, children.remove(&cluster.metadata.name))).collect();
        let leftovers = children.into_values().filter(|child| child.metadata.is_owned_by(&service.metadata)).collect();
        Self { service, clusters, targets, leftovers }
    }

    pub(crate) fn cluster(&self, child: &ClusterAddon) -> Option<&'a ManagedCluster> {
        self.clusters.get(
            self.clusters.binary_search_by_key(&&child.spec.cluster_ref.name, |cluster| &cluster.metadata.name).ok()?,
        )
    }

    /// The service is deleted, and has nothing left to wait for.
    pub(super) fn is_released(&self) -> bool {
        self.service.metadata.is_deleting() && (self.leftovers.is_empty() || !orders_removal(self.service, None))
    }

    pub(super) fn may_act(&self) -> bool {
        orders_removal(self.service, None) && (!self.service.spec.suspend || self.service.metadata.is_deleting())
    }

    /// What gives a selected cluster `edition`. With none, a child keeps what it has.
    pub(super) fn step(
        &self,
        cluster: &ManagedCluster,
        child: Option<&ClusterAddon>,
        edition: Option<&Edition>,
    ) -> Option<Step> {
        let Some(child) = child else {
            return edition.map(|edition| Step::Create(self.child(cluster, None, edition.clone())));
        };
        let own = || Some(Edition { revision: child.spec.revision.clone()?, bundle: child.spec.bundle.clone() });
        // One that is being deleted is made again once it is gone.
        let edition = edition.cloned().or_else(own).filter(|_| !child.metadata.is_deleting())?;
        Some(self.child(cluster, Some(child), edition)).filter(|wanted| wanted != child).map(Step::Update)
    }

    pub(super) fn deletions(&self, held: &HashSet<&str>) -> impl Iterator<Item = Step> {
        let may_go = |child: &&&ClusterAddon| {
            !child.metadata.is_deleting() && !held.contains(child.spec.cluster_ref.name.as_str())
        };
        self.leftovers.iter().filter(may_go).map(|child| Step::Delete((*child).clone()))
    }

    /// The child as it should be. What others have set on an `existing` one stays, `suspend` included.
    fn child(
        &self,
        cluster: &ManagedCluster,
        existing: Option<&ClusterAddon>,
        Edition { revision, bundle }: Edition,
    ) -> ClusterAddon {
        let (service, cluster) = (&self.service.metadata, &cluster.metadata.name);
        let mut metadata = existing.map(|child| child.metadata.clone()).unwrap_or_else(|| Metadata {
            name: format!("{}.{cluster}", service.name),
            namespace: service.namespace.clone(),
            finalizers: vec![FINALIZER.into()],
            ..Metadata::default()
        });
        metadata.labels.extend([(SERVICE_LABEL.into(), service.name.clone()), (CLUSTER_LABEL.into(), cluster.clone())]);
        metadata.set_controller(self.service.as_owner(true));
        let spec = ClusterAddonSpec {
            cluster_ref: NameRef { name: cluster.clone() },
            suspend: existing.is_some_and(|child| child.spec.suspend),
            revision: Some(revision),
            bundle,
        };
        ClusterAddon { metadata, spec, status: existing.map(|child| child.status.clone()).unwrap_or_default() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn steps(metadata: Value, spec: Value) -> Vec<String> {
        let mut service = json!({"metadata": {"name": "s", "uid": "u"}, "spec": {"clusterSelector": {"matchLabels": {"env": "prod"}}}});
        outfitter_plan::merge(&mut service, json!({"metadata": metadata, "spec": spec}));
        let service: ManagedService = from_value(service).unwrap();
        let cluster =
            |name, env| from_value(json!({"metadata": {"name": name, "labels": {"env": env}}, "spec": {}})).unwrap();
        let clusters = [
            cluster("new", "prod"),
            cluster("current", "prod"),
            cluster("edited", "prod"),
            cluster("dev", "dev"),
            cluster("foreign", "dev"),
        ];
        let edition = Edition { revision: Default::default(), bundle: service.spec.bundle.clone() };
        let mut children: Vec<_> = clusters[1..]
            .iter()
            .map(|cluster| Fleet::new(&service, &[], &[]).child(cluster, None, edition.clone()))
            .collect();
        children[0].spec.suspend = true;
        children[1].spec.bundle.priority = 1;
        children[3].metadata.owner_references.clear();
        let spell = |step| match step {
            Step::Create(child) => format!("create {}", child.metadata.name),
            Step::Update(child) => format!("update {}", child.metadata.name),
            Step::Delete(child) => format!("delete {}", child.metadata.name),
        };
        let (fleet, held) = (Fleet::new(&service, &clusters, &children), HashSet::new());
        let kept = fleet.targets.iter().filter_map(|(cluster, child)| fleet.step(cluster, *child, Some(&edition)));
        kept.chain(fleet.deletions(&held)).filter(|_| fleet.may_act()).map(spell).collect()
    }

    #[test]
    fn children_follow_the_selector_and_only_owned_ones_are_deleted() {
        assert_eq!(steps(json!({}), json!({})), ["create s.new", "update s.edited", "delete s.dev"]);
    }

    #[test]
    fn suspension_stops_all_but_deletion_and_an_orphaning_deletion_deletes_nothing() {
        let (deleted, suspended) = ("2030-01-01T00:00:00Z", json!({"suspend": true}));
        assert!(steps(json!({}), suspended.clone()).is_empty());
        assert_eq!(
            steps(json!({"deletionTimestamp": deleted}), suspended),
            ["delete s.current", "delete s.dev", "delete s.edited"]
        );
        assert!(steps(json!({"deletionTimestamp": deleted, "finalizers": ["orphan"]}), json!({})).is_empty());
    }
}
