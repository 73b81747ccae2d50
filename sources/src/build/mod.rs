//! From files to objects.

mod kustomization;
mod kustomize;
mod scan;
mod sops;
mod workspace;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use moka::future::Cache;
use outfitter_api::{Cause, Edits, Kustomize, Reason};
use outfitter_plan::{Redactor, unpack, yaml};
use serde_json::Value;
use tempfile::TempDir;
use tokio::sync::Semaphore;

pub use self::{kustomize::edit, sops::Decryption};
use self::{sops::Decrypter, workspace::Workspace};
use crate::{
    files::{Checkout, Files, Tree},
    net::local,
};

/// Of a build's objects, once they are parsed.
const MEMORY_LIMIT: usize = 1 << 30;
/// How long a result waits for other clusters, whose variables differ.
const LINGER: Duration = Duration::from_secs(60);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Build {
    pub input: BuildInput,
    pub overlay: Overlay,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum BuildInput {
    Text(String),
    Source(Box<Checkout>),
}

/// All that a build takes beside its files.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Overlay {
    pub kustomize: Kustomize,
    pub edits: Edits,
    pub decryption: Decryption,
}

pub struct Built {
    /// Their names may have variables.
    pub objects: Vec<Value>,
    /// Of what was decrypted.
    pub redactor: Redactor,
}

pub struct Builder {
    directory: PathBuf,
    files: Arc<Files>,
    results: Cache<Build, Arc<Built>>,
    cores: Semaphore,
}

impl Builder {
    pub(crate) fn new(directory: PathBuf, files: Arc<Files>) -> Self {
        let cores = Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from).clamp(2, 8));
        Self { directory, files, results: Cache::builder().time_to_idle(LINGER).build(), cores }
    }

    /// Equal builds that are near in time are made once. An error is redacted.
    pub async fn build(&self, build: &Build) -> Result<Arc<Built>, Cause> {
        let results = self.results.clone();
        let built = results.try_get_with_by_ref(build, Box::pin(async { self.make(build).await.map(Arc::new) })).await;
        // The cache lets go only when it is used.
        tokio::spawn(async move {
            tokio::time::sleep(2 * LINGER).await;
            results.run_pending_tasks().await;
        });
        built.map_err(Arc::unwrap_or_clone)
    }

    async fn make(&self, Build { input, overlay }: &Build) -> Result<Built, Cause> {
        match input {
            BuildInput::Source(checkout) => {
                let (tree, _core) = (self.files.tree(checkout).await?, self.cores.acquire().await);
                overlay
                    .build(tree, &checkout.path, &self.directory)
                    .await
                    .map_err(|cause| checkout.about(cause).shortened())
            }
            BuildInput::Text(text) => {
                let (mut decrypter, _core) = (Decrypter::new(&overlay.decryption)?, self.cores.acquire().await);
                let mut objects = parse("the manifests", text.as_bytes(), &mut { MEMORY_LIMIT })?;
                objects.iter_mut().try_for_each(|object| decrypter.object(object))?;
                let objects = edit(objects, &overlay.edits, &self.directory)
                    .await
                    .map_err(|why| decrypter.redacted(failed(why)))?;
                Ok(Built { objects, redactor: decrypter.redactor })
            }
        }
    }
}

/// What is left to do once the files are read.
enum Rest {
    Nothing(Vec<Value>),
    Kustomize(Workspace),
}

impl Overlay {
    /// The objects at `path`. It works in a folder under `directory`.
    pub async fn build(&self, tree: Arc<Tree>, path: &str, directory: &Path) -> Result<Built, Cause> {
        let (overlay, path, home) = (self.clone(), path.to_owned(), TempDir::new_in(directory).map_err(local)?);
        let mut decrypter = Decrypter::new(&self.decryption)?;
        let read = tokio::task::spawn_blocking(move || (overlay.read(&tree, &path, home, &mut decrypter), decrypter));
        let (rest, mut decrypter) = read.await.map_err(local)?;
        let objects = async {
            let mut objects = match rest? {
                Rest::Nothing(objects) => return edit(objects, &self.edits, directory).await.map_err(failed),
                Rest::Kustomize(workspace) => workspace.build(&self.edits).await.map_err(failed)?,
            };
            objects.iter_mut().try_for_each(|object| decrypter.object(object)).map(|()| objects)
        };
        match objects.await {
            Ok(objects) => Ok(Built { objects, redactor: decrypter.redactor }),
            Err(cause) => Err(decrypter.redacted(cause)),
        }
    }

    /// Plain files need no kustomize, which takes long for many objects.
    fn read(&self, tree: &Tree, path: &str, home: TempDir, decrypter: &mut Decrypter) -> Result<Rest, Cause> {
        let start = tree.start(path)?;
        let found = scan::resources(tree, &start)?;
        if found.iter().any(|entry| entry.is_folder) || self.kustomize != Kustomize::default() {
            return Workspace::prepare(tree, home, (&start, &found), &self.kustomize, decrypter).map(Rest::Kustomize);
        }
        let (mut objects, mut budget) = (Vec::new(), MEMORY_LIMIT);
        for file in &found {
            let name = file.path.display();
            for mut object in parse(&name, &std::fs::read(&file.on_disk).map_err(local)?, &mut budget)? {
                decrypter.object(&mut object)?;
                if !object["apiVersion"].is_string()
                    || !object["kind"].is_string()
                    || !object["metadata"]["name"].is_string()
                {
                    let advice = "if it is no manifest, list it in .sourceignore";
                    return Err(failed(format!("{name} has a document without apiVersion, kind or name; {advice}")));
                }
                objects.push(object);
            }
        }
        Ok(Rest::Nothing(objects))
    }
}

fn parse(name: impl std::fmt::Display, text: &[u8], budget: &mut usize) -> Result<Vec<Value>, Cause> {
    let documents = yaml::documents_within(text, budget).map_err(|error| failed(format!("{name}: {error}")))?;
    Ok(documents.into_iter().flat_map(unpack).collect())
}

fn failed(why: String) -> Cause {
    Cause::uncut(Reason::BuildFailed, why)
}
