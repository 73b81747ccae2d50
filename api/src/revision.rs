//! One version of a service's components, with what its ranges and `valuesFrom` meant at the time.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Bundle, Chart, ConfigKind, Origin, is_default, recipe::recipe};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Revision {
    /// A digest of the components and of all that is pinned here.
    pub id: String,
    /// What each version range means in this revision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub versions: Vec<PinnedVersion>,
    /// What each of `valuesFrom` and `substituteFrom` holds in this revision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Vec<PinnedValues>,
    /// What each branch, tag, range and URL of a source leads to in this revision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sources: Vec<PinnedSource>,
    /// Set after a soak, to have health proved again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub soaked: bool,
    /// Changed before a later wave starts, to have health proved again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recheck: String,
    /// The cluster is compared with the revision, and not changed: its turn has not come, or the store was restored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct PinnedVersion {
    /// The chart's repository.
    pub repository: String,
    /// The chart's name.
    pub name: String,
    /// The range.
    pub range: String,
    /// The newest version in it when the revision was made.
    pub version: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PinnedValues {
    /// The kind of the object.
    pub kind: ConfigKind,
    /// The name of the object.
    pub name: String,
    /// The key, or `*` for all of them.
    pub key: String,
    /// A digest of the content, or of its absence.
    pub digest: String,
    /// The content itself, if it is a ConfigMap's and at most 32 KiB.
    #[serde(skip_serializing_if = "is_default")]
    pub content: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct PinnedSource {
    /// The source's URL.
    pub url: String,
    /// What is followed there, such as `branch main`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reference: String,
    /// The commit or digest.
    pub resolved: String,
}

recipe!(PinnedSource { always { url: "url", reference: "reference", resolved: "resolved" } });
recipe!(PinnedVersion { always { repository: "repository", name: "name", range: "range", version: "version" } });
recipe!(PinnedValues {
    always { kind: "kind", name: "name", key: "key", digest: "digest" }
    if_set { content: "content" }
});

impl Revision {
    /// Without what a rollout has asked of one cluster.
    pub fn plain(&self) -> Self {
        Self { soaked: false, recheck: String::new(), paused: false, ..self.clone() }
    }

    /// The commit or digest.
    pub fn source_of(&self, origin: &Origin) -> Option<&str> {
        let pin = self.sources.iter().find(|pin| pin.url == origin.address() && pin.reference == origin.reference());
        pin.map(|pin| pin.resolved.as_str())
    }

    pub fn version_of(&self, chart: &Chart) -> Option<&str> {
        let fits = |pin: &&PinnedVersion| {
            (&pin.repository, &pin.name, &pin.range) == (&chart.repository, &chart.name, &chart.version)
        };
        self.versions.iter().find(fits).map(|pin| pin.version.as_str())
    }
}

/// All that a service hands to a ClusterAddon in one revision.
#[derive(Debug, Clone, PartialEq)]
pub struct RevisionContent {
    pub revision: Revision,
    pub bundle: Bundle,
}
