//! Who holds what several components of one cluster want. The loop and the plan both ask here.

use std::{cmp::Reverse, collections::HashMap};

use outfitter_api::{Component, InventoryEntry, ObjectRef};
use outfitter_plan::{Claim, Identity};

use super::addon::{Addon, DesiredState, Intent};

#[derive(Clone, Copy)]
pub(super) struct Holder<'a> {
    pub(super) addon: &'a Addon,
    pub(super) component: &'a str,
}

impl Holder<'_> {
    pub(super) fn is(&self, addon: &Addon, component: &str) -> bool {
        self.addon.name() == addon.name() && self.component == component
    }
}

/// Why a component does not get what it wants.
pub(super) enum Rival<'a> {
    HigherPriority(Holder<'a>),
    SamePriority(Holder<'a>),
    /// An earlier component of the same addon has one of its objects.
    Sibling {
        component: &'a str,
        object: &'a ObjectRef,
    },
}

/// A stored inventory entry, and whose it is.
pub(super) type Record<'a> = (&'a Addon, &'a InventoryEntry);

pub(super) struct Claims<'a> {
    holders: HashMap<Claim, Holder<'a>>,
    records: HashMap<Claim, Vec<Record<'a>>>,
}

impl<'a> Claims<'a> {
    pub(super) fn new(addons: &'a [Addon]) -> Self {
        let mut claims = Self { holders: HashMap::new(), records: HashMap::new() };
        for addon in addons {
            for (claim, entry) in addon.inventory().iter().filter_map(|entry| Some((Claim::of_entry(entry)?, entry))) {
                claims.records.entry(claim).or_default().push((addon, entry));
            }
        }
        for addon in addons {
            for (claim, component) in wanted(addon) {
                let candidate = Holder { addon, component };
                if claims.holder(&claim).is_none_or(|best| claims.rank(&claim, candidate) > claims.rank(&claim, best)) {
                    claims.holders.insert(claim, candidate);
                }
            }
        }
        claims
    }

    /// The higher priority wins, then whoever has it, then whoever has not lost it before, then the older.
    fn rank(&self, claim: &Claim, candidate: Holder<'a>) -> impl Ord + use<'a> {
        let Holder { addon, component } = candidate;
        let has_lost = addon.stored(component).is_some_and(|stored| stored.contested.is_some());
        let age = Reverse(&addon.object.metadata.creation_timestamp);
        (addon.bundle().priority, self.record(claim, candidate).is_some(), !has_lost, age)
    }

    pub(super) fn holder(&self, claim: &Claim) -> Option<Holder<'a>> {
        self.holders.get(claim).copied()
    }

    pub(super) fn rival(&self, addon: &'a Addon, component: &Component, identity: &Identity) -> Option<Rival<'a>> {
        let Some(claim) = identity.claim(component.placement) else {
            let mut earlier = addon.desired().iter().take_while(|other| other.component.name != component.name);
            return earlier.find_map(|other| {
                let object = other.objects_at(component.placement).iter().find(|object| identity.contains(object))?;
                Some(Rival::Sibling { component: &other.component.name, object })
            });
        };
        let holder = self.holder(&claim).filter(|holder| !holder.is(addon, &component.name))?;
        let outranks = holder.addon.bundle().priority > addon.bundle().priority;
        Some(if outranks { Rival::HigherPriority(holder) } else { Rival::SamePriority(holder) })
    }

    fn records(&self, claim: &Claim) -> &[Record<'a>] {
        self.records.get(claim).map_or(&[], Vec::as_slice)
    }

    fn record(&self, claim: &Claim, holder: Holder) -> Option<&'a InventoryEntry> {
        self.records(claim).iter().find(|(addon, entry)| holder.is(addon, &entry.component)).map(|(_, entry)| *entry)
    }

    /// The entries by which others than its holder still have what is claimed.
    pub(super) fn predecessors(&self, claim: Option<Claim>) -> Vec<Record<'a>> {
        let Some((claim, holder)) = claim.and_then(|claim| self.holder(&claim).map(|holder| (claim, holder))) else {
            return Vec::new();
        };
        self.records(&claim).iter().filter(|(addon, entry)| !holder.is(addon, &entry.component)).copied().collect()
    }

    /// Gives the holder's entry the marks that its release may still carry.
    pub(super) fn inherit_marks(&self, addon: &Addon, entry: &mut InventoryEntry) {
        let is_holder = |claim: &Claim| self.holder(claim).is_some_and(|holder| holder.is(addon, &entry.component));
        for (other, record) in self.predecessors(Claim::of_entry(entry).filter(is_holder)) {
            for mark in record.inherited_marks.iter().chain([&other.mark]) {
                if *mark != addon.mark && !entry.inherited_marks.contains(mark) {
                    entry.inherited_marks.push(mark.clone());
                }
            }
        }
    }

    /// Whether the holder's stored entry has all that is needed to manage what `addon` had.
    pub(super) fn has_inherited(&self, claim: &Claim, holder: Holder, (addon, entry): Record) -> bool {
        self.record(claim, holder).is_some_and(|record| {
            let mut marks = entry.inherited_marks.iter().chain([&addon.mark]);
            marks.all(|mark| *mark == holder.addon.mark || record.inherited_marks.contains(mark))
        })
    }
}

/// Where it is not known what a component wants, it goes on wanting what it has or was waiting for.
fn wanted(addon: &Addon) -> Vec<(Claim, &str)> {
    let as_before = |component: Option<&str>| {
        let held =
            addon.inventory().iter().filter_map(|entry| Some((Claim::of_entry(entry)?, entry.component.as_str())));
        let statuses = addon.object.status.components.iter();
        let awaited = statuses
            .filter_map(|status| Some((Claim::of_contested(status.contested.as_ref()?)?, status.name.as_str())));
        held.chain(awaited).filter(|(_, name)| component.is_none_or(|wanted| *name == wanted)).collect::<Vec<_>>()
    };
    match &addon.intent {
        _ if addon.object.metadata.is_deleting() => Vec::new(),
        Intent::Converge(all) => all
            .iter()
            .flat_map(|desired| match &desired.state {
                DesiredState::Absent => Vec::new(),
                DesiredState::Unrendered(_) => as_before(Some(&desired.component.name)),
                DesiredState::Present(identity, _) => {
                    let claim = identity.claim(desired.component.placement);
                    Vec::from_iter(claim.map(|claim| (claim, desired.component.name.as_str())))
                }
            })
            .collect(),
        Intent::Hold(..) | Intent::Wait | Intent::Uninstall { .. } | Intent::Orphan => as_before(None),
    }
}
