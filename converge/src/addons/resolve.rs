//! From components to what they install on one cluster. It reads the hub, and waits for no cluster or repository.

use std::{collections::BTreeMap, sync::Arc};

use outfitter_api::{
    Cause, ClusterAddon, Component, KnownChart, ManagedCluster, Placement, Reason, ServiceTemplateSpec,
};
use outfitter_drivers::{ClusterInfo, Drivers, Inputs};
use outfitter_plan::{Installation, Rendered, Scope, cloud::followed_version, revision::known_chart};
use outfitter_remote::Waker;

use super::addon::{Content, Desired, DesiredState};
use crate::store::Store;

#[derive(Clone)]
pub(crate) struct Resolver {
    pub(crate) templates: Store<ServiceTemplateSpec>,
    pub(crate) drivers: Arc<dyn Drivers>,
    pub(crate) installation: Installation,
    /// In a plan: those that are yet to be applied, by name.
    pub(crate) planned_templates: Arc<BTreeMap<String, ServiceTemplateSpec>>,
}

/// The cluster that components are resolved for.
pub(super) struct Destination<'a> {
    pub(super) cluster: &'a ManagedCluster,
    pub(super) info: &'a ClusterInfo,
    pub(super) scope: &'a Scope,
    /// Those of the addon's service, or its own.
    pub(super) known_charts: &'a [KnownChart],
    pub(super) reconcile_at: &'a str,
    pub(super) waker: &'a Waker,
}

impl Resolver {
    pub(super) async fn resolve(
        &self,
        addon: &ClusterAddon,
        components: Vec<Component>,
        at: &Destination<'_>,
    ) -> Vec<Desired> {
        let mut desired = Vec::new();
        for component in components {
            let state = self.state(addon, &component, at).await;
            desired.push(Desired { component, state });
        }
        desired
    }

    async fn state(&self, addon: &ClusterAddon, component: &Component, at: &Destination<'_>) -> DesiredState {
        if !component.install {
            return DesiredState::Absent;
        }
        let rendered = match Rendered::new(component, at.scope) {
            Ok(rendered) => rendered,
            Err(cause) => return DesiredState::Unrendered(cause.into()),
        };
        let (identity, revision) = (rendered.identity(), addon.spec.revision.as_ref());
        let (service_template, of_template) = match component.service_template() {
            Some(name) => {
                let (spec, known) = self.service_template(&addon.metadata.namespace, name).await;
                (Some(spec), known)
            }
            None => (None, None),
        };
        let inputs = Inputs {
            installation: &self.installation,
            cluster: at.info,
            scope: at.scope,
            kubernetes_version: followed_version(at.cluster, &addon.spec.bundle.stages, &component.name),
            priority: addon.spec.bundle.priority,
            pins: revision,
            known_charts: if service_template.is_some() { of_template.as_slice() } else { at.known_charts },
            service_template,
            installed_version: addon.component_status(&component.name).map_or("", |status| &status.version),
            reconcile_at: at.reconcile_at,
            waker: at.waker,
        };
        let server = at.cluster.status.api_server.as_ref().filter(|_| component.placement == Placement::Cluster);
        let (server, soaked) =
            (server.map(|server| server.url.as_str()), revision.is_some_and(|revision| revision.soaked));
        let mut resolved = self.drivers.resolve(rendered, &inputs).await;
        let identity = identity.or_else(|| resolved.as_mut().ok()?.identity.take());
        let content = resolved.map(|resolved| Content {
            digest: self.installation.component_digest(&resolved.digest, component, server, soaked),
            resolved: resolved.into(),
        });
        match (identity, content) {
            (Some(identity), content) => DesiredState::Present(identity, content),
            (None, Err(unresolved)) => DesiredState::Unrendered(unresolved),
            (None, Ok(_)) => {
                DesiredState::Unrendered(Cause::new(Reason::InternalError, "its driver names nothing").into())
            }
        }
    }

    async fn service_template(
        &self,
        namespace: &str,
        name: &str,
    ) -> (Result<ServiceTemplateSpec, Cause>, Option<KnownChart>) {
        let spec = match self.templates.get(namespace, name).await {
            Ok(Some(template)) => return (Ok(template.spec.clone()), known_chart(&template.spec, &template.status)),
            Ok(None) if let Some(planned) = self.planned_templates.get(name) => Ok(planned.clone()),
            Ok(None) => Err(Cause::new(Reason::TemplateNotFound, format!("there is no ServiceTemplate {name:?}"))),
            Err(error) => Err(Cause::new(Reason::InternalError, error)),
        };
        (spec, None)
    }
}
