//! Running kustomize.

use std::{collections::HashSet, path::Path};

use outfitter_api::{Edits, Patch};
use outfitter_plan::yaml;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::MEMORY_LIMIT;
use crate::program::{self, MemoryFile};

/// Builds `resources`, which are paths from `home` and are not checked, with `edits` on top. They keep their order.
pub(super) async fn build(home: &Path, resources: &[String], edits: &Edits) -> Result<Vec<Value>, String> {
    let mut kustomization = json!(edits);
    kustomization["resources"] = resources.into();
    // Alone, a kustomization has its own order.
    let start = match resources {
        [folder] if edits.is_empty() => folder.as_str(),
        _ => ".",
    };
    kustomization["sortOptions"] =
        json!({"order": if resources.iter().all(|path| path.starts_with('/')) { "fifo" } else { "legacy" }});
    std::fs::write(home.join("kustomization.yaml"), yaml::to_text(&kustomization))
        .map_err(|error| error.to_string())?;
    let mut kustomize = program::command("kustomize", home);
    kustomize.args(["build", "--load-restrictor=LoadRestrictionsNone"]).arg(home.join(start)).env("GOGC", "200");
    let text = program::output(&mut kustomize).await?;
    let objects = tokio::task::spawn_blocking(move || yaml::documents_within(&text, &mut { MEMORY_LIMIT })).await;
    objects.map_err(|error| error.to_string())?.map_err(|error| format!("the output of kustomize: {error}"))
}

/// Applies `edits` to objects, which never reach the disk. It works in a folder under `directory`.
pub async fn edit(mut objects: Vec<Value>, edits: &Edits, directory: &Path) -> Result<Vec<Value>, String> {
    let (mut edits, mut edited) = (edits.clone(), Vec::new());
    // kustomize refuses an object that is there twice, as a hook may be, so each repetition gets a run of its own.
    while !edits.is_empty() && !objects.is_empty() {
        let mut seen = HashSet::new();
        let identity = |object: &Value| {
            let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
            json!([object["apiVersion"], object["kind"], namespace, object["metadata"]["name"]])
        };
        let distinct = objects.extract_if(.., |object| seen.insert(identity(object)));
        let text = String::from_iter(distinct.map(|object| format!("---\n# An object.\n{}\n", yaml::to_text(&object))));
        let (file, home) = MemoryFile::new(text)
            .and_then(|file| Ok((file, TempDir::new_in(directory)?)))
            .map_err(|error| error.to_string())?;
        edited.extend(build(home.path(), &[file.path()], &edits).await?);
        // One without a target fails if its object is not there.
        edits.patches.retain(|Patch { target, .. }| target.is_some());
    }
    edited.append(&mut objects);
    Ok(edited)
}
