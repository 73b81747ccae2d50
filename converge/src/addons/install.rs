//! The decision for one component of the spec.

use outfitter_api::{
    Cause, Component, ComponentStatus, Contested, Drift, DriftPolicy, InventoryEntry, Phase, ReleaseRef,
};

use super::{
    decide::{Addon, Draft, Reach, World, with_phase},
    desire::{Desired, Resolution, Resolved, Things, Want},
    inventory::{contains, may_prune, prunes, unwanted_objects, wanted_objects},
    job::{DRIFT_CORRECTED, Goal, Job, Memory, POSTCONDITION, PRECONDITION, ROLLED_BACK, Report},
    run::hold_on,
    summary::CLUSTER_UNREACHABLE,
};

impl<'a> World<'a> {
    pub(super) fn install(&self, addon: &'a Addon, Desired { component, want }: &Desired, draft: &mut Draft) {
        let name = &component.name;
        let mut current =
            addon.inventory().iter().filter(|entry| entry.component == *name && self.is_current(addon, entry)).cloned();
        let status = match want {
            Want::Absent => {
                with_phase(addon, name, Phase::Absent, Cause::new("NotInstalled", "it is not to be installed"))
            }
            Want::Unidentified(cause) => {
                draft.inventory.extend(current.map(|mut entry| {
                    self.inherit(addon, &mut entry);
                    InventoryEntry { deletion_policy: component.deletion_policy, held: false, ..entry }
                }));
                let contested = addon.stored(name).and_then(|stored| stored.contested.clone());
                ComponentStatus { contested, ..with_phase(addon, name, Phase::Failed, cause.clone()) }
            }
            Want::Present(things, resolution) => match self.rival(addon, component, things) {
                Some(status) => {
                    draft.inventory.extend(current);
                    status
                }
                None => {
                    let stored = current.next();
                    // Taking over from another entry cannot wait, or that entry could not be let go.
                    let must_record = stored.is_some() || self.is_inheriting(addon, component, things);
                    let mut entry = self.entry(addon, component, things, stored);
                    let jobs_before = draft.jobs.len();
                    let status = self.pursue(addon, component, things, resolution, &mut entry, draft);
                    if must_record || draft.jobs.len() > jobs_before {
                        draft.inventory.push(entry);
                    }
                    status
                }
            },
        };
        draft.components.push(status);
    }

    /// The component's status, if another has a better claim to its things.
    fn rival(&self, addon: &Addon, component: &Component, things: &Things) -> Option<ComponentStatus> {
        let Component { name, placement, .. } = component;
        let Some(target) = things.exclusive(*placement) else {
            let earlier = addon.desired().iter().take_while(|other| other.component.name != *name);
            let (other, object) =
                wanted_objects(earlier, *placement).find(|(_, object)| contains(&things.objects, object))?;
            let cause = Cause::new("WantedTwice", format!("the component {other} has {object} too"));
            return Some(with_phase(addon, name, Phase::Conflict, cause));
        };
        let holder = self.claims.holder(&target);
        let holder = holder.filter(|holder| !holder.is_of(addon, name))?;
        let (theirs, ours) = (holder.addon.object.spec.bundle.priority, addon.object.spec.bundle.priority);
        let thing = super::summary::name_of(things.release.as_ref(), things.eks_addon.as_ref()).unwrap_or_default();
        let held = format!("{thing} is held by the component {} of {}", holder.component, holder.addon.name());
        let (phase, cause) = match theirs > ours {
            true => (Phase::Superseded, Cause::new("Superseded", format!("{held}, at priority {theirs}"))),
            false => (Phase::Conflict, Cause::new("WantedTwice", format!("{held}, at the same priority"))),
        };
        let contested = Contested {
            placement: *placement,
            release: things.release.clone(),
            eks_addon: things.eks_addon.clone(),
            addon: holder.addon.name().into(),
            component: holder.component.into(),
        };
        Some(ComponentStatus { contested: Some(contested), ..with_phase(addon, name, phase, cause) })
    }

