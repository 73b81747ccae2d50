//! Names, labels and add-on settings for clusters in a cloud.

use std::collections::BTreeMap;

use outfitter_api::{Cause, EksAddon, Hook, ManagedCluster, Minor, Reason, Stages, names};
use serde_json::Value;

use crate::{Scope, merge, short_hash, values};

const HASH_DIGITS: usize = 8;

/// `name` is ASCII.
fn with_hash(name: &str, identity: &str, limit: usize) -> String {
    let kept = name[..name.floor_char_boundary(limit - HASH_DIGITS - 1)].trim_end_matches('-');
    format!("{kept}-{}", short_hash(identity, HASH_DIGITS))
}

pub fn eks_cluster_name(namespace: &str, name: &str) -> String {
    const LIMIT: usize = 100;
    let whole = format!("{namespace}_{name}");
    if whole.len() < LIMIT { whole } else { with_hash(&whole, &whole, LIMIT) }
}

/// For a ManagedCluster with `eks`, which may not be valid. The name is defaulted once, and stays through a write that leaves it
/// out. One with a `network` begins from an empty account.
pub fn set_eks_defaults(cluster: &mut Value, old: Option<&Value>) {
    let part = |field: &str| cluster["metadata"][field].as_str().unwrap_or_default();
    let name = old.and_then(|old| old.pointer("/spec/eks/name")).cloned();
    let name = name.unwrap_or_else(|| eks_cluster_name(part("namespace"), part("name")).into());
    let eks = &mut cluster["spec"]["eks"];
    let lacks = |object: &Value, field: &str| object[field].is_null() || object[field] == "";
    if lacks(eks, "name") {
        eks["name"] = name;
    }
    if eks["network"].is_object() {
        let create_role = |owner: &mut Value| {
            if owner.is_object() && lacks(owner, "roleARN") && lacks(owner, "createRole") {
                owner["createRole"] = true.into();
            }
        };
        create_role(eks);
        eks.get_mut("nodeGroups").and_then(Value::as_array_mut).into_iter().flatten().for_each(create_role);
        if lacks(eks, "management") {
            eks["management"] = "Manage".into();
        }
    }
}

pub fn eks_node_role_name(region: &str, cluster: &str) -> String {
    with_hash(&format!("outfitter-nodes-{cluster}"), &format!("{region}/{cluster}/nodes"), 64)
}

pub fn eks_stack_name(cluster: &str) -> String {
    with_hash(&format!("outfitter-{}", cluster.replace('_', "-")), cluster, 128)
}

/// Roles belong to the whole account, and clusters to a region, so the name always has a hash.
pub fn eks_role_name(region: &str, cluster: &str) -> String {
    with_hash(&format!("outfitter-{cluster}"), &format!("{region}/{cluster}"), 64)
}

/// Replaces what `keep` refuses with '-', and trims it to at most 63 characters with a letter or digit at each end.
fn sanitized(text: &str, keep: impl Fn(char) -> bool) -> String {
    let is_filler = |next: char| !next.is_ascii_alphanumeric();
    let replaced = text.trim_start_matches(is_filler).chars().map(|next| if keep(next) { next } else { '-' });
    replaced.take(63).collect::<String>().trim_end_matches(is_filler).into()
}

/// The names for the ManagedCluster of a discovered cluster, best first. The second is for when the first is taken.
pub fn discovered_names(wanted: &str, identity: &str) -> [String; 2] {
    let plain = sanitized(&wanted.to_ascii_lowercase(), |next| next.is_ascii_alphanumeric());
    let hashed = with_hash(if plain.is_empty() { "cluster" } else { &plain }, identity, 63);
    [if plain == wanted { plain } else { hashed.clone() }, hashed]
}

/// A key that is valid as it stands wins over one that became equal to it. Outfitter's own keys cannot be forged.
pub fn labels_from_tags(tags: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let word = |text: &str| sanitized(text, |next| next.is_ascii_alphanumeric() || "-_.".contains(next));
    let (valid, invalid): (Vec<_>, Vec<_>) = tags.iter().partition(|(key, _)| names::label_key(key).is_ok());
    let sanitised = invalid.into_iter().map(|(key, value)| (word(key), value));
    sanitised
        .chain(valid.into_iter().map(|(key, value)| (key.clone(), value)))
        .filter(|(key, _)| !key.is_empty() && !key.starts_with("outfitter.dev/"))
        .map(|(key, value)| (key, word(value)))
        .collect()
}

