//! What a cluster stack's directory says of its add-ons, in Outfitter's terms.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use outfitter_api::{Action, names};
use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// The Cluster Stack Operator runs stages for no other hook.
const HOOKS: [&str; 2] = ["AfterControlPlaneInitialized", "BeforeClusterUpgrade"];

#[derive(Default)]
pub(super) struct Stack {
    pub(super) addons: Vec<Addon>,
    pub(super) stages: BTreeMap<&'static str, Vec<Value>>,
    /// What was not converted.
    pub(super) warnings: Vec<String>,
}

pub(super) struct Addon {
    pub(super) name: String,
    pub(super) directory: PathBuf,
    pub(super) values_template: Option<String>,
    pub(super) install: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stage {
    name: String,
    action: String,
    wait_for_pre_condition: Option<Condition>,
    wait_for_post_condition: Option<Condition>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

#[derive(Deserialize)]
struct Condition {
    #[serde(default)]
    objects: Vec<Value>,
    conditions: String,
}

impl Stack {
    pub(super) fn read(directory: &Path) -> Result<Self> {
        let config = super::read_yaml(&directory.join("clusteraddon.yaml"))?;
        let hooks = config["addonStages"].as_object().context("clusteraddon.yaml has no map addonStages")?;
        let mut stack = Self::default();
        for hook in hooks.keys().filter(|hook| !HOOKS.contains(&hook.as_str())) {
            stack.warnings.push(format!("addonStages {hook:?} is left out: a cluster stack never runs it"));
        }
        let mut stages = Vec::new();
        for (hook, listed) in HOOKS.into_iter().filter_map(|hook| Some((hook, hooks.get(hook)?))) {
            let listed = Option::<Vec<Stage>>::deserialize(listed).with_context(|| format!("in addonStages.{hook}"))?;
            stages.extend(listed.into_iter().flatten().map(|stage| (hook, stage)));
        }
        ensure!(!stages.is_empty(), "clusteraddon.yaml has no stages");

        let charts = Some(directory.join("cluster-addon")).filter(|charts| charts.is_dir()).unwrap_or(directory.into());
        for (hook, stage) in &stages {
            let install = stages.iter().any(|(_, other)| other.name == stage.name && other.action == "apply");
            stack
                .add(hook, stage, install, &charts)
                .with_context(|| format!("in the stage {:?} of {hook}", stage.name))?;
        }
        for entry in charts.read_dir()? {
            let entry = entry?;
            if entry.path().join("Chart.yaml").exists()
                && stack.addons.iter().all(|addon| addon.directory != entry.path())
            {
                stack.warnings.push(format!("the chart {:?} is left out: no stage names it", entry.file_name()));
            }
        }
        for (other, why) in [
            ("cluster-addon-values.yaml", "a stack with stages takes its values from overwrite.yaml"),
            ("cluster-class", "it is no add-on"),
            ("node-images", "it is no add-on"),
        ] {
            stack.warnings.extend(directory.join(other).exists().then(|| format!("{other} is left out: {why}")));
        }
        Ok(stack)
    }

    fn add(&mut self, hook: &'static str, stage: &Stage, install: bool, charts: &Path) -> Result<()> {
        let name = &stage.name;
        names::dns_label(name).map_err(|why| anyhow!("the name {why}"))?;
        let action = match stage.action.as_str() {
            "apply" => Action::Apply,
            "delete" if install => {
                self.warnings.push(format!("the deletion of {name} in {hook} is left out: another stage applies it"));
                return Ok(());
            }
            "delete" => Action::Delete,
            other => bail!("the action {other:?} is neither apply nor delete"),
        };
        let unknown = |field| format!("the unknown field {field:?} of {name} in {hook} is left out");
        self.warnings.extend(stage.unknown.keys().map(unknown));
        let mut converted = json!({"component": name, "action": action});
        for (field, condition) in [
            ("waitForPreCondition", &stage.wait_for_pre_condition),
            ("waitForPostCondition", &stage.wait_for_post_condition),
        ] {
            if let Some(Condition { objects, conditions }) = condition {
                converted[field] = json!({"objects": objects, "expression": conditions});
            }
        }
        self.stages.entry(hook).or_default().push(converted);

        if self.addons.iter().all(|addon| addon.name != *name) {
            let directory = charts.join(name);
            let overwrite = directory.join("overwrite.yaml");
            let values_template = match overwrite.exists() {
                true => {
                    Some(values_template(&std::fs::read_to_string(overwrite).context("cannot read overwrite.yaml")?)?)
                }
                false => None,
            };
            self.addons.push(Addon { name: name.clone(), directory, values_template, install });
        }
        Ok(())
    }
}

/// An overwrite.yaml is the values, or wraps them in `values: |`. They stay indented, so `indent` keeps its meaning.
fn values_template(overwrite: &str) -> Result<String> {
    let text = overwrite.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let wrapper = Regex::new(r"\A(?:(?:#.*|---|[ \t]*)\n)*values:[ \t]*\|[-+]?[ \t]*(?:#.*)?\n")?;
    let values = wrapper.find(&text).map_or(text.as_str(), |wrapper| &text[wrapper.end()..]);
    let is_wrapped = values.len() < text.len();
    let misplaced = Regex::new(if is_wrapped { r"(?m)^[^\s#{]" } else { r#"(?m)^values:[ \t]*[|>"']"# })?;
    ensure!(!misplaced.is_match(values), "overwrite.yaml must be plain values, or have only `values: |`");

    let variable = Regex::new(r"([\s({|=$])\.(Cluster|ControlPlane|InfraCluster)\b")?;
    let under_capi = |action: &Captures| variable.replace_all(&action[0], "$1.CAPI.$2").into_owned();
    Ok(Regex::new(r"(?s)\{\{.*?\}\}")?.replace_all(values, under_capi).into_owned())
}

#[cfg(test)]
mod tests {
    use super::values_template;

    #[test]
    fn variables_move_under_capi_and_the_wrapper_goes() {
        for (overwrite, expected) in [
            ("\u{feff}# c\r\nvalues: |\r\n  a: {{.Cluster.x}} .Cluster\r\n", "  a: {{.CAPI.Cluster.x}} .Cluster\n"),
            (
                "a: {{ eq $.ControlPlane.x (.InfraCluster.Cluster) }}",
                "a: {{ eq $.CAPI.ControlPlane.x (.CAPI.InfraCluster.Cluster) }}",
            ),
            ("values:\n  a: 1\n", "values:\n  a: 1\n"),
        ] {
            assert_eq!(values_template(overwrite).unwrap(), expected);
        }
        assert!(values_template("values: |\n  a: 1\nother: 2\n").is_err());
        assert!(values_template("values: \"a: 1\"\n").is_err());
    }
}
