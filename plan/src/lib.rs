//! What should be installed where: overrides, templates, values, version ranges and the dependency graph.
//!
//! There is no IO here, so admission and the loop share it.

mod check;
pub mod cloud;
mod condition;
mod diff;
mod digest;
mod graph;
mod identity;
mod overrides;
mod redact;
pub mod removal;
pub mod rollout;
mod stages;
mod template;
mod values;
mod version;
pub mod yaml;

pub use check::{check_bundle, check_service_template};
pub use condition::evaluate_condition;
pub use diff::diff;
pub use digest::{Installation, short_hash};
pub use graph::depends_on;
pub use identity::{Manifest, copy_identity, manifests, profile_name, release_identity};
pub use overrides::{components_for, possible_components};
pub use redact::Redactor;
pub use template::Scope;
pub use values::{LayeredValues, layer_values, merge};
pub use version::{Range, Version};

/// The first few of `items`, and how many more there are.
pub fn brief_list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(3).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
