//! Objects to apply, from YAML.

use std::collections::HashSet;

use outfitter_api::{Cause, Manifests, ObjectRef, Reason};
use serde_json::Value;

use crate::{Scope, yaml};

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

    /// Under the `apiVersion` of `live`, and not converted.
    pub fn in_version_of(&self, live: &Value) -> Self {
        let (id, mut body) = (self.id.in_version_of(live), self.body.clone());
        body["apiVersion"] = id.api_version.as_str().into();
        Self { id, body }
    }

    /// Every object of a YAML stream, with lists unpacked.
    pub fn all_in(documents: Vec<Value>) -> Result<Vec<Self>, String> {
        let objects = documents.into_iter().flat_map(unpack).enumerate();
        objects.map(|(index, body)| Self::new(body).map_err(|why| format!("object {}: {why}", index + 1))).collect()
    }

    /// The objects of what Helm has rendered, with `None` for each that cannot be read or has no name.
    pub fn rendered(text: &str) -> Result<Vec<Option<Self>>, String> {
        let documents = yaml::rendered(text).map_err(|error| error.to_string())?;
        Ok(documents
            .into_iter()
            .flat_map(|body| unpack(body.unwrap_or_default()))
            .map(|body| Self::new(body).ok())
            .collect())
    }

    /// Keeps the last of each object that is there several times. One that names no namespace is in `namespace`.
    pub fn keep_last(objects: &mut Vec<Self>, namespace: &str) {
        let mut seen = HashSet::new();
        objects.reverse();
        objects.retain(|Self { id, .. }| {
            let namespace = if id.namespace.is_empty() { namespace } else { &id.namespace };
            seen.insert([id.group(), &id.kind, namespace, &id.name].map(String::from))
        });
        objects.reverse();
    }
}

fn unpack(mut document: Value) -> Vec<Value> {
    let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    match document.get_mut("items").filter(|_| is_list).map(Value::take) {
        Some(Value::Array(items)) => items.into_iter().flat_map(unpack).collect(),
        Some(_) => Vec::new(),
        None => vec![document],
    }
}

/// Namespaces and CRDs come first, because other objects need them.
pub(crate) fn parse_manifests(text: &str) -> Result<Vec<Manifest>, String> {
    let mut objects = Manifest::all_in(yaml::documents(text.as_bytes()).map_err(|error| error.to_string())?)?;
    Manifest::keep_last(&mut objects, "default");
    if objects.len() > OBJECT_LIMIT {
        return Err(format!("there are {} objects, and a component may have {OBJECT_LIMIT}", objects.len()));
    }
    objects.sort_by_key(|object| (!object.id.is_namespace(), !object.id.is_crd()));
    Ok(objects)
}

pub(crate) fn render_manifests(source: &Manifests, scope: &Scope) -> Result<Vec<Manifest>, Cause> {
    let text = match &source.template {
        Some(template) => scope.render("manifests.template", template)?,
        None => source.raw.clone().unwrap_or_default(),
    };
    parse_manifests(&text).map_err(|why| Cause::new(Reason::InvalidManifests, why))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn manifests_are_unpacked_ordered_and_checked() {
        let object = |kind: &str, name: &str| format!("{{apiVersion: v1, kind: {kind}, metadata: {{name: '{name}'}}}}");
        let text = format!("{}\n---\n---\nkind: List\nitems: [{}]", object("ConfigMap", "a"), object("Namespace", "b"));
        let names: Vec<_> = parse_manifests(&text).unwrap().iter().map(|object| object.id.to_string()).collect();
        assert_eq!(names, ["Namespace b", "ConfigMap a"]);
        let twice = format!("{}\n---\n{}", object("Secret", "a"), object("Secret", "a', namespace: 'default"));
        assert_eq!(
            Vec::from_iter(parse_manifests(&twice).unwrap().iter().map(|it| it.id.to_string())),
            ["Secret default/a"]
        );
        assert!(parse_manifests(&object("Secret", "../x")).unwrap_err().contains("metadata.name"));
    }
}
