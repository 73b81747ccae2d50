//! The ClusterDiscovery controller. It has no finalizer: the hub's garbage collector takes its ManagedClusters, and
//! then their Secrets.

mod children;
mod listing;

use std::time::Duration;

use futures::{StreamExt, stream};
use outfitter_api::{
    Cause, ClusterDiscovery, ClusterDiscoverySpec, ClusterDiscoveryStatus, ManagedClusterSpec, NamespacedName,
    Readiness, Reason, brief_list,
};
use outfitter_apiserver::registry::{ApiError, Filter};
use outfitter_plan::Installation;
use outfitter_remote::Waker;
use serde_json::json;

pub(crate) use self::listing::Providers;
use self::{
    children::{Child, Plan},
    listing::{Lister, Listings},
};
use crate::{
    kubeconfig_secret::KubeconfigSecrets,
    queue::{Key, PerObject, Queue, Reconciled},
    store::{PROBLEM_LIMIT, Store, WRITES_AT_ONCE},
};

const RETRY_PAUSE: Duration = Duration::from_secs(5);

pub(crate) struct DiscoveryController {
    pub(crate) discoveries: Store<ClusterDiscoverySpec>,
    pub(crate) clusters: Store<ManagedClusterSpec>,
    pub(crate) providers: Providers,
    pub(crate) secrets: KubeconfigSecrets,
    pub(crate) installation: Installation,
    pub(crate) queue: Queue,
    pub(crate) resync_interval: Duration,
    pub(crate) listers: PerObject<Lister>,
}

impl DiscoveryController {
    pub(crate) async fn reconcile(&self, name: &NamespacedName) -> Reconciled {
        let discovery = self.discoveries.get(&name.namespace, &name.name).await?;
        let Some(mut discovery) = discovery.filter(|discovery| !discovery.metadata.is_deleting()) else {
            self.listers.lock().remove(name);
            return Ok(None);
        };
        let mut status =
            ClusterDiscoveryStatus { observed_generation: discovery.metadata.generation, ..discovery.status.clone() };
        if discovery.spec.suspend {
            self.listers.lock().remove(name);
            let readiness = (Readiness::Suspended, Cause::new(Reason::Suspended, "spec.suspend is set"));
            return self
                .discoveries
                .write_status(&mut discovery, status, readiness)
                .await
                .map(|_| Some(self.resync_interval));
        }
        let waker = self.queue.waker(Key::Discovery(name.clone()));
        let listings = self.listings(&discovery, &waker).await;
        let clusters = self.clusters.list(&name.namespace, Filter::All).await?;
        let plan = children::plan(&discovery, &listings, &clusters);
        self.listers.lock().get(name).inspect(|lister| lister.doubt(&plan.skipped));
        let failures = self.commit(&plan, &waker).await?;
        let retry = (!failures.is_empty()).then_some(RETRY_PAUSE);

        let problems = [plan.problems, failures].concat();
        let awaited: Vec<_> =
            listings.iter().filter(|(_, listing)| listing.is_none()).map(|(scope, _)| scope).collect();
        // After a restart, what was said stands until every listing has come.
        if !awaited.is_empty()
            && discovery.status.observed_generation == discovery.metadata.generation
            && problems.is_empty()
        {
            return Ok(retry);
        }
        (status.clusters, status.skipped) = ((plan.children.len() + plan.unknown) as i32, plan.skipped.len() as i32);
        status.problems = problems.iter().take(PROBLEM_LIMIT).map(|problem| problem.message.clone()).collect();
        let readiness = match problems.into_iter().next() {
            Some(first) => (Readiness::Stalled, first),
            None if awaited.is_empty() => {
                (Readiness::Ready, Cause::new(Reason::Listed, "every cluster that was found has a ManagedCluster"))
            }
            None => (Readiness::Reconciling, Cause::new(Reason::Listing, format!("listing {}", brief_list(awaited)))),
        };
        self.discoveries.write_status(&mut discovery, status, readiness).await?;
        Ok(retry.or(Some(self.resync_interval)))
    }

    /// The latest listings. New credentials, a new spec and `reconcile-at` start them anew.
    async fn listings(&self, discovery: &ClusterDiscovery, waker: &Waker) -> Listings {
        let (name, metadata, spec) = (discovery.metadata.namespaced_name(), &discovery.metadata, &discovery.spec);
        // The listing reports a Secret that cannot be read.
        let credentials = match spec.credentials_secret() {
            Some(secret) => self.providers.hub.secret(metadata.sibling(&secret.name), waker).await.ok(),
            None => None,
        };
        let credentials = credentials.as_ref().map(|secret| &secret.data);
        let inputs =
            self.installation.digest(&json!([metadata.uid, metadata.generation, metadata.reconcile_at(), credentials]));
        let mut listers = self.listers.lock();
        let lister = listers.remove(&name).filter(|lister| lister.inputs == inputs);
        let lister = lister.unwrap_or_else(|| Lister::start(&self.providers, discovery, inputs, waker));
        listers.entry(name).or_insert(lister).listings.lock().clone()
    }

    /// Returns why some writes were refused. It fails only if one has lost a race.
    async fn commit(&self, plan: &Plan<'_>, waker: &Waker) -> Result<Vec<Cause>, ApiError> {
        let writes: Vec<_> = plan.children.iter().map(|child| self.write(child, waker)).collect();
        let mut outcomes: Vec<_> = stream::iter(writes).buffered(WRITES_AT_ONCE).collect().await;
        for cluster in &plan.pruned {
            outcomes.push(self.clusters.delete(cluster).await.map(|()| None));
        }
        let failure = |outcome: Result<_, ApiError>| match outcome {
            Err(error) if !error.is_stale() => {
                Some(Ok(Cause::new(Reason::ClusterRefused, format!("cannot write a ManagedCluster: {error}"))))
            }
            outcome => outcome.transpose(),
        };
        outcomes.into_iter().filter_map(failure).collect()
    }

    /// The Secret's owner is taken from the write's own answer. Returns what went wrong with the Secret.
    async fn write(
        &self,
        Child { wanted, existing, kubeconfig }: &Child<'_>,
        waker: &Waker,
    ) -> Result<Option<Cause>, ApiError> {
        let cluster = match existing {
            Some(existing) if *existing == wanted => wanted.clone(),
            Some(_) => self.clusters.update(wanted).await?,
            None => self.clusters.create(wanted).await?,
        };
        let Some(kubeconfig) = kubeconfig else { return Ok(None) };
        Ok(self.secrets.ensure(&cluster, &cluster.issued_kubeconfig_secret(), kubeconfig, waker).await.err())
    }
}
