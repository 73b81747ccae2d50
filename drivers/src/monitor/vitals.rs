//! An object's health over time. Falling short of its spec is no illness while it starts, grows or is replaced.

use std::time::Duration;

use outfitter_api::HealthState;
use tokio::time::Instant;

use super::health::Health;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Course {
    Well,
    /// Since we have written it.
    Starting(Instant),
    /// Someone else has scaled or changed it, and it still serves.
    Adjusting(Instant),
    Ill,
}

#[derive(Debug, Clone)]
pub(super) struct Vitals {
    course: Course,
    serving: i64,
    pub(super) why: String,
}

impl Vitals {
    pub(super) fn starting(now: Instant) -> Self {
        Self { course: Course::Starting(now), serving: 0, why: "it is starting".into() }
    }

    /// `pods` is as [`super::health::pods`] gives it.
    pub(super) fn after(last: Option<&Self>, health: Health, pods: Option<(i64, bool)>, now: Instant) -> Self {
        let still_serves = |last: &Self| {
            pods.is_some_and(|(serving, is_replaced)| serving >= last.serving || (is_replaced && serving > 0))
        };
        let (course, why) = match (health, last.map(|last| (last.course, still_serves(last)))) {
            (Health::Good, _) => (Course::Well, String::new()),
            (Health::NotYet(why), Some((Course::Well, true))) => (Course::Adjusting(now), why),
            (Health::NotYet(why), Some((course @ Course::Adjusting(_), true) | (course @ Course::Starting(_), _))) => {
                (course, why)
            }
            (Health::NotYet(why) | Health::Failed(why), _) => (Course::Ill, why),
        };
        Self { course, serving: pods.map_or(0, |(serving, _)| serving), why }
    }

    /// When it is unhealthy, unless it is well by then.
    pub(super) fn deadline(&self, grace: Duration) -> Option<Instant> {
        match self.course {
            Course::Starting(since) | Course::Adjusting(since) => Some(since + grace),
            Course::Well | Course::Ill => None,
        }
    }

    pub(super) fn state(&self, grace: Duration, now: Instant) -> HealthState {
        match self.course {
            _ if self.deadline(grace).is_some_and(|deadline| deadline <= now) => HealthState::Unhealthy,
            Course::Well | Course::Adjusting(_) => HealthState::Healthy,
            Course::Starting(_) => HealthState::Progressing,
            Course::Ill => HealthState::Unhealthy,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A step is a minute: `s` as we write it, or how many pods serve, with `!` if that is too few and `~` if they are being replaced.
    #[test]
    fn losing_pods_is_unhealthy_at_once_and_waiting_for_more_only_after_the_timeout() {
        for (steps, expected) in [
            ("3 2! 2! 3", "HUUH"),
            ("2!", "U"),
            ("2 2! 3! 5", "HHHH"),
            ("2 2! 2! 2! 2!", "HHHHU"),
            ("2 3! 2!", "HHU"),
            ("3 2!~ 3", "HHH"),
            ("3 0!~", "HU"),
            ("s 0! 1! 2 1!", "PPPHU"),
            ("s 0! 0! 0! 2", "PPPUH"),
        ] {
            let (started, mut vitals, mut states) = (Instant::now(), None, String::new());
            for (minute, step) in steps.split(' ').enumerate() {
                let now = started + Duration::from_mins(minute as u64);
                let health = if step.contains('!') { Health::NotYet(String::new()) } else { Health::Good };
                let next = step[..1].parse().map_or(Vitals::starting(now), |serving| {
                    Vitals::after(vitals.as_ref(), health, Some((serving, step.contains('~'))), now)
                });
                states += &format!("{:?}", vitals.insert(next).state(Duration::from_mins(3), now))[..1];
            }
            assert_eq!(states, expected, "{steps}");
        }
    }
}