    /// Adds the component's job if it may run, and says where the component stands.
    fn pursue(
        &self,
        addon: &'a Addon,
        component: &Component,
        things: &Things,
        resolution: &Resolution,
        entry: &mut InventoryEntry,
        draft: &mut Draft,
    ) -> ComponentStatus {
        let (name, stored) = (&component.name, addon.stored(&component.name));
        let pending = |reason, message: String| with_phase(addon, name, Phase::Pending, Cause::new(reason, message));
        let resolved = match resolution {
            Resolution::Done(resolved) => resolved,
            Resolution::Failed(cause) => return with_phase(addon, name, Phase::Failed, cause.clone()),
            Resolution::Waiting(cause) => {
                let recorded =
                    addon.inventory().iter().any(|entry| entry.component == *name && self.is_current(addon, entry));
                // What was being applied is taken up again after a restart, and not when its values have gone.
                let will_resume = *cause == super::summary::resolving();
                let unchanged = stored.filter(|stored| {
                    recorded && addon.is_unedited() && (will_resume || stored.phase != Phase::Applying)
                });
                return unchanged.cloned().unwrap_or_else(|| with_phase(addon, name, Phase::Pending, cause.clone()));
            }
        };
        let same_inputs = stored.filter(|stored| stored.digest == resolved.placed_digest);
        let proven = same_inputs.filter(|stored| stored.phase == Phase::Ready);
        let Some((site, server)) = self.site(entry) else {
            return match self.reach {
                Reach::Down(cause) => {
                    proven.cloned().unwrap_or_else(|| pending(CLUSTER_UNREACHABLE, cause.message.clone()))
                }
                _ => self.while_probing(addon, component, same_inputs, draft),
            };
        };
        if let Some(cause) = self.hindrance(addon, component, draft).filter(|_| proven.is_none()) {
            return with_phase(addon, name, Phase::Pending, cause);
        }

        let target = addon.target_for(component, things);
        let goal = goal(addon, component, things, resolved, entry, server);
        let phase = |phase, cause: &Cause| ComponentStatus {
            digest: resolved.placed_digest.clone(),
            ..with_phase(addon, name, phase, cause.clone())
        };
        let keep = |reason: &str| {
            same_inputs.filter(|stored| stored.reason == reason).map(|stored| Cause::new(reason, &stored.message))
        };
        let status = match self.report(&target, &goal) {
            None | Some(Report::Removed) => {
                same_inputs.cloned().unwrap_or_else(|| match component.wait_for_pre_condition {
                    Some(_) => {
                        phase(Phase::WaitingForPreCondition, &Cause::new(PRECONDITION, "looking at its objects"))
                    }
                    None => phase(Phase::Applying, &Cause::new("Applying", "starting")),
                })
            }
            Some(Report::Working(cause)) if cause.reason == PRECONDITION => phase(Phase::WaitingForPreCondition, cause),
            Some(Report::Working(cause)) if cause.reason == POSTCONDITION => {
                phase(Phase::WaitingForPostCondition, cause)
            }
            Some(Report::Working(cause)) => phase(Phase::Applying, cause),
            // Only the first report of a rollback has its cause.
            Some(Report::Failed(cause)) => phase(
                Phase::Failed,
                &keep(ROLLED_BACK).filter(|_| cause.reason == ROLLED_BACK).unwrap_or(cause.clone()),
            ),
            Some(Report::Conflict(cause)) => phase(Phase::Conflict, cause),
            Some(Report::Installed { revision, version, note }) => {
                entry.release.clone_from(&things.release);
                if may_prune(addon, entry) {
                    (entry.objects, entry.held) = (things.objects.clone(), false);
                }
                if self
                    .claims
                    .holder(&target)
                    .is_some_and(|holder| self.claims.predecessors(&target, holder).is_empty())
                {
                    entry.inherited_marks.clear();
                }
                let cause = note
                    .clone()
                    .or(keep(DRIFT_CORRECTED))
                    .unwrap_or_else(|| Cause::new("Installed", super::summary::describe(entry)));
                ComponentStatus {
                    version: version.as_ref().unwrap_or(&resolved.version).clone(),
                    revision: *revision,
                    ..phase(Phase::Ready, &cause)
                }
            }
        };
        let memory = Memory {
            proven: status.phase == Phase::Ready,
            under_way: same_inputs.is_some_and(|stored| stored.phase == Phase::Applying),
            cleared: [Phase::Applying, Phase::WaitingForPostCondition, Phase::Ready].contains(&status.phase),
            good_revision: status.revision,
            prior_revision: None,
            never_worked: stored.is_some_and(|stored| {
                stored.revision.is_none() && [Phase::Applying, Phase::Failed].contains(&stored.phase)
            }),
        };
        // From the entry as it will be stored, which a report may just have changed.
        let goal = self::goal(addon, component, things, resolved, entry, goal.server);
        draft.jobs.push(Job {
            addon: addon.name().into(),
            target,
            site,
            goal,
            content: Some(resolved.content.clone()),
            memory,
        });
        status
    }

