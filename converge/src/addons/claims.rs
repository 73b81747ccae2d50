//! Who holds a release or an EKS add-on that several components of one cluster want.

use std::collections::HashMap;

use outfitter_api::InventoryEntry;

use super::{
    decide::{Addon, Intent},
    desire::Want,
    job::Target,
};

#[derive(Clone, Copy)]
pub(super) struct Claim<'a> {
    pub(super) addon: &'a Addon,
    pub(super) component: &'a str,
}

impl Claim<'_> {
    pub(super) fn is_of(&self, addon: &Addon, component: &str) -> bool {
        self.addon.name() == addon.name() && self.component == component
    }
}

pub(super) struct Claims<'a> {
    holders: HashMap<Target, Claim<'a>>,
    /// The stored inventory entries of each release.
    records: HashMap<Target, Vec<(&'a Addon, &'a InventoryEntry)>>,
}

pub(super) fn exclusive_of(entry: &InventoryEntry) -> Option<Target> {
    Target::exclusive(entry.placement, entry.release.as_ref(), entry.eks_addon.as_ref())
}

impl<'a> Claims<'a> {
    pub(super) fn new(addons: &'a [Addon]) -> Self {
        let mut claims = Self { holders: HashMap::new(), records: HashMap::new() };
        for addon in addons {
            for (target, entry) in addon.inventory().iter().filter_map(|entry| Some((exclusive_of(entry)?, entry))) {
                claims.records.entry(target).or_default().push((addon, entry));
            }
        }
        for addon in addons {
            for (target, component) in wanted_releases(addon) {
                let claim = Claim { addon, component };
                if claims
                    .holders
                    .get(&target)
                    .is_none_or(|rival| claims.rank(&target, &claim) > claims.rank(&target, rival))
                {
                    claims.holders.insert(target, claim);
                }
            }
        }
        claims
    }

    /// The higher priority wins, then whoever has the release, then whoever has not lost it before, then the older.
    fn rank(&self, target: &Target, claim: &Claim<'a>) -> impl Ord + use<'a> {
        let object = &claim.addon.object;
        let has_lost = claim.addon.stored(claim.component).is_some_and(|stored| stored.contested.is_some());
        let age = std::cmp::Reverse(object.metadata.creation_timestamp.clone());
        (object.spec.bundle.priority, self.record(target, claim).is_some(), !has_lost, age)
    }

    pub(super) fn holder(&self, target: &Target) -> Option<Claim<'a>> {
        self.holders.get(target).copied()
    }

    fn records(&self, target: &Target) -> &[(&'a Addon, &'a InventoryEntry)] {
        self.records.get(target).map_or(&[], Vec::as_slice)
    }

    fn record(&self, target: &Target, claim: &Claim) -> Option<&'a InventoryEntry> {
        self.records(target).iter().find(|(addon, entry)| claim.is_of(addon, &entry.component)).map(|(_, entry)| *entry)
    }

    /// The entries by which others than `holder` still have the release.
    pub(super) fn predecessors(&self, target: &Target, holder: Claim<'_>) -> Vec<(&'a Addon, &'a InventoryEntry)> {
        self.records(target).iter().filter(|(addon, entry)| !holder.is_of(addon, &entry.component)).copied().collect()
    }

    /// Whether the holder's stored entry has all that is needed to manage the release that `addon` had.
    pub(super) fn has_inherited(&self, target: &Target, holder: &Claim, addon: &Addon, entry: &InventoryEntry) -> bool {
        self.record(target, holder).is_some_and(|record| {
            entry
                .inherited_marks
                .iter()
                .chain([&addon.mark])
                .all(|mark| *mark == holder.addon.mark || record.inherited_marks.contains(mark))
        })
    }
}

/// Where it is not known what a component wants, it goes on wanting what it has or was waiting for.
fn wanted_releases(addon: &Addon) -> Vec<(Target, &str)> {
    let held = |component: Option<&str>| {
        let entries =
            addon.inventory().iter().filter_map(|entry| Some((exclusive_of(entry)?, entry.component.as_str())));
        let awaited = addon.object.status.components.iter().filter_map(|status| {
            let contested = status.contested.as_ref()?;
            Some((
                Target::exclusive(contested.placement, contested.release.as_ref(), contested.eks_addon.as_ref())?,
                status.name.as_str(),
            ))
        });
        entries.chain(awaited).filter(|(_, name)| component.is_none_or(|wanted| *name == wanted)).collect::<Vec<_>>()
    };
    match &addon.intent {
        _ if addon.object.metadata.is_deleting() => Vec::new(),
        Intent::Converge(all) => all
            .iter()
            .flat_map(|desired| match &desired.want {
                Want::Absent => Vec::new(),
                Want::Unidentified(_) => held(Some(&desired.component.name)),
                Want::Present(things, _) => {
                    let target = things.exclusive(desired.component.placement);
                    target.map(|target| (target, desired.component.name.as_str())).into_iter().collect()
                }
            })
            .collect(),
        _ => held(None),
    }
}
