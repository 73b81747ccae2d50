//! What a component's new status tells that its last did not.

use outfitter_api::{Cause, ChangeAction, ComponentStatus, HealthState, Phase, Reason};

use super::decide::cause_of;

/// Each with whether it is a warning.
pub(super) fn between(before: Option<&ComponentStatus>, now: &ComponentStatus) -> Vec<(bool, Cause)> {
    let (mut events, about) =
        (Vec::new(), |reason, words: String| Cause::new(reason, format!("{}: {words}", now.name)));
    let finished = now.last_change.as_ref().filter(|change| {
        change.finished_at.is_some() && before.is_none_or(|before| before.last_change != now.last_change)
    });
    if let Some(change) = finished {
        let reason = match change.action {
            ChangeAction::Install => Reason::Installed,
            ChangeAction::Upgrade => Reason::Upgraded,
            ChangeAction::Revert | ChangeAction::Rollback => Reason::Reverted,
        };
        events.push((false, about(reason, change.to_string())));
    }
    let is_another = before
        .map_or(now.phase != Phase::Absent, |before| (&before.reason, &before.message) != (&now.reason, &now.message));
    if is_another && (now.phase.is_failing() || now.phase.is_settled()) && now.reason != Reason::Installed {
        events.push((now.phase.is_failing() || now.reason == Reason::Drifted, cause_of(now)));
    }
    let was_ill =
        before.and_then(|before| before.health.as_ref()).is_some_and(|health| health.state == HealthState::Unhealthy);
    match now.health.as_ref().filter(|_| now.phase == Phase::Ready).map(|health| (health.state, health)) {
        Some((HealthState::Unhealthy, health)) if !was_ill => {
            events.push((true, about(Reason::Unhealthy, health.describe())))
        }
        Some((HealthState::Healthy, _)) if was_ill => {
            events.push((false, about(Reason::Healthy, "it is well again".into())))
        }
        Some(_) | None => {}
    }
    events
}
