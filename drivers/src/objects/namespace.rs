//! The namespace that a component implies. It is made if it is missing, and never deleted.

use outfitter_api::{AdoptPolicy, Cause, DriftPolicy, NamespaceMetadata, ObjectRef, Reason};
use outfitter_plan::short_hash;
use outfitter_remote::{Connection, FIELD_MANAGER};
use serde_json::{Value, json};

use super::{
    difference::{differences, owners},
    drift::DriftReport,
    managers::has_applied,
};
use crate::{ApplyPolicy, Attempt};

const NAMESPACE: (&str, &str) = ("v1", "Namespace");
const MANAGER_PREFIX: &str = "outfitter-namespace-";

fn manifest(name: &str, metadata: &NamespaceMetadata) -> Value {
    let mut metadata = json!(metadata);
    metadata["name"] = name.into();
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
}

/// Whoever may not look at namespaces may not make one either, and is left to find out whether it exists.
/// Returns whether it has made it.
pub(crate) async fn ensure_namespace(connection: &Connection, name: &str) -> Result<bool, Cause> {
    let id = ObjectRef::new(NAMESPACE, "", name);
    match connection.get(&id).await {
        Ok(None) => match connection.create(&id, &manifest(name, &NamespaceMetadata::default())).await {
            Err(error) if !error.has_code(409) => Err(error.about(&id)),
            outcome => Ok(outcome.is_ok()),
        },
        Err(error) if !error.has_code(403) => Err(error.about(&id)),
        Ok(Some(_)) | Err(_) => Ok(false),
    }
}

/// Whether `ensure_namespace` has made this object. The server gives a namespace's name label to whoever creates it.
pub(crate) fn is_implied(live: &Value) -> bool {
    live["metadata"]["managedFields"].as_array().into_iter().flatten().any(|entry| {
        entry["manager"] == FIELD_MANAGER
            && entry["operation"] == "Update"
            && entry["fieldsV1"]["f:metadata"]["f:labels"]["f:kubernetes.io/metadata.name"].is_object()
    })
}

/// The labels and annotations that one release or copy gives its namespace, which others may share.
pub(crate) struct Share {
    id: ObjectRef,
    manager: String,
}

impl Share {
    pub(crate) fn new(namespace: &str, tenant: &impl std::fmt::Display) -> Self {
        let manager = format!("{MANAGER_PREFIX}{}", short_hash(tenant.to_string(), 10));
        Self { id: ObjectRef::new(NAMESPACE, "", namespace), manager }
    }

    /// The namespace, if a change of it can be drift.
    pub(crate) fn signal(&self, policy: &ApplyPolicy) -> Option<ObjectRef> {
        (!policy.namespace_metadata.is_empty() && policy.drift.policy != DriftPolicy::Ignore).then(|| self.id.clone())
    }

    /// Makes them what the policy says. Returns a conflict if someone else wants another value.
    pub(crate) async fn set(
        &self,
        at: &Attempt<'_>,
        policy: &ApplyPolicy,
        drifted: &mut DriftReport,
    ) -> Result<Option<Cause>, Cause> {
        let (Self { id, manager }, is_proven) = (self, at.is_proven());
        if policy.namespace_metadata.is_empty() {
            return if is_proven { Ok(None) } else { self.give_up(at.connection).await.map(|()| None) };
        }
        ensure_namespace(at.connection, &id.name).await?;
        let (wanted, live) =
            (manifest(&id.name, &policy.namespace_metadata), at.connection.read(id).await?.unwrap_or_default());
        let mut paths = differences(&live, &wanted);
        paths.retain(|path| wanted.pointer(path).is_some());
        let is_first = !is_proven && !has_applied(&live, manager);
        for path in paths.iter().filter(|_| is_proven || policy.adopt != AdoptPolicy::Always) {
            let is_rival = |other: &&str| other != manager && (is_first || other.starts_with(MANAGER_PREFIX));
            if let Some(rival) = owners(&live, path).find(is_rival) {
                let rival = if rival.starts_with(MANAGER_PREFIX) { "another component" } else { rival };
                let message = format!("{rival} has given {id} another value at {path}; set adopt: Always to change it");
                return Ok(Some(Cause::new(Reason::NotOwned, message)));
            }
        }
        if is_proven {
            paths.iter().for_each(|path| drifted.add(format!("{id} was changed at {path}")));
        }
        if !is_proven || (!paths.is_empty() && policy.drift.policy == DriftPolicy::Correct) {
            at.connection.apply(id, manager, &wanted).await?;
        }
        Ok(None)
    }

    /// Takes off those that nobody else wants.
    pub(crate) async fn give_up(&self, connection: &Connection) -> Result<(), Cause> {
        let Self { id, manager } = self;
        match connection.get(id).await {
            Ok(Some(live)) if has_applied(&live, manager) => {
                connection.apply(id, manager, &manifest(&id.name, &NamespaceMetadata::default())).await.map(drop)
            }
            Err(error) if !error.has_code(403) => Err(error.about(id)),
            Ok(_) | Err(_) => Ok(()),
        }
    }
}
