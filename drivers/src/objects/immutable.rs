//! Objects whose change the cluster refuses, and which it would take as new ones.

use outfitter_api::{Cause, Reason};
use outfitter_plan::{
    Manifest,
    guard::{Permit, permit_recreation},
};
use outfitter_remote::Connection;
use serde_json::Value;

use super::wait;
use crate::Attempt;

/// The way to an object's change that leads through its deletion.
pub(crate) struct Recreation {
    live: Value,
    propagation: &'static str,
    _permit: Permit,
}

impl Recreation {
    /// For an object whose change the cluster has called invalid. `None` if that would not help, or would lose data.
    pub(crate) async fn of(connection: &Connection, Manifest { id, body }: &Manifest) -> Result<Option<Self>, Cause> {
        let (Some(_permit), Some(live)) = (permit_recreation(id), connection.read(id).await?) else { return Ok(None) };
        let Some(propagation) = propagation(&live, body) else { return Ok(None) };
        Ok(connection.check_create(id, body).await.ok().map(|()| Self { live, propagation, _permit }))
    }

    /// Returns once the old object is gone.
    #[expect(clippy::disallowed_methods, reason = "it has a Permit")]
    pub(crate) async fn make_room(self, at: &Attempt<'_>, Manifest { id, .. }: &Manifest) -> Result<(), Cause> {
        at.begin_change(Reason::Applying, format!("deleting {id}, to make it again"));
        at.connection.delete(id, &self.live["metadata"], self.propagation).await?;
        wait::until_gone(at, vec![id], |now| now["metadata"]["uid"] == self.live["metadata"]["uid"]).await
    }
}

/// Pods that the new workload will select keep running. `None` if claims would go with the old one.
fn propagation(live: &Value, wanted: &Value) -> Option<&'static str> {
    let keeps_pods = ["DaemonSet", "StatefulSet"].iter().any(|kind| live["kind"] == *kind)
        && live["spec"]["selector"] == wanted["spec"]["selector"];
    let owns_claims = live["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete";
    if keeps_pods { Some("Orphan") } else { (!owns_claims).then_some("Foreground") }
}

pub(crate) fn with_advice(Cause { reason, message }: Cause) -> Cause {
    Cause::uncut(
        reason,
        format!("set recreateOnImmutable: true to delete what cannot be changed, and make it again: {message}"),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_claim_goes_with_a_workload() {
        for (kind, selector, when_deleted, expected) in [
            ("Deployment", "other", "", Some("Foreground")),
            ("StatefulSet", "same", "Delete", Some("Orphan")),
            ("StatefulSet", "other", "Retain", Some("Foreground")),
            ("StatefulSet", "other", "Delete", None),
        ] {
            let spec =
                json!({"selector": "same", "persistentVolumeClaimRetentionPolicy": {"whenDeleted": when_deleted}});
            assert_eq!(
                propagation(&json!({"kind": kind, "spec": spec}), &json!({"spec": {"selector": selector}})),
                expected
            );
        }
    }
}
