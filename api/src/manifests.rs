//! A component of plain objects.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{FaultKind, Faults, NameRef, Source, VariablesSource, is_default, names, recipe::recipe};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Manifests {
    /// YAML documents, taken literally. Give exactly one of `raw`, `template` and `source`.
    #[serde(skip_serializing_if = "is_default")]
    pub raw: Option<String>,
    /// A Go template that yields YAML documents.
    #[serde(skip_serializing_if = "is_default")]
    pub template: Option<String>,
    /// Files from Git, a registry or a URL.
    #[serde(skip_serializing_if = "is_default")]
    pub source: Option<Source>,
    /// The namespace of objects that name none, which is created if it is missing; a template.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// Fields to set in the source's kustomization.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kustomize: Kustomize,
    /// The values of `${NAME}` in the objects; each is a template. They go over those of `substituteFrom`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub substitute: BTreeMap<String, String>,
    /// Secrets and ConfigMaps of which each key is such a variable. A later one goes over an earlier one.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 32))]
    pub substitute_from: Vec<VariablesSource>,
    /// Decrypt what SOPS has encrypted.
    #[serde(skip_serializing_if = "is_default")]
    pub decrypt: Option<Decrypt>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Kustomize {
    /// Puts every object into this namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// Goes before every object's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name_prefix: String,
    /// Goes after every object's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name_suffix: String,
    /// More Kustomize components: folders of the source, from its `path`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 64))]
    pub components: Vec<String>,
    /// More labels, for every object, pod template and selector.
    #[serde(default, skip_serializing_if = "is_default")]
    pub common_labels: BTreeMap<String, String>,
    /// More annotations, for every object and pod template.
    #[serde(default, skip_serializing_if = "is_default")]
    pub common_annotations: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Decrypt {
    /// A Secret of which each key `*.agekey` has age identities.
    pub secret_ref: NameRef,
}

recipe!(Manifests {
    if_set {
        raw: "raw",
        template: "template",
        source: "source",
        namespace: "namespace",
        kustomize: "kustomize",
        substitute: "substitute",
        substitute_from: "substituteFrom",
        decrypt: "decrypt",
    }
});
recipe!(Kustomize {
    if_set {
        namespace: "namespace",
        name_prefix: "namePrefix",
        name_suffix: "nameSuffix",
        components: "components",
        common_labels: "commonLabels",
        common_annotations: "commonAnnotations",
    }
});
recipe!(Decrypt { always { secret_ref: "secretRef" } });

impl Manifests {
    /// Whether its text is its objects.
    pub fn is_plain(&self) -> bool {
        let Self { raw: _, template: _, source, namespace, kustomize, substitute, substitute_from, decrypt } = self;
        source.is_none()
            && namespace.is_empty()
            && is_default(kustomize)
            && substitute.is_empty()
            && substitute_from.is_empty()
            && decrypt.is_none()
    }

    pub(crate) fn validate(&self, path: &str, faults: &mut Faults) {
        let Self { raw, template, source, kustomize, .. } = self;
        faults.exactly_one(
            path,
            &[("raw", raw.is_some()), ("template", template.is_some()), ("source", source.is_some())],
        );
        match source {
            Some(source) => source.validate(&format!("{path}.source"), faults),
            None if !is_default(kustomize) => {
                faults.add(FaultKind::Forbidden, format_args!("{path}.kustomize"), "it needs a source")
            }
            None => {}
        }
        if !kustomize.namespace.is_empty() {
            faults.check(format_args!("{path}.kustomize.namespace"), &kustomize.namespace, names::dns_label);
        }
        self.decrypt
            .as_ref()
            .inspect(|decrypt| decrypt.secret_ref.validate(&format!("{path}.decrypt.secretRef"), faults));
    }
}
