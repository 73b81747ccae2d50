//! The objects of the files, checked as a hub would check them.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use outfitter_api::{
    API_VERSION, Bundle, ClusterAddon, GROUP, ManagedCluster, ManagedService, Metadata, Object, ServiceTemplate, Spec,
};
use outfitter_plan::{Manifest, yaml};
use serde::Deserialize;

use crate::{client::read_input, kinds};

pub(super) struct Files {
    /// Each has a namespace.
    pub(super) objects: Vec<Manifest>,
    pub(super) templates: Vec<ServiceTemplate>,
    services: Vec<ManagedService>,
    addons: Vec<ClusterAddon>,
    clusters: Vec<ManagedCluster>,
}

impl Files {
    pub(super) fn read(paths: &[PathBuf], namespace: &str) -> Result<Self> {
        let (kinds, mut objects, mut faults) = (kinds::all(), Vec::new(), Vec::new());
        for path in paths {
            let read = || Manifest::all_in(yaml::documents(&read_input(path)?)?).map_err(|why| anyhow!(why));
            objects.extend(read().with_context(|| format!("cannot read {}", path.display()))?);
        }
        for Manifest { id, body } in &mut objects {
            if id.namespace.is_empty() {
                (id.namespace, body["metadata"]["namespace"]) = (namespace.into(), namespace.into());
            }
            match kinds
                .iter()
                .find(|kind| kind.name == id.kind && id.api_version == API_VERSION)
                .map(|kind| kind.check(body.clone()))
            {
                Some(Ok(checked)) => *body = checked,
                Some(Err(found)) => faults.extend(found.iter().map(|fault| format!("{id}: {fault}"))),
                None if id.group() == GROUP => faults.push(format!("{id}: {} has no such kind", id.api_version)),
                None => {}
            }
        }
        ensure!(faults.is_empty(), "the files are invalid:\n{}", faults.join("\n"));
        ensure!(objects.iter().any(|object| object.id.group() == GROUP), "the files have no object of {API_VERSION}");
        Ok(Self {
            templates: typed(&objects)?,
            services: typed(&objects)?,
            addons: typed(&objects)?,
            clusters: typed(&objects)?,
            objects,
        })
    }

    /// Each service and ClusterAddon, by its name, with each of its clusters.
    pub(super) fn targets(
        &self,
        only: Option<&str>,
        kubernetes_version: &str,
    ) -> Vec<(String, &Bundle, ManagedCluster)> {
        let listed = |namespace: &str, name: &str| {
            self.clusters.iter().find(|it| it.metadata.namespace == namespace && it.metadata.name == name)
        };
        let bare = |owner: &Metadata, name: &str| ManagedCluster {
            metadata: Metadata { name: name.into(), namespace: owner.namespace.clone(), ..Metadata::default() },
            spec: Default::default(),
            status: Default::default(),
        };
        let mut targets = Vec::new();
        for ManagedService { metadata, spec, .. } in &self.services {
            let selected = self
                .clusters
                .iter()
                .filter(|it| it.metadata.namespace == metadata.namespace && spec.selects(it))
                .cloned();
            let unlisted =
                only.filter(|name| listed(&metadata.namespace, name).is_none()).map(|name| bare(metadata, name));
            targets.extend(selected.chain(unlisted).map(|cluster| (metadata, &spec.bundle, cluster)));
        }
        for ClusterAddon { metadata, spec, .. } in &self.addons {
            let name = &spec.cluster_ref.name;
            targets.push((
                metadata,
                &spec.bundle,
                listed(&metadata.namespace, name).cloned().unwrap_or_else(|| bare(metadata, name)),
            ));
        }
        targets.retain(|(.., cluster)| only.is_none_or(|name| cluster.metadata.name == name));
        let completed = |(owner, bundle, mut cluster): (&Metadata, _, ManagedCluster)| {
            cluster.status.kubernetes_version = kubernetes_version.into();
            (format!("{}/{}", owner.namespace, owner.name), bundle, cluster)
        };
        targets.into_iter().map(completed).collect()
    }
}

fn typed<S: Spec>(objects: &[Manifest]) -> Result<Vec<Object<S>>> {
    let of_kind = objects.iter().filter(|Manifest { id, .. }| id.api_version == API_VERSION && id.kind == S::KIND);
    of_kind
        .map(|Manifest { id, body }| Object::deserialize(body).with_context(|| format!("cannot read {id}")))
        .collect()
}
