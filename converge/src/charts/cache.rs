//! Downloaded charts, kept by digest within a size limit.

use std::{collections::HashMap, path::Path, sync::Arc};

use outfitter_api::Cause;
use outfitter_plan::{Manifest, Version};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    ChartSource, FRESH,
    archive::{Hooks, Tree},
    client::Download,
};

/// A chart on disk. The file stays for as long as this does.
pub(crate) struct Archive {
    file: Download,
    has_crds: bool,
    pub(crate) hooks: Hooks,
}

impl Archive {
    pub(super) async fn inspect(file: Download) -> Result<Self, String> {
        let tree = read(&file.path).await?;
        Ok(Self { file, has_crds: tree.has_crds(), hooks: tree.hooks() })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.file.path
    }

    /// SHA-256, in hexadecimal.
    pub(crate) fn digest(&self) -> &str {
        &self.file.digest
    }

    /// What is under `crds/` in the chart and in the subcharts that `values` enable.
    pub(crate) async fn crds(&self, values: &Value) -> Result<Vec<Manifest>, Cause> {
        let crds =
            if self.has_crds { read(self.path()).await.and_then(|tree| tree.crds(values)) } else { Ok(Vec::new()) };
        crds.map_err(|why| Cause::new("ChartInvalid", format!("the chart's CRDs cannot be read: {why}")))
    }
}

async fn read(path: &Path) -> Result<Tree, String> {
    let file = std::fs::File::open(path).map_err(|error| error.to_string())?;
    tokio::task::spawn_blocking(move || Tree::read(file)).await.map_err(|error| error.to_string())?
}

/// What was last found for one chart version: when, and a digest or a failure.
type Slot = Arc<tokio::sync::Mutex<Option<(Instant, Result<String, Cause>)>>>;

pub(super) struct Cache {
    slots: Mutex<HashMap<(ChartSource, Version), Slot>>,
    /// By digest, with the time of the last use.
    archives: Mutex<HashMap<String, (Instant, Arc<Archive>)>>,
    limit: u64,
}

impl Cache {
    pub(super) fn new(limit: u64) -> Self {
        Self { slots: Mutex::default(), archives: Mutex::default(), limit }
    }

    /// Runs `download` only if the chart is not at hand. Those who ask meanwhile share its outcome.
    pub(super) async fn get(
        &self,
        source: &ChartSource,
        version: &Version,
        download: impl Future<Output = Result<Archive, Cause>>,
    ) -> Result<Arc<Archive>, Cause> {
        let slot = self.slots.lock().entry((source.clone(), version.clone())).or_default().clone();
        let mut slot = slot.lock().await;
        match &*slot {
            Some((at, Err(cause))) if at.elapsed() < FRESH => return Err(cause.clone()),
            Some((_, Ok(digest))) => {
                if let Some((used, archive)) = self.archives.lock().get_mut(digest) {
                    *used = Instant::now();
                    return Ok(archive.clone());
                }
            }
            _ => {}
        }
        let outcome = download.await.map(|archive| self.keep(archive));
        *slot = Some((Instant::now(), outcome.as_ref().map(|archive| archive.digest().into()).map_err(Cause::clone)));
        self.drop_empty_slots();
        outcome
    }

    /// Makes room by dropping those unused for longest. One that a job still holds stays on disk until it is done.
    fn keep(&self, archive: Archive) -> Arc<Archive> {
        let mut archives = self.archives.lock();
        let earlier = archives.remove(archive.digest()).map(|(_, earlier)| earlier);
        let archive = earlier.unwrap_or_else(|| archive.into());
        while archive.file.size + archives.values().map(|(_, other)| other.file.size).sum::<u64>() > self.limit
            && let Some(oldest) = archives.iter().min_by_key(|(_, (used, _))| *used).map(|(digest, _)| digest.clone())
        {
            archives.remove(&oldest);
        }
        archives.insert(archive.digest().into(), (Instant::now(), archive.clone()));
        archive
    }

    fn drop_empty_slots(&self) {
        let archives = self.archives.lock();
        self.slots.lock().retain(|_, slot| {
            Arc::strong_count(slot) > 1
                || slot.try_lock().is_ok_and(|slot| match &*slot {
                    Some((_, Ok(digest))) => archives.contains_key(digest),
                    Some((at, Err(_))) => at.elapsed() < FRESH,
                    None => false,
                })
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_least_recently_used_chart_makes_room_and_equal_content_is_kept_once() {
        let (cache, directory) = (Cache::new(25), tempfile::tempdir().unwrap());
        let source = ChartSource {
            repository: "https://r".parse().unwrap(),
            name: "c".into(),
            plain_http: false,
            login: None,
            ca: None,
        };
        let mut downloads = Vec::new();
        for (version, digest) in
            [("1", "a"), ("2", "b"), ("1", "a"), ("3", "c"), ("1", "a"), ("2", "b"), ("4", "b"), ("1", "a")]
        {
            let download = async {
                downloads.push(version);
                let path = tempfile::NamedTempFile::new_in(&directory).unwrap().into_temp_path();
                Ok(Archive {
                    file: Download { path, size: 10, digest: digest.into() },
                    has_crds: false,
                    hooks: Hooks::None,
                })
            };
            assert_eq!(cache.get(&source, &version.parse().unwrap(), download).await.unwrap().digest(), digest);
            tokio::time::advance(FRESH).await;
        }
        assert_eq!(downloads, ["1", "2", "3", "2", "4"]);
        assert_eq!(directory.path().read_dir().unwrap().count(), 2);
    }
}
