//! Takes secret text out of messages that come from Helm or from a cluster.

use std::collections::{BTreeSet, HashSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::Manifest;

/// Errors quote values in part, escaped or in another case, so any run of this many bytes of a secret is masked.
const RUN: usize = 6;
/// A manifest has a secret whole, and shares shorter runs with it by chance: a name, a host or a path.
const RUN_IN_MANIFESTS: usize = 16;
/// Shorter values would match everywhere, and hide nothing.
const SHORTEST_VALUE: usize = 4;
/// Shorter keys are taken for structure, such as `image`, without which an error cannot be understood.
const SHORTEST_KEY: usize = 12;

#[derive(Clone, Default)]
pub struct Redactor {
    /// In lower case, each with its base64.
    secrets: Vec<Vec<u8>>,
    /// Long keys that are plain words, such as `imagePullSecrets`. An error may quote one, and a manifest has them anyway.
    keys: Vec<Vec<u8>>,
}

impl Redactor {
    pub fn extend(&mut self, other: &Self) {
        self.secrets.extend_from_slice(&other.secrets);
        self.keys.extend_from_slice(&other.keys);
    }

    pub fn add(&mut self, secret: &[u8]) {
        if secret.len() >= SHORTEST_VALUE {
            // Within a longer text it can start at any of base64's three offsets.
            let encoded = (0..3)
                .filter(|offset| *offset == 0 || secret.len() >= RUN + offset)
                .map(|offset| BASE64_STANDARD.encode(&secret[offset..]));
            self.secrets
                .extend(encoded.map(|text| text.to_ascii_lowercase().into()).chain([secret.to_ascii_lowercase()]));
        }
    }

    /// Adds all of `former` that `current` lacks: nothing says any more which of it came from a Secret.
    pub fn add_former_values(&mut self, former: &Value, current: &Value) {
        match former {
            _ if former == current => {}
            Value::Object(fields) => {
                fields.iter().for_each(|(key, value)| self.add_former_values(value, &current[key]))
            }
            _ => self.add_values(former),
        }
    }

    /// Adds each line of text in `objects` that is in none of `public`, and has no secret that is known already.
    pub fn add_all_but<'a>(&mut self, objects: impl Iterator<Item = &'a Manifest>, public: &[Manifest]) {
        let (mut known, mut found) = (HashSet::new(), HashSet::new());
        public.iter().for_each(|object| lines_of(&object.body, &mut known));
        for Manifest { id, body } in objects {
            known.extend([&id.api_version, &id.kind, &id.name].map(String::clone));
            lines_of(body, &mut found);
        }
        let masker = self.for_manifests();
        let unknown = Vec::from_iter(found.difference(&known).filter(|line| masker.mask(line) == **line));
        unknown.into_iter().for_each(|line| self.add(line.as_bytes()));
    }

    pub fn add_values(&mut self, values: &Value) {
        match values {
            Value::String(text) => self.add(text.as_bytes()),
            Value::Number(number) => {
                self.add(number.to_string().as_bytes());
                // Helm prints a large number as 1.234567e+06.
                self.add(format!("{:e}", number.as_f64().unwrap_or_default()).as_bytes());
            }
            Value::Array(items) => items.iter().for_each(|item| self.add_values(item)),
            Value::Object(fields) => fields.iter().for_each(|(key, value)| {
                match key.len() >= SHORTEST_KEY {
                    true if key.bytes().all(|byte| byte.is_ascii_alphabetic()) => {
                        self.keys.push(key.to_ascii_lowercase().into())
                    }
                    true => self.add(key.as_bytes()),
                    false => {}
                }
                self.add_values(value);
            }),
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// For an error.
    pub fn redact(&self, message: &str) -> String {
        Masker::new(self.secrets.iter().chain(&self.keys).map(Vec::as_slice), RUN).mask(message)
    }

    /// For the text of manifests. It masks a secret, each line of one, and the parts between its characters that get escaped.
    pub(crate) fn for_manifests(&self) -> Masker<'_> {
        let parts = self.secrets.iter().flat_map(|secret| {
            let parts = secret.split(|byte| b"\n\r\"'\\".contains(byte)).map(<[u8]>::trim_ascii);
            // The end of base64 depends on what follows.
            let stem = secret.ends_with(b"=").then(|| &secret[..secret.len().saturating_sub(3)]);
            parts.chain(stem).filter(|part| part.len() >= RUN).chain([secret.as_slice()])
        });
        Masker::new(parts, RUN_IN_MANIFESTS)
    }
}

fn lines_of(value: &Value, lines: &mut HashSet<String>) {
    match value {
        Value::String(text) => lines.extend(text.lines().map(|line| line.trim().to_owned())),
        Value::Number(number) => _ = lines.insert(number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| lines_of(item, lines)),
        Value::Object(fields) => fields.values().for_each(|field| lines_of(field, lines)),
        Value::Null | Value::Bool(_) => {}
    }
}

pub(crate) struct Masker<'a> {
    runs: HashSet<&'a [u8]>,
    lengths: BTreeSet<usize>,
}

impl<'a> Masker<'a> {
    /// It masks each run of `length` bytes of the secrets, and those that are shorter whole.
    fn new(secrets: impl Iterator<Item = &'a [u8]>, length: usize) -> Self {
        let runs: HashSet<_> = secrets.flat_map(|secret| secret.windows(length.min(secret.len()))).collect();
        Self { lengths: runs.iter().map(|run| run.len()).collect(), runs }
    }

    pub(crate) fn mask(&self, message: &str) -> String {
        let (lowercase, mut masked) = (message.to_ascii_lowercase().into_bytes(), vec![false; message.len()]);
        for length in &self.lengths {
            let found = lowercase.windows(*length).enumerate().filter(|(_, run)| self.runs.contains(run));
            found.for_each(|(start, _)| masked[start..start + length].fill(true));
        }
        let (mut out, mut hiding) = (String::new(), false);
        for (start, character) in message.char_indices() {
            let hidden = masked[start..start + character.len_utf8()].contains(&true);
            match (hidden, std::mem::replace(&mut hiding, hidden)) {
                (true, false) => out.push_str("[redacted]"),
                (true, true) => {}
                (false, _) => out.push(character),
            }
        }
        out
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn secrets_are_masked_in_the_forms_that_errors_give_them() {
        let mut redactor = Redactor::default();
        redactor.add_values(&json!({"image": {"password": "correct-horse\nbättery-staple", "pin": 4711, "on": "x"}, "a-very-private-key": true}));
        for (message, expected) in [
            ("at <.Values.image.password>: x", "at <.Values.image.password>: x"),
            (r#"bad "correct-horse\nbättery-staple""#, r#"bad "[redacted]\n[redacted]""#),
            ("cannot unmarshal `CORRECT...`", "cannot unmarshal `[redacted]...`"),
            ("pin 4711 or NDcxMQ==", "pin [redacted] or [redacted]"),
            ("no a-very-private-key", "no [redacted]"),
            ("dTpjb3JyZWN0LWhvcnNl", "dTpj[redacted]"),
        ] {
            assert_eq!(redactor.redact(message), expected);
        }
    }
}
