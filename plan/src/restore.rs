//! What a restore does to objects, so that the loop looks before it acts, and when that is over.

use outfitter_api::{
    APPROVE_CLUSTER, APPROVE_KEEP, APPROVE_REMOVAL, APPROVE_RESTORE, APPROVE_WAVE, CLEARED_REMOVALS, ClusterAddon,
    HeldRemoval, HoldReason, ManagedCluster, ManagedService, Management, Metadata, Recipe, Restored,
};
use serde_json::{Value, json};

use crate::digest::hash;

pub trait Restorable: AsRef<Metadata> {
    /// All of its spec that says what clusters are to have.
    fn desired(&self) -> Value;

    fn stored(&self) -> Option<&Restored>;

    /// A merge patch for the object as it is in the backup. `nonce` differs for each restore.
    fn restoration(&self, nonce: &str) -> Value;

    /// `None` unless it is from a backup, and nobody has changed its spec or approved since.
    fn restored(&self) -> Option<&Restored> {
        let approval = self.as_ref().annotation(APPROVE_RESTORE);
        self.stored().filter(|restored| restored.spec == spec_digest(self) && restored.token != approval)
    }
}

fn spec_digest(object: &(impl Restorable + ?Sized)) -> String {
    hash(&json!([object.desired(), object.as_ref().is_deleting()]), 16)
}

fn mark(object: &impl Restorable, nonce: &str) -> Restored {
    Restored { token: hash(&json!([object.as_ref().uid, nonce]), 12), spec: spec_digest(object) }
}

/// What was approved before the backup may have been done, and undone, since.
fn patch(metadata: &Metadata, status: Value) -> Value {
    let mut patch = json!({"status": status});
    for approval in [APPROVE_CLUSTER, APPROVE_KEEP, APPROVE_REMOVAL, APPROVE_WAVE, CLEARED_REMOVALS] {
        if metadata.annotations.contains_key(approval) {
            patch["metadata"]["annotations"][approval] = Value::Null;
        }
    }
    patch
}

impl Restorable for ManagedService {
    fn desired(&self) -> Value {
        json!([self.spec.bundle.recipe(), self.spec.cluster_selector.recipe()])
    }

    fn stored(&self) -> Option<&Restored> {
        self.status.restored.as_ref()
    }

    fn restoration(&self, nonce: &str) -> Value {
        patch(&self.metadata, json!({"restored": mark(self, nonce), "approvedPrunes": null}))
    }
}

impl Restorable for ClusterAddon {
    fn desired(&self) -> Value {
        self.spec.bundle.recipe()
    }

    fn stored(&self) -> Option<&Restored> {
        self.status.restored.as_ref()
    }

    /// A service's child waits for its service, even once that has another spec: it may be behind a manual wave.
    fn restoration(&self, nonce: &str) -> Value {
        if self.spec.revision.is_none() || self.metadata.owner_references.is_empty() {
            return patch(&self.metadata, json!({"restored": mark(self, nonce)}));
        }
        let mut patch = patch(&self.metadata, json!({}));
        patch["metadata"]["generation"] = self.metadata.generation.saturating_add(1).into();
        patch["spec"]["revision"]["paused"] = true.into();
        patch
    }
}

impl Restorable for ManagedCluster {
    fn desired(&self) -> Value {
        json!([self.spec.eks, self.spec.deletion_protection])
    }

    fn stored(&self) -> Option<&Restored> {
        self.status.restored.as_ref()
    }

    fn restoration(&self, nonce: &str) -> Value {
        let manages = self.spec.eks.as_ref().is_some_and(|eks| eks.management == Management::Manage);
        let status = if self.metadata.is_deleting() && !self.is_kept() {
            let held =
                HeldRemoval { token: mark(self, nonce).token, why: HoldReason::Restore, ..HeldRemoval::default() };
            json!({"teardown": null, "heldRemoval": held})
        } else {
            json!({"restored": manages.then(|| mark(self, nonce))})
        };
        patch(&self.metadata, status)
    }
}

#[cfg(test)]
mod tests {
    use json_patch::merge;
    use serde_json::from_value;

    use super::*;

    #[test]
    fn a_new_spec_a_deletion_or_its_token_ends_a_restore_and_resuming_does_not() {
        let mut stored = json!({"metadata": {}, "spec": {"clusterSelector": {}, "suspend": true}});
        let service = |value: &Value| from_value::<ManagedService>(value.clone()).unwrap();
        let restoration = service(&stored).restoration("now");
        merge(&mut stored, &restoration);
        let token = &stored["status"]["restored"]["token"];
        for (change, expected) in [
            (json!({"spec": {"suspend": false, "removalLimit": 9, "rollout": {}}}), true),
            (json!({"metadata": {"annotations": {APPROVE_RESTORE: "an older one"}}}), true),
            (json!({"metadata": {"annotations": {APPROVE_RESTORE: token}}}), false),
            (json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}), false),
            (json!({"spec": {"components": [{"name": "a"}]}}), false),
            (json!({"spec": {"clusterSelector": {"matchLabels": {"a": "b"}}}}), false),
        ] {
            let mut changed = stored.clone();
            merge(&mut changed, &change);
            assert_eq!(service(&changed).restored().is_some(), expected, "{change}");
        }
    }
}
