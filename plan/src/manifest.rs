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
        assert_eq!(
            parse_manifests(&format!("{0}\n---\n{0}", object("Secret", "a"))).unwrap_err(),
            "Secret a is there twice"
        );
        assert!(parse_manifests(&object("Secret", "../x")).unwrap_err().contains("metadata.name"));
    }
}
