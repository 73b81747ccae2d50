//! A chart's folder as an archive. Its dependencies are fetched here, so that they pass the guard, and helm packs it.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use outfitter_api::{Cause, Chart, Reason, names};
use outfitter_plan::{Range, merge, short_hash, yaml};
use serde_json::{Value, json};

use super::{Archive, ChartSource, Charts, Expected, subcharts::text};
use crate::{
    FRESH,
    files::{Checkout, Entry, Tree},
    net::local,
    program,
};

/// Helm's own.
const SIZE_LIMIT: u64 = 100 << 20;
const DEPTH_LIMIT: usize = 32;
const DEPENDENCY_LIMIT: usize = 100;

fn invalid(why: impl std::fmt::Display) -> Cause {
    Cause::new(Reason::ChartInvalid, why)
}

pub(super) async fn package(charts: &Charts, tree: Arc<Tree>, checkout: &Checkout) -> Result<Archive, Cause> {
    let (downloads, path) = (&charts.repositories.downloads, checkout.path.clone());
    let home = downloads.folder()?;
    let root = home.path().join("chart");
    let copied = tokio::task::spawn_blocking(move || {
        let mut copy = Copy { tree: &tree, root, files: Vec::new(), wanted: Vec::new(), size: 0 };
        copy.chart(&tree.start(&path)?, Path::new(""), 0).map(|()| (copy.files, copy.wanted))
    });
    let (files, wanted) = copied.await.map_err(local)??;
    if wanted.len() > DEPENDENCY_LIMIT {
        return Err(invalid(format!("it has more than {DEPENDENCY_LIMIT} dependencies")));
    }
    for (folder, chart) in wanted {
        let about =
            |cause: Cause| Cause::new(cause.reason, format!("its dependency {}: {}", chart.name, cause.message));
        let archive = dependency(charts, checkout, &chart).await.map_err(about)?;
        let file = folder.join(format!("{}.tgz", short_hash(archive.digest(), 16)));
        fs::create_dir_all(&folder).and_then(|()| fs::copy(archive.path(), file)).map_err(local)?;
    }
    let mut helm = program::command("helm", home.path());
    program::output(helm.args(["package", "--kubeconfig=/dev/null", "--destination=packed", "./chart"]))
        .await
        .map_err(invalid)?;
    let packed = fs::read_dir(home.path().join("packed")).map_err(local)?.flatten().next();
    let file = downloads.copy(packed.ok_or_else(|| invalid("helm has made no archive"))?.path()).await?;
    Ok(Archive { origin: short_hash(json!(files).to_string(), 40), ..Archive::inspect(file).await.map_err(invalid)? })
}

async fn dependency(
    charts: &Charts,
    Checkout { location, .. }: &Checkout,
    chart: &Chart,
) -> Result<Arc<Archive>, Cause> {
    let repository = chart.repository_url().map_err(|why| invalid(format!("its repository {why}")))?;
    names::chart_name(&chart.name).map_err(|why| invalid(format!("its name {why}")))?;
    let credentials = location.credentials.passed_on(&location.url, &repository);
    let source = ChartSource::unsigned(repository, &chart.name, credentials);
    let version = match chart.version.parse::<Range>().ok().as_ref().and_then(Range::exact) {
        Some(exact) => exact.clone(),
        None => charts.repositories.newest(&source, &chart.version, FRESH).await?,
    };
    charts.fetch(&source, &version, &Expected::Any).await
}

/// A copy with no links in it.
struct Copy<'a> {
    tree: &'a Tree,
    root: PathBuf,
    /// Each with the digest of its content.
    files: Vec<[String; 2]>,
    /// The dependencies to download, each with its folder.
    wanted: Vec<(PathBuf, Chart)>,
    size: u64,
}

impl Copy<'_> {
    fn chart(&mut self, from: &Entry, to: &Path, depth: usize) -> Result<(), Cause> {
        let lacks = |_| {
            Cause::new(
                Reason::ChartNotFound,
                format!("{} has no Chart.yaml", Path::new(".").join(&from.path).display()),
            )
        };
        self.tree.locate(&from.path.join("Chart.yaml")).map_err(lacks)?;
        self.all(from, to, depth)?;
        let [declared, locked] = [["Chart.yaml", "requirements.yaml"], ["Chart.lock", "requirements.lock"]]
            .map(|names| self.dependencies(to, names));
        for dependency in declared {
            let [name, repository, range] = ["name", "repository", "version"].map(|field| text(&dependency[field]));
            let folder = to.join("charts");
            let allows = |version: &str| {
                range.parse::<Range>().is_ok_and(|range| version.parse().is_ok_and(|version| range.contains(&version)))
            };
            let mut pins = locked
                .iter()
                .filter(|pin| pin["name"] == name && text(&pin["repository"]) == repository)
                .map(|pin| text(&pin["version"]))
                .peekable();
            let version = match pins.peek() {
                None if locked.is_empty() || repository.is_empty() => {
                    if range.is_empty() {
                        "*".into()
                    } else {
                        range.clone()
                    }
                }
                _ => pins.find(|pin| range.is_empty() || allows(pin)).ok_or_else(|| {
                    invalid(format!("its lock file is out of date for {name}; run `helm dependency update`"))
                })?,
            };
            let is_vendored = |entry: fs::DirEntry| {
                let file = entry.file_name().to_string_lossy().into_owned();
                file == name
                    || file
                        .strip_prefix(&format!("{name}-"))
                        .and_then(|rest| rest.strip_suffix(".tgz"))
                        .is_some_and(allows)
            };
            match repository.strip_prefix("file://") {
                _ if repository.is_empty()
                    || fs::read_dir(self.root.join(&folder)).into_iter().flatten().flatten().any(is_vendored) => {}
                Some(path) => {
                    names::chart_name(&name).map_err(|why| invalid(format!("the name of a dependency {why}")))?;
                    self.chart(&self.tree.locate(&from.path.join(path))?, &folder.join(&name), depth + 1)?
                }
                None => {
                    self.wanted.push((self.root.join(folder), Chart { repository, name, version, ..Chart::default() }))
                }
            }
        }
        Ok(())
    }

    fn dependencies(&self, chart: &Path, names: [&str; 2]) -> Vec<Value> {
        let mut merged = json!({});
        let documents = names
            .into_iter()
            .flat_map(|name| fs::read(self.root.join(chart).join(name)))
            .flat_map(|text| yaml::documents(&text));
        documents.flatten().filter(Value::is_object).for_each(|document| merge(&mut merged, document));
        merged["dependencies"].as_array().cloned().unwrap_or_default()
    }

    fn all(&mut self, from: &Entry, to: &Path, depth: usize) -> Result<(), Cause> {
        self.size += from.on_disk.metadata().map_err(local)?.len().max(1024);
        if self.size > SIZE_LIMIT || depth > DEPTH_LIMIT {
            return Err(invalid(format!(
                "it has more than {} MiB, or its links or dependencies go in a circle",
                SIZE_LIMIT >> 20
            )));
        } else if !from.is_folder {
            let content = fs::read(&from.on_disk).map_err(local)?;
            self.files.push([to.to_string_lossy().into(), short_hash(&content, 40)]);
            return fs::write(self.root.join(to), content).map_err(local);
        }
        fs::create_dir_all(self.root.join(to)).map_err(local)?;
        for path in self.tree.list(from)? {
            self.all(&self.tree.locate(&path)?, &to.join(path.file_name().unwrap_or_default()), depth + 1)?;
        }
        Ok(())
    }
}
