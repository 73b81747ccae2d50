//! Who holds what several components of one cluster want. The loop and the plan both ask here.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
};

use outfitter_api::{Component, InventoryEntry, ObjectRef, ObjectSet, Placement};
use outfitter_plan::{Claim, Identity};

use super::{
    addon::{Addon, Desired, DesiredState, Intent},
    owners::{is_letting_go, wanted_entries},
};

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
    addons: &'a [Addon],
    holders: HashMap<Claim, Holder<'a>>,
    records: HashMap<Claim, Vec<Record<'a>>>,
}

impl<'a> Claims<'a> {
    pub(super) fn new(addons: &'a [Addon]) -> Self {
        let mut claims = Self { addons, holders: HashMap::new(), records: HashMap::new() };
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

    /// The higher priority wins, then whoever has had it Ready or has recorded it, then whoever has not lost it before, then
    /// the older. The name comes last, so that peers agree on it whichever of them asks.
    fn rank(&self, claim: &Claim, candidate: Holder<'a>) -> impl Ord + use<'a> {
        let Holder { addon, component } = candidate;
        let has_lost = addon.stored(component).is_some_and(|stored| stored.contested.is_some());
        let age = Reverse(&addon.object.metadata.creation_timestamp);
        let possession = self.record(claim, candidate).map(|entry| addon.object.has_been_ready(entry));
        (addon.bundle().priority, possession, !has_lost, age, Reverse(addon.name()))
    }

    pub(super) fn holder(&self, claim: &Claim) -> Option<Holder<'a>> {
        self.holders.get(claim).copied()
    }

    pub(super) fn rival(&self, addon: &'a Addon, component: &Component, identity: &Identity) -> Option<Rival<'a>> {
        let Some(claim) = identity.claim(component.placement) else {
            let mut earlier = addon.desired().iter().take_while(|other| other.component.name != component.name);
            let own = ObjectSet::new(identity.objects());
            return earlier.find_map(|other| {
                let object = own.first_of(other.objects_at(component.placement))?;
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

    /// The entries whose things pass to this one: those of a claim that it holds, or objects that are being let go.
    pub(super) fn donors(&self, addon: &Addon, entry: &InventoryEntry) -> Vec<Record<'a>> {
        match Claim::of_entry(entry) {
            Some(claim) if self.holder(&claim).is_some_and(|holder| holder.is(addon, &entry.component)) => {
                self.predecessors(Some(claim))
            }
            Some(_) => Vec::new(),
            None => self.sharing_objects(addon, entry, true),
        }
    }

    /// The entries of other addons that want some of this one's objects.
    pub(super) fn heirs(&self, addon: &Addon, entry: &InventoryEntry) -> Vec<Record<'a>> {
        self.sharing_objects(addon, entry, false)
    }

    fn sharing_objects(&self, addon: &Addon, entry: &InventoryEntry, letting_go: bool) -> Vec<Record<'a>> {
        let others = self.addons.iter().filter(|other| other.name() != addon.name());
        let records = others.flat_map(|other| other.inventory().iter().map(move |record| (other, record)));
        let own = ObjectSet::new(&entry.objects);
        let shares = |(other, record): &Record| {
            record.placement == entry.placement
                && is_letting_go(&other.object, record) == letting_go
                && own.first_of(&record.objects).is_some()
        };
        records.filter(shares).collect()
    }

    /// The namespaces in which some component wants something, or has something whose removal is held.
    pub(super) fn namespaces_in_use(&self, placement: Placement) -> BTreeSet<String> {
        let mut namespaces = BTreeSet::new();
        for addon in self.addons {
            let desired = addon.desired().iter().filter(|desired| desired.component.placement == placement);
            namespaces.extend(desired.filter_map(Desired::identity).flat_map(Identity::namespaces).map(Into::into));
            let is_unknown = |entry: &&InventoryEntry| match addon.intent {
                Intent::Converge(_) => addon.desired_named(&entry.component).is_some_and(Desired::is_unrendered),
                _ => true,
            };
            let staying = wanted_entries(&addon.object)
                .filter(is_unknown)
                .chain(addon.inventory().iter().filter(|entry| entry.held));
            for entry in staying.filter(|entry| entry.placement == placement) {
                let lived_in = entry.objects.iter().filter(|object| !object.is_namespace()).cloned().collect();
                namespaces.extend(Identity::recorded(entry).narrowed_to(lived_in).namespaces().map(Into::into));
            }
        }
        namespaces
    }

    /// Gives an entry the marks that its things may still carry.
    pub(super) fn inherit_marks(&self, addon: &Addon, entry: &mut InventoryEntry) {
        for (other, record) in self.donors(addon, entry) {
            for mark in record.inherited_marks.iter().chain([&other.mark]) {
                if *mark != addon.mark && !entry.inherited_marks.contains(mark) {
                    entry.inherited_marks.push(mark.clone());
                }
            }
        }
    }

    /// Whether the holder's stored entry has all that is needed to manage what `addon` had.
    pub(super) fn has_inherited(&self, claim: &Claim, holder: Holder, (addon, entry): Record) -> bool {
        self.record(claim, holder).is_some_and(|record| has_marks_of((holder.addon, record), (addon, entry)))
    }
}

pub(super) fn has_marks_of((heir, record): Record, (addon, entry): Record) -> bool {
    entry
        .inherited_marks
        .iter()
        .chain([&addon.mark])
        .all(|mark| *mark == heir.mark || record.inherited_marks.contains(mark))
}

/// Where it is not known what a component wants, it goes on wanting what it has or was waiting for.
fn wanted(addon: &Addon) -> Vec<(Claim, &str)> {
    let as_before = |component: Option<&str>| {
        // Only its status says that a peer's addon has moved on.
        let entries = addon.inventory().iter().filter(|entry| !addon.is_peer() || !is_letting_go(&addon.object, entry));
        let held = entries.filter_map(|entry| Some((Claim::of_entry(entry)?, entry.component.as_str())));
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
        Intent::Inspect(_)
        | Intent::Hold(..)
        | Intent::Wait
        | Intent::Uninstall { .. }
        | Intent::Orphan
        | Intent::Peer => as_before(None),
    }
}
