//! How Sveltos knows a cluster.

use base64::{Engine, prelude::BASE64_STANDARD};
use outfitter_api::{API_VERSION, Cause, ManagedClusterSpec, ObjectRef, Reason, Spec};
use outfitter_remote::{Connection, FIELD_MANAGER, Kind, cluster_api, is_terminating};
use serde_json::{Value, json};

use super::{
    secrets::ensure_secret,
    target::{Cluster, SVELTOS_CLUSTER},
};
use crate::{Removal, objects::difference::covers};

const KUBECONFIG_KEY: &str = "kubeconfig";

/// The kind by which a Profile refers to the cluster, and what keeps Sveltos from working on it.
pub(super) struct Registration {
    pub(super) kind: Kind,
    pub(super) blocked_by: Option<String>,
}

pub(super) fn needs_servers_token() -> Cause {
    let advice = "what it has delivered under this cluster's name is let go by deletionPolicy: Orphan";
    Cause::new(
        Reason::SveltosUnsupported,
        format!("Sveltos cannot deliver to this cluster: it would need Outfitter's own credentials; {advice}"),
    )
}

/// Uses a SveltosCluster of the cluster's name, or else its Cluster of Cluster API, or else makes a SveltosCluster.
pub(super) async fn register(
    hub: &Connection,
    cluster: &Cluster,
    connection: &Connection,
) -> Result<Registration, Cause> {
    if cluster.uses_servers_token {
        return Err(needs_servers_token());
    }
    let id = cluster.id(SVELTOS_CLUSTER, &cluster.name);
    let mut live = hub.read(&id).await?;
    if let Some(name) = cluster.capi_name.as_ref().filter(|_| live.is_none())
        && hub.read(&cluster.id(cluster_api::CLUSTER, name)).await?.is_some()
    {
        return Ok(Registration { kind: cluster_api::CLUSTER, blocked_by: None });
    }
    if live.as_ref().is_none_or(|live| cluster.owns(live)) {
        share_kubeconfig(hub, cluster, connection).await?;
        let mut wanted = cluster.object(&id, &cluster.mark);
        wanted["spec"] = json!({"kubeconfigName": cluster.kubeconfig_id().name, "kubeconfigKeyName": KUBECONFIG_KEY});
        if !live.as_ref().is_some_and(|live| covers(live, &wanted)) {
            live = Some(hub.apply(&id, FIELD_MANAGER, &wanted).await?);
        }
    }
    Ok(Registration { kind: SVELTOS_CLUSTER, blocked_by: live.and_then(|live| why_not_ready(&id, &live)) })
}

/// Sveltos gets the rebuilt kubeconfig, so nothing reaches it that we would refuse, and it outlasts the original.
async fn share_kubeconfig(hub: &Connection, cluster: &Cluster, connection: &Connection) -> Result<(), Cause> {
    if connection.session().is_tunnelled() {
        let message =
            "Sveltos cannot use an agent's tunnel; deliver directly, or make a SveltosCluster of the cluster's name";
        return Err(Cause::new(Reason::SveltosUnsupported, message));
    }
    let id = cluster.kubeconfig_id();
    let mut wanted = cluster.object(&id, &cluster.mark);
    wanted["data"] = json!({KUBECONFIG_KEY: BASE64_STANDARD.encode(connection.session().kubeconfig().to_string())});
    let owner =
        |uid| json!({"apiVersion": API_VERSION, "kind": ManagedClusterSpec::KIND, "name": cluster.name, "uid": uid});
    wanted["metadata"]["ownerReferences"] = cluster.uid.iter().map(owner).collect();
    ensure_secret(hub, &id, &wanted, |live| cluster.owns(live)).await
}

/// What keeps Sveltos from working on the cluster, if it knows it by a SveltosCluster.
pub(super) async fn blocked_by(hub: &Connection, cluster: &Cluster) -> Result<Option<String>, Cause> {
    let id = cluster.id(SVELTOS_CLUSTER, &cluster.name);
    Ok(hub.read(&id).await?.and_then(|live| why_not_ready(&id, &live)))
}

/// Deletes the registration if it is ours, and then its kubeconfig.
#[expect(clippy::disallowed_methods, reason = "a registration holds nothing on its cluster")]
pub(super) async fn deregister(hub: &Connection, cluster: &Cluster) -> Result<Removal, Cause> {
    for id in [cluster.id(SVELTOS_CLUSTER, &cluster.name), cluster.kubeconfig_id()] {
        let ours = async || hub.read(&id).await.map(|live| live.filter(|live| cluster.owns(live)));
        let Some(live) = ours().await? else { continue };
        if !is_terminating(&live) {
            hub.delete(&id, &live["metadata"], "Background").await?;
        }
        if let Some(live) = ours().await? {
            let message = format!("{id} is held by the finalizers {}", live["metadata"]["finalizers"]);
            return Ok(Removal::Pending(Cause::new(Reason::AwaitingSveltos, message)));
        }
    }
    Ok(Removal::Done)
}

fn why_not_ready(id: &ObjectRef, live: &Value) -> Option<String> {
    if live["spec"]["paused"] == true {
        Some(format!("{id} is paused"))
    } else {
        let why = live["status"]["failureMessage"].as_str().unwrap_or("is sveltoscluster-manager running?");
        (live["status"]["ready"] != true).then(|| format!("{id} is not ready: {why}"))
    }
}
