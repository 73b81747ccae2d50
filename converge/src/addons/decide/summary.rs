//! An addon's conditions, from its components.

use outfitter_api::{Cause, ClusterAddonStatus, ComponentStatus, Phase, Placement, Readiness, Reason, Run};
use outfitter_plan::{guard, revision::resolving};

use super::snapshot::Connectivity;
use crate::addons::{addon::Addon, job::lost_after_change};

pub(in crate::addons) fn cause_of(component: &ComponentStatus) -> Cause {
    Cause::new(component.reason.clone(), format!("{}: {}", component.name, component.message))
}

/// A stage that waits for a condition of its own, of which no component tells.
fn waiting_stage(status: &ClusterAddonStatus) -> Option<Cause> {
    let (run, stage) = status.run.as_ref().and_then(|run| Some((run, run.current()?)))?;
    let reason = match stage.phase {
        Phase::WaitingForPreCondition => Reason::WaitingForPreCondition,
        Phase::WaitingForPostCondition => Reason::WaitingForPostCondition,
        _ => return None,
    };
    Some(Cause::new(reason, format!("{:?}, stage of {}: {}", run.hook, stage.component, stage.message)))
}

/// A build that a component which is Ready waits for. What this generation has proved before a restart stands.
fn awaited_build(addon: &Addon) -> Option<Cause> {
    let mut awaited = addon.desired().iter().filter_map(|desired| {
        let cause = desired.unresolved().filter(|why| why.is_under_way())?.cause();
        Some(Cause::new(cause.reason.clone(), format!("{}: {}", desired.component.name, cause.message)))
    });
    awaited.next().filter(|_| !addon.object.is_ready())
}

/// It outranks all else, unless the addon has nothing on the cluster.
pub(super) fn unreachable(
    addon: &Addon,
    status: &ClusterAddonStatus,
    connectivity: &Connectivity,
) -> Option<(Readiness, Cause)> {
    let Connectivity::Down(cause) = connectivity else { return None };
    let wanted =
        addon.desired().iter().filter(|desired| !desired.is_absent()).map(|desired| desired.component.placement);
    wanted
        .chain(status.inventory.iter().map(|entry| entry.placement))
        .find(|placement| *placement == Placement::Cluster)?;
    let advice = if addon.object.metadata.is_deleting() { "; set deletionPolicy: Orphan to let go" } else { "" };
    let cause = Cause::new(Reason::ClusterUnreachable, format!("{}{advice}", cause.message));
    let is_lost = status.inventory.iter().any(|entry| entry.unproved);
    Some((Readiness::Stalled, if is_lost { lost_after_change(&cause) } else { cause }))
}

pub(super) fn readiness(addon: &Addon, status: &ClusterAddonStatus) -> (Readiness, Cause) {
    let first = |test: &dyn Fn(&ComponentStatus) -> bool| {
        status.components.iter().find(|component| test(component)).map(cause_of)
    };
    // A settled component with a second entry is still removing what it had before.
    let entries =
        |component: &ComponentStatus| status.inventory.iter().filter(|entry| entry.component == component.name).count();
    let unfinished = |component: &ComponentStatus| {
        !component.phase.is_settled() || entries(component) > usize::from(component.phase == Phase::Ready)
    };
    let waits = |component: &ComponentStatus| {
        component.phase == Phase::Pending
            || [Reason::WaitingForStage, Reason::WaitingForDependents, Reason::WaitingForReplacement]
                .contains(&component.reason)
    };

    if let Some(held) = &status.held_removal {
        let hold = guard::describe(held, &format!("cad/{}", addon.name()), &addon.object.metadata);
        (Readiness::Stalled, Cause::new(Reason::RemovalHeld, hold))
    } else if let Some(cause) = first(&|component| component.phase.is_failing()) {
        (Readiness::Stalled, cause)
    } else if let Some(cause) = first(&|component| component.reason == Reason::OutsideWindow) {
        (Readiness::Suspended, cause)
    } else if let Some(cause) = waiting_stage(status) {
        (Readiness::Reconciling, cause)
    } else if let Some(cause) =
        first(&|component| unfinished(component) && !waits(component)).or_else(|| first(&unfinished))
    {
        (Readiness::Reconciling, cause)
    } else if let Some(stage) = status.run.as_ref().and_then(Run::current) {
        (Readiness::Reconciling, Cause::new(Reason::Progressing, format!("finishing the stage of {}", stage.component)))
    } else if let Some(cause) = awaited_build(addon) {
        (Readiness::Reconciling, cause)
    } else if let Some(cause) = addon.desired().iter().find_map(|desired| desired.content()?.resolved.outage.clone()) {
        (Readiness::Stalled, cause)
    } else if addon.lifecycle.hook.is_some() && addon.is_resolving() {
        (Readiness::Reconciling, resolving())
    } else {
        (
            Readiness::Ready,
            first(&|component| [Reason::Drifted, Reason::NoOIDCProvider].contains(&component.reason))
                .unwrap_or_else(|| Cause::new(Reason::Converged, "every component is in place")),
        )
    }
}
