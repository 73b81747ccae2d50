//! The object that a command is about.

use outfitter_api::{ClusterAddonSpec, ManagedClusterSpec, ManagedServiceSpec};

use super::{path, service_name};

#[derive(Clone)]
pub(super) enum Subject {
    Service(String),
    Cluster(String),
    Addon(String),
}

pub(super) fn subject(text: &str) -> Result<Subject, &'static str> {
    let name = |name: &str| outfitter_api::names::dns_subdomain(name).map(|()| name.to_owned());
    match text.split_once('/').map(|(kind, rest)| (kind.trim_end_matches(".outfitter.dev"), rest)) {
        Some(("mcl" | "managedcluster" | "managedclusters", rest)) => name(rest).map(Subject::Cluster),
        Some(("cad" | "clusteraddon" | "clusteraddons", rest)) => name(rest).map(Subject::Addon),
        _ => service_name(text).map(Subject::Service),
    }
}

impl Subject {
    pub(super) fn name(&self) -> &str {
        let (Self::Service(name) | Self::Cluster(name) | Self::Addon(name)) = self;
        name
    }

    pub(super) fn path(&self, namespace: &str) -> String {
        let collection = match self {
            Self::Service(_) => path::<ManagedServiceSpec>,
            Self::Cluster(_) => path::<ManagedClusterSpec>,
            Self::Addon(_) => path::<ClusterAddonSpec>,
        };
        format!("{}/{}", collection(Some(namespace)), self.name())
    }
}
