//! From a component to what it installs on one cluster. It reads the hub, and waits for no cluster or repository.

use base64::{Engine, prelude::BASE64_STANDARD};
use outfitter_api::{
    Cause, Chart, ClusterAddon, Component, Delivery, EksAddon, Helm, ManagedCluster, ObjectRef, Payload, Placement,
    ReleaseRef, SecretCopy, Values, ValuesSource,
};
use outfitter_plan::{self as plan, Manifest, Range, Redactor, Scope, Version};
use serde_json::{Value, json};

use super::job::{Content, Target};
use crate::{
    charts::ChartSource,
    context::Context,
    eks::addon::AddonContent,
    helm::ReleaseContent,
    hub::not_found,
    objects::ObjectsContent,
    queue::{Key, Name},
    service::revision::digest_of,
    sveltos,
};

const WAITING_FOR_ROLLOUT: &str = "WaitingForRollout";

pub(super) struct Desired {
    pub(super) component: Component,
    pub(super) want: Want,
}

pub(super) enum Want {
    Absent,
    /// Not even the names of its things are known, so nothing that it has may be touched.
    Unidentified(Cause),
    Present(Things, Resolution),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Things {
    pub(super) release: Option<ReleaseRef>,
    pub(super) eks_addon: Option<String>,
    pub(super) objects: Vec<ObjectRef>,
}

impl Things {
    pub(super) fn exclusive(&self, placement: Placement) -> Option<Target> {
        Target::exclusive(placement, self.release.as_ref(), self.eks_addon.as_ref())
    }
}

pub(super) enum Resolution {
    Done(Box<Resolved>),
    /// For a repository to say what a range means, or for a rollout to bring new values.
    Waiting(Cause),
    Failed(Cause),
}

pub(super) struct Resolved {
    pub(super) content: Content,
    /// Of the content alone. It is left on the cluster.
    pub(super) digest: String,
    /// Of the content and of where it goes. A phase in the status speaks of this.
    pub(super) placed_digest: String,
    pub(super) circumstances: String,
    pub(super) version: String,
}

pub(super) struct Resolver<'a> {
    pub(super) context: &'a Context,
    pub(super) addon: &'a ClusterAddon,
    pub(super) cluster: &'a ManagedCluster,
    pub(super) scope: &'a Scope,
    pub(super) reader: &'a Key,
    pub(super) reconcile_at: &'a str,
}

