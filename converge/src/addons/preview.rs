//! What a bundle would change on one cluster. It writes nothing.

use std::time::Duration;

use outfitter_api::{
    AdoptPolicy, Bundle, ClusterAddon, ClusterAddonSpec, InventoryEntry, ManagedCluster, NameRef, Placement,
    PlannedAction, ReleaseRef,
};
use outfitter_plan::{Scope, components_for};
use serde_json::Value;

use super::{
    claims::exclusive_of,
    desire::{Desired, Resolution, Resolved, Resolver, Want},
    job::Content,
    resolving,
};
use crate::{context::Context, queue::Key};

const LOOKUP_PAUSE: Duration = Duration::from_millis(20);

pub(crate) struct Foreseen {
    pub(crate) component: String,
    pub(crate) action: PlannedAction,
    pub(crate) from: String,
    pub(crate) to: String,
    pub(crate) placement: Placement,
    pub(crate) service_account: String,
    /// Whether a release that is there already must carry our mark.
    pub(crate) must_be_ours: bool,
    pub(crate) release: Option<ReleaseRef>,
    /// What the child's own spec gives, as far as that can still be known.
    pub(crate) old: Option<Content>,
    pub(crate) new: Option<Content>,
}

/// Waits for repositories, so the caller must bound it.
async fn desires(
    context: &Context,
    addon: &ClusterAddon,
    cluster: &ManagedCluster,
    scope: &Scope,
) -> Result<Vec<Desired>, String> {
    let resolver = Resolver { context, addon, cluster, scope, reader: &Key::Nobody, reconcile_at: "" };
    loop {
        let desired =
            resolver.resolve_all(components_for(&addon.spec.bundle, cluster).map_err(|cause| cause.message)?).await;
        if !desired.iter().any(
            |desired| matches!(&desired.want, Want::Present(_, Resolution::Waiting(cause)) if *cause == resolving()),
        ) {
            return Ok(desired);
        }
        tokio::time::sleep(LOOKUP_PAUSE).await;
    }
}

fn resolved<'a>(all: &'a [Desired], component: &str) -> Option<&'a Resolved> {
    match &all.iter().find(|desired| desired.component.name == component)?.want {
        Want::Present(_, Resolution::Done(resolved)) => Some(resolved),
        _ => None,
    }
}

/// The changes, and the errors. `bundle` is `None` for a cluster that no longer matches. `others` are the cluster's other
/// ClusterAddons.
pub(crate) async fn foresee(
    context: &Context,
    (cluster, capi): (&ManagedCluster, Option<&Value>),
    child: Option<&ClusterAddon>,
    bundle: Option<&Bundle>,
    removed: &[&InventoryEntry],
    others: &[&ClusterAddon],
) -> (Vec<Foreseen>, Vec<String>) {
    let (scope, status) = (Scope::new(cluster, capi), child.map(|child| child.status.clone()).unwrap_or_default());
    let old = match child {
        Some(child) => desires(context, child, cluster, &scope).await.unwrap_or_default(),
        None => Vec::new(),
    };
    let stored = |component: &str| status.components.iter().find(|stored| stored.name == component);
    let removal = |entry: &InventoryEntry| Foreseen {
        component: entry.component.clone(),
        action: PlannedAction::Remove,
        from: stored(&entry.component).map(|stored| stored.version.clone()).unwrap_or_default(),
        to: String::new(),
        placement: entry.placement,
        service_account: entry.service_account.clone(),
        must_be_ours: false,
        release: entry.release.clone(),
        old: resolved(&old, &entry.component).map(|old| old.content.clone()),
        new: None,
    };
    let (mut changes, mut errors) = (Vec::new(), Vec::new());
    let mut new = Vec::new();
    if let Some(bundle) = bundle {
        let spec = ClusterAddonSpec {
            cluster_ref: NameRef::default(),
            suspend: false,
            revision: None,
            bundle: bundle.clone(),
        };
        let addon = ClusterAddon { metadata: cluster.metadata.clone(), spec, status: status.clone() };
        new = desires(context, &addon, cluster, &scope).await.map_err(|error| errors.push(error)).unwrap_or_default();
    }
    for Desired { component, want } in &new {
        let (things, wanted) = match want {
            Want::Present(things, Resolution::Done(wanted)) => (things, wanted),
            Want::Absent => continue,
            Want::Unidentified(cause) | Want::Present(_, Resolution::Failed(cause) | Resolution::Waiting(cause)) => {
                errors.push(format!("{}: {}", component.name, cause.message));
                continue;
            }
        };
        let target = things.exclusive(component.placement);
        let is_it = |entry: &&InventoryEntry| {
            exclusive_of(entry) == target
                && (target.is_some()
                    || (entry.placement == component.placement
                        && !removed.contains(entry)
                        && (entry.component == component.name || entry.objects == things.objects)))
        };
        let entry = status.inventory.iter().find(is_it);
        let holder = others
            .iter()
            .find(|other| target.is_some() && other.status.inventory.iter().any(|entry| exclusive_of(entry) == target));
        let priority = bundle.map_or(0, |bundle| bundle.priority);
        let (had, before) =
            entry.map_or((None, None), |entry| (stored(&entry.component), resolved(&old, &entry.component)));
        let action = match (entry, holder) {
            (None, None) if *things == Default::default() => continue,
            (None, None) => PlannedAction::Install,
            (None, Some(holder)) if holder.spec.bundle.priority >= priority => {
                let is_a_tie = holder.spec.bundle.priority == priority;
                errors
                    .extend(is_a_tie.then(|| {
                        format!("{}: {} holds it at the same priority", component.name, holder.metadata.name)
                    }));
                continue;
            }
            _ if had
                .zip(before)
                .is_some_and(|(had, before)| had.digest == before.placed_digest && before.digest == wanted.digest) =>
            {
                continue;
            }
            _ => PlannedAction::Upgrade,
        };
        changes.push(Foreseen {
            component: component.name.clone(),
            action,
            from: had.map(|had| had.version.clone()).unwrap_or_default(),
            to: wanted.version.clone(),
            placement: component.placement,
            service_account: bundle.map(|bundle| bundle.hub_service_account_name.clone()).unwrap_or_default(),
            must_be_ours: action == PlannedAction::Install && component.adopt == AdoptPolicy::Never,
            release: things.release.clone(),
            old: before.map(|before| before.content.clone()),
            new: Some(wanted.content.clone()),
        });
    }
    changes.extend(removed.iter().map(|entry| removal(entry)));
    (changes, errors)
}
