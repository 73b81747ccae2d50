//! Which files and kustomizations a path stands for.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use outfitter_api::{Cause, Reason};
use outfitter_plan::yaml;

use super::kustomization;
use crate::{
    files::{Entry, Tree},
    net::local,
    program::OUTPUT_LIMIT,
};

const IGNORE_FILE: &str = ".sourceignore";

/// `start` itself if it is a file or has a kustomization, and else what is below it.
pub(super) fn resources(tree: &Tree, start: &Entry) -> Result<Vec<Entry>, Cause> {
    let mut scan = Scan { tree, seen: HashSet::new(), rules: Vec::new(), size: 0 };
    for above in Vec::from_iter(start.path.ancestors().skip(1)).into_iter().rev() {
        scan.read_rules(above)?;
    }
    let (mut found, mut pending) = (Vec::new(), vec![start.clone()]);
    while let Some(entry) = pending.pop() {
        if !scan.seen.insert(entry.path.clone()) {
            continue;
        } else if !entry.is_folder {
            scan.count(&entry)?;
            found.extend((entry.path == start.path || !is_other_json(&entry)).then_some(entry));
        } else if kustomization::file_in(tree, &entry.path).is_some() {
            found.push(entry);
        } else {
            pending.extend(scan.below(&entry)?.into_iter().rev());
        }
    }
    Ok(found)
}

struct Scan<'a> {
    tree: &'a Tree,
    /// Links can lead in circles.
    seen: HashSet<PathBuf>,
    /// Each with its folder, outer ones first.
    rules: Vec<(PathBuf, Gitignore)>,
    size: u64,
}

impl Scan<'_> {
    fn read_rules(&mut self, folder: &Path) -> Result<(), Cause> {
        let Ok(file) = self.tree.locate(&folder.join(IGNORE_FILE)) else { return Ok(()) };
        let (text, mut rules) = (fs::read(&file.on_disk).map_err(local)?, GitignoreBuilder::new(""));
        let invalid = |error| Cause::new(Reason::SourceInvalid, format!("{}: {error}", file.path.display()));
        for line in String::from_utf8_lossy(&text).trim_start_matches('\u{feff}').lines() {
            rules.add_line(None, line).map_err(invalid)?;
        }
        self.rules.push((folder.into(), rules.build().map_err(invalid)?));
        Ok(())
    }

    fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        let verdicts = self.rules.iter().rev().filter_map(|(folder, rules)| {
            Some(rules.matched(path.strip_prefix(folder).ok()?, is_folder)).filter(|verdict| !verdict.is_none())
        });
        verdicts.into_iter().next().is_some_and(|verdict| verdict.is_ignore())
    }

    fn below(&mut self, folder: &Entry) -> Result<Vec<Entry>, Cause> {
        self.read_rules(&folder.path)?;
        let mut found = Vec::new();
        for path in self.tree.list(folder)? {
            let (name, entry) =
                (path.file_name().unwrap_or_default().to_string_lossy().to_lowercase(), self.tree.locate(&path));
            let is_folder = entry.as_ref().map_or(path.extension().is_none(), |entry| entry.is_folder);
            let counts = is_folder || [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending));
            if counts && !name.starts_with('.') && !self.is_ignored(&path, is_folder) {
                found.push(entry?);
            }
        }
        Ok(found)
    }

    fn count(&mut self, file: &Entry) -> Result<(), Cause> {
        self.size += file.on_disk.metadata().map_err(local)?.len();
        if self.size > OUTPUT_LIMIT {
            return Err(Cause::new(
                Reason::SourceInvalid,
                format!("its manifests have more than {} MiB", OUTPUT_LIMIT >> 20),
            ));
        }
        Ok(())
    }
}

/// Such as a dashboard, or the settings of a tool. One that cannot be read may be a manifest, and has to fail as one.
fn is_other_json(file: &Entry) -> bool {
    let documents = || yaml::documents(&fs::read(&file.on_disk).ok()?).ok();
    file.path.extension().is_some_and(|ending| ending == "json")
        && documents().is_some_and(|all| all.iter().all(|it| it.get("apiVersion").or(it.get("kind")).is_none()))
}
