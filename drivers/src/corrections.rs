//! What a job has put back lately, so that it does not fight a controller.

use std::{collections::HashMap, time::Duration};

use outfitter_api::ObjectRef;
use parking_lot::Mutex;
use tokio::time::Instant;

/// So many corrections of the same places are made at once.
const PROMPT: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const GROWTH: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_hours(24);
/// A fight is over once a correction has held for this long, beyond its pause.
const PEACE: Duration = Duration::from_mins(30);

struct Fight {
    paths: Vec<String>,
    corrections: u32,
    /// No correction is made before then.
    next: Instant,
    is_waiting: bool,
}

#[derive(Default)]
pub struct Corrections(Mutex<HashMap<ObjectRef, Fight>>);

impl Corrections {
    /// For an object that has drifted at these places, or at none if it is deleted: how long its correction has to wait.
    pub(crate) fn pause(&self, id: &ObjectRef, paths: &[String], now: Instant) -> Option<Duration> {
        let mut all = self.0.lock();
        all.retain(|other, fight| now < fight.next + PEACE && (other != id || fight.paths == paths));
        let fight = all.entry(id.clone()).or_insert(Fight {
            paths: paths.into(),
            corrections: 0,
            next: now,
            is_waiting: false,
        });
        let length = |corrections: u32| {
            Some(FIRST_PAUSE.saturating_mul(GROWTH.saturating_pow(corrections.checked_sub(PROMPT)?)).min(LONGEST_PAUSE))
        };
        fight.is_waiting = now < fight.next;
        if fight.is_waiting {
            return length(fight.corrections);
        }
        fight.corrections += 1;
        fight.next = now + length(fight.corrections).unwrap_or_default();
        None
    }

    /// When the first correction that waits is due.
    pub fn next_due(&self) -> Option<Instant> {
        let mut all = self.0.lock();
        all.values_mut().filter_map(|fight| std::mem::take(&mut fight.is_waiting).then_some(fight.next)).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pauses_grow_until_another_field_drifts_or_a_correction_holds() {
        let (corrections, id, start) =
            (Corrections::default(), ObjectRef::new(("v1", "ConfigMap"), "", "a"), Instant::now());
        let is_corrected =
            |second, path: &str| corrections.pause(&id, &[path.into()], start + Duration::from_secs(second)).is_none();
        assert_eq!(Vec::from_iter((0..500).filter(|second| is_corrected(*second, "/a"))), [0, 1, 2, 12, 42, 132, 402]);
        assert_eq!(corrections.next_due(), Some(start + Duration::from_secs(1212)));
        assert!((500..503).all(|second| is_corrected(second, "/b")) && !is_corrected(503, "/b"));
        assert!((2400..2403).all(|second| is_corrected(second, "/b")));
    }
}
