//! The diff of one planned change.

use std::sync::Arc;

use outfitter_api::{Cause, HeldPrune, ManagedCluster, Placement, PlannedAction, Reason, SecretKeyRef, brief_list};
use outfitter_drivers::{AnyTarget, ClusterInfo, Drivers, Owners, Preview, Sides};
use outfitter_plan::{Manifest, Redactor};
use outfitter_remote::{Access, Connection, Hub, Waker};
use serde_json::{Value, json};

use crate::{addons::Change, credentials::Credentials};

#[derive(Default)]
pub(super) struct Diff {
    pub(super) text: String,
    /// What the guard would hold of a release's upgrade.
    pub(super) held: Option<HeldPrune>,
    pub(super) is_adoption: bool,
}

pub(super) async fn diff(
    drivers: &dyn Drivers,
    (hub, credentials): (&Hub, &Credentials),
    owners: &dyn Owners,
    (cluster, info): (&ManagedCluster, &ClusterInfo),
    change: &Change,
) -> Result<Diff, Cause> {
    let (sides, mut redactor) = ([&change.old, &change.new].map(Option::as_deref), Redactor::default());
    sides.iter().flatten().for_each(|side| redactor.extend(&side.redactor));
    let connection = connect(hub, credentials, cluster, change).await;
    let at = Preview {
        connection: connection.as_ref().map(Option::as_deref),
        kubernetes_version: &cluster.status.kubernetes_version,
        is_new: change.action == PlannedAction::Install,
        is_handed_over: change.is_handed_over,
        mark: &change.mark,
        adopt: change.adopt,
        recreate_on_immutable: change.recreate_on_immutable,
        owners,
        namespaces_in_use: &change.namespaces_in_use,
        public_values: change.old.as_ref().map_or(&Value::Null, |old| &old.public_values),
    };
    let (target, contents) =
        (AnyTarget::new(change.identity.clone(), info), sides.map(|side| side.map(|side| &side.content)));
    let sides = match drivers.preview(&at, &target, contents, &mut redactor).await {
        Ok(sides) => sides,
        // It may need their CRDs, or anything else of theirs.
        Err(cause) if !change.missing_dependencies.is_empty() && cause.reason == Reason::RenderFailed => {
            let note = format!(
                "it does not render yet, and may once {} is installed: {}",
                brief_list(&change.missing_dependencies),
                cause.message
            );
            Sides { notes: vec![Cause::new(cause.reason, redactor.redact(&note)).message], ..Sides::default() }
        }
        Err(cause) => return Err(Cause::new(cause.reason, redactor.redact(&cause.message))),
    };
    let notes: String = sides.notes.iter().map(|note| format!("({note})\n")).collect();
    Ok(match sides.is_adopted {
        true => Diff { text: namespace_diff(change), held: None, is_adoption: true },
        false => {
            let text = namespace_diff(change) + &outfitter_plan::diff(sides.old, sides.new, &redactor) + &notes;
            Diff { text, held: sides.held, is_adoption: false }
        }
    })
}

/// Of `namespaceMetadata`.
fn namespace_diff(Change { identity, namespace_metadata: [old, new], .. }: &Change) -> String {
    let name =
        identity.release().map(|release| &release.namespace).or(identity.objects().first().map(|copy| &copy.namespace));
    let side = |metadata| {
        let mut metadata = json!(metadata);
        metadata["name"] = json!(name);
        Vec::from_iter(Manifest::new(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})))
    };
    outfitter_plan::diff(side(old), side(new), &Redactor::default())
}

/// A connection for this one request, since the loop may be running elsewhere. `None` if the cluster is unreachable.
async fn connect(
    hub: &Hub,
    credentials: &Credentials,
    cluster: &ManagedCluster,
    change: &Change,
) -> Result<Option<Arc<Connection>>, Cause> {
    let waker = Waker::noop();
    let session = match change.placement {
        Placement::Hub => Access::ServiceAccount(cluster.metadata.sibling(&change.service_account)).session(hub)?,
        Placement::Cluster if !cluster.is_reachable() => return Ok(None),
        Placement::Cluster => {
            let access = match Access::of(hub, cluster, &waker).await? {
                Some(access) => access,
                None if cluster.spec.uses_servers_token() => {
                    let (text, _) =
                        credentials.issue(cluster, &credentials.token_inputs(cluster, &waker).await?).await?;
                    Access::Kubeconfig { text, origin: "from its cloud".into(), renewed_in: None }
                }
                None => {
                    let name = cluster.issued_kubeconfig_secret();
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
