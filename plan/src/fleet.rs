//! Which ClusterAddons a service should have.

use std::collections::{BTreeMap, HashSet};

use outfitter_api::{
    CLUSTER_LABEL, ClusterAddon, ClusterAddonSpec, FINALIZER, ManagedCluster, ManagedService, Metadata, NameRef,
    Presence, RevisionContent, SERVICE_LABEL,
};

/// Set by `kubectl delete --cascade=orphan`, until the garbage collector has disowned the children.
const ORPHAN_FINALIZER: &str = "orphan";

#[derive(Debug, PartialEq)]
pub enum ChildWrite {
    Create(ClusterAddon),
    Update(ClusterAddon),
    Delete(ClusterAddon),
}

/// A service with its clusters and children, at one moment.
pub struct Fleet<'a> {
    pub service: &'a ManagedService,
    /// All of the namespace, in order of name.
    clusters: &'a [ManagedCluster],
    /// Each selected cluster, with its child if there is one.
    pub targets: Vec<(&'a ManagedCluster, Option<&'a ClusterAddon>)>,
    /// Children that the service owns and no longer wants.
    pub leftovers: Vec<&'a ClusterAddon>,
}

pub fn wants(service: &ManagedService, cluster: &ManagedCluster) -> bool {
    !service.metadata.is_deleting()
        && !cluster.is_being_torn_down()
        && cluster.presence().is_some_and(|presence| presence != Presence::Gone)
        && service.spec.selects(cluster)
}

/// Whether the service is what wants its child on `cluster` gone. If it is not, deleting the child uninstalls nothing.
pub fn orders_removal(service: &ManagedService, cluster: Option<&ManagedCluster>) -> bool {
    if service.metadata.is_deleting() {
        !service.metadata.has_finalizer(ORPHAN_FINALIZER)
    } else {
        !cluster.is_some_and(|cluster| cluster.presence().is_none() || wants(service, cluster))
    }
}

impl<'a> Fleet<'a> {
    pub fn new(service: &'a ManagedService, clusters: &'a [ManagedCluster], addons: &'a [ClusterAddon]) -> Self {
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

    pub fn cluster(&self, child: &ClusterAddon) -> Option<&'a ManagedCluster> {
        self.clusters.get(
            self.clusters.binary_search_by_key(&&child.spec.cluster_ref.name, |cluster| &cluster.metadata.name).ok()?,
        )
    }

    /// The children of the selected clusters.
    pub fn children(&self) -> impl Iterator<Item = &'a ClusterAddon> {
        self.targets.iter().filter_map(|(_, child)| *child)
    }

    /// The service is deleted, and has nothing left to wait for.
    pub fn is_released(&self) -> bool {
        self.service.metadata.is_deleting() && (self.leftovers.is_empty() || !orders_removal(self.service, None))
    }

    pub fn may_act(&self) -> bool {
        orders_removal(self.service, None) && (!self.service.spec.suspend || self.service.metadata.is_deleting())
    }

    /// What gives a selected cluster `content`. With none, a child keeps what it has.
    pub(crate) fn write(
        &self,
        cluster: &ManagedCluster,
        child: Option<&ClusterAddon>,
        content: Option<&RevisionContent>,
    ) -> Option<ChildWrite> {
        let Some(child) = child else {
            return content.map(|content| ChildWrite::Create(self.child(cluster, None, content.clone())));
        };
        let own =
            || Some(RevisionContent { revision: child.spec.revision.clone()?, bundle: child.spec.bundle.clone() });
        // One that is being deleted is made again once it is gone.
        let content = content.cloned().or_else(own).filter(|_| !child.metadata.is_deleting())?;
        Some(self.child(cluster, Some(child), content)).filter(|wanted| wanted != child).map(ChildWrite::Update)
    }

    pub fn deletions(&self, held: &HashSet<&str>) -> impl Iterator<Item = ChildWrite> {
        let may_go = |child: &&&ClusterAddon| {
            !child.metadata.is_deleting() && !held.contains(child.spec.cluster_ref.name.as_str())
        };
        self.leftovers.iter().filter(may_go).map(|child| ChildWrite::Delete((*child).clone()))
    }

    /// The child as it should be. What others have set on an `existing` one stays, `suspend` included.
    fn child(
        &self,
        cluster: &ManagedCluster,
        existing: Option<&ClusterAddon>,
        RevisionContent { revision, bundle }: RevisionContent,
    ) -> ClusterAddon {
        let (service, cluster) = (&self.service.metadata, &cluster.metadata.name);
        let mut metadata = existing.map(|child| child.metadata.clone()).unwrap_or_else(|| Metadata {
            name: self.service.child_name(cluster),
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

    fn writes(metadata: Value, spec: Value) -> Vec<String> {
        let mut service = json!({"metadata": {"name": "s", "uid": "u"}, "spec": {"clusterSelector": {"matchLabels": {"env": "prod"}}}});
        crate::merge(&mut service, json!({"metadata": metadata, "spec": spec}));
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
        let content = RevisionContent { revision: Default::default(), bundle: service.spec.bundle.clone() };
        let mut children: Vec<_> = clusters[1..]
            .iter()
            .map(|cluster| Fleet::new(&service, &[], &[]).child(cluster, None, content.clone()))
            .collect();
        children[0].spec.suspend = true;
        children[1].spec.bundle.priority = 1;
        children[3].metadata.owner_references.clear();
        let spell = |write| match write {
            ChildWrite::Create(child) => format!("create {}", child.metadata.name),
            ChildWrite::Update(child) => format!("update {}", child.metadata.name),
            ChildWrite::Delete(child) => format!("delete {}", child.metadata.name),
        };
        let (fleet, held) = (Fleet::new(&service, &clusters, &children), HashSet::new());
        let kept = fleet.targets.iter().filter_map(|(cluster, child)| fleet.write(cluster, *child, Some(&content)));
        kept.chain(fleet.deletions(&held)).filter(|_| fleet.may_act()).map(spell).collect()
    }

    #[test]
    fn children_follow_the_selector_and_only_owned_ones_are_deleted() {
        assert_eq!(writes(json!({}), json!({})), ["create s.new", "update s.edited", "delete s.dev"]);
    }

    #[test]
    fn suspension_stops_all_but_deletion_and_an_orphaning_deletion_deletes_nothing() {
        let (deleted, suspended) = ("2030-01-01T00:00:00Z", json!({"suspend": true}));
        assert!(writes(json!({}), suspended.clone()).is_empty());
        assert_eq!(
            writes(json!({"deletionTimestamp": deleted}), suspended),
            ["delete s.current", "delete s.dev", "delete s.edited"]
        );
        assert!(writes(json!({"deletionTimestamp": deleted, "finalizers": ["orphan"]}), json!({})).is_empty());
    }
}
