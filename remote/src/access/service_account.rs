//! The hub as a cluster, with the rights of a ServiceAccount and none of our own.

use outfitter_api::NamespacedName;

pub(super) fn impersonate(hub: &kube::Config, NamespacedName { namespace, name }: &NamespacedName) -> kube::Config {
    let mut config = hub.clone();
    config.auth_info.impersonate = Some(format!("system:serviceaccount:{namespace}:{name}"));
    config.auth_info.impersonate_groups = None;
    config
}
