//! All that Flux would make of one cluster's files, found by building each Kustomization of the repository.

use std::sync::Arc;

use outfitter_api::Edits;
use outfitter_plan::Variables;
use outfitter_sources::{Decryption, Overlay, Tree};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::import::{
    fields::{group, items, label, subject, text, without_empty},
    repository::Repository,
};

pub(super) const FLUX_NAMESPACE: &str = "flux-system";

pub(super) fn is_kustomization(object: &Value) -> bool {
    object["kind"] == "Kustomization" && group(object) == "kustomize.toolkit.fluxcd.io"
}

pub(super) fn is_release(object: &Value) -> bool {
    object["kind"] == "HelmRelease" && group(object) == "helm.toolkit.fluxcd.io"
}

pub(super) fn namespace_of(object: &Value) -> String {
    object["metadata"]["namespace"].as_str().unwrap_or(FLUX_NAMESPACE).into()
}

/// A Kustomization.
pub(super) struct Node {
    /// Null for the files that the cluster starts from.
    pub(super) object: Value,
    pub(super) parent: Option<usize>,
    /// With their variables as they are written. `None` if they are in another repository.
    pub(super) contents: Result<Option<Vec<Value>>, String>,
}

pub(super) struct Cluster<'a> {
    pub(super) repository: &'a Repository,
    /// For the names of what goes on the hub, if there are other clusters.
    pub(super) prefix: String,
    pub(super) nodes: Vec<Node>,
}

impl<'a> Cluster<'a> {
    pub(super) async fn explore(
        repository: &'a Repository,
        tree: &Arc<Tree>,
        entry: &[&Value],
        prefix: String,
    ) -> Self {
        let start =
            Node { object: Value::Null, parent: None, contents: Ok(Some(entry.iter().copied().cloned().collect())) };
        let (mut cluster, mut pending, mut read) = (Self { repository, prefix, nodes: vec![start] }, Vec::new(), 0);
        loop {
            for (index, node) in cluster.nodes.iter().enumerate().skip(read) {
                let found = node.objects().iter().filter(|object| is_kustomization(object));
                pending.extend(
                    found.map(|object| (index, cluster.substituted(node, object).unwrap_or_else(|_| object.clone()))),
                );
            }
            read = cluster.nodes.len();
            pending
                .retain(|(_, object)| cluster.position(&namespace_of(object), &object["metadata"]["name"]).is_none());
            // Its source may be among the objects of one that has yet to be built.
            let files = |(parent, object): &(usize, Value)| cluster.files(object, *parent == 0);
            let next = pending.iter().position(|it| files(it).is_ok()).unwrap_or(0);
            let Some(files) = pending.get(next).map(files) else { return cluster };
            let (parent, object) = pending.remove(next);
            let contents = match files {
                Ok(files) if files.is_local => build(tree, &files.path, &object["spec"]).await.map(Some),
                other => other.map(|_| None),
            };
            cluster.nodes.push(Node { object, parent: Some(parent), contents });
        }
    }

    pub(super) fn objects(&self) -> impl Iterator<Item = &Value> {
        self.nodes.iter().flat_map(Node::objects)
    }

    /// Of the Kustomization of this name.
    pub(super) fn position(&self, namespace: &str, name: &Value) -> Option<usize> {
        self.nodes.iter().position(|Node { object, .. }| {
            !object.is_null() && object["metadata"]["name"] == *name && namespace_of(object) == namespace
        })
    }

    /// As it is written, with its Kustomization.
    pub(super) fn find(&self, kind: &str, namespace: &str, name: &Value) -> Option<(&Node, &Value)> {
        let mut all = self.nodes.iter().rev().flat_map(|node| node.objects().iter().map(move |object| (node, object)));
        all.find(|(_, object)| {
            object["kind"] == kind && object["metadata"]["name"] == *name && namespace_of(object) == namespace
        })
    }

    /// Those that the repository has, and whether that is all. `None` if it substitutes nothing.
    pub(super) fn variables(&self, Node { object, .. }: &Node) -> Option<(Variables, bool)> {
        let (post_build, mut maps, mut is_whole) = (&object["spec"]["postBuild"], Vec::new(), true);
        without_empty(post_build.clone()).as_object()?;
        for source in items(&post_build["substituteFrom"]) {
            match self
                .find("ConfigMap", &namespace_of(object), &source["name"])
                .filter(|_| source["kind"] == "ConfigMap")
            {
                Some((_, map)) => maps.push(&map["data"]),
                None => is_whole = false,
            }
        }
        let entries = maps.into_iter().chain([&post_build["substitute"]]).filter_map(Value::as_object).flatten();
        Some((entries.map(|(name, value)| (name.clone(), text(value))).collect(), is_whole))
    }

    pub(super) fn substituted(&self, node: &Node, object: &Value) -> Result<Value, String> {
        let mut objects = [object.clone()];
        let outcome = self.variables(node).map_or(Ok(()), |(variables, _)| variables.substitute_objects(&mut objects));
        let [object] = objects;
        outcome.map(|()| object).map_err(|cause| cause.message)
    }

    /// What a Secret or a ConfigMap of the cluster is to be called on the hub.
    pub(super) fn hub_name(&self, namespace: &str, name: &Value) -> String {
        let name = if namespace == FLUX_NAMESPACE { text(name) } else { format!("{namespace}-{}", text(name)) };
        format!("{}{name}", self.prefix)
    }

    /// The same, with a note that it has to be copied.
    pub(super) fn to_copy(&self, kind: &str, namespace: &str, name: &Value) -> (String, String) {
        let copy = self.hub_name(namespace, name);
        let original = subject(&json!({"kind": kind, "metadata": {"namespace": namespace, "name": name}}));
        (copy.clone(), format!("copy the {original} to the hub, as {copy}"))
    }

    pub(super) fn service_name(&self, index: usize) -> String {
        let Node { object, .. } = &self.nodes[index];
        let name = object["metadata"]["name"].as_str().unwrap_or("releases");
        let is_shared = self
            .nodes
            .iter()
            .filter(|other| other.object["metadata"]["name"].as_str().unwrap_or("releases") == name)
            .count()
            > 1;
        label(&format!(
            "{}{}{name}",
            self.prefix,
            if is_shared && index > 0 { namespace_of(object) + "-" } else { String::new() }
        ))
    }
}

impl Node {
    pub(super) fn objects(&self) -> &[Value] {
        self.contents.as_ref().ok().and_then(Option::as_deref).unwrap_or_default()
    }
}

/// What a Kustomization sets in its folder's own.
pub(super) fn kustomize_fields(spec: &Value) -> Value {
    json!({"namespace": spec["targetNamespace"], "namePrefix": spec["namePrefix"], "nameSuffix": spec["nameSuffix"], "components": spec["components"]})
}

async fn build(tree: &Arc<Tree>, path: &str, spec: &Value) -> Result<Vec<Value>, String> {
    let unreadable = |error| format!("its spec cannot be read: {error}");
    let list = |field: &str| Value::from(items(&spec[field]));
    let overlay = Overlay {
        kustomize: Option::deserialize(without_empty(kustomize_fields(spec))).map_err(unreadable)?.unwrap_or_default(),
        edits: Edits::deserialize(json!({"patches": list("patches"), "images": list("images")})).map_err(unreadable)?,
        decryption: Decryption::Leave,
    };
    overlay
        .build(tree.clone(), path, &std::env::temp_dir())
        .await
        .map(|built| built.objects)
        .map_err(|cause| cause.message)
}
