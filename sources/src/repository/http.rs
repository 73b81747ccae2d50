//! HTTP repositories. An index is fetched once to a file, and read as a stream that keeps one chart's entries.

use std::{
    collections::HashMap,
    fmt,
    fs::File,
    io::{BufRead, BufReader},
    marker::PhantomData,
    path::Path,
    sync::Arc,
    time::Duration,
};

use outfitter_api::{Cause, Reason};
use outfitter_plan::Version;
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};
use tokio::time::Instant;
use url::Url;

use crate::{
    ChartSource, FRESH,
    client::{ARCHIVE_LIMIT, Client, Download},
};

const INDEX_LIMIT: u64 = 256 << 20;
/// An index that nobody has read for this long leaves the disk.
const LIFETIME: Duration = Duration::from_secs(1800);

struct Entry {
    version: Version,
    url: String,
    digest: String,
}

struct Index {
    fetched: Instant,
    file: Result<Download, Cause>,
    charts: HashMap<String, Arc<[Entry]>>,
}

type Slot = Arc<tokio::sync::Mutex<Option<Index>>>;

/// By repository and credentials.
pub(super) struct Indexes(moka::future::Cache<ChartSource, Slot>);

/// A file of the repository. Its query, which may be a signature, carries over.
fn locate(repository: &Url, reference: &str) -> Option<Url> {
    let mut folder = repository.clone();
    folder.set_path(&format!("{}/", repository.path().trim_end_matches('/')));
    let mut url = folder.join(reference).ok()?;
    if url.origin() == repository.origin() && url.query().is_none() {
        url.set_query(repository.query());
    }
    Some(url)
}

/// The login goes to the repository's own host alone.
async fn download(
    client: &Client<'_>,
    source: &ChartSource,
    reference: &str,
    what: &str,
    limit: u64,
) -> Result<Download, Cause> {
    let url = locate(&source.repository, reference)
        .ok_or_else(|| client.unavailable(format!("the URL of {what} is malformed")))?;
    let own_host = url.origin() == source.repository.origin();
    let request = client.get(url)?;
    let response = client.send(if own_host { client.with_login(request) } else { request }).await?;
    client.save(client.accept(response, what)?, limit).await
}

impl Indexes {
    pub(super) fn new() -> Self {
        Self(moka::future::Cache::builder().time_to_idle(LIFETIME).build())
    }

    pub(super) async fn versions(
        &self,
        client: &Client<'_>,
        source: &ChartSource,
        max_age: Duration,
    ) -> Result<Vec<Version>, Cause> {
        let entries = self.entries(client, source, Instant::now().checked_sub(max_age)).await?;
        Ok(entries.iter().map(|entry| entry.version.clone()).collect())
    }

    /// The chart's entries, from an index fetched after `not_before`. `None` takes any index that is at hand.
    async fn entries(
        &self,
        client: &Client<'_>,
        source: &ChartSource,
        not_before: Option<Instant>,
    ) -> Result<Arc<[Entry]>, Cause> {
        let repository = ChartSource { name: String::new(), ..source.clone() };
        let slot = self.0.get_with(repository, async { Slot::default() }).await;
        let mut slot = slot.lock().await;
        let usable = |index: &Index| match index.file {
            Ok(_) => not_before.is_none_or(|not_before| index.fetched >= not_before),
            Err(_) => index.fetched.elapsed() < FRESH,
        };
        let index = match &mut *slot {
            Some(index) if usable(index) => index,
            outdated => {
                let file = download(client, source, "index.yaml", "index.yaml", INDEX_LIMIT).await;
                outdated.insert(Index { fetched: Instant::now(), file, charts: HashMap::new() })
            }
        };
        if let Some(entries) = index.charts.get(&source.name) {
            return Ok(entries.clone());
        }
        let (path, chart) = (index.file.as_ref().map_err(Cause::clone)?.path.to_path_buf(), source.name.clone());
        let entries = tokio::task::spawn_blocking(move || read(&path, &chart)).await;
        let entries = entries
            .map_err(|error| Cause::new(Reason::InternalError, error))?
            .ok_or_else(|| client.unavailable("its index.yaml is not a Helm index; is this the repository's URL?"))?;
        Ok(index.charts.entry(source.name.clone()).or_insert(entries.into()).clone())
    }

    /// The archive, and the digest that the index gives for it.
    pub(super) async fn pull(
        &self,
        client: &Client<'_>,
        source: &ChartSource,
        version: &Version,
    ) -> Result<(Download, String), Cause> {
        let recent = Instant::now().checked_sub(FRESH);
        let attempt = async |not_before| {
            let entries = self.entries(client, source, not_before).await?;
            let exact = entries.iter().find(|entry| entry.version == *version);
            let entry = exact.or_else(|| entries.iter().find(|entry| entry.version.is_build_of(version)));
            let entry = entry.ok_or_else(|| {
                source.version_not_found(version, entries.iter().map(|entry| entry.version.clone()).collect())
            })?;
            let archive =
                download(client, source, &entry.url, &format!("archive of version {version}"), ARCHIVE_LIMIT).await?;
            Ok((archive, entry.digest.clone()))
        };
        // The index at hand will mostly do. It is fetched anew if what it says turns out to be wrong.
        match attempt(None).await {
            Ok((archive, digest)) if digest.is_empty() || digest.ends_with(&archive.digest) => Ok((archive, digest)),
            _ => attempt(recent).await,
        }
    }
}

#[derive(Deserialize)]
struct RawEntry {
    version: Option<String>,
    urls: Option<Vec<String>>,
    digest: Option<String>,
}

/// `None` if the file is not an index. Entries that Helm would skip are skipped.
fn read(path: &Path, chart: &str) -> Option<Vec<Entry>> {
    let mut reader = BufReader::new(File::open(path).ok()?);
    let seed = Pick { key: "entries", inner: Pick { key: chart, inner: PhantomData::<Option<Vec<Option<RawEntry>>>> } };
    let found = if reader.fill_buf().ok()?.starts_with(b"{") {
        seed.deserialize(&mut serde_json::Deserializer::from_reader(reader)).ok()
    } else {
        let options = serde_saphyr::options! { budget: None, with_snippet: false, duplicate_keys: serde_saphyr::DuplicateKeyPolicy::PassThrough };
        serde_saphyr::with_deserializer_from_reader_with_options(reader, options, |decoder| seed.deserialize(decoder))
            .ok()
    };
    let entry = |raw: RawEntry| {
        Some(Entry {
            version: raw.version?.parse().ok()?,
            url: raw.urls?.into_iter().next()?,
            digest: raw.digest.unwrap_or_default(),
        })
    };
    Some(found??.flatten().unwrap_or_default().into_iter().flatten().filter_map(entry).collect())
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
        assert_eq!(versions("entries: {}"), Some(Vec::new()));
        assert_eq!(["<html></html>", "title: other", ""].map(versions), [None, None, None]);
    }

    #[test]
    fn a_signature_stays_with_the_repositorys_host() {
        let locate =
            |reference| locate(&"https://r.example/charts?sig=1".parse().unwrap(), reference).unwrap().to_string();
        assert_eq!(locate("a.tgz"), "https://r.example/charts/a.tgz?sig=1");
        assert_eq!(locate("https://cdn.example/a.tgz"), "https://cdn.example/a.tgz");
    }
}
