//! Where a kustomization, or the settings of one of kustomize's own plugins, can name a file.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::files::Tree;

pub(super) const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub(super) fn file_in(tree: &Tree, folder: &Path) -> Option<PathBuf> {
    FILE_NAMES.iter().map(|name| folder.join(name)).find(|path| tree.has(path))
}

/// What a text in a kustomization can stand for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reference {
    /// A file, or a folder with a kustomization.
    Resource,
    File,
    /// A file, after an optional `key=`.
    KeyedFile,
    /// A file, or its content.
    Patch,
    /// A file, a folder or the content, with the settings of plugins.
    Plugins,
}

/// Each by the fields that lead to it, in lower case. Lists on the way are passed through.
const IN_KUSTOMIZATION: &[(&[&str], Reference)] = &[
    (&["bases"], Reference::Resource),
    (&["components"], Reference::Resource),
    (&["configmapgenerator", "env"], Reference::File),
    (&["configmapgenerator", "envs"], Reference::File),
    (&["configmapgenerator", "files"], Reference::KeyedFile),
    (&["configurations"], Reference::File),
    (&["crds"], Reference::File),
    (&["generators"], Reference::Plugins),
    (&["openapi", "path"], Reference::File),
    (&["patches", "path"], Reference::File),
    (&["patchesjson6902", "path"], Reference::File),
    (&["patchesstrategicmerge"], Reference::Patch),
    (&["replacements", "path"], Reference::File),
    (&["resources"], Reference::Resource),
    (&["secretgenerator", "env"], Reference::File),
    (&["secretgenerator", "envs"], Reference::File),
    (&["secretgenerator", "files"], Reference::KeyedFile),
    (&["transformers"], Reference::Plugins),
    (&["validators"], Reference::Plugins),
];
const IN_PLUGIN: &[(&[&str], Reference)] = &[
    (&["env"], Reference::File),
    (&["envs"], Reference::File),
    (&["files"], Reference::KeyedFile),
    (&["path"], Reference::File),
    (&["paths"], Reference::Patch),
    (&["replacements", "path"], Reference::File),
    (&["targetfilepath"], Reference::File),
];
/// The other fields. One that a later kustomize adds is refused until it is known to read nothing.
const HARMLESS: &str = "apiversion buildmetadata commonannotations commonlabels generatoroptions images imagetags kind labels \
    metadata nameprefix namesuffix namespace replicas sortoptions vars";

pub(super) type References<'a> = Vec<(&'a mut String, Reference)>;

pub(super) fn in_kustomization(kustomization: &mut Value) -> Result<References<'_>, String> {
    for field in kustomization.as_object().ok_or("it is not a map")?.keys() {
        let name = field.to_ascii_lowercase();
        if name.starts_with("helm") {
            return Err(format!("{field} is not built; give the chart as a `helm` component"));
        } else if !HARMLESS
            .split(' ')
            .chain(IN_KUSTOMIZATION.iter().map(|(path, _)| path[0]))
            .any(|known| known == name)
        {
            return Err(format!("it has the unknown field {field:?}"));
        }
    }
    Ok(find(kustomization, IN_KUSTOMIZATION.into()))
}

pub(super) fn in_plugin(settings: &mut Value) -> Result<References<'_>, String> {
    let kind = settings["kind"].as_str().unwrap_or_default();
    if settings["apiVersion"] != "builtin" || kind.starts_with("Helm") || settings.get("items").is_some() {
        return Err(format!("{kind:?} is a plugin, and only kustomize's own generators and transformers are run"));
    }
    Ok(find(settings, IN_PLUGIN.into()))
}

fn find<'a>(value: &'a mut Value, wanted: Vec<(&[&str], Reference)>) -> References<'a> {
    match value {
        _ if wanted.is_empty() => Vec::new(),
        Value::String(text) if !text.is_empty() => {
            Vec::from_iter(wanted.iter().find(|(rest, _)| rest.is_empty()).map(|(_, kind)| (text, *kind)))
        }
        Value::Array(items) => items.iter_mut().flat_map(|item| find(item, wanted.clone())).collect(),
        Value::Object(fields) => {
            let below = |(name, field): (&String, &'a mut Value)| {
                // Go matches a field in any case, and takes a long s for an s.
                let name = name.replace('\u{17f}', "s").to_lowercase();
                find(
                    field,
                    wanted
                        .iter()
                        .filter_map(|(path, kind)| Some((path.strip_prefix(&[name.as_str()])?, *kind)))
                        .collect(),
                )
            };
            fields.iter_mut().flat_map(below).collect()
        }
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => Vec::new(),
    }
}
