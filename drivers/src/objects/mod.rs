//! Objects on a cluster, whichever driver put them there: their drift, their health, and waiting for them.

mod condition;
pub(crate) mod difference;
pub(crate) mod drift;
pub(crate) mod dry_run;
mod filled_in;
pub(crate) mod immutable;
pub(crate) mod managers;
pub(crate) mod namespace;
pub(crate) mod wait;
mod writer;

pub use self::condition::await_condition;
pub(crate) use self::{namespace::ensure_namespace, writer::Writer};

/// Helm's own field manager, so that a correction of ours and its next upgrade do not contend.
pub(crate) const HELM_MANAGER: &str = "helm";
/// The annotations by which Helm knows an object for a release's.
pub(crate) const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub(crate) const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
