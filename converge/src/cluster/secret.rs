//! Kubeconfig Secrets that Outfitter makes. Each is owned by its ManagedCluster, and goes with it.

use base64::{Engine, prelude::BASE64_STANDARD};
use outfitter_api::{Cause, ManagedCluster, ManagedClusterSpec, ObjectRef, SourceKind, Spec};
use serde_json::json;

use crate::{
    context::Context,
    objects::{self, FIELD_MANAGER, OWNER_MARK},
    queue::{Key, Name},
};

const KEY: &str = "value";

/// `reader` is queued when the Secret changes or goes.
pub(crate) async fn keep_kubeconfig(
    context: &Context,
    cluster: &ManagedCluster,
    name: &str,
    kubeconfig: &[u8],
    reader: &Key,
) -> Result<(), Cause> {
    let (owner, secret) = (&cluster.metadata, Name::beside(&cluster.metadata, name));
    let mark = context.installation.mark(ManagedClusterSpec::KIND, &owner.namespace, &owner.name);
    match context.hub.source(SourceKind::Secret, secret.clone(), reader).await? {
        Some(live) if live.mark.as_ref() != Some(&mark) => {
            return Err(Cause::new("NotOwned", format!("the Secret {name:?} exists, and is not Outfitter's")));
        }
        Some(live) if live.owners.contains(&owner.uid) && live.data.get(KEY).is_some_and(|data| data == kubeconfig) => {
            return Ok(());
        }
        _ => {}
    }
    let id = ObjectRef {
        api_version: "v1".into(),
        kind: "Secret".into(),
        namespace: owner.namespace.clone(),
        name: name.into(),
    };
    let metadata =
        json!({"name": name, "annotations": {OWNER_MARK: mark}, "ownerReferences": [cluster.as_owner(false)]});
    let body = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {KEY: BASE64_STANDARD.encode(kubeconfig)}});
    objects::apply(context.hub.connection(), &id, FIELD_MANAGER, &body).await?;
    context.hub.forget(SourceKind::Secret, secret);
    Ok(())
}
