//! What a component's things are called on one cluster.

use std::collections::HashSet;

use outfitter_api::{
    Cause, Component, Helm, Manifests, ObjectRef, Placement, ReleaseRef, SecretCopy,
    names::{self, RELEASE_NAME_LIMIT},
};
use serde_json::{Value, json};

use crate::{Scope, digest::hash, yaml};

/// Each one is listed in the status.
const OBJECT_LIMIT: usize = 500;

/// An object to apply.
#[derive(Debug, Clone, PartialEq)]
pub struct Manifest {
    pub id: ObjectRef,
    pub body: Value,
}

impl Manifest {
    pub fn new(body: Value) -> Result<Self, String> {
        let text = |pointer: &str| body.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        let id = ObjectRef {
            api_version: text("/apiVersion"),
            kind: text("/kind"),
            namespace: text("/metadata/namespace"),
            name: text("/metadata/name"),
        };
        id.check().map(|()| Self { id, body })
    }

    /// Every object of a YAML stream, with lists unpacked.
    pub fn all_in(documents: Vec<Value>) -> Result<Vec<Self>, String> {
        let unpack = |mut document: Value| {
            let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
            match document.get_mut("items").filter(|_| is_list) {
                Some(items) => items.as_array_mut().map(std::mem::take).unwrap_or_default(),
                None => vec![document],
            }
        };
        let objects = documents.into_iter().flat_map(unpack).enumerate();
        objects.map(|(index, body)| Self::new(body).map_err(|why| format!("object {}: {why}", index + 1))).collect()
    }
}

/// Namespaces and CRDs come first, because other objects need them.
pub(crate) fn parse_manifests(text: &str) -> Result<Vec<Manifest>, String> {
    let mut objects = Manifest::all_in(yaml::documents(text.as_bytes()).map_err(|error| error.to_string())?)?;
    let mut seen = HashSet::new();
    if objects.len() > OBJECT_LIMIT {
        return Err(format!("there are {} objects, and a component may have {OBJECT_LIMIT}", objects.len()));
    } else if let Some(repeated) = objects.iter().find(|object| !seen.insert(object.id.identity())) {
        return Err(format!("{} is there twice", repeated.id));
    }
    objects.sort_by_key(|object| (!object.id.is_namespace(), !object.id.is_crd()));
    Ok(objects)
}

pub fn manifests(source: &Manifests, scope: &Scope) -> Result<Vec<Manifest>, Cause> {
    let text = match &source.template {
        Some(template) => scope.render("manifests.template", template)?,
        None => source.raw.clone().unwrap_or_default(),
    };
    parse_manifests(&text).map_err(|why| Cause::new("InvalidManifests", why))
}

fn render_name(
    scope: &Scope,
    field: &str,
    template: &str,
    default: &str,
    check: fn(&str) -> Result<(), &'static str>,
) -> Result<String, Cause> {
    let name = if template.is_empty() { default.into() } else { scope.render(field, template)?.trim().to_owned() };
    check(&name).map_err(|why| Cause::new("TemplateFailed", format!("{field} gives {name:?}: {why}")))?;
    Ok(name)
}

pub fn release_identity(component: &Component, helm: &Helm, scope: &Scope) -> Result<ReleaseRef, Cause> {
    let parts = match component.placement {
        Placement::Cluster => vec![component.name.as_str()],
        Placement::Hub => vec![component.name.as_str(), scope.cluster_name()],
    };
    let name = render_name(
        scope,
        "releaseName",
        &helm.release_name,
        &derived_name(&parts, RELEASE_NAME_LIMIT),
        names::release_name,
    )?;
    let namespace = render_name(scope, "namespace", &helm.namespace, &component.name, names::dns_label)?;
    let storage_namespace =
        Some(helm.storage_namespace.clone()).filter(|storage| !storage.is_empty() && *storage != namespace);
    Ok(ReleaseRef { name, namespace, storage_namespace })
}

pub fn copy_identity(copy: &SecretCopy, scope: &Scope) -> Result<ObjectRef, Cause> {
    Ok(ObjectRef {
        api_version: "v1".into(),
        kind: "Secret".into(),
        namespace: render_name(scope, "secretCopy.namespace", &copy.namespace, "", names::dns_label)?,
        name: render_name(scope, "secretCopy.name", &copy.name, &copy.source, names::dns_subdomain)?,
    })
}

/// Joins DNS labels. A name that has to be cut gets a hash, so that it stays distinct.
fn derived_name(parts: &[&str], limit: usize) -> String {
    Some(parts.join("-")).filter(|whole| whole.len() <= limit).unwrap_or_else(|| hashed_name(parts, limit))
}

fn hashed_name(parts: &[&str], limit: usize) -> String {
    const HASH_DIGITS: usize = 8;
    let whole = parts.join("-").replace('.', "-");
    let kept = whole[..whole.floor_char_boundary(limit - HASH_DIGITS - 1)].trim_end_matches('-');
    format!("{kept}-{}", hash(&json!(parts), HASH_DIGITS))
}

/// It is named after the release and not its holder, so that it can be handed over. Sveltos puts it in a label.
pub fn profile_name(cluster: &str, release: &ReleaseRef) -> String {
    hashed_name(&[cluster, &release.namespace, &release.name], 63)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_derived_name_is_cut_and_stays_distinct() {
        let long = "c".repeat(50);
        assert_eq!(derived_name(&[&long, "ab"], 53), format!("{long}-ab"));
        assert_eq!(derived_name(&[&long, "prod-1"], 53), format!("{}-05550b9d", "c".repeat(44)));
        assert_ne!(derived_name(&[&long, "prod-1"], 53), derived_name(&[&long, "prod-2"], 53));
    }

    #[test]
    fn manifests_are_unpacked_ordered_and_checked() {
        let object = |kind: &str, name: &str| format!("{{apiVersion: v1, kind: {kind}, metadata: {{name: '{name}'}}}}");
        let text = format!("{}\n---\n---\nkind: List\nitems: [{}]", object("ConfigMap", "a"), object("Namespace", "b"));
        let names: Vec<_> = parse_manifests(&text).unwrap().iter().map(|object| object.id.to_string()).collect();
        assert_eq!(names, ["Namespace b", "ConfigMap a"]);
        assert_eq!(
            parse_manifests(&format!("{0}\n---\n{0}", object("Secret", "a"))).unwrap_err(),
            "Secret a is there twice"
        );
        assert!(parse_manifests(&object("Secret", "../x")).unwrap_err().contains("metadata.name"));
    }
}
