//! An `index.yaml`, read as a stream that keeps one chart's entries.

use std::{
    fmt,
    fs::File,
    io::{BufRead, BufReader},
    marker::PhantomData,
    path::Path,
};

use outfitter_plan::{Version, yaml};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) version: Version,
    pub(super) url: String,
    pub(super) digest: String,
}

#[derive(Deserialize)]
struct RawEntry {
    version: Option<String>,
    urls: Option<Vec<String>>,
    digest: Option<String>,
}

/// `None` if the file is not an index. Entries that Helm would skip are skipped.
pub(super) fn read(path: &Path, chart: &str) -> Option<Vec<Entry>> {
    const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
    let mut reader = BufReader::new(File::open(path).ok()?);
    if reader.fill_buf().ok()?.starts_with(BYTE_ORDER_MARK) {
        reader.consume(BYTE_ORDER_MARK.len());
    }
    let found = if reader.fill_buf().ok()?.trim_ascii_start().starts_with(b"{") {
        let seed =
            Pick { key: "entries", inner: Pick { key: chart, inner: PhantomData::<Option<Vec<Option<RawEntry>>>> } };
        seed.deserialize(&mut serde_json::Deserializer::from_reader(reader)).ok()??.flatten().unwrap_or_default()
    } else {
        let index = yaml::pick(reader, &["entries", chart]).ok()?;
        index.get("entries")?[chart]
            .as_array()
            .into_iter()
            .flatten()
            .map(|raw| RawEntry::deserialize(raw).ok())
            .collect()
    };
    let entry = |raw: RawEntry| {
        Some(Entry {
            version: raw.version?.parse().ok()?,
            url: raw.urls?.into_iter().next()?,
            digest: raw.digest.filter(|digest| !["null", "~"].contains(&digest.as_str())).unwrap_or_default(),
        })
    };
    Some(found.into_iter().flatten().filter_map(entry).collect())
}

/// Reads the value of one key of a map, and passes over the rest without keeping it.
#[derive(Clone, Copy)]
struct Pick<'a, S> {
    key: &'a str,
    inner: S,
}

impl<'de, S: DeserializeSeed<'de> + Copy> DeserializeSeed<'de> for Pick<'_, S> {
    type Value = Option<S::Value>;

    fn deserialize<D: Deserializer<'de>>(self, decoder: D) -> Result<Self::Value, D::Error> {
        decoder.deserialize_map(self)
    }
}

impl<'de, S: DeserializeSeed<'de> + Copy> Visitor<'de> for Pick<'_, S> {
    type Value = Option<S::Value>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut picked = None;
        while let Some(key) = map.next_key::<String>()? {
            if key == self.key {
                picked = Some(map.next_value_seed(self.inner)?);
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(picked)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn versions(text: &str) -> Option<Vec<String>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        read(file.path(), "b").map(|entries| entries.iter().map(|entry| entry.version.to_string()).collect())
    }

    #[test]
    fn one_charts_entries_are_read_from_yaml_or_json() {
        let yaml = "\u{feff}entries:\r\n  a: [{version: 9, urls: [a]}]\r\n  b:\r\n  - {version: 1.10, urls: [x]}\r\n  - {version: v2.0.0, urls: [y]}\r\n  - {version: bad, urls: [z]}\r\n  - {version: 3.0.0}\r\n";
        assert_eq!(versions(yaml).unwrap(), ["1.10.0", "2.0.0"]);
        assert_eq!(versions(r#"{"entries": {"b": [{"version": "1.0.0", "urls": ["x"]}]}}"#).unwrap(), ["1.0.0"]);
        let odd = "entries:\n  a: [{appVersion: 81e4521, home: \"x\"# c\n  , urls: &u [x]}]\n  b: [null, {version: 1.0.0, urls: *u}]";
        assert_eq!(versions(odd).unwrap(), ["1.0.0"]);
        assert_eq!(versions("entries: {}"), Some(Vec::new()));
        assert_eq!(["<html></html>", "title: other", ""].map(versions), [None, None, None]);
    }
}
