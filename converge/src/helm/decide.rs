//! The next step for a release, from its history alone.

use outfitter_api::{AdoptPolicy, DriftPolicy};

use super::history::{History, REJECTED_LABEL};
use crate::{addons::Goal, objects::DIGEST};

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

pub(super) fn is_ours(history: &History, goal: &Goal) -> bool {
    history.owner().is_some_and(|owner| goal.answers_for(owner))
}

/// Only to be asked when no helm of ours is running for the release.
///
/// `attempt` stands for the inputs and the `reconcile-at` annotations. `now` is in Unix seconds.
pub(super) fn next_step(history: &History, goal: &Goal, attempt: &str, proven: bool, now: i64) -> Step {
    let Some(latest) = history.latest() else { return Step::Install };
    let ours = is_ours(history, goal);
    let as_wanted = latest.label(DIGEST) == Some(&goal.digest);
    match latest.status() {
        "uninstalled" if history.owner().is_none() => Step::Install,
        _ if !ours && goal.adopt == AdoptPolicy::Never => Step::Refuse,
        pending if pending.starts_with("pending") => {
            let abandoned = (ours && latest.is_made_by_us())
                || now.saturating_sub(latest.modified_at()) > goal.timeout.as_secs() as i64;
            match (abandoned, ours) {
                (false, _) => Step::AwaitWriter,
                (true, true) => Step::Unlock,
                (true, false) => Step::Adopt,
            }
        }
        _ if !ours => Step::Adopt,
        _ if history.owner() != Some(&goal.mark) => Step::Claim,
        "uninstalling" => Step::Unlock,
        "uninstalled" => Step::FinishRemoval,
        _ if latest.label(REJECTED_LABEL) == Some(attempt) => Step::StayRolledBack,
        "deployed" if latest.is_made_by_us() && as_wanted => Step::Verify,
        "deployed" if !latest.is_made_by_us() && goal.drift.policy != DriftPolicy::Correct && (as_wanted || proven) => {
            Step::Verify
        }
        _ => Step::Upgrade,
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::{Value, json};

    use super::*;
    use crate::helm::history::{REVISION_LABEL, Revision};
    use crate::objects::OWNER_MARK;

    fn step(labels: Value, adjust: fn(&mut Goal)) -> Step {
        let mut all = json!({"version": "2", "status": "deployed", "modifiedAt": "990", OWNER_MARK: "us", DIGEST: "d", REVISION_LABEL: "2"});
        outfitter_plan::merge(&mut all, labels);
        let inherited_marks = vec!["former".into()];
        let mut goal = Goal {
            mark: "us".into(),
            digest: "d".into(),
            inherited_marks,
            timeout: Duration::from_secs(60),
            ..Goal::default()
        };
        adjust(&mut goal);
        next_step(&History(vec![Revision::new(json!({"labels": all})).unwrap()]), &goal, "attempt", false, 1000)
    }

    #[test]
    fn each_state_of_our_own_release_has_its_step() {
        assert_eq!(next_step(&History::default(), &Goal::default(), "", false, 0), Step::Install);
        for (labels, expected) in [
            (json!({}), Step::Verify),
            (json!({DIGEST: "0-from-another-recipe"}), Step::Upgrade),
            (json!({"status": "failed"}), Step::Upgrade),
            (json!({REVISION_LABEL: "1"}), Step::Upgrade),
            (json!({"status": "pending-upgrade"}), Step::Unlock),
            (json!({"status": "pending-upgrade", REVISION_LABEL: "1"}), Step::AwaitWriter),
            (json!({"status": "pending-upgrade", REVISION_LABEL: "1", "modifiedAt": "900"}), Step::Unlock),
            (json!({"status": "uninstalling"}), Step::Unlock),
            (json!({"status": "uninstalled"}), Step::FinishRemoval),
            (json!({DIGEST: "old", REJECTED_LABEL: "attempt"}), Step::StayRolledBack),
            (json!({DIGEST: "old", REJECTED_LABEL: "another"}), Step::Upgrade),
            (json!({OWNER_MARK: "former"}), Step::Claim),
        ] {
            assert_eq!(step(labels.clone(), |_| {}), expected, "{labels}");
        }
        assert_eq!(step(json!({REVISION_LABEL: "1"}), |goal| goal.drift.policy = DriftPolicy::Report), Step::Verify);
    }

    #[test]
    fn anothers_release_is_touched_only_by_adoption() {
        for status in ["deployed", "failed", "pending-install", "uninstalling"] {
            for owner in [json!("them"), Value::Null] {
                assert_eq!(step(json!({OWNER_MARK: owner, "status": status}), |_| {}), Step::Refuse);
            }
        }
        let adopt = |goal: &mut Goal| goal.adopt = AdoptPolicy::Always;
        assert_eq!(step(json!({OWNER_MARK: null}), adopt), Step::Adopt);
        assert_eq!(step(json!({OWNER_MARK: "them", "status": "pending-upgrade"}), adopt), Step::AwaitWriter);
    }
}
