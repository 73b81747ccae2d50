//! Which keys a write to the registry concerns.

mod addon;

use std::time::Duration;

use outfitter_api::{
    Bundle, CONTROL_PLANE_READY, ClusterAddon, ClusterDiscovery, DISCOVERY_LABEL, ManagedCluster, ManagedService,
    Metadata, Object, SERVICE_LABEL, ServiceTemplate, Spec,
};
use outfitter_apiserver::registry::{ApiError, Change, Filter, Handle};
use serde::de::DeserializeOwned;

use crate::{
    context::Context,
    queue::{Key, Name},
};

const STORE_RETRY_PAUSE: Duration = Duration::from_secs(1);

pub(crate) async fn follow(context: &Context) {
    let queue = &context.queue;
    let add_cluster_of =
        |addon: &ClusterAddon| queue.add(Key::Cluster(Name::beside(&addon.metadata, &addon.spec.cluster_ref.name)));
    // A template that is being deleted waits for its last user.
    let add_templates_of = |metadata: &Metadata, bundle: &Bundle| {
        bundle.service_templates().for_each(|name| queue.add(Key::Template(Name::beside(metadata, name))));
    };
    tokio::join!(
        addon::follow(context),
        each_change(&context.clusters, async |cluster: &ManagedCluster, previous, more_than_status| follow_cluster(
            context,
            cluster,
            previous,
            more_than_status
        )
        .await),
        each_change(&context.discoveries, async |discovery: &ClusterDiscovery, _, more_than_status| {
            if more_than_status {
                queue.add(Key::Discovery(Name::of(&discovery.metadata)));
                let children = Filter::Label { key: DISCOVERY_LABEL, value: &discovery.metadata.name };
                let children = context.clusters.list(&discovery.metadata.namespace, children).await?;
                children.iter().for_each(|cluster| queue.add(Key::Cluster(Name::of(&cluster.metadata))));
            }
            Ok(())
        }),
        each_change(&context.services, async |service: &ManagedService, previous, more_than_status| {
            if let Some(good) = previous
                .and_then(ManagedService::last_good)
                .filter(|good| more_than_status || service.last_good() != Some(good))
            {
                add_templates_of(&service.metadata, &good.bundle);
            }
            if more_than_status {
                queue.add(Key::Service(Name::of(&service.metadata)));
                previous.inspect(|old| add_templates_of(&old.metadata, &old.spec.bundle));
                let children = Filter::Label { key: SERVICE_LABEL, value: &service.metadata.name };
                context.addons.list(&service.metadata.namespace, children).await?.iter().for_each(add_cluster_of);
            }
            Ok(())
        }),
        each_change(&context.templates, async |template: &ServiceTemplate, _, more_than_status| {
            if more_than_status {
                queue.add(Key::Template(Name::of(&template.metadata)));
                let addons = context.addons.list(&template.metadata.namespace, Filter::All).await?;
                let uses = |addon: &&ClusterAddon| {
                    addon.spec.bundle.service_templates().any(|name| name == template.metadata.name)
                };
                addons.iter().filter(uses).for_each(add_cluster_of);
            }
            Ok(())
        }),
    );
}

async fn follow_cluster(
    context: &Context,
    cluster: &ManagedCluster,
    previous: Option<&ManagedCluster>,
    more_than_status: bool,
) -> Result<(), ApiError> {
    let (queue, name, old) = (&context.queue, Name::of(&cluster.metadata), previous.unwrap_or(cluster));
    queue.add(Key::Cluster(name.clone()));
    if cluster.spec.eks.is_some() {
        if more_than_status || old.status.eks != cluster.status.eks {
            queue.add(Key::EksToken(name.clone()));
        }
        if more_than_status
            || old.status.upgrade != cluster.status.upgrade
            || old.is_suspended() != cluster.is_suspended()
        {
            queue.add(Key::Eks(name.clone()));
        }
    }
    let standing = |cluster: &ManagedCluster| {
        (cluster.status.conditions.get(CONTROL_PLANE_READY).map(|ready| ready.status), cluster.is_suspended())
    };
    let is_seen_alike = old.status.cluster_api == cluster.status.cluster_api
        && old.presence() == cluster.presence()
        && old.status.api_server == cluster.status.api_server
        && standing(old) == standing(cluster);
    if more_than_status || !is_seen_alike {
        let services = context.services.list(&name.namespace, Filter::All).await?;
        services.iter().for_each(|service| queue.add(Key::Service(Name::of(&service.metadata))));
        let discoveries = context.discoveries.list(&name.namespace, Filter::All).await?;
        discoveries.iter().for_each(|discovery| queue.add(Key::Discovery(Name::of(&discovery.metadata))));
    }
    Ok(())
}

/// Calls `react` with the object's last known state, the one before, and whether more than its status changed.
async fn each_change<S: Spec, T: DeserializeOwned + AsRef<Metadata>>(
    handle: &Handle<Object<S>>,
    react: impl AsyncFn(&T, Option<&T>, bool) -> Result<(), ApiError>,
) {
    let mut changes = handle.changes::<T>();
    loop {
        for change in changes.next().await {
            let reaction = async {
                let Change { previous, current } = change?;
                let metadata = |object: &T| Metadata { resource_version: String::new(), ..object.as_ref().clone() };
                let more_than_status = previous.as_ref().map(metadata) != current.as_ref().map(metadata);
                match current.as_ref().or(previous.as_ref()) {
                    Some(object) => loop {
                        match react(object, previous.as_ref(), more_than_status).await {
                            Err(error) if error.is_unavailable() => tokio::time::sleep(STORE_RETRY_PAUSE).await,
                            outcome => break outcome,
                        }
                    },
                    None => Ok(()),
                }
            };
            if let Err(error) = reaction.await {
                tracing::error!(kind = S::KIND, error = ?error.to_string(), "cannot follow a change");
            }
        }
    }
}
