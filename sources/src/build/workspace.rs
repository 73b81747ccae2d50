//! The folder that kustomize sees. It has only what the kustomizations name, each checked to be in the source, and they
//! are written anew, so that kustomize reads just what was checked.

use std::{
    collections::HashSet,
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use outfitter_api::{Cause, Edits, Kustomize, Reason};
use outfitter_plan::{merge, unpack, yaml};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    kustomization::{self, FILE_NAMES, Reference, References},
    kustomize,
    sops::Decrypter,
};
use crate::{
    files::{Entry, Tree, normalized},
    net::local,
    program::{MemoryFile, OUTPUT_LIMIT},
};

const DEPTH_LIMIT: usize = 64;
const SOURCE: &str = "source";

pub(super) struct Workspace {
    home: TempDir,
    /// From `home`.
    start: PathBuf,
    /// What was decrypted, and has links to it.
    _secrets: Vec<MemoryFile>,
}

impl Workspace {
    /// `found` is what `start` stands for.
    pub(super) fn prepare(
        tree: &Tree,
        home: TempDir,
        (start, found): (&Entry, &[Entry]),
        settings: &Kustomize,
        decrypter: &mut Decrypter,
    ) -> Result<Self, Cause> {
        let mut copier = Copier {
            tree,
            root: home.path().join(SOURCE),
            decrypter,
            done: HashSet::new(),
            secrets: Vec::new(),
            size: 0,
            inlined: 0,
        };
        let folder = if start.is_folder { &start.path } else { start.path.parent().unwrap_or(&start.path) };
        let mut kustomization = match found {
            [only] if only.is_folder && only.path == start.path => copier.read(folder)?,
            _ => json!({"resources": Vec::from_iter(found.iter().map(|entry| relative(folder, &entry.path)))}),
        };
        let mut settings = json!(settings);
        if let (Some(own), Some(more)) = (kustomization["components"].as_array(), settings.get_mut("components")) {
            *more = own.iter().chain(more.as_array().into_iter().flatten()).cloned().collect();
        }
        merge(&mut kustomization, settings);
        copier.write(folder, kustomization, 0)?;
        Ok(Self { start: Path::new(SOURCE).join(folder), _secrets: copier.secrets, home })
    }

    pub(super) async fn build(&self, edits: &Edits) -> Result<Vec<Value>, String> {
        let built = kustomize::build(self.home.path(), &[self.start.to_string_lossy().into()], edits).await;
        // A path in an error is to be one of the source.
        built.map_err(|words| words.replace(&format!("{}/{SOURCE}/", self.home.path().display()), ""))
    }
}

/// From a folder to a path of the same tree. kustomize takes no such path for a URL.
fn relative(from: &Path, to: &Path) -> String {
    let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
    let steps = from.iter().skip(shared).map(|_| "..".as_ref()).chain(to.iter().skip(shared));
    format!("./{}", PathBuf::from_iter(steps).display())
}

struct Copier<'a> {
    tree: &'a Tree,
    root: PathBuf,
    decrypter: &'a mut Decrypter,
    /// The folders and files that are in place.
    done: HashSet<PathBuf>,
    secrets: Vec<MemoryFile>,
    size: u64,
    /// How many files were made for what was given inline.
    inlined: usize,
}

fn invalid(why: String) -> Cause {
    Cause::uncut(Reason::BuildFailed, why)
}

