//! Each component's `health` and `lastCheck`, and the condition Healthy.

use std::time::Duration;

use outfitter_api::{
    Cause, ClusterAddonStatus, ComponentHealth, ComponentStatus, ConditionStatus, HEALTHY, HealthState, LastCheck,
    Phase, Placement, Reason,
};
use outfitter_plan::short_hash;

use super::{
    draft::Draft,
    snapshot::{Connectivity, Snapshot},
};
use crate::addons::{
    addon::{Addon, Intent},
    job::{Findings, Job, Report, TaskKey, TaskState},
};

/// What is not watched has its checks recorded, but no more often than this.
const CHECK_RECORD_PAUSE: Duration = Duration::from_mins(5);

pub(super) fn note_findings(
    snapshot: &Snapshot,
    addon: &Addon,
    Draft { components, inventory, tasks, kept, .. }: &mut Draft,
) {
    for status in components {
        let mut keys = inventory
            .iter()
            .filter(|entry| entry.component == status.name)
            .map(|entry| TaskKey::of_entry(addon.name(), entry));
        let task = keys.find_map(|key| {
            let is_wanted = |state: &&TaskState| {
                kept.contains(&key) || tasks.iter().any(|task| task.key == key && task.spec == *state.spec)
            };
            snapshot.task(&key).filter(|state| matches!(state.spec.job, Job::Apply(_))).filter(is_wanted)
        });
        status.health = health(status, task);
        if let Some(Findings { check: Some(check), .. }) = task.map(|task| &task.findings) {
            status.last_check = last_check(addon, status, check);
        }
    }
}

/// `status` still has the health that was stored.
fn health(status: &ComponentStatus, task: Option<&TaskState>) -> Option<ComponentHealth> {
    let without_object =
        |state, message: &str| Some(ComponentHealth { state, object: String::new(), message: message.into() });
    let report = task.and_then(|task| task.report.as_ref());
    match (status.phase, task.and_then(|task| task.findings.health.clone())) {
        (Phase::Absent | Phase::Conflict | Phase::Deleting | Phase::Superseded, _) => None,
        (Phase::Ready | Phase::Failed | Phase::Pending, Some(found)) => Some(found),
        (Phase::Applying, Some(found)) if status.reason == Reason::CorrectingDrift => Some(found),
        // Its driver has no objects to watch, and tells by itself.
        (Phase::Ready, None) if status.reason == Reason::Degraded => {
            without_object(HealthState::Unhealthy, &status.message)
        }
        (Phase::Ready, None) if matches!(report, Some(Report::Installed { .. })) => Some(ComponentHealth::default()),
        (Phase::Ready, None) => status.health.clone(),
        (Phase::Applying | Phase::WaitingForPostCondition | Phase::WaitingForPreCondition, _) => {
            without_object(HealthState::Progressing, "a change is under way")
        }
        (Phase::Failed | Phase::Pending, None) => None,
    }
}

/// Equal inputs lead to no write, so a check is recorded only along with something else, or if someone has asked for it.
fn last_check(addon: &Addon, status: &ComponentStatus, found: &LastCheck) -> Option<LastCheck> {
    let request = if addon.reconcile_at.trim().is_empty() { String::new() } else { short_hash(&addon.reconcile_at, 8) };
    let found = LastCheck { request, ..found.clone() };
    let is_recent = |last: &LastCheck| {
        last.time.parse().is_ok_and(|time| addon.occasion.now.duration_since(time).unsigned_abs() < CHECK_RECORD_PAUSE)
    };
    let stands = |last: &LastCheck| {
        addon.stored(&status.name) == Some(status)
            && LastCheck { time: found.time.clone(), ..last.clone() } == found
            && (found.watched || is_recent(last))
    };
    status.last_check.clone().filter(stands).or(Some(found.clone()))
}

/// An addon that has never had anything gets none.
pub(super) fn set_condition(addon: &Addon, status: &mut ClusterAddonStatus, connectivity: &Connectivity) {
    let is_looking = matches!(addon.intent, Intent::Converge(_));
    if !is_looking && status.conditions.get(HEALTHY).is_none() {
        return;
    }
    let wanted = || {
        status.components.iter().filter(|it| ![Phase::Absent, Phase::Deleting, Phase::Superseded].contains(&it.phase))
    };
    let worst = wanted().filter_map(|it| Some((it, it.health.as_ref()?))).rev().max_by_key(|(_, health)| health.state);
    let about =
        |reason, component: &ComponentStatus, why: &str| Cause::new(reason, format!("{}: {why}", component.name));
    let unwatched =
        wanted().find_map(|it| Some((it, &it.last_check.as_ref().filter(|check| !check.message.is_empty())?.message)));
    let (holds, cause) = match (connectivity, worst) {
        _ if !is_looking => {
            (ConditionStatus::Unknown, Cause::new(Reason::HealthUnknown, "the cluster is not being looked after"))
        }
        (Connectivity::Down(_), _) if status.inventory.iter().any(|entry| entry.placement == Placement::Cluster) => {
            (ConditionStatus::Unknown, Cause::new(Reason::ClusterUnreachable, "the cluster does not answer"))
        }
        (_, Some((it, health))) if health.state == HealthState::Unhealthy => {
            (ConditionStatus::False, about(Reason::Unhealthy, it, &health.describe()))
        }
        (_, Some((it, health))) if health.state == HealthState::Progressing => {
            (ConditionStatus::Unknown, about(Reason::Progressing, it, &health.describe()))
        }
        _ if let Some(it) = wanted().find(|it| it.health.is_none()) => {
            (ConditionStatus::Unknown, about(Reason::HealthUnknown, it, "it is not in place"))
        }
        _ if let Some((it, why)) = unwatched => (
            ConditionStatus::True,
            about(Reason::NotWatched, it, &format!("it is checked at each resync only, since {why}")),
        ),
        _ => (ConditionStatus::True, Cause::new(Reason::Healthy, "all that is installed is well")),
    };
    status.conditions.set(HEALTHY, holds, &cause, status.observed_generation, addon.occasion.now);
}
