//! What Outfitter itself must know of a chart's content: its CRDs, hooks and lookups. Nothing is unpacked to disk.

use std::{collections::BTreeMap, io::Read};

use flate2::read::MultiGzDecoder;
use outfitter_plan::{Manifest, merge, yaml};
use serde_json::{Value, json};

use super::{
    purity::{may_vary, values_may_vary},
    subcharts::{self, Chart},
};

/// Helm's own limit, here for a chart and its subcharts together.
const UNPACKED_LIMIT: u64 = 100 << 20;
/// Of what is parsed, which takes many times its size.
const SETTINGS_LIMIT: usize = 8 << 20;
const CRD_LIMIT: usize = 32 << 20;
const NESTING_LIMIT: usize = 10;

type Files = Vec<(String, Vec<u8>)>;

#[derive(Default)]
pub(crate) struct Contents {
    pub(crate) crd_files: Files,
    pub(crate) mentions_hook: bool,
    pub(crate) uses_lookup: bool,
    pub(crate) may_vary: bool,
}

pub(crate) type Tree = Chart<Contents>;

struct Budget {
    unpacked: u64,
    settings: usize,
}

impl Tree {
    pub(crate) fn read(archive: impl Read) -> Result<Self, String> {
        let mut budget = Budget { unpacked: UNPACKED_LIMIT, settings: SETTINGS_LIMIT };
        Self::from_files(unpack(archive, &mut budget.unpacked)?, &mut budget, 0)
    }

    fn from_files(mut files: Files, budget: &mut Budget, depth: usize) -> Result<Self, String> {
        if depth > NESTING_LIMIT {
            return Err("its subcharts are nested too deeply".into());
        }
        // So that requirements.yaml, where a chart of apiVersion v1 has its dependencies, comes after Chart.yaml.
        files.sort_by(|a, b| a.0.cmp(&b.0));
        let (mut tree, mut folders) = (Self::default(), BTreeMap::<String, Files>::new());
        for (path, content) in files {
            let is_manifest = [".yaml", ".yml", ".json"].iter().any(|ending| path.to_lowercase().ends_with(ending));
            match path.splitn(3, '/').collect::<Vec<_>>()[..] {
                ["crds", _, ..] if is_manifest => tree.contents.crd_files.push((path, content)),
                ["charts", name, ..] if name.starts_with(['_', '.']) || path.ends_with(".prov") => {}
                ["charts", name] if name.ends_with(".tgz") => {
                    drop(folders.insert(name.into(), unpack(&content[..], &mut budget.unpacked)?))
                }
                ["charts", name, rest] => folders.entry(name.into()).or_default().push((rest.into(), content)),
                ["Chart.yaml" | "requirements.yaml"] => merge(&mut tree.definition, settings(&content, budget)?),
                // Any other file can be run as a template.
                _ if !path.ends_with(".md") => {
                    let text = String::from_utf8_lossy(&content);
                    tree.contents.mentions_hook |= mentions_hook(&text);
                    tree.contents.uses_lookup |= text.contains("{{") && mentions_lookup(&text);
                    tree.contents.may_vary |= if path == "values.yaml" {
                        tree.defaults = settings(&content, budget)?;
                        values_may_vary(&tree.defaults)
                    } else {
                        may_vary(&text)
                    };
                }
                _ => {}
            }
        }
        if tree.definition["name"].is_null() {
            return Err("it has no Chart.yaml with a name".into());
        }
        tree.subcharts =
            folders.into_values().map(|files| Self::from_files(files, budget, depth + 1)).collect::<Result<_, _>>()?;
        Ok(tree)
    }

    pub(crate) fn any(&self, holds: &impl Fn(&Contents) -> bool) -> bool {
        holds(&self.contents) || self.subcharts.iter().any(|subchart| subchart.any(holds))
    }
}

/// What is under `crds/` in a chart's archive, and in the subcharts that `values` enable.
pub fn crds_in(archive: impl Read, values: &Value) -> Result<Vec<Manifest>, String> {
    let (tree, mut crds, mut size) = (Tree::read(archive)?, Vec::new(), 0);
    for (path, content) in subcharts::enabled(&tree, values)?.into_iter().flat_map(|chart| &chart.crd_files) {
        size += content.len();
        if size > CRD_LIMIT {
            return Err(format!("they have more than {} MiB", CRD_LIMIT >> 20));
        }
        let objects = yaml::documents(content).map_err(|error| error.to_string()).and_then(Manifest::all_in);
        crds.extend(objects.map_err(|why| format!("{path}: {why}"))?);
    }
    Manifest::keep_last(&mut crds, "");
    Ok(crds)
}

/// Whether a template, or a value that is run as one, may call Helm's `lookup`.
pub fn mentions_lookup(template: &str) -> bool {
    template.split(|next: char| !next.is_alphanumeric()).any(|word| word == "lookup")
}

/// Whether a template or a value may make something a hook.
pub fn mentions_hook(text: &str) -> bool {
    text.contains("helm.sh/hook")
}

/// Helm is left to say what is wrong with a file that cannot be read.
fn settings(text: &[u8], budget: &mut Budget) -> Result<Value, String> {
    let too_large = || format!("its values.yaml and Chart.yaml files have more than {} MiB", SETTINGS_LIMIT >> 20);
    budget.settings = budget.settings.checked_sub(text.len()).ok_or_else(too_large)?;
    let mut merged = json!({});
    yaml::documents(text)
        .unwrap_or_default()
        .into_iter()
        .filter(Value::is_object)
        .for_each(|it| merge(&mut merged, it));
    Ok(merged)
}

/// The files of a `.tgz`, without the folder that holds them all.
fn unpack(archive: impl Read, budget: &mut u64) -> Result<Files, String> {
    let mut stream = MultiGzDecoder::new(archive).take(*budget);
    let mut read = || -> std::io::Result<Files> {
        let mut files = Vec::new();
        for entry in tar::Archive::new(&mut stream).entries()? {
            let (mut entry, mut content) = (entry?, Vec::new());
            let path = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
            let steps = Vec::from_iter(path.split('/').skip(1).filter(|step| !["", "."].contains(step)));
            if entry.header().entry_type().is_file() {
                entry.read_to_end(&mut content)?;
                files.push((steps.join("/"), content));
            }
        }
        Ok(files)
    };
    let files = read();
    *budget = stream.limit();
    match files {
        _ if *budget == 0 => Err(format!("it unpacks to more than {UNPACKED_LIMIT} bytes")),
        Ok(files) => Ok(files),
        Err(_) => Err("it is not a .tgz archive".into()),
    }
}
