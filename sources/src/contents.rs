//! What Outfitter itself must know of a chart's content: its CRDs, hooks and lookups. Nothing is unpacked to disk.

use std::{collections::BTreeMap, io::Read};

use flate2::read::GzDecoder;
use outfitter_plan::{Manifest, merge, yaml};
use serde_json::{Value, json};

/// Helm's own limit, here for a chart and its subcharts together.
const UNPACKED_LIMIT: u64 = 100 << 20;
const NESTING_LIMIT: usize = 10;

type Files = Vec<(String, Vec<u8>)>;

/// The most demanding hook that a chart's templates mention.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hooks {
    #[default]
    None,
    Other,
    /// It runs after the objects are applied, and may expect them to work.
    AfterApply,
}

#[derive(Default)]
pub(crate) struct Tree {
    definition: Value,
    defaults: Vec<u8>,
    crd_files: Files,
    hooks: Hooks,
    uses_lookup: bool,
    subcharts: Vec<Tree>,
}

impl Tree {
    pub(crate) fn read(archive: impl Read) -> Result<Self, String> {
        let mut budget = UNPACKED_LIMIT;
        Self::from_files(unpack(archive, &mut budget)?, &mut budget, 0)
    }

    fn from_files(mut files: Files, budget: &mut u64, depth: usize) -> Result<Self, String> {
        if depth > NESTING_LIMIT {
            return Err("its subcharts are nested too deeply".into());
        }
        files.sort_by(|a, b| a.0.cmp(&b.0));
        let (mut tree, mut folders) = (Self::default(), BTreeMap::<String, Files>::new());
        for (path, content) in files {
            match path.splitn(3, '/').collect::<Vec<_>>()[..] {
                ["Chart.yaml"] => tree.definition = first_document(&content),
                ["values.yaml"] => {
                    tree.uses_lookup |= mentions_lookup(&String::from_utf8_lossy(&content));
                    tree.defaults = content;
                }
                ["crds", ..] if [".yaml", ".yml", ".json"].iter().any(|ending| path.ends_with(ending)) => {
                    tree.crd_files.push((path, content))
                }
                ["templates", ..] => {
                    let text = String::from_utf8_lossy(&content);
                    tree.uses_lookup |= mentions_lookup(&text);
                    if text.contains("helm.sh/hook") {
                        let after = ["post-install", "post-upgrade"].iter().any(|hook| text.contains(hook));
                        tree.hooks = tree.hooks.max(if after { Hooks::AfterApply } else { Hooks::Other });
                    }
                }
                ["charts", name, ..] if name.starts_with(['_', '.']) => {}
                ["charts", name] if name.ends_with(".tgz") => {
                    drop(folders.insert(name.into(), unpack(&content[..], budget)?))
                }
                ["charts", name, rest] => folders.entry(name.into()).or_default().push((rest.into(), content)),
                _ => {}
            }
        }
        if !tree.definition["name"].is_string() {
            return Err("it has no Chart.yaml with a name".into());
        }
        tree.subcharts =
            folders.into_values().map(|files| Self::from_files(files, budget, depth + 1)).collect::<Result<_, _>>()?;
        Ok(tree)
    }

    pub(crate) fn has_crds(&self) -> bool {
        !self.crd_files.is_empty() || self.subcharts.iter().any(Self::has_crds)
    }

    pub(crate) fn uses_lookup(&self) -> bool {
        self.uses_lookup || self.subcharts.iter().any(Self::uses_lookup)
    }

    pub(crate) fn hooks(&self) -> Hooks {
        self.subcharts.iter().map(Self::hooks).fold(self.hooks, Hooks::max)
    }

    pub(crate) fn crds(&self, values: &Value) -> Result<Vec<Manifest>, String> {
        let (values, mut crds) = (self.with_defaults(values), Vec::new());
        self.collect_crds(&values, &values["tags"], &mut crds)?;
        Ok(crds)
    }

