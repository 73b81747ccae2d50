//! `Ready`, `Reconciling` and `Stalled`, as kstatus reads them.

use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MESSAGE_LIMIT: usize = 1024;

/// One line of at most `limit` bytes, without the control characters that could steer a terminal.
pub fn shorten(text: &str, limit: usize) -> String {
    let words = text.split(|next: char| next.is_whitespace() || next.is_control()).filter(|word| !word.is_empty());
    let mut line = words.collect::<Vec<_>>().join(" ");
    if line.len() > limit {
        line.truncate(line.floor_char_boundary(limit - 3));
        line.push_str("...");
    }
    line
}

/// Why something is as it is: a word for programs, and a bounded sentence for people.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Cause {
    pub reason: String,
    pub message: String,
}

impl Cause {
    pub fn new(reason: &str, message: impl std::fmt::Display) -> Self {
        Self { reason: reason.into(), message: shorten(&message.to_string(), MESSAGE_LIMIT) }
    }
}

/// The states that the three conditions can show together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Ready,
    Reconciling,
    /// Failing. Outfitter goes on retrying, but it may take a person to mend it.
    Stalled,
    Suspended,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Truth {
    True,
    False,
    Unknown,
}

impl From<bool> for Truth {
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
    pub status: Truth,
    /// The generation of the object that it speaks of.
    #[serde(default)]
    pub observed_generation: i64,
    /// When `status` last changed.
    #[schemars(extend("format" = "date-time"))]
    pub last_transition_time: String,
    /// The cause, as one word.
    pub reason: String,
    /// The cause, as a sentence.
    pub message: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.kind == kind)
    }

    /// `Ready`, if it speaks of `generation`.
    pub fn ready(&self, generation: i64) -> Option<&Condition> {
        self.get("Ready").filter(|ready| ready.observed_generation == generation)
    }

    /// What `report` last recorded, if that was for `generation`.
    pub fn standing(&self, generation: i64) -> Option<(Standing, Cause)> {
        self.ready(generation).and(self.latest())
    }

    /// What `report` last recorded, for any generation.
    pub fn latest(&self) -> Option<(Standing, Cause)> {
        let ready = self.get("Ready")?;
        let standing = match ready.status {
            Truth::True => Standing::Ready,
            Truth::Unknown => Standing::Suspended,
            Truth::False if self.get("Stalled").is_some_and(|stalled| stalled.status == Truth::True) => {
                Standing::Stalled
            }
            Truth::False => Standing::Reconciling,
        };
        Some((standing, Cause { reason: ready.reason.clone(), message: ready.message.clone() }))
    }

    pub fn report(&mut self, standing: Standing, cause: &Cause, generation: i64, now: Timestamp) {
        let ready = if standing == Standing::Suspended { Truth::Unknown } else { (standing == Standing::Ready).into() };
        self.set("Ready", ready, cause, generation, now);
        for (kind, holds) in
            [("Reconciling", standing == Standing::Reconciling), ("Stalled", standing == Standing::Stalled)]
        {
            let silent = Cause { reason: cause.reason.clone(), message: String::new() };
            self.set(kind, holds.into(), if holds { cause } else { &silent }, generation, now);
        }
    }

    pub fn set(&mut self, kind: &str, status: Truth, cause: &Cause, generation: i64, now: Timestamp) {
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
        for standing in [Standing::Ready, Standing::Reconciling, Standing::Stalled, Standing::Suspended] {
            let (mut conditions, cause) = (Conditions::default(), Cause::new("Why", "because"));
            conditions.report(standing, &cause, 2, Timestamp::UNIX_EPOCH);
            let first = conditions.clone();
            conditions.report(standing, &cause, 2, Timestamp::now());
            assert_eq!(conditions, first);
            assert_eq!(conditions.standing(2), Some((standing, cause)));
            assert_eq!(conditions.standing(3), None);
        }
    }

    #[test]
    fn messages_are_one_harmless_bounded_line() {
        assert_eq!(shorten("a\r\n  b\u{1b}[31m", 20), "a b [31m");
        assert_eq!(shorten("ééééé", 8), "éé...");
    }
}
