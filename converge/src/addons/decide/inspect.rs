//! The decision for an addon that may only look: whether its cluster has what it specifies.

use outfitter_api::{Cause, ComponentStatus, Metadata, Phase, Readiness, Reason};
use outfitter_drivers::{ApplyPolicy, Request};
use outfitter_plan::{Identity, restore::Restorable};

use super::{
    draft::{task_spec, with_phase},
    inventory,
    snapshot::Snapshot,
};
use crate::addons::{
    addon::{Addon, Desired, DesiredState},
    job::{Job, Report, Task, TaskKey},
};

enum Finding {
    Same,
    Differs(String),
    /// With what it waits for.
    Unknown(String),
}

/// The components that differ become Pending. The reason is AsSpecified once none is found to.
pub(super) fn decide<'a>(
    snapshot: &Snapshot<'a>,
    addon: &'a Addon,
    components: &mut Vec<ComponentStatus>,
    tasks: &mut Vec<Task>,
) -> (Readiness, Cause) {
    let mut findings: Vec<_> = addon
        .desired()
        .iter()
        .map(|desired| (&desired.component.name, inspect(snapshot, addon, desired, tasks)))
        .collect();
    let is_unwanted = |entry: &&_| !snapshot.is_current(addon, entry) || !addon.unwanted_objects(entry).is_empty();
    let unwanted = addon.inventory().iter().filter(is_unwanted);
    findings.extend(unwanted.map(|entry| {
        (&entry.component, Finding::Differs(format!("{} is no longer wanted", Identity::recorded(entry))))
    }));

    let (readiness, reason) = match addon.object.restored() {
        Some(_) => (Readiness::Stalled, Reason::Restored),
        None => (Readiness::Reconciling, Reason::WaitingForRollout),
    };
    let (mut difference, mut unknown) = (None, None);
    for (name, finding) in findings {
        match finding {
            Finding::Same => {}
            Finding::Unknown(why) => _ = unknown.get_or_insert(format!("{name}: {why}")),
            Finding::Differs(how) => {
                difference.get_or_insert(format!("{name}: {how}"));
                let contested = addon.stored(name).and_then(|stored| stored.contested.clone());
                let status = ComponentStatus {
                    contested,
                    ..with_phase(addon, name, Phase::Pending, Cause::new(reason.clone(), how))
                };
                match components.iter_mut().find(|stored| stored.name == *name) {
                    Some(stored) => *stored = status,
                    None => components.push(status),
                }
            }
        }
    }
    let Metadata { namespace, name, .. } = &addon.object.metadata;
    match (difference, unknown) {
        (Some(how), _) if reason == Reason::Restored => {
            let way_on = format!(
                "apply the current spec, or run `outfitter approve -n {namespace} cad/{name}` to take the cluster back to this one"
            );
            (
                readiness,
                Cause::new(reason, format!("it is from a backup ({}); {way_on}", outfitter_api::shorten(&how, 500))),
            )
        }
        (Some(how), _) => (readiness, Cause::new(reason, how)),
        (None, Some(why)) => (Readiness::Reconciling, Cause::new(Reason::Inspecting, why)),
        (None, None) => (Readiness::Reconciling, Cause::new(Reason::AsSpecified, "the cluster has what is specified")),
    }
}

fn inspect<'a>(
    snapshot: &Snapshot<'a>,
    addon: &'a Addon,
    Desired { component, state }: &Desired,
    tasks: &mut Vec<Task>,
) -> Finding {
    let (identity, content) = match state {
        DesiredState::Absent => return Finding::Same,
        DesiredState::Present(identity, _) if snapshot.claims.rival(addon, component, identity).is_some() => {
            return Finding::Same;
        }
        DesiredState::Present(identity, Ok(content)) => (identity, content),
        DesiredState::Unrendered(why) | DesiredState::Present(_, Err(why)) => {
            let message = why.cause().message.clone();
            return if why.is_under_way() { Finding::Unknown(message) } else { Finding::Differs(message) };
        }
    };
    let stored =
        addon.inventory().iter().find(|entry| entry.component == component.name && snapshot.is_current(addon, entry));
    let entry = inventory::entry(snapshot, addon, component, identity, stored);
    let site = match snapshot.site(entry.placement, &entry.service_account) {
        Ok(site) => site,
        Err(cause) => return Finding::Unknown(cause.message),
    };
    let target = inventory::target(snapshot, addon, component, &entry);
    let job =
        Job::Inspect(Box::new(Request { target, resolved: content.resolved.clone(), policy: ApplyPolicy::default() }));
    let mut task = Task::new(TaskKey::of_entry(addon.name(), &entry), task_spec(addon, &entry, site, job));
    task.resume.checkpoint.has_changed = snapshot.has_changed(&task.key, &entry);
    let finding = match snapshot.report(&task.key, &task.spec) {
        Some(Report::Inspected(difference)) => difference.clone().map_or(Finding::Same, Finding::Differs),
        Some(Report::Failed(cause)) => Finding::Unknown(cause.message.clone()),
        _ => Finding::Unknown("looking at what the cluster has".into()),
    };
    tasks.push(task);
    finding
}
