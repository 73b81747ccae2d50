//! The record of what a ClusterAddon has installed, or was about to.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{DeletionPolicy, Duration, Placement, is_default, names};

/// One release, EKS add-on or set of objects, with all that its removal needs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InventoryEntry {
    /// The component that it belongs to.
    pub component: String,
    /// Where it is.
    pub placement: Placement,
    /// For the hub, the ServiceAccount that installed it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_account: String,
    /// The Helm release, if it is one.
    #[serde(skip_serializing_if = "is_default")]
    pub release: Option<ReleaseRef>,
    /// The Sveltos Profile that delivers the release, in this namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub profile: Option<String>,
    /// The EKS add-on, if it is one.
    #[serde(skip_serializing_if = "is_default")]
    pub eks_addon: Option<String>,
    /// If it is neither, the objects, in the order in which they are applied.
    #[serde(default, skip_serializing_if = "is_default")]
    pub objects: Vec<ObjectRef>,
    /// What must outlast it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub depends_on: Vec<String>,
    /// The component's own deletion policy, if it had one.
    #[serde(skip_serializing_if = "is_default")]
    pub deletion_policy: Option<DeletionPolicy>,
    /// How long its removal may take before that counts as failed.
    pub timeout: Duration,
    /// Ownership marks of earlier holders that the release may still carry, during a handover.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inherited_marks: Vec<String>,
    /// It is to be uninstalled, and has asked its service to clear that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseRef {
    /// The release's name.
    pub name: String,
    /// The release's namespace.
    pub namespace: String,
    /// Where its records are kept, if elsewhere.
    #[serde(skip_serializing_if = "is_default")]
    pub storage_namespace: Option<String>,
}

impl fmt::Display for ReleaseRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "release {}/{}", self.namespace, self.name)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    /// The object's API group and version.
    pub api_version: String,
    /// The object's kind.
    pub kind: String,
    /// The object's namespace, if its kind has one. By default `default`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// The object's name.
    pub name: String,
}

impl ObjectRef {
    /// Its parts go into a URL.
    pub fn check(&self) -> Result<(), String> {
        let is_segment = |part: &str| {
            !["", ".", ".."].contains(&part) && !part.contains(['/', '%', '?', '#']) && !part.contains(char::is_control)
        };
        if !self.api_version.splitn(2, '/').all(|part| names::dns_subdomain(part).is_ok()) || self.kind.is_empty() {
            Err("it needs an apiVersion and a kind".into())
        } else if !is_segment(&self.name) {
            Err(format!("the {} needs a valid metadata.name", self.kind))
        } else if !self.namespace.is_empty() && names::dns_label(&self.namespace).is_err() {
            Err(format!("the namespace of {self} is not a valid name"))
        } else {
            Ok(())
        }
    }

    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// The version is no part of an object's identity, and a missing namespace is `default`.
    pub fn identity(&self) -> [&str; 4] {
        [self.group(), &self.kind, if self.namespace.is_empty() { "default" } else { &self.namespace }, &self.name]
    }

    pub fn is_crd(&self) -> bool {
        self.kind == "CustomResourceDefinition" && self.group() == "apiextensions.k8s.io"
    }

    pub fn is_namespace(&self) -> bool {
        self.kind == "Namespace" && self.group().is_empty()
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{separator}{}", self.kind, self.namespace, self.name)
    }
}
