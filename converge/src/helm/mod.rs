//! The driver of Helm releases. Helm's records are read directly, so only a change starts a process.

mod child;
mod crds;
mod decide;
mod deploy;
mod history;
mod inspect;
mod install;
mod lock;
mod post_render;
mod process;
mod record;
mod remove;
mod render;

use outfitter_api::{CrdPolicy, FailurePolicy, ReleaseRef};
use outfitter_plan::{LayeredValues, Version};
use serde_json::{Value, json};

pub use self::post_render::post_render;
pub(crate) use self::{
    inspect::{is_outdated, take_for_another},
    install::install,
    process::Helm,
    remove::remove,
    render::{Place, deployed_objects},
};
use crate::charts::ChartSource;

/// Helm's own, so that a correction of ours and its next upgrade do not contend.
const FIELD_MANAGER: &str = "helm";

#[derive(Clone)]
pub(crate) struct ReleaseContent {
    pub(crate) source: ChartSource,
    pub(crate) version: Version,
    pub(crate) values: LayeredValues,
    pub(crate) crds: CrdPolicy,
    pub(crate) on_failure: FailurePolicy,
}

impl ReleaseContent {
    /// What the release's digest stands for. Changing this recipe upgrades every release in place.
    pub(crate) fn inputs(&self, release: &ReleaseRef) -> Value {
        let repository = self.source.repository[..url::Position::AfterPath].trim_end_matches('/');
        json!([
            release.namespace,
            release.name,
            repository,
            self.source.name,
            self.version.to_string(),
            self.values.merged
        ])
    }
}
