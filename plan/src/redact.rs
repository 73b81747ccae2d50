//! Takes secret text out of messages that come from Helm or from a cluster.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

/// Errors quote values in part, escaped or in another case, so any run of this many bytes of a secret is masked.
const RUN: usize = 6;
/// Shorter values would match everywhere, and hide nothing.
const SHORTEST_VALUE: usize = 4;
/// Shorter keys are taken for structure, such as `image`, without which an error cannot be understood.
const SHORTEST_KEY: usize = 12;

#[derive(Clone, Default)]
pub struct Redactor {
    secrets: Vec<Vec<u8>>,
}

impl Redactor {
    pub fn extend(&mut self, other: &Self) {
        self.secrets.extend_from_slice(&other.secrets);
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

    pub(crate) fn add_values(&mut self, values: &Value) {
        match values {
            Value::String(text) => self.add(text.as_bytes()),
            Value::Number(number) => {
                self.add(number.to_string().as_bytes());
                // Helm prints a large number as 1.234567e+06.
                self.add(format!("{:e}", number.as_f64().unwrap_or_default()).as_bytes());
            }
            Value::Array(items) => items.iter().for_each(|item| self.add_values(item)),
            Value::Object(fields) => fields.iter().for_each(|(key, value)| {
                if key.len() >= SHORTEST_KEY {
                    self.add(key.as_bytes());
                }
                self.add_values(value);
            }),
            Value::Null | Value::Bool(_) => {}
        }
    }

    pub fn redact(&self, message: &str) -> String {
        let lowercase = message.to_ascii_lowercase().into_bytes();
        let mut places = HashMap::<&[u8], Vec<usize>>::new();
        for length in (SHORTEST_VALUE..=RUN).filter(|_| !self.secrets.is_empty()) {
            lowercase.windows(length).enumerate().for_each(|(start, run)| places.entry(run).or_default().push(start));
        }
        let mut masked = vec![false; message.len()];
        for run in self.secrets.iter().flat_map(|secret| secret.windows(RUN.min(secret.len()))) {
            places.remove(run).into_iter().flatten().for_each(|start| masked[start..start + run.len()].fill(true));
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
