//! What a component's content is made from, beside its own spec, and the reading of it.

use std::{collections::BTreeMap, sync::Arc};

use outfitter_api::{
    Cause, KnownChart, ManagedCluster, ManagedClusterSpec, Minor, NamespacedName, Reason, Revision,
    ServiceTemplateSpec, Source, Spec, ValuesSource, VariablesSource,
};
use outfitter_plan::{Installation, Scope, Variables, values_source};
use outfitter_remote::{Hub, Waker, not_found};
use outfitter_sources::{Answer, Asker, Checkout, Files, Location};

/// What drivers may know of a ManagedCluster.
#[derive(Debug, Clone, Default)]
pub struct ClusterInfo {
    pub(crate) name: NamespacedName,
    /// The mark of what belongs to the cluster, and to none of its add-ons.
    pub(crate) mark: String,
    /// `None` once it is being deleted.
    pub(crate) uid: Option<String>,
    pub(crate) kubeconfig_secret: Option<String>,
    pub(crate) eks_name: Option<String>,
    pub(crate) uses_servers_token: bool,
}

impl ClusterInfo {
    /// `cluster` is `None` if there is none of that name.
    pub fn new(installation: &Installation, name: &NamespacedName, cluster: Option<&ManagedCluster>) -> Self {
        Self {
            name: name.clone(),
            mark: installation.mark(ManagedClusterSpec::KIND, &name.namespace, &name.name),
            uid: cluster.filter(|cluster| !cluster.metadata.is_deleting()).map(|cluster| cluster.metadata.uid.clone()),
            kubeconfig_secret: cluster.and_then(|cluster| Some(cluster.spec.kubeconfig_secret()?.name)),
            eks_name: cluster.and_then(|cluster| Some(cluster.spec.eks.as_ref()?.name.clone())),
            uses_servers_token: cluster.is_some_and(|cluster| cluster.spec.uses_servers_token()),
        }
    }
}

pub struct Inputs<'a> {
    pub installation: &'a Installation,
    pub cluster: &'a ClusterInfo,
    pub scope: &'a Scope,
    /// The version of Kubernetes that the component is to fit, at this point of an upgrade.
    pub kubernetes_version: Option<Minor>,
    pub priority: i32,
    /// What its service's revision pins.
    pub pins: Option<&'a Revision>,
    /// The ServiceTemplate that it names, if it names one.
    pub service_template: Option<Result<ServiceTemplateSpec, Cause>>,
    /// The charts that its namespace is held to.
    pub known_charts: &'a [KnownChart],
    /// The version that was last Ready, or empty.
    pub installed_version: &'a str,
    pub reconcile_at: &'a str,
    /// To be woken when something that was read changes.
    pub waker: &'a Waker,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Unresolved {
    /// For a repository or a build, or for a rollout to bring new values.
    Waiting(Cause),
    Failed(Cause),
}

impl From<Cause> for Unresolved {
    fn from(cause: Cause) -> Self {
        Self::Failed(cause)
    }
}

impl Unresolved {
    pub fn cause(&self) -> &Cause {
        let (Self::Waiting(cause) | Self::Failed(cause)) = self;
        cause
    }

    /// Whether it waits for work in the background, which ends by itself.
    pub fn is_under_way(&self) -> bool {
        matches!(self, Self::Waiting(cause) if [Reason::ResolvingVersion, Reason::Building].contains(&cause.reason))
    }

    pub(crate) fn building(what: impl std::fmt::Display) -> Self {
        Self::Waiting(Cause::new(Reason::Building, format!("building {what}")))
    }
}

impl Inputs<'_> {
    pub(crate) fn namespace(&self) -> &str {
        &self.cluster.name.namespace
    }

    pub(crate) fn asker(&self) -> Asker<'_> {
        Asker { reconcile_at: self.reconcile_at, waker: self.waker }
    }

    /// Each with its content, but for those that are optional and missing.
    pub(crate) async fn values(
        &self,
        hub: &Hub,
        sources: &[ValuesSource],
    ) -> Result<Vec<(ValuesSource, Vec<u8>)>, Unresolved> {
        let mut found = Vec::new();
        for source in sources {
            let source = values_source(source, self.scope)?;
            found.extend(self.content(hub, &source).await?.map(|content| (source, content)));
        }
        Ok(found)
    }

    /// `None` if nothing is to be substituted.
    pub(crate) async fn variables(
        &self,
        hub: &Hub,
        inline: &BTreeMap<String, String>,
        sources: &[VariablesSource],
    ) -> Result<Option<Variables>, Unresolved> {
        if inline.is_empty() && sources.is_empty() {
            return Ok(None);
        }
        let found = self.values(hub, &Vec::from_iter(sources.iter().map(VariablesSource::as_values))).await?;
        Ok(Some(Variables::new(inline, &found, self.scope)?))
    }

    /// What the revision pins, or else what there is now.
    async fn content(&self, hub: &Hub, source: &ValuesSource) -> Result<Option<Vec<u8>>, Unresolved> {
        let ValuesSource { kind, name, key, optional, .. } = source;
        let pin = self
            .pins
            .iter()
            .flat_map(|pins| &pins.values)
            .find(|pin| (&pin.kind, &pin.name, &pin.key) == (kind, name, key));
        if let Some(content) = pin.and_then(|pin| pin.content.clone()) {
            return Ok(Some(content.into()));
        }
        let object = NamespacedName::new(self.namespace(), name);
        let content = match hub.config_data(*kind, object.clone(), self.waker).await? {
            Some(found) => found.content(key),
            None => Err(not_found(*kind, &object)),
        };
        if pin.is_some_and(|pin| pin.digest != self.installation.values_digest(content.as_deref().ok())) {
            let message = format!("{kind:?} {name:?} has changed, and the rollout has not brought that here");
            return Err(Unresolved::Waiting(Cause::new(Reason::WaitingForRollout, message)));
        }
        Ok(if *optional { content.ok() } else { Some(content?) })
    }

    /// At what the revision pins, or else at the last that is known. Then it also says why the repository cannot be asked.
    pub(crate) async fn checkout(
        &self,
        hub: &Hub,
        files: &Arc<Files>,
        source: &Source,
    ) -> Result<(Checkout, Option<Cause>), Unresolved> {
        let location = Location::new(source, self.namespace(), hub, self.waker).await?;
        let Answer { value, failure } = match self.pins.and_then(|pins| pins.source_of(&location.origin)) {
            Some(pinned) => Answer { value: Some(pinned.into()), failure: None },
            None => files.head(&location, source.interval(), self.asker()),
        };
        match (value, failure) {
            (Some(resolved), outage) => Ok((Checkout { location, resolved, path: source.path.clone() }, outage)),
            (None, Some(cause)) => Err(cause.into()),
            (None, None) => Err(Unresolved::Waiting(outfitter_plan::revision::resolving())),
        }
    }
}
