//! A Flux repository as services: one for each Kustomization, with a component for its objects and one for each HelmRelease.

mod cluster;
mod kustomization;
mod release;
mod services;
mod sources;

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
    sync::Arc,
};

use anyhow::Result;
use outfitter_sources::Tree;
use serde_json::Value;

use self::cluster::{Cluster, is_kustomization, is_release};
use super::{
    fields::{label, subject, text},
    report::Report,
    repository::Repository,
};

#[tokio::main(flavor = "current_thread")]
pub(super) async fn import(repository: &Repository) -> Result<Report> {
    let (tree, mut report, mut reached) =
        (Arc::new(Tree::at(&repository.root)?), Report::new(repository), HashSet::new());
    let entries = entries(repository);
    for (name, documents) in &entries {
        let prefix = if entries.len() > 1 { format!("{name}-") } else { String::new() };
        let cluster = Cluster::explore(repository, &tree, documents, prefix).await;
        reached.extend(cluster.objects().map(|object| [&object["kind"], &object["metadata"]["name"]].map(text)));
        services::add(&cluster, name, &mut report);
    }
    for (file, object) in
        repository.documents.iter().filter(|(_, object)| is_kustomization(object) || is_release(object))
    {
        if !reached.contains(&[&object["kind"], &object["metadata"]["name"]].map(text)) {
            report.note([(
                format!("{} in {}", subject(object), file.display()),
                "no Kustomization that was built has it".into(),
            )]);
        }
    }
    Ok(report)
}

/// What each cluster starts from: the files beside the Kustomizations that no other one leads to.
fn entries(repository: &Repository) -> BTreeMap<String, Vec<&Value>> {
    let kustomizations = Vec::from_iter(repository.documents.iter().filter(|(_, object)| is_kustomization(object)));
    let leads_to = |(own, object): &(_, Value), file: &Path| {
        let path = text(&object["spec"]["path"]);
        own != file
            && file.starts_with(path.trim_start_matches(['.', '/']))
            && !path.trim_matches(['.', '/']).is_empty()
    };
    let is_first = |file: &Path| !kustomizations.iter().any(|other| leads_to(other, file));
    let firsts = Vec::from_iter(kustomizations.iter().map(|(file, _)| file.as_path()).filter(|file| is_first(file)));
    let mut entries = BTreeMap::<_, Vec<_>>::new();
    for (file, object) in &repository.documents {
        if firsts.is_empty() || firsts.iter().any(|first| first.parent() == file.parent()) {
            let mut below = file.parent().into_iter().flatten().skip_while(|step| *step != "clusters").skip(1);
            entries
                .entry(below.next().map_or("flux".into(), |name| label(&name.to_string_lossy())))
                .or_default()
                .push(object);
        }
    }
    entries
}
