//! How Sveltos knows a cluster.

use base64::{Engine, prelude::BASE64_STANDARD};
use outfitter_api::{API_VERSION, CLUSTER_LABEL, Cause, ManagedCluster, ManagedClusterSpec, ObjectRef, Spec, Standing};
use outfitter_plan::Installation;
use serde_json::{Value, json};

use super::{CAPI_CLUSTER, Kind, SECRET, SVELTOS_CLUSTER, Sveltos, WAITING};
use crate::{
    connection::{Connection, rebuild_kubeconfig},
    objects::{self, FIELD_MANAGER, OWNER_MARK, annotation, drift, failed, wait},
    queue::Name,
};

const KUBECONFIG_KEY: &str = "kubeconfig";

/// A ManagedCluster, as far as its registration needs it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Registrant {
    pub(super) namespace: String,
    pub(super) name: String,
    mark: String,
    /// `None` once the cluster is going, when the garbage collector must not take what its teardown needs.
    uid: Option<String>,
    /// The Cluster of Cluster API that it names, or whose kubeconfig it may have, going by the name of the Secret.
    capi_name: Option<String>,
}

/// The kind by which a Profile refers to the cluster, and what keeps Sveltos from working on it.
pub(super) struct Registration {
    pub(super) kind: Kind,
    pub(super) hindrance: Option<String>,
}

impl Registrant {
    pub(crate) fn new(
        installation: &Installation,
        Name { namespace, name }: &Name,
        cluster: Option<&ManagedCluster>,
    ) -> Self {
        let secret = cluster.and_then(|cluster| cluster.spec.kubeconfig_secret());
        Self {
            namespace: namespace.clone(),
            name: name.clone(),
            mark: installation.mark(ManagedClusterSpec::KIND, namespace, name),
            uid: cluster.filter(|cluster| !cluster.metadata.is_deleting()).map(|cluster| cluster.metadata.uid.clone()),
            capi_name: secret.and_then(|secret| Some(secret.name.strip_suffix("-kubeconfig")?.to_owned())),
        }
    }

    pub(super) fn id(&self, (api_version, kind): Kind, name: &str) -> ObjectRef {
        ObjectRef {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: self.namespace.clone(),
            name: name.into(),
        }
    }

    /// The start of an object of ours that concerns this cluster.
    pub(super) fn object(&self, id: &ObjectRef, mark: &str) -> Value {
        let metadata = json!({"name": id.name, "namespace": id.namespace, "labels": {CLUSTER_LABEL: self.name}, "annotations": {OWNER_MARK: mark}});
        json!({"apiVersion": id.api_version, "kind": id.kind, "metadata": metadata})
    }

    pub(super) fn name_as(&self, kind: Kind) -> &str {
        self.capi_name.as_ref().filter(|_| kind == CAPI_CLUSTER).unwrap_or(&self.name)
    }

    fn kubeconfig_id(&self) -> ObjectRef {
        self.id(SECRET, &format!("{}-outfitter-sveltos", self.name))
    }

    fn owns(&self, object: &Value) -> bool {
        annotation(object, OWNER_MARK) == Some(&self.mark)
    }
}

impl Sveltos {
    /// Uses a SveltosCluster of the cluster's name, or else its Cluster of Cluster API, or else makes a SveltosCluster.
    pub(super) async fn register(&self, cluster: &Registrant, connection: &Connection) -> Result<Registration, Cause> {
        let id = cluster.id(SVELTOS_CLUSTER, &cluster.name);
        let mut live = objects::get(&self.hub, &id).await?;
        if live.is_none()
            && cluster.capi_name.is_some()
            && objects::get(&self.hub, &cluster.id(CAPI_CLUSTER, cluster.name_as(CAPI_CLUSTER))).await?.is_some()
        {
            return Ok(Registration { kind: CAPI_CLUSTER, hindrance: None });
        }
        if live.as_ref().is_none_or(|live| cluster.owns(live)) {
            self.share_kubeconfig(cluster, connection).await?;
            let mut wanted = cluster.object(&id, &cluster.mark);
            wanted["spec"] =
                json!({"kubeconfigName": cluster.kubeconfig_id().name, "kubeconfigKeyName": KUBECONFIG_KEY});
            if !live.as_ref().is_some_and(|live| drift::covers(live, &wanted)) {
                live = Some(objects::apply(&self.hub, &id, FIELD_MANAGER, &wanted).await?);
            }
        }
        Ok(Registration { kind: SVELTOS_CLUSTER, hindrance: live.and_then(|live| hindrance(&id, &live)) })
    }

    /// Sveltos gets the rebuilt kubeconfig, so nothing reaches it that we would refuse, and it outlasts the original.
    async fn share_kubeconfig(&self, cluster: &Registrant, connection: &Connection) -> Result<(), Cause> {
        let (id, kubeconfig) = (cluster.kubeconfig_id(), rebuild_kubeconfig(&connection.sessions().borrow().config));
        let mut wanted = cluster.object(&id, &cluster.mark);
        wanted["data"] = json!({KUBECONFIG_KEY: BASE64_STANDARD.encode(kubeconfig.to_string())});
        let owner = |uid| json!({"apiVersion": API_VERSION, "kind": ManagedClusterSpec::KIND, "name": cluster.name, "uid": uid});
        wanted["metadata"]["ownerReferences"] = cluster.uid.iter().map(owner).collect();
        self.keep_secret(&id, &wanted, |live| cluster.owns(live)).await
    }

    /// What keeps Sveltos from working on the cluster, if it knows it by a SveltosCluster.
    pub(super) async fn hindrance(&self, cluster: &Registrant) -> Result<Option<String>, Cause> {
        let id = cluster.id(SVELTOS_CLUSTER, &cluster.name);
        Ok(objects::get(&self.hub, &id).await?.and_then(|live| hindrance(&id, &live)))
    }

    /// Deletes the registration if it is ours, and then its kubeconfig. An error says what is still to be waited for.
    pub(crate) async fn deregister(&self, cluster: &Registrant) -> Result<(), (Standing, Cause)> {
        let stalled = |cause: Cause| (Standing::Stalled, Cause::new(&cause.reason, cause.message));
        for id in [cluster.id(SVELTOS_CLUSTER, &cluster.name), cluster.kubeconfig_id()] {
            let ours =
                async || Ok(objects::get(&self.hub, &id).await.map_err(stalled)?.filter(|live| cluster.owns(live)));
            let Some(live) = ours().await? else { continue };
            if !wait::is_going(&live) {
                self.hub
                    .delete(&id, &live["metadata"], "Background")
                    .await
                    .map_err(|error| stalled(failed(&id, error)))?;
            }
            if let Some(live) = ours().await? {
                return Err((
                    Standing::Reconciling,
                    Cause::new(WAITING, format!("{id} is held by the finalizers {}", live["metadata"]["finalizers"])),
                ));
            }
        }
        Ok(())
    }
}

fn hindrance(id: &ObjectRef, live: &Value) -> Option<String> {
    if live["spec"]["paused"] == true {
        Some(format!("{id} is paused"))
    } else {
        let why = live["status"]["failureMessage"].as_str().unwrap_or("is sveltoscluster-manager running?");
        (live["status"]["ready"] != true).then(|| format!("{id} is not ready: {why}"))
    }
}
