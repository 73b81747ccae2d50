//! The values of an Application's chart, from its files, its own values and its parameters.

use std::{fs, path::Path};

use outfitter_plan::{ValuePath, merge, yaml};
use regex::Regex;
use serde_json::{Value, json};

use super::parameters::{Parameters, varies};
use crate::import::{
    fields::{items, text},
    repository::{Repository, files},
};

pub(super) struct Layers<'a> {
    pub(super) repository: &'a Repository,
    pub(super) parameters: &'a Parameters,
    /// The text of each, with the condition under which a cluster gets it.
    pub(super) all: Vec<(Option<String>, String)>,
}

impl Layers<'_> {
    /// `path` is from the root of the repository. If it varies, each file that it can be is for the clusters where it is.
    pub(super) fn add_file(&mut self, path: &str, may_be_missing: bool) -> Result<(), String> {
        let root = &self.repository.root;
        let read = |file: &Path| {
            let content =
                file.canonicalize().ok().filter(|file| file.starts_with(root)).and_then(|file| fs::read(file).ok());
            let documents = content
                .map(|content| yaml::documents(&content).map_err(|error| format!("{}: {error}", file.display())));
            documents.transpose().map(|all| all.map(|all| Vec::from_iter(all.iter().map(yaml::to_block)).join("---\n")))
        };
        let missing = || format!("its values file {} is not in this repository", self.parameters.template(path));
        if !varies(path) {
            self.all.push((None, read(&root.join(path))?.or(may_be_missing.then(String::new)).ok_or_else(missing)?));
            return Ok(());
        }
        let (expression, pattern) = self.parameters.expression(path.trim_start_matches("./"));
        let pattern = Regex::new(&pattern).map_err(|error| error.to_string())?;
        let count = self.all.len();
        for file in files(root) {
            let name = file.strip_prefix(root).unwrap_or(&file).to_string_lossy();
            if pattern.is_match(&name) {
                self.all.extend(read(&file)?.map(|content| (Some(format!("eq ({expression}) {name:?}")), content)));
            }
        }
        (may_be_missing || self.all.len() > count).then_some(()).ok_or_else(missing)
    }

    /// `valuesObject` takes the place of `values`, and `parameters` go over both.
    pub(super) fn add_own(&mut self, values: &Value, object: &Value, parameters: &Value) -> Result<(), String> {
        self.all.push((None, if object.is_object() { yaml::to_text(object) } else { text(values) }));
        let mut set = json!({});
        for parameter in items(parameters) {
            let (name, value) = (text(&parameter["name"]), text(&parameter["value"]));
            let is_typed = ["true", "false", "null"].contains(&value.as_str())
                || value.parse::<i64>().is_ok_and(|number| number.to_string() == value);
            let typed = value.parse().ok().filter(|_| is_typed && parameter["forceString"] != true);
            *name.parse::<ValuePath>().map_err(|why| format!("its parameter {name} {why}"))?.enter(&mut set) =
                typed.unwrap_or(value.into());
        }
        self.all.extend(set.as_object().filter(|set| !set.is_empty()).map(|_| (None, yaml::to_text(&set))));
        Ok(())
    }

    /// `values`, or `valuesTemplate` if they differ by cluster.
    pub(super) fn finish(mut self) -> Result<Value, String> {
        self.all.retain(|(_, content)| !content.trim().is_empty());
        if self.all.iter().any(|(condition, content)| condition.is_some() || varies(content)) {
            let document = |(condition, content): &(Option<String>, String)| {
                let body = format!("---\n{}\n", self.parameters.template(content.trim_end()));
                condition
                    .as_ref()
                    .map_or(body.clone(), |condition| format!("{{{{ if {condition} }}}}\n{body}{{{{ end }}}}\n"))
            };
            return Ok(json!({"valuesTemplate": String::from_iter(self.all.iter().map(document))}));
        }
        let mut values = json!({});
        for (_, content) in &self.all {
            let documents = yaml::documents(content.as_bytes()).map_err(|error| format!("its values: {error}"))?;
            documents.into_iter().for_each(|document| merge(&mut values, document));
        }
        Ok(json!({"values": values}))
    }
}
