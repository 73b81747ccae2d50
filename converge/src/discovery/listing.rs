//! Listings, each in a task of its own, so that a slow region delays no other and no controller.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{StreamExt, future::OptionFuture, stream};
use outfitter_api::{AksAccess, AzureSubscription, Cause, ClusterDiscovery, EksState, GkeAccess, LabelSelector};
use outfitter_cloud::{Account, Azure, GkeCluster, Tags};
use outfitter_plan::cloud::labels_from_tags;
use outfitter_remote::{Backoff, Hub, Waker, Watches, cluster_api};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::credentials::Credentials;

const REGION_LABEL: &str = "topology.kubernetes.io/region";
const READS_AT_ONCE: usize = 4;
const AKS: &str = "aks";
const CLUSTER_API: &str = "clusterAPI";

#[derive(Clone)]
pub(super) struct Found {
    /// `<scope>/<identity there>`, where the scope is what one listing covers.
    pub(super) id: String,
    /// What to call its ManagedCluster.
    pub(super) name: String,
    /// An error for a cluster that is there, and could not be read.
    pub(super) details: Result<(Tags, Origin), Cause>,
    /// It is being deleted, or had a ManagedCluster of someone else's, which may have taken it along. Only a later listing can tell.
    pub(super) in_doubt: bool,
}

/// It may hold a credential, so it has no `Debug`.
#[derive(Clone)]
pub(super) enum Origin {
    Eks {
        region: String,
        name: String,
        arn: String,
        endpoint: String,
    },
    Gke {
        access: GkeAccess,
        host: String,
    },
    /// Without a `kubeconfig` it has no local accounts.
    Aks {
        access: AksAccess,
        hosts: Vec<String>,
        kubeconfig: Option<Vec<u8>>,
    },
    ClusterApi {
        name: String,
    },
}

#[derive(Clone, Default)]
pub(super) struct Listing {
    /// From the last listing that was complete.
    pub(super) found: Vec<Found>,
    /// The cloud account that it was of, if the credentials choose that.
    pub(super) account: Option<String>,
    /// Why the latest was not.
    pub(super) failure: Option<Cause>,
}

/// By scope. `None` until the first listing has ended.
pub(super) type Listings = BTreeMap<String, Option<Listing>>;

/// Where clusters are found.
#[derive(Clone)]
pub(crate) struct Providers {
    pub(crate) hub: Arc<Hub>,
    pub(crate) credentials: Arc<Credentials>,
    pub(crate) capi_watches: Arc<Watches>,
}

/// Lists until it is dropped.
pub(crate) struct Lister {
    pub(super) inputs: String,
    pub(super) listings: Arc<Mutex<Listings>>,
    _tasks: Vec<AbortOnDropHandle<()>>,
}

impl Lister {
    pub(super) fn doubt(&self, ids: &[&str]) {
        let mut listings = self.listings.lock();
        let found = listings.values_mut().flatten().flat_map(|listing| &mut listing.found);
        found.filter(|found| ids.contains(&found.id.as_str())).for_each(|found| found.in_doubt = true);
    }

    pub(super) fn start(providers: &Providers, discovery: &ClusterDiscovery, inputs: String, waker: &Waker) -> Self {
        let scopes = match (&discovery.spec.eks, &discovery.spec.gke, &discovery.spec.aks) {
            (Some(eks), ..) => eks.regions.clone(),
            (_, Some(gke), _) => gke.projects.clone(),
            (.., Some(_)) => vec![AKS.into()],
            _ => vec![CLUSTER_API.into()],
        };
        let listings = Arc::new(Mutex::new(scopes.iter().map(|scope| (scope.clone(), None)).collect::<Listings>()));
        let start = |scope| {
            AbortOnDropHandle::new(tokio::spawn(keep_listing(
                providers.clone(),
                discovery.clone(),
                scope,
                listings.clone(),
                waker.clone(),
            )))
        };
        Self { inputs, _tasks: scopes.into_iter().map(start).collect(), listings }
    }
}

async fn keep_listing(
    providers: Providers,
    discovery: ClusterDiscovery,
    scope: String,
    listings: Arc<Mutex<Listings>>,
    waker: Waker,
) {
    let (interval, mut backoff) = (discovery.spec.interval.span(), Backoff::default());
    loop {
        let changed =
            discovery.spec.cluster_api.as_ref().map(|_| providers.capi_watches.within(&discovery.metadata.namespace));
        let outcome = Box::pin(list(&providers, &discovery, &scope, &waker)).await;
        let is_whole = outcome.as_ref().is_ok_and(|(found, _)| found.iter().all(|cluster| cluster.details.is_ok()));
        if let Some(listing) = listings.lock().get_mut(&scope).map(Option::get_or_insert_default) {
            listing.failure = outcome.map(|listed| (listing.found, listing.account) = listed).err();
        }
        waker.wake();
        let pause: Duration = if is_whole { interval } else { backoff.pause(interval) };
        backoff = if is_whole { Backoff::default() } else { backoff };
        tokio::select! {
            () = tokio::time::sleep(pause) => {}
            Some(()) = OptionFuture::from(changed) => {}
        }
    }
}

