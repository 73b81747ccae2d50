//! A Kustomization's own objects as a component.

use serde_json::{Value, json};

use super::cluster::{Cluster, Node, kustomize_fields, namespace_of};
use crate::import::{
    fields::{Fields, group, items, literal, subject, text},
    report::Notes,
};

pub(super) const COMPONENT: &str = "objects";

/// Flux's own objects have no use without it.
pub(super) fn is_for_flux(object: &Value) -> bool {
    group(object).ends_with(".fluxcd.io") || group(object) == "fluxcd.controlplane.io" || is_of_flux(object)
}

fn is_of_flux(object: &Value) -> bool {
    object["metadata"]["labels"]["app.kubernetes.io/part-of"] == "flux"
}

fn for_all(target: Value, mut patch: Value) -> Value {
    outfitter_plan::merge(&mut patch, json!({"apiVersion": "v1", "kind": "Any", "metadata": {"name": "any"}}));
    json!({"target": target, "patch": patch.to_string()})
}

/// A patch that does what `commonMetadata` does, if there is any.
pub(super) fn common_metadata(fields: &mut Fields) -> Option<Value> {
    Some(fields.take("commonMetadata"))
        .filter(Value::is_object)
        .map(|metadata| for_all(json!({"kind": ".*"}), json!({"metadata": metadata})))
}

/// From `healthCheckExprs`, in which `inProgress` goes before the others.
pub(super) fn health_checks(fields: &mut Fields) -> Value {
    let check = |rule: &Value| {
        let settled = |field: &str| {
            Some(
                rule["inProgress"]
                    .as_str()
                    .map_or(rule[field].as_str()?.into(), |busy| format!("!({busy}) && ({})", text(&rule[field]))),
            )
        };
        json!({"apiVersion": rule["apiVersion"], "kind": rule["kind"], "current": settled("current"), "failed": settled("failed")})
    };
    items(&fields.take("healthCheckExprs")).iter().map(check).collect()
}

/// Whether those that depend on it wait for its health.
pub(super) fn proves_health(Node { object, .. }: &Node) -> bool {
    object["spec"]["wait"] == true || !items(&object["spec"]["healthChecks"]).is_empty()
}

impl Cluster<'_> {
    /// `None` if it has no objects but Flux's.
    pub(super) fn objects_component(
        &self,
        node: &Node,
        fields: &mut Fields,
        notes: &mut Notes,
    ) -> Result<Option<Value>, String> {
        let (contents, files) = (node.contents.as_ref()?, self.files(&node.object, node.parent == Some(0))?);
        if !fields.take("kubeConfig").is_null() {
            return Err("it is for another cluster, by kubeConfig".into());
        }
        let (kustomize, timeout, force) =
            (kustomize_fields(&node.object["spec"]), fields.take("timeout"), fields.take("force"));
        let (mut patches, images) = (Vec::from(items(&fields.take("patches"))), fields.take("images"));
        let (checks, own_checks) = (fields.take("healthChecks"), health_checks(fields));
        for taken in [
            "sourceRef",
            "path",
            "targetNamespace",
            "namePrefix",
            "nameSuffix",
            "components",
            "wait",
            "postBuild",
            "decryption.provider",
        ] {
            fields.take(taken);
        }
        let (common, decrypt) = (common_metadata(fields), self.secret(fields, &node.object, "decryption.secretRef"));
        let (for_flux, own): (Vec<_>, Vec<_>) = node.objects().iter().partition(|object| is_for_flux(object));
        if contents.is_some() && own.is_empty() {
            return Ok(None);
        }
        notes.extend(files.notes);
        notes.extend(own.iter().flat_map(|object| unhonoured(object)));
        if contents.is_none() {
            fields.note("it is in another repository, which was not read; any object of Flux's there is left out");
        }
        if let Some((variables, true)) = self.variables(node) {
            let outcome = variables.substitute_objects(&mut Vec::from_iter(own.iter().copied().cloned()));
            outcome.map_err(|cause| {
                format!("{}; Flux takes an unset variable for empty, so give it a default", cause.message)
            })?;
        }

        // It is one thing to Flux, so its claims may wait for its releases' pods.
        let has_releases = for_flux.iter().any(|object| object["kind"] == "HelmRelease");
        if items(&checks).iter().any(|check| check["kind"] != "HelmRelease") && has_releases {
            fields.note("of spec.healthChecks, only its releases are waited for");
        }
        let delete = |target| for_all(target, json!({"$patch": "delete"}));
        patches.extend(
            (contents.is_none() || !for_flux.is_empty())
                .then(|| delete(json!({"group": "(.+[.]fluxcd[.]io|fluxcd[.]controlplane[.]io)"}))),
        );
        patches.extend(
            for_flux
                .iter()
                .any(|object| is_of_flux(object))
                .then(|| delete(json!({"labelSelector": "app.kubernetes.io/part-of=flux"}))),
        );
        patches.extend(common);
        let mut manifests = json!({"source": files.source, "kustomize": kustomize, "decrypt": {"secretRef": decrypt}});
        manifests["source"]["path"] = literal(&files.path).into();
        outfitter_plan::merge(&mut manifests, self.substitution(node, fields));
        Ok(Some(json!({
            "name": COMPONENT, "adopt": "IfIdentical", "wait": (has_releases || !proves_health(node)).then_some(false), "timeout": timeout,
            "recreateOnImmutable": force, "healthChecks": own_checks, "manifests": manifests, "patches": patches, "images": images,
        })))
    }

    /// `substitute` and `substituteFrom`.
    pub(super) fn substitution(&self, Node { object, .. }: &Node, fields: &mut Fields) -> Value {
        let (post_build, namespace) = (&object["spec"]["postBuild"], namespace_of(object));
        let inline = post_build["substitute"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| (name, literal(&text(value))));
        let sources =
            items(&post_build["substituteFrom"]).iter().map(|source| self.reference(source, &namespace, fields));
        json!({"substitute": Value::from_iter(inline), "substituteFrom": Vec::from_iter(sources)})
    }

    /// To the hub's copy of a Secret or a ConfigMap.
    pub(super) fn reference(&self, source: &Value, namespace: &str, fields: &mut Fields) -> Value {
        let (copy, note) = self.to_copy(&text(&source["kind"]), namespace, &source["name"]);
        if source["kind"] != "ConfigMap" || self.find("ConfigMap", namespace, &source["name"]).is_none() {
            fields.note(note);
        }
        json!({"kind": source["kind"], "name": copy, "optional": source["optional"]})
    }
}

fn unhonoured(object: &Value) -> Notes {
    let keys = ["labels", "annotations"]
        .into_iter()
        .filter_map(|map| object["metadata"][map].as_object())
        .flat_map(|map| map.keys());
    let is_unhonoured = |key: &&String| {
        key.strip_prefix("kustomize.toolkit.fluxcd.io/").is_some_and(|name| !["prune", "substitute"].contains(&name))
    };
    keys.filter(is_unhonoured).map(|key| (subject(object), format!("{key} has no effect"))).collect()
}