/// An add-on's configuration and its role, for one cluster.
pub fn eks_addon_settings(addon: &EksAddon, scope: &Scope) -> Result<(Value, String), Cause> {
    let rendered = scope.render("configurationTemplate", &addon.configuration_template)?;
    let layer = values::parse(rendered.as_bytes())
        .map_err(|why| Cause::new(Reason::InvalidValues, format!("the result of configurationTemplate: {why}")))?;
    let mut configuration = addon.configuration.clone().into();
    merge(&mut configuration, layer);
    let role = scope.render("serviceAccountRoleARN", &addon.service_account_role_arn)?.trim().to_owned();
    match names::arn(&role) {
        Err(why) if !role.is_empty() => {
            Err(Cause::new(Reason::TemplateFailed, format!("serviceAccountRoleARN gives {role:?}: {why}")))
        }
        _ => Ok((configuration, role)),
    }
}

/// The Kubernetes version by which a component's `default` or `latest` goes. In an upgrade it rises once the control
/// plane has, or at the component's own stage if that is later.
pub fn followed_version(cluster: &ManagedCluster, stages: &Stages, component: &str) -> Option<Minor> {
    let Some(upgrade) = &cluster.status.upgrade else { return Minor::of(&cluster.status.kubernetes_version) };
    let staged = Hook::OF_AN_UPGRADE.into_iter().find(|hook| stages.action(*hook, component).is_some());
    let is_due = Some(upgrade.step) >= staged.max(Some(Hook::AfterControlPlaneUpgrade));
    Minor::of(if is_due { &upgrade.to } else { &upgrade.from })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_eks_name_is_hashed_from_100_characters_on() {
        let name = |length: usize| eks_cluster_name(&"n".repeat(50), &"a".repeat(length));
        assert_eq!(eks_cluster_name("fleet", "prod-1"), "fleet_prod-1");
        assert!(name(48).ends_with("aaaaaaaaaa") && name(48).len() == 99);
        assert!(!name(49).ends_with("aaaaaaaaaa") && name(49).len() == 100);
        assert_ne!(name(49), name(50));
    }

    #[test]
    fn derived_names_are_as_released() {
        let long = eks_cluster_name(&"n".repeat(50), &"a".repeat(49));
        assert_eq!(long, format!("{}_{}-0b7cce6d", "n".repeat(50), "a".repeat(40)));
        assert_eq!(eks_role_name("eu-west-1", "fleet_prod-1"), "outfitter-fleet_prod-1-657a0f83");
        assert_eq!(
            discovered_names("prod-eu-west-1", "eu-west-1/1/prod"),
            ["prod-eu-west-1", "prod-eu-west-1-8e5a8cc4"]
        );
        assert_eq!(discovered_names("Prod_1", "id"), ["prod-1-a5614527"; 2]);
        assert_eq!(discovered_names("é", "id"), ["cluster-a5614527"; 2]);
    }

    #[test]
    fn any_name_gives_a_dns_label_that_stays_distinct() {
        assert_eq!(discovered_names("prod-eu-west-1", "id")[0], "prod-eu-west-1");
        let long = "x".repeat(200);
        let all = ["Prod_1", "prod.1", "___", "é", &long].map(|name| discovered_names(name, name)[0].clone());
        assert!(all.iter().all(|name| names::dns_label(name).is_ok()), "{all:?}");
        assert_eq!(all.iter().collect::<std::collections::HashSet<_>>().len(), all.len());
    }

    #[test]
    fn tags_become_valid_labels() {
        let map =
            |pairs: &[(&str, &str)]| pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
        let tags = map(&[
            ("cost center", "R&D / EU!"),
            ("cost-center", "x y"),
            ("aws:stack", "é"),
            ("???", "v"),
            ("outfitter.dev/discovery", "x"),
            ("a.io/b", "c"),
        ]);
        assert_eq!(labels_from_tags(&tags), map(&[("cost-center", "x-y"), ("aws-stack", ""), ("a.io/b", "c")]));
    }
}
