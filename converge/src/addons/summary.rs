//! An addon's conditions, from its components.

use outfitter_api::{
    Cause, ClusterAddonStatus, ComponentStatus, InventoryEntry, Phase, Placement, ReleaseRef, Run, Standing,
};

use super::{
    decide::{Addon, Reach},
    desire::Want,
    job::DRIFTED,
};
use crate::context::brief_list;

pub(crate) const CLUSTER_UNREACHABLE: &str = "ClusterUnreachable";

pub(super) fn name_of(release: Option<&ReleaseRef>, eks_addon: Option<&String>) -> Option<String> {
    release.map(ToString::to_string).or(eks_addon.map(|name| format!("EKS add-on {name}")))
}

pub(super) fn describe(entry: &InventoryEntry) -> String {
    match name_of(entry.release.as_ref(), entry.eks_addon.as_ref()) {
        Some(name) => name,
        None if entry.objects.is_empty() => "no objects".into(),
        None => brief_list(&entry.objects),
    }
}

pub(super) fn cause_of(component: &ComponentStatus) -> Cause {
    Cause::new(&component.reason, format!("{}: {}", component.name, component.message))
}

pub(crate) fn resolving() -> Cause {
    Cause::new("ResolvingVersion", "asking the repository for its versions")
}

/// A stage that waits for a condition of its own, of which no component tells.
fn waiting_stage(status: &ClusterAddonStatus) -> Option<Cause> {
    let (run, stage) = status.run.as_ref().and_then(|run| Some((run, run.current()?)))?;
    let message = format!("{:?}, stage of {}: {}", run.hook, stage.component, stage.message);
    [Phase::WaitingForPreCondition, Phase::WaitingForPostCondition]
        .contains(&stage.phase)
        .then(|| Cause::new(&format!("{:?}", stage.phase), message))
}

pub(super) fn summarize(addon: &Addon, status: &ClusterAddonStatus, reach: &Reach) -> (Standing, Cause) {
    let wanted = addon
        .desired()
        .iter()
        .filter(|desired| !matches!(desired.want, Want::Absent))
        .map(|desired| desired.component.placement);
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
            || ["WaitingForStage", "WaitingForDependents", "WaitingForReplacement"].contains(&component.reason.as_str())
    };

    if let (Reach::Down(cause), true) = (reach, on_cluster) {
        let advice = if addon.object.metadata.is_deleting() { "; set deletionPolicy: Orphan to let go" } else { "" };
        (Standing::Stalled, Cause::new(CLUSTER_UNREACHABLE, format!("{}{advice}", cause.message)))
    } else if let Some(cause) = first(&|component| component.phase.is_failing()) {
        (Standing::Stalled, cause)
    } else if let Some(cause) = waiting_stage(status) {
        (Standing::Reconciling, cause)
    } else if let Some(cause) =
        first(&|component| unfinished(component) && !waits(component)).or_else(|| first(&unfinished))
    {
        (Standing::Reconciling, cause)
    } else if let Some(stage) = status.run.as_ref().and_then(Run::current) {
        (Standing::Reconciling, Cause::new("Progressing", format!("finishing the stage of {}", stage.component)))
    } else if addon.occasion.0.is_some() && addon.is_resolving() {
        (Standing::Reconciling, resolving())
    } else {
        (
            Standing::Ready,
            first(&|component| component.reason == DRIFTED)
                .unwrap_or_else(|| Cause::new("Converged", "every component is in place")),
        )
    }
}
