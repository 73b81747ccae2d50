//! The driver of releases that Sveltos delivers: one Profile for each.
//!
//! A Profile says `LeavePolicies` until the moment that we mean to uninstall. So nobody else's deletion of it, nor of
//! its namespace, removes anything from a cluster.

mod apply;
mod exclusions;
mod profile;
mod registration;
mod remove;
mod secrets;
mod summary;
mod takeover;
mod target;

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use outfitter_api::{Cause, DriftPolicy, NamespacedName};
use outfitter_plan::{ProfileRef, ProfileSpec, Redactor, guard::Permit};
use outfitter_remote::{Hub, Watched, Watches};
use outfitter_sources::Sources;

pub use self::target::ProfileTarget;
use self::{
    profile::ProfileContent,
    target::{Cluster, PROFILE, SUMMARY, SVELTOS_CLUSTER},
};
use crate::{
    Applied, ApplyPolicy, Attempt, Clients, ClusterInfo, HelmCli, Inputs, Preview, Removal, Resolved, Sides,
    Unresolved,
    driver::Driver,
    release::{self, Release},
};

const WATCHED: &[Watched] = &[
    (PROFILE, "profiles", None),
    (SUMMARY, "clustersummaries", Some(summary::PROFILE_LABEL)),
    (SVELTOS_CLUSTER, "sveltosclusters", None),
];

pub(crate) struct Sveltos {
    hub: Arc<Hub>,
    watches: Watches,
    sources: Sources,
    /// For plans and the guard, and for a release that has lost its Profile.
    helm: Arc<HelmCli>,
}

impl Sveltos {
    pub(crate) fn new(Clients { hub, sources, helm, .. }: &Clients) -> Self {
        Self { hub: hub.clone(), watches: Watches::new(hub, WATCHED), sources: sources.clone(), helm: helm.clone() }
    }

    pub(crate) async fn detach(&self, at: &Attempt<'_>, target: &ProfileTarget) -> Result<Removal, Cause> {
        remove::detach(self.hub.connection(), at, target).await
    }
}

impl Driver for Sveltos {
    type Spec<'a> = ProfileSpec<'a>;
    type Identity = ProfileRef;
    type Target = ProfileTarget;
    type Content = ProfileContent;

    /// Sveltos needs an agent on the cluster to see drift, so it has to be asked for.
    const DEFAULT_DRIFT_POLICY: DriftPolicy = DriftPolicy::Ignore;

    fn target(profile: ProfileRef, cluster: &ClusterInfo) -> ProfileTarget {
        ProfileTarget::new(profile, cluster)
    }

    async fn resolve(&self, spec: Self::Spec<'_>, inputs: &Inputs<'_>) -> Result<Resolved<ProfileContent>, Unresolved> {
        if inputs.cluster.uses_servers_token {
            return Err(registration::needs_servers_token().into());
        }
        let (mut resolved, priority) =
            (release::resolve(&self.hub, &self.sources, spec.release, inputs).await?, inputs.priority);
        resolved.options += &format!(" {priority}");
        Ok(resolved.map(|release| ProfileContent { release, priority }))
    }

    async fn apply(
        &self,
        at: &Attempt<'_>,
        target: &ProfileTarget,
        content: &ProfileContent,
        policy: &ApplyPolicy,
    ) -> Result<Applied, Cause> {
        let release = Release::new(at, &self.helm, &target.profile.release, &content.release.release);
        let outcome =
            apply::apply(self.hub.connection(), &self.sources.charts, &release, target, content, policy).await;
        outcome.map_err(|cause| release::with_advice(cause, content.release.switches))
    }

    async fn difference(
        &self,
        at: &Attempt<'_>,
        target: &ProfileTarget,
        content: &ProfileContent,
    ) -> Result<Option<String>, Cause> {
        let content = &content.release;
        release::difference(&Release::new(at, &self.helm, &target.profile.release, &content.release), content).await
    }

    async fn remove(&self, at: &Attempt<'_>, target: &ProfileTarget, _: Permit) -> Result<Removal, Cause> {
        let recorded = &target.profile.release;
        remove::uninstall(self.hub.connection(), &Release::new(at, &self.helm, recorded, recorded), target).await
    }

    async fn preview(
        &self,
        at: &Preview<'_>,
        target: &ProfileTarget,
        sides: [Option<&ProfileContent>; 2],
        redactor: &mut Redactor,
    ) -> Result<Sides, Cause> {
        let sides = sides.map(|side| side.map(|side| &side.release));
        let sides = release::preview((&self.helm, &self.sources.charts), at, &target.profile.release, sides, redactor);
        // Whether it upgrades what it takes over is up to Sveltos.
        Ok(Sides { is_adopted: false, ..sides.await? })
    }

    /// Of the Profile, its ClusterSummary or its cluster's registration.
    fn next_change(&self, ProfileTarget { profile, cluster }: &ProfileTarget) -> Option<BoxFuture<'static, ()>> {
        let names = [&profile.name, &cluster.name].map(|name| NamespacedName::new(&cluster.namespace, name));
        Some(self.watches.about(names).boxed())
    }

    async fn deregister(&self, cluster: &ClusterInfo) -> Result<Removal, Cause> {
        registration::deregister(self.hub.connection(), &Cluster::new(cluster)).await
    }
}