    /// What was said before a restart stands until the cluster has answered.
    fn while_probing(
        &self,
        addon: &'a Addon,
        component: &Component,
        same_inputs: Option<&ComponentStatus>,
        draft: &Draft,
    ) -> ComponentStatus {
        same_inputs.cloned().unwrap_or_else(|| {
            let cause = self
                .hindrance(addon, component, draft)
                .unwrap_or_else(|| Cause::new("Connecting", "the cluster has not answered yet"));
            with_phase(addon, &component.name, Phase::Pending, cause)
        })
    }

    fn hindrance(&self, addon: &'a Addon, component: &Component, draft: &Draft) -> Option<Cause> {
        hold_on(self, addon, draft.run.as_ref(), &component.name).or_else(|| self.unmet_dependency(addon, component))
    }
}

fn goal(
    addon: &Addon,
    component: &Component,
    things: &Things,
    resolved: &Resolved,
    entry: &InventoryEntry,
    server: String,
) -> Goal {
    let unwanted =
        unwanted_objects(addon, entry).filter(|_| prunes(addon, component) && may_prune(addon, entry)).collect();
    // Records move by way of the release's own namespace, where they are always looked for.
    let recorded = entry.release.clone().filter(|recorded| Some(recorded) != things.release.as_ref());
    let release = things
        .release
        .clone()
        .map(|release| if recorded.is_some() { ReleaseRef { storage_namespace: None, ..release } } else { release });
    // Sveltos needs an agent on the cluster to see drift, so it has to be asked for.
    let usual_drift_policy = if entry.profile.is_some() { DriftPolicy::Ignore } else { DriftPolicy::Correct };
    Goal {
        server,
        release,
        eks_addon: addon.eks_goal(entry),
        profile: addon.profile_goal(entry, false),
        former_storage_namespace: recorded.and_then(|recorded| recorded.storage_namespace),
        unwanted,
        mark: addon.mark.clone(),
        inherited_marks: entry.inherited_marks.clone(),
        digest: resolved.digest.clone(),
        circumstances: resolved.circumstances.clone(),
        reconcile_at: addon.reconcile_at.clone(),
        soaked: addon.object.spec.revision.as_ref().is_some_and(|revision| revision.soaked),
        precondition: component.wait_for_pre_condition.clone(),
        postcondition: component.wait_for_post_condition.clone(),
        adopt: component.adopt,
        drift: component.drift.clone().unwrap_or(Drift { policy: usual_drift_policy, ignore: Vec::new() }),
        wait: component.wait,
        timeout: component.timeout.span(),
    }
}
