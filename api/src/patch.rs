//! Changes to a component's objects, as a kustomization takes them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{is_default, recipe::recipe};

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Patch {
    /// A strategic merge patch or a JSON patch, in YAML or JSON.
    pub patch: String,
    /// The objects to patch. Without it, a strategic merge patch is for the object that it names.
    #[serde(skip_serializing_if = "is_default")]
    pub target: Option<PatchTarget>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PatchTarget {
    /// A regular expression for the API group.
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: String,
    /// A regular expression for the API version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: String,
    /// A regular expression for the kind.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: String,
    /// A regular expression for the namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// A regular expression for the name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// A selector of labels, such as `app=web,tier!=db`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label_selector: String,
    /// The same, of annotations.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotation_selector: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    /// The image as the objects have it, without its tag.
    pub name: String,
    /// Takes the place of the name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub new_name: String,
    /// Takes the place of the tag.
    #[serde(default, skip_serializing_if = "is_default")]
    pub new_tag: String,
    /// Takes the place of the tag, or goes with `newTag`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub digest: String,
}

/// All that a component changes of its objects.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Edits {
    pub patches: Vec<Patch>,
    pub images: Vec<Image>,
}

impl Edits {
    pub fn is_empty(&self) -> bool {
        is_default(self)
    }
}

recipe!(Patch { if_set { patch: "patch", target: "target" } });
recipe!(PatchTarget {
    if_set {
        group: "group",
        version: "version",
        kind: "kind",
        namespace: "namespace",
        name: "name",
        label_selector: "labelSelector",
        annotation_selector: "annotationSelector",
    }
});
recipe!(Image { if_set { name: "name", new_name: "newName", new_tag: "newTag", digest: "digest" } });
recipe!(Edits { if_set { patches: "patches", images: "images" } });
