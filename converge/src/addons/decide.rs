//! From what was observed to statuses and jobs. It is pure: there is no IO here, in `install`, or in `retire`.

use std::collections::HashMap;

use outfitter_api::{
    Action, Bundle, Cause, ClusterAddon, ClusterAddonStatus, Component, ComponentStatus, Delivery, Hook,
    InventoryEntry, Phase, Placement, Run, Standing, split_dependency,
};

use super::{
    claims::{Claims, exclusive_of},
    desire::{Desired, Resolution, Things, Want},
    job::{Goal, Job, Report, Site, Target},
    summary,
    tasks::Reports,
};
use crate::{
    eks::addon::AddonGoal,
    queue::Name,
    sveltos::{ProfileGoal, Registrant},
};

#[derive(Debug, Clone)]
pub(crate) enum Reach {
    Up {
        server: String,
    },
    /// Not known yet, as just after a start.
    Probing,
    Down(Cause),
}

pub(super) struct Addon {
    pub(super) object: ClusterAddon,
    /// The ownership mark of its things.
    pub(super) mark: String,
    pub(super) reconcile_at: String,
    pub(super) intent: Intent,
    pub(super) registrant: Registrant,
    /// With a guard, it uninstalls only what its service has cleared, and the entries that have these tokens.
    pub(super) unguarded: Option<Vec<String>>,
    /// The cluster's name in EKS, if it is one of EKS.
    pub(super) eks_name: String,
    /// The hook that the cluster has come to, if any, and the Kubernetes version that goes with it.
    pub(super) occasion: (Option<Hook>, String),
}

pub(super) enum Intent {
    Converge(Vec<Desired>),
    /// Stop its jobs, touch nothing, and say why.
    Hold(Standing, Cause),
    /// Leave even its status and its jobs, because it is about to change.
    Wait,
    /// `hub_only` leaves what is on the cluster.
    Uninstall {
        policies: Box<Bundle>,
        hub_only: bool,
    },
    /// Let the object go, and leave everything.
    Abandon,
}

impl Addon {
    pub(super) fn name(&self) -> &str {
        &self.object.metadata.name
    }

    /// What `<service>/<component>` calls it.
    fn service(&self) -> &str {
        service_of(self.name())
    }

    pub(super) fn inventory(&self) -> &[InventoryEntry] {
        &self.object.status.inventory
    }

    pub(super) fn stored(&self, component: &str) -> Option<&ComponentStatus> {
        self.object.status.components.iter().find(|status| status.name == component)
    }

    pub(super) fn guards(&self, entry: &InventoryEntry) -> bool {
        self.unguarded.as_ref().is_some_and(|tokens| !tokens.contains(&outfitter_plan::removal::token_of(entry)))
    }

    pub(super) fn profile_goal(&self, entry: &InventoryEntry, leave_release: bool) -> Option<ProfileGoal> {
        let (cluster, priority) = (self.registrant.clone(), self.object.spec.bundle.priority);
        entry.profile.clone().map(|name| ProfileGoal { name, cluster, priority, leave_release })
    }

    pub(super) fn eks_goal(&self, entry: &InventoryEntry) -> Option<AddonGoal> {
        let cluster = Name::beside(&self.object.metadata, &self.object.spec.cluster_ref.name);
        entry.eks_addon.clone().map(|name| AddonGoal { name, cluster, eks_name: self.eks_name.clone() })
    }

    pub(super) fn target_for(&self, component: &Component, things: &Things) -> Target {
        things
            .exclusive(component.placement)
            .unwrap_or_else(|| self.objects_target(&component.name, component.placement))
    }

    pub(super) fn target_of(&self, entry: &InventoryEntry) -> Target {
        exclusive_of(entry).unwrap_or_else(|| self.objects_target(&entry.component, entry.placement))
    }

    fn objects_target(&self, component: &str, placement: Placement) -> Target {
        Target::Objects { placement, addon: self.name().into(), component: component.into() }
    }

