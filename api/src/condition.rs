//! `Ready`, `Reconciling` and `Stalled`, as kstatus reads them.

use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CHART_CHANGED, KnownChart, Reason, shorten};

const MESSAGE_LIMIT: usize = 1024;

/// Why something is as it is: a word for programs, and a bounded sentence for people.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Cause {
    pub reason: Reason,
    pub message: String,
}

impl Cause {
    pub fn new(reason: Reason, message: impl std::fmt::Display) -> Self {
        Self { reason, message: shorten(&message.to_string(), MESSAGE_LIMIT) }
    }

    /// For a message that has yet to be redacted, since a cut could leave part of a secret unrecognised.
    pub fn uncut(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    pub fn shortened(self) -> Self {
        Self::new(self.reason, self.message)
    }
}

/// The states that the three conditions can show together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    Reconciling,
    /// Failing. Outfitter goes on retrying, but it may take a person to mend it.
    Stalled,
    Suspended,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

impl From<bool> for ConditionStatus {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// What the condition is about.
    #[serde(rename = "type")]
    pub kind: String,
    /// Whether it holds.
    pub status: ConditionStatus,
    /// The generation of the object that it speaks of.
    #[serde(default)]
    pub observed_generation: i64,
    /// When `status` last changed.
    #[schemars(extend("format" = "date-time"))]
    pub last_transition_time: String,
    /// The cause, as one word.
    pub reason: Reason,
    /// The cause, as a sentence.
    pub message: String,
}

impl Condition {
    pub fn cause(&self) -> Cause {
        Cause { reason: self.reason.clone(), message: self.message.clone() }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.kind == kind)
    }

    pub fn is_true(&self, kind: &str) -> bool {
        self.get(kind).is_some_and(|condition| condition.status == ConditionStatus::True)
    }

    /// `Ready`, if it speaks of `generation`.
    pub fn ready(&self, generation: i64) -> Option<&Condition> {
        self.get("Ready").filter(|ready| ready.observed_generation == generation)
    }

    /// What `report` last recorded, if that was for `generation`.
    pub fn readiness(&self, generation: i64) -> Option<(Readiness, Cause)> {
        self.ready(generation).and(self.latest())
    }

    /// What `report` last recorded, for any generation.
    pub fn latest(&self) -> Option<(Readiness, Cause)> {
        let ready = self.get("Ready")?;
        let readiness = match ready.status {
            ConditionStatus::True => Readiness::Ready,
            ConditionStatus::Unknown => Readiness::Suspended,
            ConditionStatus::False if self.is_true("Stalled") => Readiness::Stalled,
            ConditionStatus::False => Readiness::Reconciling,
        };
        Some((readiness, ready.cause()))
    }

    pub fn report(&mut self, readiness: Readiness, cause: &Cause, generation: i64, now: Timestamp) {
        let ready = if readiness == Readiness::Suspended {
            ConditionStatus::Unknown
        } else {
            (readiness == Readiness::Ready).into()
        };
        self.set("Ready", ready, cause, generation, now);
        for (kind, holds) in
            [("Reconciling", readiness == Readiness::Reconciling), ("Stalled", readiness == Readiness::Stalled)]
        {
            let silent = Cause { reason: cause.reason.clone(), message: String::new() };
            self.set(kind, holds.into(), if holds { cause } else { &silent }, generation, now);
        }
    }

    /// Sets `ChartChanged`, once it has held.
    pub fn report_charts(&mut self, charts: &[KnownChart], generation: i64, now: Timestamp) {
        let cause = match charts.iter().find(|chart| !chart.republished.is_empty()) {
            Some(KnownChart { name, version, digest, republished, .. }) => Cause::new(
                Reason::ChartChanged,
                format!(
                    "the chart {name} {version} has been published again, and clusters go on getting {digest}; to take the \
                     new one, set chart.digest: {republished}"
                ),
            ),
            None if self.get(CHART_CHANGED).is_some() => Cause::new(Reason::ChartResolved, ""),
            None => return,
        };
        self.set(CHART_CHANGED, (cause.reason == Reason::ChartChanged).into(), &cause, generation, now);
    }

    pub fn set(&mut self, kind: &str, status: ConditionStatus, cause: &Cause, generation: i64, now: Timestamp) {
        let unchanged = self.get(kind).filter(|condition| condition.status == status);
        let condition = Condition {
            kind: kind.into(),
            status,
            observed_generation: generation,
            last_transition_time: unchanged.map_or_else(|| format!("{now:.0}"), |old| old.last_transition_time.clone()),
            reason: cause.reason.clone(),
            message: cause.message.clone(),
        };
        match self.0.iter_mut().find(|existing| existing.kind == kind) {
            Some(existing) => *existing = condition,
            None => self.0.push(condition),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_reads_back_and_repeating_it_changes_nothing() {
        for readiness in [Readiness::Ready, Readiness::Reconciling, Readiness::Stalled, Readiness::Suspended] {
            let (mut conditions, cause) = (Conditions::default(), Cause::new(Reason::Converged, "because"));
            conditions.report(readiness, &cause, 2, Timestamp::UNIX_EPOCH);
            let first = conditions.clone();
            conditions.report(readiness, &cause, 2, Timestamp::now());
            assert_eq!(conditions, first);
            assert_eq!(conditions.readiness(2), Some((readiness, cause)));
            assert_eq!(conditions.readiness(3), None);
        }
    }
}
