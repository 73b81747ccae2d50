//! Kubeconfig Secrets that Outfitter makes. Each is owned by its ManagedCluster, and goes with it.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use outfitter_api::{Cause, ConfigKind, ManagedCluster, ManagedClusterSpec, OWNER_MARK, ObjectRef, Reason, Spec};
use outfitter_plan::Installation;
use outfitter_remote::{FIELD_MANAGER, Hub, SECRET, Waker};
use serde_json::json;

const KEY: &str = "value";

#[derive(Clone)]
pub(crate) struct KubeconfigSecrets {
    pub(crate) hub: Arc<Hub>,
    pub(crate) installation: Installation,
}

impl KubeconfigSecrets {
    /// `waker` is woken when the Secret changes or goes.
    pub(crate) async fn ensure(
        &self,
        cluster: &ManagedCluster,
        name: &str,
        kubeconfig: &[u8],
        waker: &Waker,
    ) -> Result<(), Cause> {
        let (owner, secret) = (&cluster.metadata, cluster.metadata.sibling(name));
        let mark = self.installation.mark(ManagedClusterSpec::KIND, &owner.namespace, &owner.name);
        match self.hub.config_data(ConfigKind::Secret, secret.clone(), waker).await? {
            Some(live) if live.mark.as_ref() != Some(&mark) => {
                return Err(Cause::new(
                    Reason::NotOwned,
                    format!("the Secret {name:?} exists, and is not Outfitter's"),
                ));
            }
            Some(live)
                if live.owners.contains(&owner.uid) && live.data.get(KEY).is_some_and(|data| data == kubeconfig) =>
            {
                return Ok(());
            }
            _ => {}
        }
        let metadata =
            json!({"name": name, "annotations": {OWNER_MARK: mark}, "ownerReferences": [cluster.as_owner(false)]});
        let body = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {KEY: BASE64_STANDARD.encode(kubeconfig)}});
        self.hub.connection().apply(&ObjectRef::new(SECRET, &owner.namespace, name), FIELD_MANAGER, &body).await?;
        self.hub.invalidate(ConfigKind::Secret, secret);
        Ok(())
    }
}