    /// A component of plain objects that cannot be rendered, and so may want any object.
    pub(super) fn unrendered_objects(&self) -> Option<&str> {
        let unrendered = |desired: &&Desired| {
            matches!(desired.want, Want::Unidentified(_))
                && desired.component.helm.is_none()
                && desired.component.eks_addon.is_none()
        };
        self.desired().iter().find(unrendered).map(|desired| desired.component.name.as_str())
    }

    pub(super) fn is_unwanted(&self, component: &str) -> bool {
        self.desired().iter().all(|desired| desired.component.name != component || matches!(desired.want, Want::Absent))
    }

    /// Whether the cluster is being deleted, and a stage is to delete the component first.
    pub(super) fn ends_with_cluster(&self, component: &str) -> bool {
        let hook = Hook::BeforeClusterDelete;
        self.occasion.0 == Some(hook) && self.object.spec.bundle.stages.action(hook, component) == Some(Action::Delete)
    }

    /// Whether the inputs of some component are yet to come.
    pub(super) fn is_resolving(&self) -> bool {
        self.desired().iter().any(|desired| matches!(desired.want, Want::Present(_, Resolution::Waiting(_))))
    }

    /// Whether the stored status speaks of the spec as it is.
    pub(super) fn is_unedited(&self) -> bool {
        self.object.status.observed_generation == self.object.metadata.generation
    }

    pub(super) fn desired_named(&self, component: &str) -> Option<&Desired> {
        self.desired().iter().find(|desired| desired.component.name == component)
    }

    pub(super) fn desired(&self) -> &[Desired] {
        if let Intent::Converge(desired) = &self.intent { desired } else { &[] }
    }
}

pub(super) enum Verdict {
    Wait,
    Record(Box<ClusterAddonStatus>, (Standing, Cause)),
    /// Nothing is left to wait for: the finalizer goes.
    Release,
}

pub(super) struct Decision {
    pub(super) verdict: Verdict,
    pub(super) jobs: Vec<Job>,
    pub(super) left_in_place: Vec<String>,
}

/// One addon's decision as it is being made.
#[derive(Default)]
pub(super) struct Draft {
    pub(super) run: Option<Run>,
    pub(super) components: Vec<ComponentStatus>,
    pub(super) inventory: Vec<InventoryEntry>,
    pub(super) jobs: Vec<Job>,
    pub(super) left_in_place: Vec<String>,
}

pub(super) struct World<'a> {
    pub(super) addons: &'a [Addon],
    pub(super) reach: &'a Reach,
    pub(super) claims: Claims<'a>,
    reports: &'a Reports,
    by_service: HashMap<&'a str, &'a Addon>,
}

impl<'a> World<'a> {
    pub(super) fn new(addons: &'a [Addon], reach: &'a Reach, reports: &'a Reports) -> Self {
        let by_service = addons.iter().map(|addon| (addon.service(), addon)).collect();
        Self { addons, reach, claims: Claims::new(addons), reports, by_service }
    }

    /// One decision for each addon, in order.
    pub(super) fn decide(&self) -> Vec<Decision> {
        self.addons.iter().map(|addon| self.decide_for(addon)).collect()
    }

    fn decide_for(&self, addon: &'a Addon) -> Decision {
        let stored = &addon.object.status;
        let mut status = ClusterAddonStatus { observed_generation: addon.object.metadata.generation, ..stored.clone() };
        let mut draft = Draft::default();
        let verdict = match &addon.intent {
            Intent::Wait => Verdict::Wait,
            Intent::Hold(standing, cause) => {
                status.inventory.iter_mut().for_each(|entry| self.inherit(addon, entry));
                Verdict::Record(Box::new(status), (*standing, cause.clone()))
            }
            Intent::Abandon => {
                draft.left_in_place = stored.inventory.iter().map(summary::describe).collect();
                Verdict::Release
            }
            Intent::Converge(_) | Intent::Uninstall { .. } => {
                if matches!(addon.intent, Intent::Converge(_)) {
                    draft.run = self.advance_run(addon, &mut draft);
                }
                status.run.clone_from(&draft.run);
                addon.desired().iter().for_each(|desired| self.install(addon, desired, &mut draft));
                stored
                    .inventory
                    .iter()
                    .filter(|entry| !self.is_current(addon, entry))
                    .for_each(|entry| self.retire(addon, entry, &mut draft));
                (status.components, status.inventory) =
                    (std::mem::take(&mut draft.components), std::mem::take(&mut draft.inventory));
                if addon.object.metadata.is_deleting() && status.inventory.is_empty() {
                    Verdict::Release
                } else {
                    let verdict = summary::summarize(addon, &status, self.reach);
                    Verdict::Record(Box::new(status), verdict)
                }
            }
        };
        Decision { verdict, jobs: draft.jobs, left_in_place: draft.left_in_place }
    }

