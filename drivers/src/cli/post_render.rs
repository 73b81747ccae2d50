//! Applies `patches` and `images`, and keeps ignored fields through an upgrade. Helm pipes its rendered manifests through `post_render`, as a plugin.

use std::{
    io::{self, Read, Write},
    path::Path,
};

use outfitter_api::{Edits, ObjectRef};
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

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Instructions {
    pub(super) edits: Edits,
    pub(super) kept: Vec<Kept>,
}

impl Instructions {
    /// `None` if there is nothing to do.
    pub(super) fn to_text(&self) -> Option<String> {
        (!self.edits.is_empty() || !self.kept.is_empty()).then(|| json!(self).to_string())
    }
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

/// Copies manifests from standard input to standard output, changed as the file `instructions` says.
#[tokio::main(flavor = "current_thread")]
pub async fn post_render(instructions: &Path) -> io::Result<()> {
    let Instructions { edits, kept } = serde_json::from_slice(&std::fs::read(instructions)?)?;
    let mut stream = String::new();
    io::stdin().read_to_string(&mut stream)?;
    if !edits.is_empty() {
        stream = edited(&stream, &edits).await.inspect_err(|why| tell_helm(why)).map_err(io::Error::other)?;
    }
    io::stdout().write_all(rewrite(&stream, &kept).as_bytes())
}

/// Helm drops a plugin's standard error, so the cause goes to Helm's own.
fn tell_helm(why: &str) {
    _ = std::fs::write(format!("/proc/{}/fd/2", std::os::unix::process::parent_id()), format!("Error: {why}\n"));
}

/// What kustomize would refuse, such as a hook with a generated name, passes through.
async fn edited(stream: &str, edits: &Edits) -> Result<String, String> {
    let (mut objects, mut others) = (Vec::new(), Vec::new());
    for text in stream.split("\n---\n") {
        match yaml::documents(text.as_bytes()).map(Manifest::all_in) {
            Ok(Ok(found)) => objects.extend(found.into_iter().map(|object| object.body)),
            Ok(Err(_)) | Err(_) => others.push(format!("{text}\n")),
        }
    }
    let objects = outfitter_sources::edit(objects, edits, &std::env::temp_dir()).await?;
    let texts = objects.iter().map(|object| format!("# Patched.\n{}\n", yaml::to_text(object)));
    Ok(Vec::from_iter(texts.chain(others)).join("---\n"))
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
