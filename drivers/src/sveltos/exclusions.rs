//! `drift.ignore` as Sveltos' `driftExclusions`. It takes each path out of each object that an upgrade renders, and fails if
//! one lacks it.

use outfitter_api::{Cause, DIGEST, DriftPolicy, IgnoreRule, ObjectRef, Reason};
use outfitter_plan::Manifest;
use outfitter_sources::Charts;
use serde_json::{Value, json};

use crate::{
    ApplyPolicy,
    release::{Release, ReleaseContent, Renderer},
};

pub(super) async fn of(
    release: &Release<'_>,
    charts: &Charts,
    content: &ReleaseContent,
    ApplyPolicy { drift, .. }: &ApplyPolicy,
    profile: Option<&Value>,
) -> Result<Vec<Value>, Cause> {
    if drift.policy != DriftPolicy::Correct || drift.ignore.is_empty() {
        return Ok(Vec::new());
    }
    let (at, history) = (release.at, release.history().await?.unwrap_or_default());
    // What is excluded already has been taken out of the record too.
    let (objects, in_force) = match history.latest().filter(|latest| latest.label(DIGEST) == Some(&content.digest)) {
        Some(latest) => {
            let record = latest.record(at.connection).await?;
            let in_force = profile.and_then(|profile| profile["spec"]["driftExclusions"].as_array());
            (
                record.rendered(&release.id)?.into_iter().chain(record.hooks()).collect(),
                in_force.map_or(&[][..], Vec::as_slice),
            )
        }
        None => {
            let (chart, cluster) = (release.fetch(charts, content, &Reason::Upgrading).await?, Some(at.connection));
            let renderer =
                Renderer::new((release.helm, cluster), (&chart, content), at.timeout, history.was_ever_deployed())
                    .await;
            let text = renderer.whole_text(cluster).await.unwrap_or_default();
            (Vec::from_iter(Manifest::rendered(&text).unwrap_or_default().into_iter().flatten()), &[][..])
        }
    };
    Ok(drift.ignore.iter().flat_map(|rule| fitted(rule, &objects, in_force)).collect())
}

/// The rule as it is if each object that it selects has all its paths, and else one for each object with those that it has.
fn fitted(IgnoreRule { kind, name, paths }: &IgnoreRule, objects: &[Manifest], in_force: &[Value]) -> Vec<Value> {
    let selected = objects
        .iter()
        .filter(|Manifest { id, .. }| ["", &id.kind].contains(&&**kind) && ["", &id.name].contains(&&**name));
    let found = Vec::from_iter(selected.map(|Manifest { id, body }| {
        (
            id,
            Vec::from_iter(
                paths
                    .iter()
                    .filter(|path| body.pointer(path).is_some() || in_force.iter().any(|it| excludes(it, id, path))),
            ),
        )
    }));
    let exclusion = |paths: Value, target: &[(&str, &String)]| {
        let target: Value =
            target.iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| (*key, value.as_str())).collect();
        json!({"paths": paths, "target": target})
    };
    if found.iter().all(|(_, has)| has.len() == paths.len()) {
        return vec![exclusion(json!(paths), &[("kind", kind), ("name", name)])];
    }
    let mut each = Vec::from_iter(found.into_iter().filter(|(_, has)| !has.is_empty()));
    each.sort_by_key(|(id, _)| id.identity());
    each.iter()
        .map(|(id, has)| exclusion(json!(has), &[("kind", &id.kind), ("namespace", &id.namespace), ("name", &id.name)]))
        .collect()
}

fn excludes(exclusion: &Value, id: &ObjectRef, path: &str) -> bool {
    let fields = [("kind", &id.kind), ("namespace", &id.namespace), ("name", &id.name)];
    fields.iter().all(|(field, own)| exclusion["target"].get(field).is_none_or(|wanted| wanted == *own))
        && exclusion["paths"].as_array().is_some_and(|paths| paths.contains(&path.into()))
}
