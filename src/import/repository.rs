//! A working copy of someone's repository.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use outfitter_plan::{unpack, yaml};
use serde_json::Value;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// A working copy of the repository, or a folder or file of it.
    #[arg(value_name = "PATH")]
    path: PathBuf,
    /// The repository's URL. By default that of its remote `origin`.
    #[arg(long, value_name = "URL")]
    url: Option<String>,
}

pub(super) struct Repository {
    /// The nearest folder with `.git`, or else the current one if that has the path, or else the path.
    pub(super) root: PathBuf,
    pub(super) url: Option<String>,
    /// What is at the path, each with its file from the root.
    pub(super) documents: Vec<(PathBuf, Value)>,
    /// The files there that mention either tool and are not YAML, as a chart's templates are not, each with the cause.
    pub(super) unread: Vec<(String, String)>,
}

impl Flags {
    pub(super) fn open(self) -> Result<Repository> {
        let path = self.path.canonicalize().with_context(|| format!("cannot open {}", self.path.display()))?;
        let (folder, current) =
            (path.ancestors().find(|step| step.is_dir()).unwrap_or(&path), std::env::current_dir()?);
        let is_below = path.starts_with(&current) && !folder.join("clusters").is_dir() && self.path.is_relative();
        let root = path.ancestors().find(|step| step.join(".git").exists()).unwrap_or(if is_below {
            &current
        } else {
            folder
        });
        let mut repository = Repository {
            root: root.into(),
            url: self.url.or_else(|| origin(root)),
            documents: Vec::new(),
            unread: Vec::new(),
        };
        for file in files(&path) {
            let text = fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
            let name = file.strip_prefix(root)?;
            match yaml::documents(&text) {
                Ok(all) => repository
                    .documents
                    .extend(all.into_iter().flat_map(unpack).filter(Value::is_object).map(|it| (name.into(), it))),
                Err(error)
                    if ["fluxcd.io/", "argoproj.io/"]
                        .iter()
                        .any(|group| String::from_utf8_lossy(&text).contains(group)) =>
                {
                    repository.unread.push((name.display().to_string(), error.to_string()))
                }
                Err(_) => {}
            }
        }
        Ok(repository)
    }
}

/// Of YAML and JSON, in order, without what is hidden or what Git ignores.
pub(super) fn files(path: &Path) -> Vec<PathBuf> {
    let entries = ignore::WalkBuilder::new(path).git_global(false).sort_by_file_name(Ord::cmp).build().flatten();
    let is_manifest =
        |path: &PathBuf| path.extension().is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|it| ending == *it));
    entries
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
        .map(ignore::DirEntry::into_path)
        .filter(is_manifest)
        .collect()
}

/// Without a login, which a CI's checkout may have in it.
fn origin(root: &Path) -> Option<String> {
    let output = Command::new("git")
        .args(["config", "--file"])
        .arg(root.join(".git/config"))
        .arg("remote.origin.url")
        .output()
        .ok()?;
    let text = String::from_utf8(output.stdout).ok().filter(|_| output.status.success())?;
    Some(match url::Url::parse(text.trim()) {
        Ok(mut url) if url.scheme().starts_with("http") => {
            _ = (url.set_username(""), url.set_password(None));
            url.into()
        }
        _ => text.trim().into(),
    })
}

impl Repository {
    /// Whether a URL is this repository's, by whichever transport.
    pub(super) fn is_at(&self, url: &str) -> bool {
        let place = |url: &str| {
            let rest = url.rsplit("://").next().and_then(|rest| rest.rsplit('@').next()).unwrap_or_default();
            rest.replace(':', "/").trim_end_matches('/').trim_end_matches(".git").to_lowercase()
        };
        self.url.as_deref().is_some_and(|own| place(own) == place(url))
    }
}
