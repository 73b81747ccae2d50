//! Keeps ignored fields through an upgrade. Helm pipes its rendered manifests through `post_render`, as a plugin.

use std::{
    io::{self, Read, Write},
    path::Path,
};

use outfitter_api::ObjectRef;
use outfitter_plan::{Manifest, yaml};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::objects::difference::overwrite;

pub(super) const PLUGIN: &str = "keep-fields";

/// A field as it is on the cluster.
#[derive(Serialize, Deserialize)]
pub(crate) struct Kept {
    pub(crate) id: ObjectRef,
    pub(crate) pointer: String,
    pub(crate) value: Option<Value>,
}

pub(super) fn install_plugin(plugins: &Path, command: &[String]) -> io::Result<()> {
    let (program, arguments) =
        command.split_first().ok_or_else(|| io::Error::other("the post-render command is empty"))?;
    let definition = json!({
        "apiVersion": "v1",
        "type": "postrenderer/v1",
        "name": PLUGIN,
        "version": "1.0.0",
        "runtime": "subprocess",
        "runtimeConfig": {"platformCommand": [{"command": program, "args": arguments}]},
    });
    std::fs::create_dir_all(plugins.join(PLUGIN))?;
    std::fs::write(plugins.join(PLUGIN).join("plugin.yaml"), definition.to_string())
}

/// Copies manifests from standard input to standard output, with the fields that `instructions` lists.
pub fn post_render(instructions: &Path) -> io::Result<()> {
    let kept: Vec<Kept> = serde_json::from_slice(&std::fs::read(instructions)?)?;
    let mut input = String::new();
    io::stdin().read_to_string(&mut input)?;
    io::stdout().write_all(rewrite(&input, &kept).as_bytes())
}

/// Documents that need no change pass through as they are.
fn rewrite(stream: &str, kept: &[Kept]) -> String {
    let rewrite_one = |text: &str| {
        let Manifest { id, mut body } = Manifest::new(yaml::documents(text.as_bytes()).ok()?.pop()?).ok()?;
        let same = |other: &ObjectRef| {
            (id.group(), &id.kind, &id.name) == (other.group(), &other.kind, &other.name)
                && ["", &other.namespace].contains(&id.namespace.as_str())
        };
        let fields: Vec<_> = kept.iter().filter(|field| same(&field.id)).collect();
        fields.iter().for_each(|field| overwrite(&mut body, &field.pointer, field.value.as_ref()));
        // The comment keeps a reader from taking the stream for JSON.
        (!fields.is_empty())
            .then(|| format!("# Ignored fields are as they were on the cluster.\n{}\n", yaml::to_text(&body)))
    };
    let documents = stream.split("\n---\n").map(|text| format!("{text}\n"));
    documents.map(|text| rewrite_one(&text).unwrap_or(text)).collect::<Vec<_>>().join("---\n")
}
