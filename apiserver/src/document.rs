//! Request bodies as JSON values, with the duplicate keys that an ordinary decoder hides.

use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value, map::Entry};
use serde_saphyr::DuplicateKeyPolicy;

use crate::{error::STRICT_ERROR_LIMIT, path::Path};

pub(crate) const BODY_LIMIT: usize = 3 << 20;
/// Nesting allowed in a body. It exceeds an object's limit because managedFields nest deeper than what they describe.
pub(crate) const BODY_DEPTH_LIMIT: usize = 80;
/// YAML nodes that aliases may add to a body.
const ALIAS_EXPANSION_LIMIT: usize = 100_000;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

#[derive(Debug)]
pub(crate) struct Document {
    pub(crate) value: Value,
    /// The paths of keys that were given twice. The last one counts.
    pub(crate) duplicates: Vec<String>,
}

impl Document {
    pub(crate) fn from_json(bytes: &[u8]) -> Result<Self, String> {
        let mut decoder = serde_json::Deserializer::from_slice(strip_bom(bytes));
        let document = de::Deserialize::deserialize(&mut decoder).and_then(|document| decoder.end().map(|()| document));
        document.map_err(|error| error.to_string())
    }

    /// Reads YAML as Kubernetes does: version 1.1, so `yes` is true and `0644` is octal.
    pub(crate) fn from_yaml(bytes: &[u8]) -> Result<Self, String> {
        // Most apply bodies are JSON, which is far quicker to read.
        if let Ok(document) = Self::from_json(bytes) {
            return Ok(document);
        }
        let options = serde_saphyr::options! {
            duplicate_keys: DuplicateKeyPolicy::PassThrough,
            legacy_octal_numbers: true,
            with_snippet: false,
            alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: ALIAS_EXPANSION_LIMIT },
            budget: serde_saphyr::budget! {
                max_depth: BODY_DEPTH_LIMIT,
                max_total_scalar_bytes: BODY_LIMIT,
                enforce_alias_anchor_ratio: false,
            },
        };
        // Empty documents, as after a closing `---`, are passed over.
        let documents = serde_saphyr::from_slice_multiple_with_options(strip_bom(bytes), options);
        match <[Self; 1]>::try_from(documents.map_err(|error| error.to_string())?) {
            Ok([document]) => Ok(document),
            Err(found) => Err(format!("the body must hold one YAML document, and holds {}", found.len())),
        }
    }
}

fn strip_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes)
}

/// How many containers enclose the deepest value.
pub(crate) fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

impl<'de> de::Deserialize<'de> for Document {
    fn deserialize<D: de::Deserializer<'de>>(decoder: D) -> Result<Self, D::Error> {
        let mut stats = Stats::default();
        let value = Reader { path: Path::Root, depth: 0, stats: &mut stats }.deserialize(decoder)?;
        Ok(Self { value, duplicates: stats.duplicates })
    }
}

#[derive(Default)]
struct Stats {
    duplicates: Vec<String>,
    text_bytes: usize,
}

impl Stats {
    /// Only aliases can make a document's text longer than its body.
    fn count_text<E: de::Error>(&mut self, text: &str) -> Result<(), E> {
        self.text_bytes += text.len();
        if self.text_bytes > BODY_LIMIT { Err(E::custom("aliases expand to more than 3 MiB")) } else { Ok(()) }
    }
}

struct Reader<'a> {
    path: Path<'a>,
    depth: usize,
    stats: &'a mut Stats,
}

impl Reader<'_> {
    fn inner_depth<E: de::Error>(&self) -> Result<usize, E> {
        if self.depth < BODY_DEPTH_LIMIT {
            Ok(self.depth + 1)
        } else {
            Err(E::custom(format!("nested more than {BODY_DEPTH_LIMIT} levels deep")))
        }
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, decoder: D) -> Result<Value, D::Error> {
        decoder.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    /// `1.0` and `1` are one number to Kubernetes.
    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        let whole = value.fract() == 0.0 && value.abs() < 2f64.powi(53);
        Ok(if whole { (value as i64).into() } else { value.into() })
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Value, E> {
        self.stats.count_text(value)?;
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let depth = self.inner_depth()?;
        let mut items = Vec::new();
        while let Some(item) =
            source.next_element_seed(Reader { path: Path::Index(&self.path, items.len()), depth, stats: self.stats })?
        {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let depth = self.inner_depth()?;
        let mut fields = Map::new();
        while let Some(name) = source.next_key::<String>()? {
            self.stats.count_text(&name)?;
            let value =
                source.next_value_seed(Reader { path: Path::Field(&self.path, &name), depth, stats: self.stats })?;
            match fields.entry(name) {
                Entry::Vacant(slot) => drop(slot.insert(value)),
                Entry::Occupied(mut slot) => {
                    if self.stats.duplicates.len() < STRICT_ERROR_LIMIT {
                        self.stats.duplicates.push(Path::Field(&self.path, slot.key()).to_string());
                    }
                    slot.insert(value);
                }
            }
        }
        Ok(fields.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn duplicates_are_reported_and_the_last_wins() {
        for document in [
            Document::from_json(br#"{"a":[{"b":1,"b":2}]}"#).unwrap(),
            Document::from_yaml(b"a:\n- b: 1\n  b: 2\n").unwrap(),
        ] {
            assert_eq!(document.value, json!({"a": [{"b": 2}]}));
            assert_eq!(document.duplicates, ["a[0].b"]);
        }
    }

    #[test]
    fn yaml_is_read_as_people_save_it() {
        let text = "\u{feff}# note\r\n---\r\nbase: &base {mode: 0644, tls: yes}\r\nmore:\r\n  <<: *base\r\n  tls: no\r\n  80: 1.0\r\n  none:\r\n";
        let document = Document::from_yaml(text.as_bytes()).unwrap();
        let more = json!({"mode": 420, "tls": false, "80": 1, "none": null});
        assert_eq!(document.value, json!({"base": {"mode": 420, "tls": true}, "more": more}));
        assert!(document.duplicates.is_empty());
    }

    #[test]
    fn depth_is_limited() {
        let nested = |levels| format!("{}{}", "[".repeat(levels), "]".repeat(levels));
        assert_eq!(depth(&Document::from_json(nested(80).as_bytes()).unwrap().value), 80);
        assert!(Document::from_json(nested(81).as_bytes()).unwrap_err().contains("80 levels"));
        assert!(Document::from_yaml(nested(100_000).as_bytes()).is_err());
    }

    #[test]
    fn aliases_cannot_multiply_a_body() {
        let mut laughs = "a0: &a0 [x, x, x, x, x, x, x, x]\n".to_owned();
        for level in 1..12 {
            laughs += &format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 8].join(", "));
        }
        assert!(Document::from_yaml(laughs.as_bytes()).unwrap_err().contains("alias"));
        let wide = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), vec!["*a"; 100].join(", "));
        assert!(Document::from_yaml(wide.as_bytes()).is_err());
    }
}