    /// Whether a stored entry is still its component's. One that is not has to be retired.
    pub(super) fn is_current(&self, addon: &Addon, entry: &InventoryEntry) -> bool {
        let Some(Desired { component, want }) = addon.desired_named(&entry.component) else {
            return false;
        };
        match want {
            Want::Absent => false,
            Want::Unidentified(_) => true,
            Want::Present(things, _) => {
                let target = addon.target_for(component, things);
                target == addon.target_of(entry)
                    && entry.profile.is_some() == (component.delivery() == Delivery::Sveltos)
                    && self.claims.holder(&target).is_none_or(|holder| holder.is_of(addon, &component.name))
            }
        }
    }

    /// Gives the holder's entry the marks that its release may still carry.
    pub(super) fn inherit(&self, addon: &Addon, entry: &mut InventoryEntry) {
        let Some(target) = exclusive_of(entry) else { return };
        let Some(holder) = self.claims.holder(&target).filter(|holder| holder.is_of(addon, &entry.component)) else {
            return;
        };
        for (other, record) in self.claims.predecessors(&target, holder) {
            for mark in record.inherited_marks.iter().chain([&other.mark]) {
                if *mark != addon.mark && !entry.inherited_marks.contains(mark) {
                    entry.inherited_marks.push(mark.clone());
                }
            }
        }
    }

    /// The addon and the component that an entry of `dependsOn` names, if the addon exists.
    pub(super) fn dependency<'d>(&self, addon: &'a Addon, dependency: &'d str) -> Option<(&'a Addon, &'d str)> {
        let (service, component) = split_dependency(dependency);
        Some((service.map_or(Some(addon), |service| self.by_service.get(service).copied())?, component))
    }

    /// What the task for exactly this goal has said.
    pub(super) fn report(&self, target: &Target, goal: &Goal) -> Option<&'a Report> {
        self.reports.get(target).filter(|(own, _)| own == goal).map(|(_, report)| report)
    }

    /// Where an entry's job runs and the server there, unless that cannot be reached now.
    pub(super) fn site(&self, entry: &InventoryEntry) -> Option<(Site, String)> {
        self.site_for(entry.placement, &entry.service_account)
    }

    pub(super) fn site_for(&self, placement: Placement, service_account: &str) -> Option<(Site, String)> {
        match (placement, self.reach) {
            (Placement::Hub, _) => Some((Site::Hub { service_account: service_account.into() }, String::new())),
            (Placement::Cluster, Reach::Up { server }) => Some((Site::Cluster, server.clone())),
            (Placement::Cluster, _) => None,
        }
    }
}

pub(super) fn service_of(addon: &str) -> &str {
    addon.split_once('.').map_or(addon, |(service, _)| service)
}

/// A status in a new phase. The version and revision that were last Ready stay.
pub(super) fn with_phase(
    addon: &Addon,
    component: &str,
    phase: Phase,
    Cause { reason, message }: Cause,
) -> ComponentStatus {
    let stored = addon
        .stored(component)
        .filter(|_| ![Phase::Absent, Phase::Superseded].contains(&phase))
        .cloned()
        .unwrap_or_default();
    ComponentStatus { name: component.into(), phase, reason, message, digest: String::new(), contested: None, ..stored }
}