impl Resolver<'_> {
    pub(super) async fn resolve_all(&self, components: Vec<Component>) -> Vec<Desired> {
        let mut desired = Vec::new();
        for component in components {
            let want = self.want(&component).await.unwrap_or_else(Want::Unidentified);
            desired.push(Desired { component, want });
        }
        desired
    }

    async fn want(&self, component: &Component) -> Result<Want, Cause> {
        let objects = |objects| Things { objects, ..Things::default() };
        let (things, resolution) = match component.payload() {
            _ if !component.install => return Ok(Want::Absent),
            None => return Err(Cause::new("InvalidSpec", "it has nothing to install")),
            Some(Payload::Helm(helm)) => {
                let release = plan::release_identity(component, helm, self.scope)?;
                (
                    Things { release: Some(release.clone()), ..Things::default() },
                    self.release(component, helm, &release).await,
                )
            }
            Some(Payload::Manifests(source)) => {
                let manifests = plan::manifests(source, self.scope)?;
                (
                    objects(manifests.iter().map(|manifest| manifest.id.clone()).collect()),
                    Ok(self.objects(component, manifests, None, Redactor::default())),
                )
            }
            Some(Payload::EksAddon(addon)) => {
                (Things { eks_addon: Some(addon.name.clone()), ..Things::default() }, self.eks_addon(component, addon))
            }
            Some(Payload::SecretCopy(copy)) => {
                let id = plan::copy_identity(copy, self.scope)?;
                (objects(vec![id.clone()]), self.secret_copy(component, copy, id).await)
            }
        };
        Ok(Want::Present(things, resolution.unwrap_or_else(Resolution::Failed)))
    }

    fn name(&self, name: &str) -> Name {
        Name::beside(&self.addon.metadata, name)
    }

    fn placed(&self, component: &Component, digest: &str) -> String {
        let server = self.cluster.status.api_server.as_ref().filter(|_| component.placement == Placement::Cluster);
        self.context.installation.digest(&json!([
            digest,
            component.placement,
            component.delivery(),
            component.wait_for_post_condition,
            server.map(|server| &server.url),
            self.addon.spec.revision.as_ref().is_some_and(|revision| revision.soaked)
        ]))
    }

    async fn release(&self, component: &Component, helm: &Helm, release: &ReleaseRef) -> Result<Resolution, Cause> {
        if helm.delivery == Delivery::Sveltos && self.cluster.spec.hub.is_some() {
            return Err(Cause::new(
                sveltos::UNSUPPORTED,
                "Sveltos cannot deliver to the hub: it would need Outfitter's own credentials",
            ));
        }
        let (chart, base) = self.chart(helm).await?;
        let mut found = Vec::new();
        for source in &helm.values_from {
            match self.values(source).await {
                Ok(content) => found.extend(content.map(|content| (source, content))),
                Err(cause) if cause.reason == WAITING_FOR_ROLLOUT => return Ok(Resolution::Waiting(cause)),
                Err(cause) => return Err(cause),
            }
        }
        let layers: Vec<_> = found.iter().map(|(source, content)| (*source, content.as_slice())).collect();
        let values = plan::layer_values(base.as_ref(), helm, &layers, self.scope)?;
        let source = ChartSource::new(&chart, &self.addon.metadata, &self.context.hub, self.reader).await?;
        let pinned = self.addon.spec.revision.as_ref().and_then(|revision| revision.version_of(&chart));
        let Some(version) = self.version(component, &source, pinned.unwrap_or(&chart.version))? else {
            return Ok(Resolution::Waiting(super::resolving()));
        };
        let installation = &self.context.installation;
        let content = ReleaseContent { source, version, values, crds: helm.crds, on_failure: helm.on_failure };
        let digest = installation.digest(&content.inputs(release));
        Ok(Resolution::Done(Box::new(Resolved {
            placed_digest: self.placed(component, &digest),
            digest,
            circumstances: installation.digest(&json!([content.source, helm.crds, helm.on_failure])),
            version: content.version.to_string(),
            content: Content::Release(content.into()),
        })))
    }

    /// The content that the addon's revision pins, or else what there is now. `None` if it is optional and missing.
    async fn values(
        &self,
        ValuesSource { kind, name, key, optional }: &ValuesSource,
    ) -> Result<Option<Vec<u8>>, Cause> {
        let mut pins = self.addon.spec.revision.iter().flat_map(|revision| &revision.values);
        let pin = pins.find(|pin| (&pin.kind, &pin.name, &pin.key) == (kind, name, key));
        if let Some(content) = pin.and_then(|pin| pin.content.clone()) {
            return Ok(Some(content.into()));
        }
        let content = match self.context.hub.source(*kind, self.name(name), self.reader).await? {
            Some(source) => source.key(*kind, name, key).map(<[u8]>::to_vec),
            None => Err(not_found(*kind, &self.name(name))),
        };
        if pin.is_some_and(|pin| pin.digest != digest_of(&self.context.installation, content.as_deref().ok())) {
            return Err(Cause::new(
                WAITING_FOR_ROLLOUT,
                format!("{kind:?} {name:?} has changed, and the rollout has not brought that here"),
            ));
        }
        if *optional { Ok(content.ok()) } else { content.map(Some) }
    }

    async fn chart(&self, helm: &Helm) -> Result<(Chart, Option<Values>), Cause> {
        let Some(name) = &helm.service_template else { return Ok((helm.chart.clone().unwrap_or_default(), None)) };
        match self.context.templates.get(&self.addon.metadata.namespace, name).await {
            Ok(Some(template)) => Ok((template.spec.chart, Some(template.spec.values))),
            Ok(None) => Err(Cause::new("TemplateNotFound", format!("there is no ServiceTemplate {name:?}"))),
            Err(error) => Err(Cause::new("InternalError", error)),
        }
    }

    fn version(&self, component: &Component, source: &ChartSource, text: &str) -> Result<Option<Version>, Cause> {
        let range: Range = text.parse().map_err(|why| Cause::new("InvalidVersion", format!("{text:?} {why}")))?;
        if let Some(exact) = range.exact() {
            return Ok(Some(exact.clone()));
        }
        // While the repository cannot say, what is installed is good enough if the range allows it.
        let installed = self.addon.status.components.iter().find(|status| status.name == component.name);
        let installed =
            installed.and_then(|status| status.version.parse().ok()).filter(|version| range.contains(version));
        let newest = self.context.drivers.charts.newest(source, text, self.reconcile_at, self.reader);
        newest.map(|outcome| outcome.or_else(|cause| installed.ok_or(cause))).transpose()
    }

    fn eks_addon(&self, component: &Component, addon: &EksAddon) -> Result<Resolution, Cause> {
        if self.cluster.spec.eks.is_none() {
            return Err(Cause::new("NotEKS", "an eksAddon needs a ManagedCluster with spec.eks"));
        }
        let follows = plan::cloud::followed_version(self.cluster, &self.addon.spec.bundle.stages, &component.name);
        let follows =
            follows.ok_or_else(|| Cause::new("KubernetesVersionUnknown", "EKS has not said the cluster's version"))?;
        let follows = addon.follows_the_cluster().then_some(follows);
        let (configuration, role_arn) = plan::cloud::eks_addon_settings(addon, self.scope)?;
        let inputs =
            json!([addon.name, addon.version, follows.map(|minor| minor.to_string()), configuration, role_arn]);
        let digest = self.context.installation.digest(&inputs);
        let content = AddonContent {
            version: addon.version.clone(),
            follows,
            configuration,
            role_arn,
            on_conflict: addon.on_conflict,
        };
        Ok(Resolution::Done(Box::new(Resolved {
            content: Content::EksAddon(content),
            placed_digest: self.placed(component, &digest),
            digest,
            circumstances: format!("{:?}", addon.on_conflict),
            version: addon.version.clone(),
        })))
    }

    async fn secret_copy(&self, component: &Component, copy: &SecretCopy, id: ObjectRef) -> Result<Resolution, Cause> {
        let source = self.context.hub.secret(self.name(&copy.source), self.reader).await?;
        let mut redactor = Redactor::default();
        source.data.values().for_each(|value| redactor.add(value));
        let data: Value =
            source.data.iter().map(|(key, value)| (key.as_str(), BASE64_STANDARD.encode(value))).collect();
        let metadata = json!({"namespace": id.namespace, "name": id.name});
        let body = json!({"apiVersion": id.api_version, "kind": id.kind, "metadata": metadata, "type": source.secret_type, "data": data});
        Ok(self.objects(component, vec![Manifest { id: id.clone(), body }], Some(id.namespace), redactor))
    }

    fn objects(
        &self,
        component: &Component,
        manifests: Vec<Manifest>,
        implied_namespace: Option<String>,
        redactor: Redactor,
    ) -> Resolution {
        let installation = &self.context.installation;
        let objects: Vec<_> =
            manifests.into_iter().map(|manifest| (installation.digest(&manifest.body), manifest)).collect();
        let digest = installation.digest(&objects.iter().map(|(digest, _)| digest.as_str()).collect());
        let content = Content::Objects(ObjectsContent { objects, implied_namespace, redactor });
        Resolution::Done(Box::new(Resolved {
            content,
            placed_digest: self.placed(component, &digest),
            digest,
            circumstances: String::new(),
            version: String::new(),
        }))
    }
}
