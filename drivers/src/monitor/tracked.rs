//! What is known of each of a job's objects. It is a few words for each, and none of its content.

use std::time::Duration;

use outfitter_api::{ComponentHealth, HealthState, ObjectRef};
use outfitter_remote::{Listener, Sight};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{health::Health, stamp::Stamp, vitals::Vitals};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// It is compared when it changes.
    Drift,
    /// Only its health counts.
    Health,
    /// Any change of it is a reason for another attempt.
    Signal,
}

#[derive(Clone)]
pub(super) struct Slot {
    pub(super) role: Role,
    has_health: bool,
    /// Its absence is an illness.
    is_vital: bool,
    /// By the last event, and when it was last compared or written.
    seen: Option<Stamp>,
    compared: Option<Stamp>,
    pub(super) differs: bool,
    /// An event has come that no attempt has been started for.
    has_news: bool,
    pub(super) is_unread: bool,
    vitals: Option<Vitals>,
}

impl Slot {
    pub(super) fn new(role: Role, has_health: bool, is_vital: bool, vitals: Option<Vitals>) -> Self {
        let (compared, has_news) = ((role == Role::Signal).then(Stamp::default), role == Role::Drift);
        Self { role, has_health, is_vital, seen: None, compared, differs: false, has_news, is_unread: true, vitals }
    }

    pub(super) fn forget(&mut self) {
        (self.seen, self.compared, self.is_unread) = (None, None, true);
    }

    pub(super) fn is_due(&self) -> bool {
        self.differs || self.has_changed()
    }

    fn has_changed(&self) -> bool {
        self.compared.is_none() || (self.seen.is_some() && self.seen != self.compared)
    }

    fn is_suspect(&self) -> bool {
        let [seen, compared] = [self.seen, self.compared].map(|stamp| stamp.map(|stamp| stamp.installed_fields));
        match self.role {
            Role::Health => false,
            Role::Signal => self.has_changed(),
            // A field that has been taken from us can be put right without a trace in our fields.
            Role::Drift => self.has_changed() && (self.differs || seen != compared || compared.is_none()),
        }
    }

    pub(super) fn compared(&mut self, stamp: Stamp) {
        (self.compared, self.differs) = (Some(stamp), false);
    }

    pub(super) fn written(&mut self, stamp: Stamp) {
        self.compared(stamp);
        (self.is_unread, self.vitals) = (true, self.has_health.then(|| Vitals::starting(Instant::now())));
    }

    /// `found` is `None` if it does not exist.
    pub(super) fn note_health(&mut self, found: Option<Health>, pods: Option<(i64, bool)>) {
        let health =
            found.unwrap_or(if self.is_vital { Health::Failed("it does not exist".into()) } else { Health::Good });
        self.vitals = self.has_health.then(|| Vitals::after(self.vitals.as_ref(), health, pods, Instant::now()));
    }
}

#[derive(Default)]
pub(super) struct Tracked {
    /// In order of identity. It is empty until the job's driver names them, if it ever does.
    pub(super) ids: Vec<ObjectRef>,
    pub(super) slots: Mutex<Vec<Slot>>,
    pub(super) changed: Notify,
    is_named: bool,
}

impl Tracked {
    /// `None` if these are its objects already. Either way, the signals count as heard.
    pub(super) fn replaced_by(&self, mut objects: Vec<(ObjectRef, Slot)>) -> Option<Self> {
        objects.sort_by(|(a, _), (b, _)| a.identity().cmp(&b.identity()));
        objects.dedup_by(|(a, _), (b, _)| a.identity() == b.identity());
        if self.is_named && objects.iter().map(|(id, _)| id).eq(&self.ids) {
            for slot in self.slots.lock().iter_mut().filter(|slot| slot.role == Role::Signal) {
                slot.compared(slot.seen.unwrap_or_default());
            }
            return None;
        }
        for (id, slot) in &mut objects {
            slot.vitals = self.with(id, |known| known.vitals.clone()).flatten().or(slot.vitals.take());
        }
        let ((ids, slots), changed): ((Vec<_>, Vec<_>), _) = (objects.into_iter().unzip(), Notify::new());
        // Those that the attempt does not compare are compared after it.
        changed.notify_one();
        Some(Self { ids, slots: slots.into(), changed, is_named: true })
    }

    pub(super) fn with<T>(&self, id: &ObjectRef, work: impl FnOnce(&mut Slot) -> T) -> Option<T> {
        let index = self.ids.binary_search_by(|own| own.identity().cmp(&id.identity())).ok()?;
        Some(work(&mut self.slots.lock()[index]))
    }

    pub(super) fn unread(&self) -> Vec<&ObjectRef> {
        self.ids
            .iter()
            .zip(&*self.slots.lock())
            .filter(|(_, slot)| slot.has_health && slot.is_unread)
            .map(|(id, _)| id)
            .collect()
    }

    /// Whether some object may have drifted. Each event counts once.
    pub(super) fn take_suspicions(&self) -> bool {
        let mut slots = self.slots.lock();
        let is_any = slots.iter().any(|slot| slot.has_news && slot.is_suspect());
        slots.iter_mut().for_each(|slot| slot.has_news = false);
        is_any
    }

    pub(super) fn next_deadline(&self, grace: Duration) -> Option<Instant> {
        let now = Instant::now();
        self.slots
            .lock()
            .iter()
            .filter_map(|slot| slot.vitals.as_ref()?.deadline(grace))
            .filter(|deadline| *deadline > now)
            .min()
    }

    pub(super) fn health(&self, grace: Duration) -> Option<ComponentHealth> {
        let (slots, now) = (self.slots.lock(), Instant::now());
        let known = self.ids.iter().zip(&*slots).filter_map(|(id, slot)| Some((id, slot.vitals.as_ref()?)));
        let worst =
            known.map(|(id, vitals)| (vitals.state(grace, now), id, vitals)).rev().max_by_key(|(state, ..)| *state);
        match worst.filter(|(state, ..)| *state != HealthState::Healthy) {
            Some((state, id, vitals)) => {
                Some(ComponentHealth { state, object: id.to_string(), message: vitals.why.clone() })
            }
            None => (self.is_named && slots.iter().all(|slot| !slot.has_health || slot.vitals.is_some()))
                .then(ComponentHealth::default),
        }
    }
}

impl Listener for Tracked {
    fn notify(&self, index: usize, sight: Sight) {
        let slot = &mut self.slots.lock()[index];
        match sight {
            Sight::Changed(metadata) => slot.seen = Some(Stamp::of(&self.ids[index], metadata)),
            // A signal is never read, so its deletion has to differ from what was heard before.
            Sight::Deleted if slot.role != Role::Signal => slot.seen = Some(Stamp::default()),
            Sight::Deleted | Sight::Unknown => slot.forget(),
        }
        (slot.has_news, slot.is_unread) = (true, true);
        if slot.has_health || slot.is_suspect() {
            self.changed.notify_one();
        }
    }
}
