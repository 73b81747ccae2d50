//! What a component waits for, by `dependsOn`.

use outfitter_api::{Cause, Component, Phase};

use super::{
    decide::{Addon, Intent, World, service_of},
    desire::{Resolution, Want},
};

impl<'a> World<'a> {
    /// `dependsOn`, and the holders that stand in for its superseded entries, which must outlast the component too.
    pub(super) fn prerequisites(&self, addon: &'a Addon, component: &Component) -> Vec<String> {
        let holders = component.depends_on.iter().filter_map(|dependency| {
            let (other, name) = self.dependency(addon, dependency)?;
            let holder = other.stored(name)?.contested.as_ref()?;
            Some(format!("{}/{}", service_of(&holder.addon), holder.component))
        });
        component.depends_on.iter().cloned().chain(holders).collect()
    }

    pub(super) fn unmet_dependency(&self, addon: &'a Addon, component: &Component) -> Option<Cause> {
        component.depends_on.iter().find_map(|dependency| {
            let why = match self.dependency(addon, dependency) {
                None => "whose service is not on this cluster",
                // The stages say when it goes, and nothing would bring it back.
                Some((other, name)) if other.ends_with_cluster(name) => return None,
                Some((other, name)) => dissatisfaction(other, name)?,
            };
            Some(Cause::new("DependencyNotReady", format!("waiting for {dependency}, {why}")))
        })
    }
}

/// Why a dependency is not satisfied. It goes by the stored status, and only if that speaks of the current inputs.
pub(super) fn dissatisfaction(addon: &Addon, name: &str) -> Option<&'static str> {
    let stored = addon.stored(name).filter(|stored| matches!(stored.phase, Phase::Ready | Phase::Superseded));
    let satisfied = match (&addon.intent, addon.desired_named(name).map(|desired| &desired.want)) {
        _ if addon.object.metadata.is_deleting() => return Some("which is being deleted"),
        (Intent::Converge(_), None) => return Some("which does not exist"),
        (_, Some(Want::Absent)) => return Some("which is not to be installed"),
        (_, Some(Want::Present(_, Resolution::Done(resolved)))) => {
            stored.is_some_and(|stored| stored.phase == Phase::Superseded || stored.digest == resolved.placed_digest)
        }
        (_, Some(Want::Present(..))) => stored.is_some_and(|stored| stored.phase == Phase::Superseded),
        (Intent::Hold(..), _) => stored.is_some(),
        _ => false,
    };
    (!satisfied).then_some("which is not Ready")
}
