//! What should be installed where: overrides, templates, values, version ranges and the dependency graph.
//!
//! There is no IO here, so admission and the loop share it.

mod check;
pub mod cloud;
mod condition;
mod digest;
mod graph;
mod identity;
mod overrides;
mod redact;
mod stages;
mod template;
mod values;
mod version;
pub mod yaml;

pub use check::{check_bundle, check_service_template};
pub use condition::evaluate_condition;
pub use digest::{Installation, short_hash};
pub use graph::depends_on;
pub use identity::{Manifest, copy_identity, manifests, profile_name, release_identity};
pub use overrides::components_for;
pub use redact::Redactor;
pub use template::Scope;
pub use values::{LayeredValues, layer_values, merge};
pub use version::{Range, Version};
