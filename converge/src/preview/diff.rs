//! The diff of one planned change.

use std::sync::Arc;

use outfitter_api::{Cause, HeldPrune, ManagedCluster, Placement, PlannedAction, Reason, SecretKeyRef};
use outfitter_drivers::{AnyTarget, ClusterInfo, Drivers, Owners, Preview};
use outfitter_plan::Redactor;
use outfitter_remote::{Access, Connection, Hub, Waker};
use serde_json::Value;

use crate::addons::Change;

/// With what the guard would hold of a release's upgrade.
pub(super) async fn diff(
    drivers: &dyn Drivers,
    hub: &Hub,
    owners: &dyn Owners,
    (cluster, info): (&ManagedCluster, &ClusterInfo),
    change: &Change,
) -> Result<(String, Option<HeldPrune>), Cause> {
    let (sides, mut redactor) = ([&change.old, &change.new].map(Option::as_deref), Redactor::default());
    sides.iter().flatten().for_each(|side| redactor.extend(&side.redactor));
    let connection = connect(hub, cluster, change).await;
    let at = Preview {
        connection: connection.as_ref().map(Option::as_deref),
        kubernetes_version: &cluster.status.kubernetes_version,
        is_new: change.action == PlannedAction::Install,
        mark: &change.mark,
        adopt: change.adopt,
        owners,
        namespaces_in_use: &change.namespaces_in_use,
        public_values: change.old.as_ref().map_or(&Value::Null, |old| &old.public_values),
    };
    let (target, contents) =
        (AnyTarget::new(change.identity.clone(), info), sides.map(|side| side.map(|side| &side.content)));
    let sides = drivers.preview(&at, &target, contents, &mut redactor).await;
    let sides = sides.map_err(|cause| Cause::new(cause.reason, redactor.redact(&cause.message)))?;
    let note = sides.note.map(|note| format!("({note})\n")).unwrap_or_default();
    Ok((outfitter_plan::diff(sides.old, sides.new, &redactor) + &note, sides.held))
}

/// A connection for this one request, since the loop may be running elsewhere. `None` if the cluster is unreachable.
async fn connect(hub: &Hub, cluster: &ManagedCluster, change: &Change) -> Result<Option<Arc<Connection>>, Cause> {
    let waker = Waker::noop();
    let session = match change.placement {
        Placement::Hub => Access::ServiceAccount(cluster.metadata.sibling(&change.service_account)).session(hub)?,
        Placement::Cluster if !cluster.is_reachable() => return Ok(None),
        Placement::Cluster => {
            let access = match Access::of(hub, cluster, &waker).await? {
                Some(access) => access,
                None => {
                    let name = cluster.status.eks.as_ref().map(|eks| eks.kubeconfig_secret.clone()).unwrap_or_default();
                    Access::in_secret(
                        hub,
                        &cluster.metadata.namespace,
                        &SecretKeyRef { name, key: String::new() },
                        &waker,
                    )
                    .await?
                }
            };
            let session = access.session(hub)?;
            session.check_address().await.map_err(|why| Cause::new(Reason::Unreachable, why))?;
            session
        }
    };
    Ok(Some(Connection::new(session)))
}
