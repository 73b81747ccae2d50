//! Which of two editions of a CRD is the older. Nothing in Kubernetes says, so it goes by what editions are like.

use std::{cmp::Ordering, collections::BTreeSet};

use outfitter_plan::Version;
use serde_json::Value;

/// The first of these that differs decides: the release that both name, their best API version, and how many fields they have.
pub(super) fn is_older(one: &Value, other: &Value) -> bool {
    let [ours, theirs] = [one, other].map(releases);
    let by_release =
        ours.iter().filter_map(|(key, ours)| Some(ours.cmp(&theirs.iter().find(|(other, _)| other == key)?.1)));
    let by_version = best_version(one).cmp(&best_version(other));
    let by_size = size(one).cmp(&size(other));
    by_release.chain([by_version, by_size]).find(|order| order.is_ne()) == Some(Ordering::Less)
}

/// Annotations such as `operator.prometheus.io/version`. A generator's version says nothing, and a label may be the chart's.
fn releases(crd: &Value) -> Vec<(&String, Version)> {
    let annotations = crd["metadata"]["annotations"].as_object().into_iter().flatten();
    let versions = annotations.filter(|(key, _)| key.ends_with("version") && !key.starts_with("controller-gen."));
    versions.filter_map(|(key, value)| Some((key, value.as_str()?.parse().ok()?))).collect()
}

fn versions(crd: &Value) -> impl Iterator<Item = &Value> {
    crd["spec"]["versions"].as_array().into_iter().flatten()
}

/// In the order in which projects add them: v1alpha1, v1beta1, v1, v2alpha1.
fn best_version(crd: &Value) -> Option<(u32, u8, u32)> {
    let rank = |name: &str| {
        let name = name.strip_prefix('v')?;
        let stage =
            [("alpha", 0), ("beta", 1)].into_iter().find_map(|(word, stage)| Some((name.split_once(word)?, stage)));
        let ((major, minor), stage) = stage.unwrap_or(((name, "0"), 2));
        Some((major.parse().ok()?, stage, minor.parse().ok()?))
    };
    versions(crd).filter_map(|version| rank(version["name"].as_str()?)).max()
}

/// A field counts once however many versions have it, since newer editions drop old versions.
fn size(crd: &Value) -> usize {
    let mut paths = BTreeSet::new();
    versions(crd).for_each(|version| add_fields(&version["schema"]["openAPIV3Schema"], "", &mut paths));
    paths.len()
}

fn add_fields(schema: &Value, path: &str, paths: &mut BTreeSet<String>) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        add_fields(field, &format!("{path}.{name}"), paths);
    }
    for part in ["items", "additionalProperties"].iter().filter_map(|part| schema.get(part)) {
        add_fields(part, path, paths);
    }
    paths.extend(
        schema["enum"].as_array().into_iter().flatten().map(|value| format!("{path}={value}")).chain([path.into()]),
    );
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// `release/versions/fields`.
    fn crd(text: &str) -> Value {
        let [release, versions, fields] = text.split('/').collect::<Vec<_>>().try_into().unwrap();
        let properties: Value = fields.chars().map(|name| (name.to_string(), json!({}))).collect();
        let version =
            |name| json!({"name": name, "schema": {"openAPIV3Schema": {"items": {"properties": properties}}}});
        json!({"metadata": {"annotations": {"example.com/version": release}}, "spec": {"versions": Vec::from_iter(versions.split(' ').map(version))}})
    }

    #[test]
    fn editions_are_told_apart() {
        for (older, newer) in [
            ("v0.9.0/v1/abc", "0.10.0/v1/a"),
            ("/v1beta1/abc", "/v1beta1 v1/a"),
            ("/v1/a", "/v1 v2alpha1/a"),
            ("/v1alpha1 v1/ab", "/v1/acd"),
            ("1.0.0/v1/a", "1.0.0/v1/ab"),
        ] {
            let (older, newer) = (crd(older), crd(newer));
            assert!(is_older(&older, &newer) && !is_older(&newer, &older) && !is_older(&newer, &newer), "{older}");
        }
    }
}
