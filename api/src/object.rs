//! What all kinds have in common.

use std::{collections::BTreeMap, fmt::Debug};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Conditions, Faults, NamespacedName, RECONCILE_AT, Reason, Use, is_default};

/// A kind, named by its spec.
pub trait Spec: Serialize + DeserializeOwned + JsonSchema + Debug + Clone + PartialEq + Send + Sync + 'static {
    type Status: Serialize + DeserializeOwned + JsonSchema + Debug + Clone + PartialEq + Default + Send + Sync;

    const KIND: &str;
    const PLURAL: &str;
    const SHORT_NAMES: &[&str];
    const DESCRIPTION: &str;
    const SELECTABLE_FIELDS: &[&str] = &[];
    /// Only Outfitter makes and changes it.
    const IS_RECORD: bool = false;
    /// Its status has `changedBy`.
    const NAMES_WRITERS: bool = false;

    fn columns() -> Vec<Column<Self>>;

    /// The rules that the schema cannot express. `old` is `None` on creation.
    fn validate(object: &Object<Self>, old: Option<&Object<Self>>, faults: &mut Faults);

    /// What the spec makes Outfitter read or act as, in the object's namespace.
    fn uses(&self) -> Vec<Use>;

    /// Why the object may not be deleted.
    fn deletion_protection(&self) -> Option<&'static str> {
        None
    }
}

/// A kind whose status has `Ready`.
pub trait Conditioned: Spec {
    fn conditions(status: &mut Self::Status) -> &mut Conditions;
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Object<S: Spec> {
    pub metadata: Metadata,
    pub spec: S,
    #[serde(default)]
    pub status: S::Status,
}

impl<S: Spec> AsRef<Metadata> for Object<S> {
    fn as_ref(&self) -> &Metadata {
        &self.metadata
    }
}

impl<S: Spec> Object<S> {
    /// A reference to it as the controller. If it `blocks`, a deletion in the foreground waits for the dependent.
    pub fn as_owner(&self, blocks: bool) -> OwnerReference {
        OwnerReference {
            api_version: crate::API_VERSION.into(),
            kind: S::KIND.into(),
            name: self.metadata.name.clone(),
            uid: self.metadata.uid.clone(),
            controller: Some(true),
            block_owner_deletion: blocks.then_some(true),
        }
    }
}

/// All of `metadata` that a write must send back. The server keeps the rest by itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Metadata {
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub generate_name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub creation_timestamp: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub deletion_timestamp: Option<Time>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<OwnerReference>,
}

impl Metadata {
    pub fn namespaced_name(&self) -> NamespacedName {
        self.sibling(&self.name)
    }

    /// The object called `name` in the same namespace.
    pub fn sibling(&self, name: &str) -> NamespacedName {
        NamespacedName::new(&self.namespace, name)
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == name)
    }

    pub fn is_owned_by(&self, owner: &Self) -> bool {
        self.owner_references.iter().any(|reference| reference.uid == owner.uid)
    }

    /// Puts `owner` in the place of any other controller.
    pub fn set_controller(&mut self, owner: OwnerReference) {
        if self.owner_references.iter().all(|reference| reference.uid != owner.uid) {
            self.owner_references.retain(|reference| reference.controller != Some(true));
            self.owner_references.push(owner);
        }
    }

    pub fn reconcile_at(&self) -> &str {
        self.annotation(RECONCILE_AT)
    }

    /// Empty if there is none.
    pub fn annotation(&self, key: &str) -> &str {
        self.annotations.get(key).map_or("", String::as_str)
    }

    /// An empty value removes it.
    pub fn set_annotation(&mut self, key: &str, value: &str) {
        self.annotations.remove(key);
        self.annotations.extend((!value.is_empty()).then(|| (key.into(), value.into())));
    }
}

/// A column of `kubectl get`.
pub struct Column<S: Spec> {
    pub name: &'static str,
    pub description: &'static str,
    pub numeric: bool,
    pub wide: bool,
    pub cell: Box<Cell<S>>,
}

type Cell<S> = dyn Fn(&Object<S>) -> Value + Send + Sync;

impl<S: Spec> Column<S> {
    pub(crate) fn text(
        name: &'static str,
        description: &'static str,
        cell: impl Fn(&Object<S>) -> String + Send + Sync + 'static,
    ) -> Self {
        Self { name, description, numeric: false, wide: false, cell: Box::new(move |object| cell(object).into()) }
    }

    pub(crate) fn count(name: &'static str, description: &'static str, cell: fn(&Object<S>) -> i32) -> Self {
        Self { name, description, numeric: true, wide: false, cell: Box::new(move |object| cell(object).into()) }
    }

    pub(crate) fn wide(self) -> Self {
        Self { wide: true, ..self }
    }

    /// Ready, the kind's `own` columns, then the reason and the message of Ready.
    pub(crate) fn around_ready(
        conditions: fn(&Object<S>) -> &Conditions,
        own: impl IntoIterator<Item = Self>,
    ) -> Vec<Self> {
        const MESSAGE_WIDTH: usize = 120;
        let column = |name, description, outdated: &'static str, cell: fn(&crate::Condition) -> String| {
            Self::text(name, description, move |object| {
                conditions(object).ready(object.metadata.generation).map_or(outdated.into(), cell)
            })
        };
        let ready =
            column("Ready", "Whether the current spec is in effect.", "Unknown", |ready| format!("{:?}", ready.status));
        let reason = column("Reason", "Why, in a word.", Reason::Pending.as_str(), |ready| ready.reason.to_string());
        let message =
            column("Message", "Why, in a sentence.", "", |ready| crate::shorten(&ready.message, MESSAGE_WIDTH));
        std::iter::once(ready).chain(own).chain([reason, message]).collect()
    }
}
