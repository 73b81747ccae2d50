//! The ClusterDiscovery reconciler. It has no finalizer: the hub's garbage collector takes its ManagedClusters, and
//! then their Secrets.

mod children;
mod listing;

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use outfitter_api::{Cause, ClusterDiscovery, ClusterDiscoveryStatus, Standing};
use outfitter_apiserver::registry::{ApiError, Filter};
use serde_json::json;

pub(crate) use self::listing::Lister;
use self::{children::Child, listing::Listings};
use crate::{
    cluster::keep_kubeconfig,
    context::{Context, PROBLEM_LIMIT, WRITES_AT_ONCE, brief_list},
    queue::{Key, Name, Reconciled},
};

const RETRY_PAUSE: Duration = Duration::from_secs(5);

pub(crate) async fn reconcile(context: &Arc<Context>, name: &Name) -> Reconciled {
    let discovery = context.discoveries.get(&name.namespace, &name.name).await?;
    let Some(mut discovery) = discovery.filter(|discovery| !discovery.metadata.is_deleting()) else {
        context.listers.lock().remove(name);
        return Ok(None);
    };
    let mut status =
        ClusterDiscoveryStatus { observed_generation: discovery.metadata.generation, ..discovery.status.clone() };
    let mut retry = None;
    let verdict = if discovery.spec.suspend {
        context.listers.lock().remove(name);
        (Standing::Suspended, Cause::new("Suspended", "spec.suspend is set"))
    } else {
        let listings = listings(context, &discovery).await;
        let clusters = context.clusters.list(&name.namespace, Filter::All).await?;
        let mut plan = children::plan(&discovery, &listings, &clusters);
        context.listers.lock().get(name).inspect(|lister| lister.doubt(&plan.skipped));
        let awaited: Vec<_> =
            listings.iter().filter(|(_, listing)| listing.is_none()).map(|(scope, _)| scope).collect();
        let (count, reader) = (plan.children.len() + plan.unknown, Key::Discovery(name.clone()));
        let writes: Vec<_> = plan.children.iter().map(|child| keep(context, child, &reader)).collect();
        let mut outcomes: Vec<_> = stream::iter(writes).buffered(WRITES_AT_ONCE).collect().await;
        for cluster in plan.pruned {
            outcomes.push(context.clusters.delete(cluster).await.map(|()| None));
        }
        for outcome in outcomes {
            let problem = match outcome {
                Err(error) if error.is_stale() => return Err(error),
                Err(error) => Some(Cause::new("ClusterRefused", format!("cannot write a ManagedCluster: {error}"))),
                Ok(problem) => problem,
            };
            retry = retry.or(problem.as_ref().map(|_| RETRY_PAUSE));
            plan.problems.extend(problem);
        }
        // After a restart, what was said stands until every listing has come.
        if !awaited.is_empty()
            && discovery.status.observed_generation == discovery.metadata.generation
            && plan.problems.is_empty()
        {
            return Ok(retry);
        }
        (status.clusters, status.skipped) = (count as i32, plan.skipped.len() as i32);
        status.problems = plan.problems.iter().take(PROBLEM_LIMIT).map(|problem| problem.message.clone()).collect();
        match plan.problems.into_iter().next() {
            Some(first) => (Standing::Stalled, first),
            None if awaited.is_empty() => {
                (Standing::Ready, Cause::new("Listed", "every cluster that was found has a ManagedCluster"))
            }
            None => (Standing::Reconciling, Cause::new("Listing", format!("listing {}", brief_list(awaited)))),
        }
    };
    context
        .write_status(&context.discoveries, &mut discovery, status, |status| &mut status.conditions, verdict)
        .await?;
    Ok(retry.or(Some(context.resync_interval)))
}

/// The latest listings. New credentials, a new spec and `reconcile-at` start them anew.
async fn listings(context: &Arc<Context>, discovery: &ClusterDiscovery) -> Listings {
    let (name, metadata, spec) = (Name::of(&discovery.metadata), &discovery.metadata, &discovery.spec);
    let eks_secret = spec.eks.as_ref().and_then(|eks| eks.access.credentials_secret_ref.as_ref());
    let credentials = match eks_secret.or(spec.aks.as_ref().and_then(|aks| aks.credentials_secret_ref.as_ref())) {
        Some(secret) => {
            context.hub.secret(Name::beside(metadata, &secret.name), &Key::Discovery(name.clone())).await.ok()
        }
        None => None,
    };
    let credentials = credentials.as_ref().map(|secret| &secret.data);
    let inputs =
        context.installation.digest(&json!([metadata.uid, metadata.generation, metadata.reconcile_at(), credentials]));
    let mut listers = context.listers.lock();
    let lister = listers
        .remove(&name)
        .filter(|lister| lister.inputs == inputs)
        .unwrap_or_else(|| Lister::start(context, discovery, inputs));
    listers.entry(name).or_insert(lister).listings.lock().clone()
}

/// The Secret's owner is taken from the write's own answer. Returns what went wrong with the Secret.
async fn keep(
    context: &Context,
    Child { wanted, existing, kubeconfig }: &Child<'_>,
    reader: &Key,
) -> Result<Option<Cause>, ApiError> {
    let cluster = match existing {
        Some(existing) if *existing == wanted => wanted.clone(),
        Some(_) => context.clusters.update(wanted).await?,
        None => context.clusters.create(wanted).await?,
    };
    Ok(match kubeconfig {
        Some(kubeconfig) => {
            keep_kubeconfig(context, &cluster, &format!("{}-kubeconfig", cluster.metadata.name), kubeconfig, reader)
                .await
                .err()
        }
        None => None,
    })
}