impl Copier<'_> {
    fn content(&mut self, file: &Entry) -> Result<Vec<u8>, Cause> {
        self.size += file.on_disk.metadata().map_err(local)?.len().max(1024);
        if self.size > 2 * OUTPUT_LIMIT {
            return Err(Cause::new(
                Reason::SourceInvalid,
                format!("the build reads more than {} MiB", (2 * OUTPUT_LIMIT) >> 20),
            ));
        }
        fs::read(&file.on_disk).map_err(|error| invalid(format!("{}: {error}", file.path.display())))
    }

    fn documents(&mut self, file: &Entry) -> Result<Vec<Value>, Cause> {
        yaml::documents(&self.content(file)?).map_err(|error| invalid(format!("{}: {error}", file.path.display())))
    }

    fn read(&mut self, folder: &Path) -> Result<Value, Cause> {
        let lacks = || invalid(format!("{} has no {}", folder.display(), FILE_NAMES[0]));
        let file = self.tree.locate(&kustomization::file_in(self.tree, folder).ok_or_else(lacks)?)?;
        let first = self.documents(&file)?.into_iter().next();
        first.filter(Value::is_object).ok_or_else(|| invalid(format!("{} is empty, or not a map", file.path.display())))
    }

    fn place(&self, path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> Result<(), Cause> {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap_or(&self.root)).and_then(|()| make(&path)).map_err(local)
    }

    fn write(&mut self, folder: &Path, mut kustomization: Value, depth: usize) -> Result<(), Cause> {
        let (file, _) = (folder.join(FILE_NAMES[0]), self.done.insert(folder.into()));
        let about = |why: String| format!("{}: {why}", file.display());
        let references = kustomization::in_kustomization(&mut kustomization).map_err(|why| invalid(about(why)))?;
        self.follow(folder, references, depth).map_err(|cause| match cause.message.starts_with("in ") {
            true => cause,
            false => Cause::uncut(cause.reason, format!("in {}", about(cause.message))),
        })?;
        self.place(&file, |path| {
            fs::File::create_new(path)
                .and_then(|mut file| io::Write::write_all(&mut file, yaml::to_text(&kustomization).as_bytes()))
        })
    }

    fn follow(&mut self, folder: &Path, references: References, depth: usize) -> Result<(), Cause> {
        if depth > DEPTH_LIMIT {
            return Err(invalid(format!("its kustomizations are nested more than {DEPTH_LIMIT} deep")));
        }
        for (text, kind) in references {
            let inline = || {
                yaml::documents(text.as_bytes()).ok().filter(|all| !all.is_empty() && all.iter().all(Value::is_object))
            };
            *text = match kind {
                Reference::Patch if inline().is_some() => self.inline(folder, text)?,
                Reference::KeyedFile if let Some((key, path)) = text.split_once('=') => {
                    format!("{key}={}", self.file(folder, path)?)
                }
                Reference::File | Reference::KeyedFile | Reference::Patch => self.file(folder, text)?,
                Reference::Resource => match self.locate(folder, text)? {
                    entry if !entry.is_folder => self.file(folder, text)?,
                    entry => {
                        if !self.done.contains(&entry.path) {
                            let kustomization = self.read(&entry.path)?;
                            self.write(&entry.path, kustomization, depth + 1)?;
                        }
                        relative(folder, &entry.path)
                    }
                },
                Reference::Plugins => {
                    let (mut all, given) =
                        (String::new(), inline().map_or_else(|| self.plugins(folder, text, depth), Ok)?);
                    for mut settings in given.into_iter().flat_map(unpack) {
                        self.follow(folder, kustomization::in_plugin(&mut settings).map_err(invalid)?, depth + 1)?;
                        all += &format!("---\n# Checked.\n{}\n", yaml::to_text(&settings));
                    }
                    self.inline(folder, &all)?
                }
            };
        }
        Ok(())
    }

    fn locate(&self, folder: &Path, path: &str) -> Result<Entry, Cause> {
        let is_remote = path.contains("://") || path.starts_with("git@") || path.starts_with("github.com");
        self.tree.locate(&folder.join(path)).map_err(|cause| match is_remote {
            true => invalid(format!("{path} is remote, and a build reads its own source only; make it a component")),
            false if cause.reason == Reason::SourceNotFound => invalid(cause.message),
            false => cause,
        })
    }

    /// Puts it where its name says, which may be that of a link, since a generator takes the name for a key.
    fn file(&mut self, folder: &Path, path: &str) -> Result<String, Cause> {
        let (entry, named) = (self.locate(folder, path)?, normalized(&folder.join(path)).unwrap_or_default());
        if named.file_name().is_some_and(|name| FILE_NAMES.iter().any(|own| name == *own)) {
            return Err(invalid(format!("{path} is a kustomization; name its folder")));
        } else if self.done.insert(named.clone()) {
            let content = self.content(&entry)?;
            let target = match self.decrypter.file(&named, &content)? {
                Some(plain) => self.secrets.push_mut(MemoryFile::new(plain).map_err(local)?).path().into(),
                None => entry.on_disk,
            };
            self.place(&named, |path| symlink(target, path))?;
        }
        Ok(relative(folder, &named))
    }

    fn inline(&mut self, folder: &Path, content: &str) -> Result<String, Cause> {
        self.inlined += 1;
        let path = self.root.with_file_name(format!("inline-{}.yaml", self.inlined));
        fs::write(&path, content).map_err(local)?;
        Ok(relative(&self.root.join(folder), &path))
    }

    /// The settings in a file, or in a folder whose kustomization only lists them. Any other could change what was checked.
    fn plugins(&mut self, folder: &Path, path: &str, depth: usize) -> Result<Vec<Value>, Cause> {
        let entry = self.locate(folder, path)?;
        if !entry.is_folder {
            return self.documents(&entry);
        }
        let (kustomization, mut all) = (self.read(&entry.path)?, Vec::new());
        let mut fields = kustomization.as_object().into_iter().flat_map(|fields| fields.keys());
        if depth > DEPTH_LIMIT
            || fields.any(|field| !["apiVersion", "kind", "metadata", "resources"].contains(&field.as_str()))
        {
            return Err(invalid(format!(
                "the kustomization of {path} has plugins' settings, and so may only list resources"
            )));
        }
        for listed in kustomization["resources"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            all.extend(self.plugins(&entry.path, listed, depth + 1)?);
        }
        Ok(all)
    }
}
