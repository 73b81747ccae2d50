//! One addon's decision as it is being made.

use outfitter_api::{Cause, ComponentStatus, InventoryEntry, Phase, Run};
use outfitter_drivers::Owner;
use outfitter_plan::Identity;

use crate::addons::{
    addon::Addon,
    job::{Job, Site, Task, TaskKey, TaskSpec},
};

#[derive(Default)]
pub(super) struct Draft {
    pub(super) run: Option<Run>,
    pub(super) components: Vec<ComponentStatus>,
    pub(super) inventory: Vec<InventoryEntry>,
    pub(super) tasks: Vec<Task>,
    /// Those that go on with what they have, while its change waits for a window.
    pub(super) kept: Vec<TaskKey>,
    pub(super) left_in_place: Vec<Identity>,
}

/// A status in a new phase. The version and revision that were last Ready stay.
pub(super) fn with_phase(
    addon: &Addon,
    component: &str,
    phase: Phase,
    Cause { reason, message }: Cause,
) -> ComponentStatus {
    let stored = addon.stored(component).filter(|_| ![Phase::Absent, Phase::Superseded].contains(&phase));
    let stored = stored.cloned().unwrap_or_default();
    ComponentStatus { name: component.into(), phase, reason, message, digest: String::new(), contested: None, ..stored }
}

/// A task that works on what `entry` records.
pub(super) fn task_spec(addon: &Addon, entry: &InventoryEntry, site: Site, job: Job) -> TaskSpec {
    let owner = Owner { mark: addon.mark.clone(), inherited_marks: entry.inherited_marks.clone() };
    TaskSpec {
        job,
        site,
        owner,
        timeout: entry.timeout.span(),
        disable_hooks: entry.disable_hooks,
        reconcile_at: addon.reconcile_at.clone(),
    }
}
