//! From a ManagedCluster's spec to a working connection.

use std::sync::Arc;

use outfitter_api::{Cause, DISCOVERY_LABEL, Endpoint, ManagedCluster, SecretKeyRef, SourceKind};

use crate::{
    connection::{Connection, Health, Prober, Session, UNAUTHORIZED, parse_kubeconfig, server_of},
    context::Context,
    eks::kubeconfigs::Minted,
    queue::{Key, Name},
};

/// What a connection was last made from. It may be a credential, so it has no `Debug`.
#[derive(PartialEq)]
enum Origin {
    Kubeconfig(Vec<u8>),
    ServiceAccount(String),
}

struct Live {
    origin: Origin,
    connection: Arc<Connection>,
    prober: Prober,
}

#[derive(Default)]
pub(super) struct Link {
    /// Kept when the Secret goes, for a teardown that starts at the same moment.
    live: Option<Live>,
    reconcile_at: String,
    reread_after_401: bool,
}

impl Link {
    pub(super) fn connection(&self) -> Option<&Arc<Connection>> {
        self.live.as_ref().map(|live| &live.connection)
    }

    pub(super) fn endpoint(&self) -> Option<Endpoint> {
        let server = &self.connection()?.server;
        let url = url::Url::parse(server).ok()?;
        Some(Endpoint {
            url: server.clone(),
            host: url.host_str()?.trim_matches(['[', ']']).into(),
            port: url.port_or_known_default()?.into(),
        })
    }

    /// Follows the spec and the credentials, and says how the cluster is. It never waits for the cluster.
    pub(super) async fn refresh(&mut self, context: &Context, cluster: &ManagedCluster) -> Health {
        let connected = self.connect(context, cluster).await;
        let live = match (connected, &self.live) {
            // Its discovery is about to write the Secret.
            (Err(cause), live)
                if cause.reason == "SecretNotFound" && cluster.metadata.labels.contains_key(DISCOVERY_LABEL) =>
            {
                match live {
                    Some(live) => live,
                    None => return Health::Unknown,
                }
            }
            (Err(cause), live) if live.is_none() || !cluster.metadata.is_deleting() => return Health::Down(cause),
            (_, None) => return Health::Unknown,
            (_, Some(live)) => live,
        };
        if self.reconcile_at != cluster.metadata.reconcile_at() {
            self.reconcile_at = cluster.metadata.reconcile_at().into();
            live.connection.suspect();
        }
        let health = live.prober.health();
        // The watch may have missed a rotation, so a 401 makes us ask the hub, once.
        let refused = matches!(&health, Health::Down(cause) if cause.reason == UNAUTHORIZED);
        if !std::mem::replace(&mut self.reread_after_401, refused)
            && refused
            && let Some(secret) = cluster.spec.kubeconfig_secret()
        {
            context.hub.forget(SourceKind::Secret, Name::beside(&cluster.metadata, &secret.name));
        }
        health
    }

    async fn connect(&mut self, context: &Context, cluster: &ManagedCluster) -> Result<(), Cause> {
        let key = Key::Cluster(Name::of(&cluster.metadata));
        let origin = match (&cluster.spec.kubeconfig_secret(), &cluster.spec.hub) {
            (Some(access), _) => Origin::Kubeconfig(read_kubeconfig(context, cluster, access, &key).await?),
            (None, Some(hub)) => Origin::ServiceAccount(hub.service_account_name.clone()),
            (None, None) => {
                match context.minted.lock().get(&Name::of(&cluster.metadata)).cloned().unwrap_or_default() {
                    Minted { kubeconfig: Some(kubeconfig), .. } => Origin::Kubeconfig(kubeconfig),
                    Minted { failure, .. } => return failure.map_or(Ok(()), Err),
                }
            }
        };
        if self.live.as_ref().is_some_and(|live| live.origin == origin) {
            return Ok(());
        }
        let config = origin.config(context, cluster)?;
        let (server, session) = (server_of(&config), Session::new(config)?);
        match &mut self.live {
            Some(live) if live.connection.server == server => {
                live.connection.renew(session);
                live.origin = origin;
            }
            other => {
                let (connection, queue) = (Connection::new(session), context.queue.clone());
                let prober = Prober::start(connection.clone(), context.resync_interval, move || queue.add(key.clone()));
                *other = Some(Live { origin, connection, prober });
            }
        }
        Ok(())
    }
}

/// A connection for one request of a user's. It needs no loop to be running.
pub(crate) async fn connect_once(context: &Context, cluster: &ManagedCluster) -> Result<Arc<Connection>, Cause> {
    let origin = match (&cluster.spec.kubeconfig_secret(), &cluster.spec.hub) {
        (Some(access), _) => Origin::Kubeconfig(read_kubeconfig(context, cluster, access, &Key::Nobody).await?),
        (None, Some(hub)) => Origin::ServiceAccount(hub.service_account_name.clone()),
        (None, None) => {
            let name = cluster.status.eks.as_ref().map(|eks| eks.kubeconfig_secret.clone()).unwrap_or_default();
            Origin::Kubeconfig(
                read_kubeconfig(context, cluster, &SecretKeyRef { name, key: String::new() }, &Key::Nobody).await?,
            )
        }
    };
    let config = origin.config(context, cluster)?;
    crate::address::resolve(config.cluster_url.host().unwrap_or_default())
        .await
        .map_err(|why| Cause::new(crate::connection::UNREACHABLE, why))?;
    Ok(Connection::new(Session::new(config)?))
}

impl Origin {
    fn config(&self, context: &Context, cluster: &ManagedCluster) -> Result<kube::Config, Cause> {
        match self {
            Self::ServiceAccount(name) => Ok(context.hub.config_as(&cluster.metadata.namespace, name)),
            Self::Kubeconfig(text) => parse_kubeconfig(text).map_err(|why| {
                let source = cluster
                    .spec
                    .kubeconfig_secret()
                    .map_or("from EKS".into(), |secret| format!("in Secret {:?}", secret.name));
                Cause::new("InvalidKubeconfig", format!("the kubeconfig {source} cannot be used: {why}"))
            }),
        }
    }
}

async fn read_kubeconfig(
    context: &Context,
    cluster: &ManagedCluster,
    access: &SecretKeyRef,
    reader: &Key,
) -> Result<Vec<u8>, Cause> {
    let (name, key) = (&access.name, access.key.as_str());
    let secret = context.hub.secret(Name::beside(&cluster.metadata, name), reader).await?;
    let key = match key {
        "" => ["value", "kubeconfig"].into_iter().find(|key| secret.data.contains_key(*key)).unwrap_or("value"),
        given => given,
    };
    secret.key(SourceKind::Secret, name, key).map(<[u8]>::to_vec)
}