/// Every cluster of the scope that the selector takes, with the account that they are in.
async fn list(
    providers: &Providers,
    discovery: &ClusterDiscovery,
    scope: &str,
    waker: &Waker,
) -> Result<(Vec<Found>, Option<String>), Cause> {
    let (credentials, namespace) = (&providers.credentials, &discovery.metadata.namespace);
    let selector = discovery.spec.selector.clone().unwrap_or_default();
    if let Some(eks) = &discovery.spec.eks {
        let account = credentials.aws(namespace, &eks.access, scope, waker).await?;
        let account_id = &account.identity().await?.account_id;
        let clusters = stream::iter(account.cluster_names().await?)
            .map(|name| describe_eks(&account, account_id, name, &selector));
        let found = clusters.buffered(READS_AT_ONCE).collect::<Vec<_>>().await.into_iter().flatten().collect();
        Ok((found, Some(account_id.clone())))
    } else if let Some(aks) = &discovery.spec.aks {
        Ok((list_aks(&credentials.azure_of(namespace, aks, waker).await?, aks, &selector).await?, None))
    } else if let Some(gke) = &discovery.spec.gke {
        let secret = gke.credentials_secret_ref.as_ref();
        let clusters =
            credentials.google(namespace, &credentials.read(namespace, secret, waker).await?)?.clusters(scope).await?;
        let found = |GkeCluster { name, location, labels, is_deleting, host, .. }| {
            // A zone is its region and a letter.
            let region =
                location.rsplit_once('-').filter(|(_, zone)| zone.len() == 1).map_or(&*location, |(region, _)| region);
            let labels = Some(labels_of(&labels, region)).filter(|labels| selector.matches(labels))?;
            let (id, own_name) = (format!("{scope}/{location}/{name}"), format!("{name}-{location}"));
            let access = GkeAccess { project: scope.into(), location, name, credentials_secret_ref: secret.cloned() };
            Some(Found {
                id,
                name: own_name,
                details: Ok((labels, Origin::Gke { access, host })),
                in_doubt: is_deleting,
            })
        };
        Ok((clusters.into_iter().filter_map(found).collect(), None))
    } else {
        let clusters = cluster_api::list(providers.hub.connection(), namespace).await?.into_iter();
        // The cluster controller carries its labels over.
        let found = |name: String| Found {
            id: format!("{CLUSTER_API}/{name}"),
            name: name.clone(),
            details: Ok((Tags::new(), Origin::ClusterApi { name })),
            in_doubt: false,
        };
        Ok((clusters.filter(|(_, labels)| selector.matches(labels)).map(|(name, _)| found(name)).collect(), None))
    }
}

fn labels_of(tags: &Tags, region: &str) -> Tags {
    labels_from_tags(&tags.clone().into_iter().chain([(REGION_LABEL.into(), region.into())]).collect())
}

async fn describe_eks(account: &Account, account_id: &str, name: String, selector: &LabelSelector) -> Option<Found> {
    let region = account.region();
    let observed = account.eks(&name).cluster().await.transpose()?;
    let in_doubt = observed.as_ref().is_ok_and(|observed| observed.state == EksState::Deleting);
    let details = match observed {
        Ok(observed) => {
            let labels = Some(labels_of(&observed.tags, region)).filter(|labels| selector.matches(labels))?;
            Ok((
                labels,
                Origin::Eks {
                    region: region.into(),
                    name: name.clone(),
                    arn: observed.arn,
                    endpoint: observed.endpoint,
                },
            ))
        }
        Err(error) => Err(error.into()),
    };
    Some(Found { id: format!("{region}/{account_id}/{name}"), name: format!("{name}-{region}"), details, in_doubt })
}

async fn list_aks(azure: &Azure, at: &AzureSubscription, selector: &LabelSelector) -> Result<Vec<Found>, Cause> {
    let (mut found, subscription) = (Vec::new(), &at.subscription_id);
    for cluster in azure.clusters(subscription).await? {
        let labels = labels_of(&cluster.tags, &cluster.location);
        if selector.matches(&labels) {
            let kubeconfig = OptionFuture::from(cluster.has_local_accounts.then(|| azure.admin_kubeconfig(&cluster)));
            let kubeconfig = kubeconfig.await.transpose().map_err(Cause::from);
            let access = AksAccess {
                subscription: at.clone(),
                resource_group: cluster.resource_group.clone(),
                name: cluster.name.clone(),
            };
            // Azure's names are the same in any case, and it does not keep to one.
            found.push(Found {
                id: format!("{AKS}/{subscription}/{}/{}", cluster.resource_group, cluster.name).to_lowercase(),
                name: format!("{}-{}", cluster.name, cluster.resource_group).to_lowercase(),
                in_doubt: false,
                details: kubeconfig
                    .map(|kubeconfig| (labels, Origin::Aks { access, hosts: cluster.hosts, kubeconfig })),
            });
        }
    }
    Ok(found)
}
