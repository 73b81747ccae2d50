//! How one cluster stands with a revision.

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{
    Cause, ClusterAddon, ComponentStatus, Contested, ManagedCluster, Phase, Readiness, Reason, service_of,
};

use crate::windows;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// It has no ClusterAddon.
    Missing,
    /// It has another revision, which it may be busy applying, or is paused.
    Behind {
        busy: bool,
    },
    /// `waiting` is for a dependency or a condition.
    Updating {
        waiting: bool,
    },
    /// It has proved the revision.
    Ready {
        soaked: bool,
    },
    Failed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Deferral {
    Unreachable,
    Suspended,
    OutsideWindow,
}

#[derive(Debug, Clone)]
pub(super) struct Member<'a> {
    pub(super) name: &'a str,
    /// One past the last wave for the rest.
    pub(super) wave: usize,
    pub(super) state: State,
    pub(super) deferred: Option<Deferral>,
    /// The guard has yet to clear what the revision would uninstall from it, or its own deletion.
    pub(super) held: bool,
    /// Its `revision.recheck`.
    pub(super) recheck: &'a str,
    /// Why it is failing.
    pub(super) failure: String,
    /// Why it is not Healthy.
    pub(super) ailment: Option<&'a str>,
}

fn deferral(cluster: &ManagedCluster, child: Option<&ClusterAddon>) -> Option<Deferral> {
    if cluster.is_suspended() || child.is_some_and(|child| child.spec.suspend) {
        Some(Deferral::Suspended)
    } else {
        (!cluster.is_reachable()).then_some(Deferral::Unreachable)
    }
}

/// Whether all that ails it is that its service has the same cluster under another name, as while that is renamed.
fn awaits_sibling(child: &ClusterAddon) -> bool {
    let is_sibling =
        |holder: &Contested| holder.addon != child.metadata.name && service_of(&holder.addon) == child.service_name();
    let mut failing = child.status.components.iter().filter(|component| component.phase.is_failing()).peekable();
    failing.peek().is_some() && failing.all(|component| component.contested.as_ref().is_some_and(is_sibling))
}

pub fn is_deferred(cluster: &ManagedCluster, child: Option<&ClusterAddon>) -> bool {
    deferral(cluster, child).is_some()
}

/// The next opening, if the cluster can have no other revision until then. A first install waits for none.
pub fn awaited_window(cluster: &ManagedCluster, child: Option<&ClusterAddon>, now: Timestamp) -> Option<Timestamp> {
    child.filter(|child| child.status.components.iter().any(ComponentStatus::was_installed))?;
    windows::closed_until(&cluster.spec, now)
}

impl<'a> Member<'a> {
    /// In the first wave, and with nothing held. `has_failed` says that it was failing at the last look.
    pub(super) fn new(
        cluster: &'a ManagedCluster,
        child: Option<&'a ClusterAddon>,
        revision: &str,
        has_failed: bool,
    ) -> Self {
        let (name, deferred) = (&cluster.metadata.name, deferral(cluster, child));
        let mut member = Self {
            name,
            wave: 0,
            state: State::Missing,
            deferred,
            held: false,
            recheck: "",
            failure: String::new(),
            ailment: None,
        };
        let Some(child) = child else { return member };
        let (readiness, components) = (child.readiness(), &child.status.components);
        let has_it = !child.is_paused() || child.has_reason(&Reason::AsSpecified);
        let Some(own) = child.spec.revision.as_ref().filter(|own| own.id == revision && has_it) else {
            let is_applying =
                readiness.is_none() || components.iter().any(|component| component.phase == Phase::Applying);
            return Self { state: State::Behind { busy: is_applying && !child.is_paused() }, ..member };
        };
        // The revision may be what has cut it off, so only a person can let it off.
        let is_suspect = has_failed || child.has_unproved_change();
        member.deferred.take_if(|deferral| is_suspect && *deferral == Deferral::Unreachable);
        let was_ready =
            own.soaked || !own.recheck.is_empty() || components.iter().all(|component| component.phase.is_settled());
        (member.recheck, member.ailment) = (&own.recheck, child.ailment());
        member.state = match readiness {
            _ if child.metadata.is_deleting() => State::Updating { waiting: false },
            // What waits for a window is a change of this cluster's own, after the revision.
            Some((Readiness::Ready, _) | (_, Cause { reason: Reason::OutsideWindow, .. })) => {
                State::Ready { soaked: own.soaked }
            }
            Some((Readiness::Stalled, Cause { reason: Reason::ClusterUnreachable, .. })) if !is_suspect => {
                member.deferred.get_or_insert(Deferral::Unreachable);
                if was_ready && !components.is_empty() {
                    State::Ready { soaked: own.soaked }
                } else {
                    State::Updating { waiting: false }
                }
            }
            Some((Readiness::Stalled, _)) if awaits_sibling(child) => State::Updating { waiting: false },
            Some((Readiness::Stalled, cause)) => {
                member.failure = cause.message;
                State::Failed
            }
            Some((_, cause)) => {
                let waits =
                    [Reason::DependencyNotReady, Reason::WaitingForPreCondition, Reason::WaitingForPostCondition];
                let is_busy = components.iter().any(|component| component.phase == Phase::Applying);
                State::Updating { waiting: waits.contains(&cause.reason) && !is_busy }
            }
            None => State::Updating { waiting: false },
        };
        member
    }

    pub(super) fn has_begun(&self) -> bool {
        !matches!(self.state, State::Missing | State::Behind { .. })
    }

    pub(super) fn is_ready(&self) -> bool {
        matches!(self.state, State::Ready { .. })
    }

    pub(super) fn is_failing(&self) -> bool {
        self.state == State::Failed && self.deferred.is_none()
    }

    /// It would apply the revision as soon as it is back, in no slot, unless it is paused first.
    pub(super) fn is_stranded(&self) -> bool {
        self.deferred.is_some() && matches!(self.state, State::Updating { .. })
    }
}
