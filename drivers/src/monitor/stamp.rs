//! All that is kept of an object to tell whether it needs comparing again.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use outfitter_api::ObjectRef;
use serde_json::Value;

/// Those that apply whole objects, unlike a controller or a person that sets single fields.
pub(crate) const INSTALLERS: [&str; 10] = [
    "argocd-application-controller",
    "argocd-controller",
    "before-first-apply",
    "helm",
    "helm-controller",
    "kubectl",
    "kubectl-client-side-apply",
    "kubectl-create",
    "kustomize-controller",
    "outfitter",
];

/// The default is that of an object which does not exist.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Stamp {
    version: u64,
    /// Whoever changes or removes a field takes it from its manager. So this changes with any field that was installed, and
    /// not with a status or with what others add.
    pub(super) installed_fields: u64,
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

impl Stamp {
    pub(super) fn of(id: &ObjectRef, metadata: &Value) -> Self {
        let is_installers = |entry: &&Value| {
            entry["subresource"].is_null() && INSTALLERS.iter().any(|installer| entry["manager"] == *installer)
        };
        let entries = Vec::from_iter(metadata["managedFields"].as_array().into_iter().flatten().filter(is_installers));
        let version = hash(&metadata["resourceVersion"]);
        // Nobody has the keys that were written as `stringData`, and a namespace's labels have managers of their own.
        let is_told = !entries.is_empty() && id.kind != "Secret" && !id.is_namespace();
        Self {
            version,
            installed_fields: if is_told {
                hash((entries, &metadata["uid"], &metadata["deletionTimestamp"]))
            } else {
                version
            },
        }
    }
}
