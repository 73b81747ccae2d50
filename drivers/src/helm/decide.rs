//! The next step for a release, from its history alone.

use std::time::Duration;

use outfitter_api::{AdoptPolicy, DIGEST, DriftPolicy};
use outfitter_plan::short_hash;

use crate::{
    ApplyPolicy, Owner,
    release::{History, REJECTED_LABEL, ReleaseContent},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Install,
    Upgrade,
    /// It is as it should be, as far as Helm knows.
    Verify,
    /// It is someone else's, and must stay so.
    Refuse,
    /// It is someone else's, and may be taken if its content allows.
    Adopt,
    /// It was handed over, and needs our mark.
    Claim,
    /// Someone else's helm may still be at work on it.
    AwaitWriter,
    /// A run was cut short, or an uninstallation is called off. The revision is marked as failed, to be upgraded.
    Unlock,
    /// Its objects are on their way out, and must be gone before they are made again.
    FinishRemoval,
    /// These very inputs failed and were rolled back.
    StayRolledBack,
}

pub(super) struct Desired<'a> {
    pub(super) owner: &'a Owner,
    pub(super) digest: &'a str,
    pub(super) policy: &'a ApplyPolicy,
    pub(super) timeout: Duration,
    /// As `attempt_id` gives it.
    pub(super) attempt: &'a str,
    pub(super) proven: bool,
}

/// Stands for the inputs until `reconcile-at` asks for another try.
pub(super) fn attempt_id(ReleaseContent { digest, switches, .. }: &ReleaseContent, reconcile_at: &str) -> String {
    short_hash(format!("{digest}{}\n{reconcile_at}", switches.mark()), 32)
}

/// Only to be asked when no helm of ours is running for the release. `now` is in Unix seconds.
pub(super) fn next_step(history: &History, desired: &Desired, now: i64) -> Step {
    let Desired { owner, digest, policy, timeout, attempt, proven } = *desired;
    let Some(latest) = history.latest() else { return Step::Install };
    let ours = history.is_owned_by(owner);
    let as_wanted = latest.label(DIGEST) == Some(digest);
    let is_recent = now.saturating_sub(latest.modified_at()) <= timeout.as_secs() as i64;
    match latest.status() {
        "uninstalled" if history.owner().is_none() => Step::Install,
        _ if !ours && policy.adopt == AdoptPolicy::Never => Step::Refuse,
        pending if pending.starts_with("pending") => {
            let abandoned = (ours && latest.is_made_by_us()) || !is_recent;
            match (abandoned, ours) {
                (false, _) => Step::AwaitWriter,
                (true, true) => Step::Unlock,
                (true, false) => Step::Adopt,
            }
        }
        _ if !ours => Step::Adopt,
        _ if history.owner() != Some(&owner.mark) => Step::Claim,
        // Ours is never the helm that uninstalls what is Ready.
        "uninstalling" if proven && is_recent => Step::AwaitWriter,
        "uninstalling" => Step::Unlock,
        "uninstalled" => Step::FinishRemoval,
        _ if latest.label(REJECTED_LABEL) == Some(attempt) => Step::StayRolledBack,
        "deployed" if latest.is_made_by_us() && as_wanted => Step::Verify,
        "deployed"
            if !latest.is_made_by_us() && policy.drift.policy != DriftPolicy::Correct && (as_wanted || proven) =>
        {
            Step::Verify
        }
        _ if !history.was_ever_deployed() => Step::Install,
        _ => Step::Upgrade,
    }
}

#[cfg(test)]
mod tests {
    use outfitter_api::OWNER_MARK;
    use serde_json::{Value, json};

    use super::*;
    use crate::release::{REVISION_LABEL, Revision, released_samples};

    fn step_after(history: History, adjust: fn(&mut ApplyPolicy)) -> Step {
        let (owner, mut policy) =
            (Owner { mark: "us".into(), inherited_marks: vec!["former".into()] }, ApplyPolicy::default());
        adjust(&mut policy);
        let timeout = Duration::from_secs(60);
        next_step(
            &history,
            &Desired { owner: &owner, digest: "d", policy: &policy, timeout, attempt: "this", proven: false },
            1000,
        )
    }

    fn step(labels: Value, adjust: fn(&mut ApplyPolicy)) -> Step {
        let mut all = json!({"version": "2", "status": "deployed", "modifiedAt": "990", OWNER_MARK: "us", DIGEST: "d", REVISION_LABEL: "2"});
        outfitter_plan::merge(&mut all, labels);
        step_after(History(vec![Revision::new(json!({"labels": all})).unwrap()]), adjust)
    }

    #[test]
    fn attempt_ids_are_as_released() {
        assert_eq!(attempt_id(&released_samples()[0], "a\n\n"), "7e820131be2ac34a9483621aa4ce606f");
    }

    #[test]
    fn each_state_of_our_own_release_has_its_step() {
        assert_eq!(step_after(History::default(), |_| {}), Step::Install);
        for (labels, expected) in [
            (json!({}), Step::Verify),
            (json!({DIGEST: "0-from-another-recipe"}), Step::Upgrade),
            (json!({"status": "failed"}), Step::Install),
            (json!({REVISION_LABEL: "1"}), Step::Upgrade),
            (json!({"status": "pending-upgrade"}), Step::Unlock),
            (json!({"status": "pending-upgrade", REVISION_LABEL: "1"}), Step::AwaitWriter),
            (json!({"status": "pending-upgrade", REVISION_LABEL: "1", "modifiedAt": "900"}), Step::Unlock),
            (json!({"status": "uninstalling"}), Step::Unlock),
            (json!({"status": "uninstalled"}), Step::FinishRemoval),
            (json!({DIGEST: "old", REJECTED_LABEL: "this"}), Step::StayRolledBack),
            (json!({DIGEST: "old", REJECTED_LABEL: "another"}), Step::Upgrade),
            (json!({OWNER_MARK: "former"}), Step::Claim),
        ] {
            assert_eq!(step(labels.clone(), |_| {}), expected, "{labels}");
        }
        assert_eq!(
            step(json!({REVISION_LABEL: "1"}), |policy| policy.drift.policy = DriftPolicy::Report),
            Step::Verify
        );
    }

    #[test]
    fn anothers_release_is_touched_only_by_adoption() {
        for status in ["deployed", "failed", "pending-install", "uninstalling"] {
            for owner in [json!("them"), Value::Null] {
                assert_eq!(step(json!({OWNER_MARK: owner, "status": status}), |_| {}), Step::Refuse);
            }
        }
        let adopt = |policy: &mut ApplyPolicy| policy.adopt = AdoptPolicy::Always;
        assert_eq!(step(json!({OWNER_MARK: null}), adopt), Step::Adopt);
        assert_eq!(step(json!({OWNER_MARK: "them", "status": "pending-upgrade"}), adopt), Step::AwaitWriter);
    }
}
