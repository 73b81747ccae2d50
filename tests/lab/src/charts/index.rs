//! A repository's index.yaml, laid out as `helm repo index` does it: names in order, newest version first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::chart::archive_name;

const TIME: &str = "2026-01-01T00:00:00.000000001Z";
const VERSIONS_PER_FILLER: usize = 20;

#[derive(Default)]
pub(super) struct Index {
    /// The text of each entry, by chart name and version.
    charts: BTreeMap<String, BTreeMap<String, String>>,
    /// The size to reach with entries of charts that do not exist.
    pub(super) padded_size: usize,
}

impl Index {
    pub(super) fn add(&mut self, name: &str, version: &str, archive: &[u8]) {
        let (digest, url) = (hex::encode(Sha256::digest(archive)), archive_name(name, version));
        let scalar = if version.parse::<f64>().is_ok() { format!("{version:?}") } else { version.to_owned() };
        let entry = format!(
            "  - apiVersion: v2
    created: \"{TIME}\"
    digest: {digest}
    name: {name}
    urls:
    - {url}
    version: {scalar}\n"
        );
        self.charts.entry(name.to_owned()).or_default().insert(version.to_owned(), entry);
    }

    pub(super) fn render(&self) -> String {
        let mut published = String::new();
        for (name, versions) in &self.charts {
            let mut versions: Vec<_> = versions.iter().collect();
            versions.sort_by_key(|(version, _)| Reverse(semver::Version::parse(version.trim_start_matches('v')).ok()));
            published += &format!("  {name}:\n");
            published.extend(versions.into_iter().map(|(_, entry)| entry.as_str()));
        }
        let half = self.padded_size.saturating_sub(published.len()) / 2;
        let entries = [filler("aaa", half), published, filler("zzz", half)].concat();
        let empty = if entries.is_empty() { " {}" } else { "" };
        format!("apiVersion: v1\nentries:{empty}\n{entries}generated: \"{TIME}\"\n")
    }
}

/// Entries like those of a large public repository, with nested names and versions and multi-line text.
fn filler(prefix: &str, size: usize) -> String {
    let (mut text, mut count) = (String::new(), 0);
    while text.len() < size {
        let name = format!("{prefix}-{:05}", count / VERSIONS_PER_FILLER);
        let age = count % VERSIONS_PER_FILLER;
        if age == 0 {
            text += &format!("  {name}:\n");
        }
        let version = format!("1.{}.0", VERSIONS_PER_FILLER - age);
        text += &format!(
            "  - annotations:
      category: Infrastructure
      images: |
        - name: {name}
          image: images.example.com/{name}:{version}
    apiVersion: v2
    appVersion: {version}
    created: \"{TIME}\"
    dependencies:
    - name: common
      repository: https://charts.example.com
      version: 2.x.x
    description: A chart that only takes up room in the index, with a description
      long enough to be folded.
    digest: {count:a>64}
    home: https://example.com/{name}
    keywords:
    - filler
    maintainers:
    - name: Example
      url: https://example.com
    name: {name}
    urls:
    - {name}-{version}.tgz
    version: {version}\n"
        );
        count += 1;
    }
    text
}