    fn collect_crds(&self, values: &Value, tags: &Value, crds: &mut Vec<Manifest>) -> Result<(), String> {
        for (path, content) in &self.crd_files {
            let objects = yaml::documents(content).map_err(|error| error.to_string()).and_then(Manifest::all_in);
            crds.extend(objects.map_err(|why| format!("{path}: {why}"))?);
        }
        for subchart in &self.subcharts {
            if let Some((key, _)) =
                self.declarations(subchart).into_iter().find(|(_, declared)| is_enabled(declared, values, tags))
            {
                let mut own = values[key].clone();
                merge(&mut own, json!({"global": values.get("global").cloned().unwrap_or(json!({}))}));
                subchart.collect_crds(&own, tags, crds)?;
            }
        }
        Ok(())
    }

    /// `values` over the defaults of this chart and of its subcharts.
    fn with_defaults(&self, values: &Value) -> Value {
        let mut merged = json!({});
        for layer in [first_document(&self.defaults), values.clone()].into_iter().filter(Value::is_object) {
            merge(&mut merged, layer);
        }
        for subchart in &self.subcharts {
            for (key, _) in self.declarations(subchart) {
                merged[key] = subchart.with_defaults(&merged[key]);
            }
        }
        merged
    }

    /// Each use of a subchart: its key in the values, and its entry in `dependencies`, which is null if it has none.
    fn declarations<'a>(&'a self, subchart: &'a Self) -> Vec<(&'a str, &'a Value)> {
        let name = subchart.definition["name"].as_str().unwrap_or_default();
        let declared = self.definition["dependencies"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|declared| declared["name"] == name);
        let uses: Vec<_> = declared.map(|declared| (declared["alias"].as_str().unwrap_or(name), declared)).collect();
        if uses.is_empty() { vec![(name, &Value::Null)] } else { uses }
    }
}

/// Whether a template, or a value that is run as one, may call Helm's `lookup`.
pub fn mentions_lookup(template: &str) -> bool {
    template.split(|next: char| !next.is_alphanumeric()).any(|word| word == "lookup")
}

/// The first condition that leads to a boolean decides. Without one, it is off only if its tags are set and none is true.
fn is_enabled(declared: &Value, values: &Value, tags: &Value) -> bool {
    let mut conditions = declared["condition"].as_str().unwrap_or_default().split(',');
    let condition =
        conditions.find_map(|path| path.trim().split('.').fold(values, |value, step| &value[step]).as_bool());
    let tagged =
        || declared["tags"].as_array().into_iter().flatten().filter_map(|tag| tags[tag.as_str()?].as_bool()).max();
    condition.or_else(tagged).unwrap_or(true)
}

fn first_document(text: &[u8]) -> Value {
    yaml::documents(text).unwrap_or_default().into_iter().next().unwrap_or_default()
}

/// The files of a `.tgz`, without the folder that holds them all.
fn unpack(archive: impl Read, budget: &mut u64) -> Result<Files, String> {
    let mut stream = GzDecoder::new(archive).take(*budget);
    let mut read = || -> std::io::Result<Files> {
        let mut files = Vec::new();
        for entry in tar::Archive::new(&mut stream).entries()? {
            let (mut entry, mut content) = (entry?, Vec::new());
            let path = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
            if let Some((_, path)) = path.split_once('/').filter(|_| entry.header().entry_type().is_file()) {
                entry.read_to_end(&mut content)?;
                files.push((path.to_owned(), content));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_enabled_subcharts_give_their_crds() {
        let mut files: Files = vec![
            (
                "Chart.yaml".into(),
                b"name: top\ndependencies: [{name: a, alias: x, condition: 'no.such,x.enabled'}, {name: b, tags: [t]}]"
                    .into(),
            ),
            ("charts/a/values.yaml".into(), b"enabled: false".into()),
            ("crds/README.md".into(), b"not: [yaml".into()),
        ];
        for name in ["a", "b", "c"] {
            files.push((format!("charts/{name}/Chart.yaml"), format!("name: {name}").into()));
            files.push((
                format!("charts/{name}/crds/crd.yaml"),
                format!("{{apiVersion: v1, kind: K, metadata: {{name: {name}}}}}").into(),
            ));
        }
        let tree = Tree::from_files(files, &mut 0, 0).unwrap();
        let names = |values| tree.crds(&values).unwrap().into_iter().map(|crd| crd.id.name).collect::<Vec<_>>();
        assert_eq!(names(json!({})), ["b", "c"]);
        assert_eq!(names(json!({"x": {"enabled": true}, "tags": {"t": false}})), ["a", "c"]);
    }
}
