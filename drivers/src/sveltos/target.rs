//! A Profile and its cluster, and what Sveltos' objects for them are called.

use outfitter_api::{CLUSTER_LABEL, NamespacedName, OWNER_MARK, ObjectRef};
use outfitter_plan::ProfileRef;
use outfitter_remote::{Kind, SECRET, annotation, cluster_api};
use serde_json::{Value, json};

use crate::{ClusterInfo, Owner};

pub(super) const PROFILE: Kind = ("config.projectsveltos.io/v1beta1", "Profile");
pub(super) const SUMMARY: Kind = ("config.projectsveltos.io/v1beta1", "ClusterSummary");
pub(super) const SVELTOS_CLUSTER: Kind = ("lib.projectsveltos.io/v1beta1", "SveltosCluster");

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ProfileTarget {
    pub(super) profile: ProfileRef,
    pub(super) cluster: Cluster,
}

impl ProfileTarget {
    pub fn new(profile: ProfileRef, cluster: &ClusterInfo) -> Self {
        Self { profile, cluster: Cluster::new(cluster) }
    }

    pub(super) fn id(&self) -> ObjectRef {
        self.cluster.id(PROFILE, &self.profile.name)
    }
}

/// A ManagedCluster, as far as Sveltos needs it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Cluster {
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) mark: String,
    /// `None` once the cluster is going, when the garbage collector must not take what its teardown needs.
    pub(super) uid: Option<String>,
    /// The Cluster of Cluster API that it names, or whose kubeconfig it may have, going by the name of the Secret.
    pub(super) capi_name: Option<String>,
    pub(super) uses_servers_token: bool,
}

impl Cluster {
    pub(super) fn new(cluster: &ClusterInfo) -> Self {
        let NamespacedName { namespace, name } = cluster.name.clone();
        let capi_name = cluster.kubeconfig_secret.as_ref().and_then(|secret| secret.strip_suffix("-kubeconfig"));
        Self {
            namespace,
            name,
            mark: cluster.mark.clone(),
            uid: cluster.uid.clone(),
            capi_name: capi_name.map(Into::into),
            uses_servers_token: cluster.uses_servers_token,
        }
    }

    pub(super) fn id(&self, kind: Kind, name: &str) -> ObjectRef {
        ObjectRef::new(kind, &self.namespace, name)
    }

    /// The start of an object of ours that concerns this cluster.
    pub(super) fn object(&self, id: &ObjectRef, mark: &str) -> Value {
        let metadata = json!({"name": id.name, "namespace": id.namespace, "labels": {CLUSTER_LABEL: self.name}, "annotations": {OWNER_MARK: mark}});
        json!({"apiVersion": id.api_version, "kind": id.kind, "metadata": metadata})
    }

    pub(super) fn name_as(&self, kind: Kind) -> &str {
        self.capi_name.as_ref().filter(|_| kind == cluster_api::CLUSTER).unwrap_or(&self.name)
    }

    pub(super) fn kubeconfig_id(&self) -> ObjectRef {
        self.id(SECRET, &format!("{}-outfitter-sveltos", self.name))
    }

    pub(super) fn owns(&self, object: &Value) -> bool {
        annotation(object, OWNER_MARK) == Some(&self.mark)
    }
}

pub(super) fn is_owned_by(object: &Value, owner: &Owner) -> bool {
    annotation(object, OWNER_MARK).is_some_and(|mark| owner.owns(mark))
}
