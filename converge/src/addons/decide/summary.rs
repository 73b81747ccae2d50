//! An addon's conditions, from its components.

use outfitter_api::{Cause, ClusterAddonStatus, ComponentStatus, Phase, Placement, Readiness, Reason, Run};
use outfitter_plan::revision::resolving;

use super::snapshot::Connectivity;
use crate::addons::addon::Addon;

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

pub(super) fn readiness(addon: &Addon, status: &ClusterAddonStatus, connectivity: &Connectivity) -> (Readiness, Cause) {
    let wanted =
        addon.desired().iter().filter(|desired| !desired.is_absent()).map(|desired| desired.component.placement);
    let on_cluster = wanted
        .chain(status.inventory.iter().map(|entry| entry.placement))
        .any(|placement| placement == Placement::Cluster);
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

    if let (Connectivity::Down(cause), true) = (connectivity, on_cluster) {
        let advice = if addon.object.metadata.is_deleting() { "; set deletionPolicy: Orphan to let go" } else { "" };
        (Readiness::Stalled, Cause::new(Reason::ClusterUnreachable, format!("{}{advice}", cause.message)))
    } else if let Some(cause) = first(&|component| component.phase.is_failing()) {
        (Readiness::Stalled, cause)
    } else if let Some(cause) = waiting_stage(status) {
        (Readiness::Reconciling, cause)
    } else if let Some(cause) =
        first(&|component| unfinished(component) && !waits(component)).or_else(|| first(&unfinished))
    {
        (Readiness::Reconciling, cause)
    } else if let Some(stage) = status.run.as_ref().and_then(Run::current) {
        (Readiness::Reconciling, Cause::new(Reason::Progressing, format!("finishing the stage of {}", stage.component)))
    } else if addon.lifecycle.hook.is_some() && addon.is_resolving() {
        (Readiness::Reconciling, resolving())
    } else {
        (
            Readiness::Ready,
            first(&|component| component.reason == Reason::Drifted)
                .unwrap_or_else(|| Cause::new(Reason::Converged, "every component is in place")),
        )
    }
}
