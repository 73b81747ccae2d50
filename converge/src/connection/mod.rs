//! One cluster's client, credentials, limits and circuit breaker.

mod kubeconfig;
mod probe;
mod requests;

use std::{collections::HashMap, sync::Arc, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use outfitter_api::Cause;
use outfitter_apiserver::describe;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};

pub(crate) use self::{
    kubeconfig::{for_helm, parse as parse_kubeconfig, rebuild as rebuild_kubeconfig},
    probe::{Health, Prober, UNAUTHORIZED, UNREACHABLE},
    requests::{CallError, Patch},
};

const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
const REQUESTS_AT_ONCE: usize = 8;
const HELM_RUNS_AT_ONCE: usize = 4;

/// One set of credentials, and the client that uses them.
pub(crate) struct Session {
    pub(crate) config: kube::Config,
    client: kube::Client,
}

impl Session {
    pub(crate) fn new(mut config: kube::Config) -> Result<Self, Cause> {
        config.connect_timeout = Some(CONNECT_PATIENCE);
        config.default_retry = false;
        let client = kube::Client::try_from(config.clone());
        let unusable =
            |error| Cause::new("InvalidKubeconfig", format!("the credentials cannot be used: {}", describe(&error)));
        Ok(Self { config, client: client.map_err(unusable)? })
    }
}

/// The way to one API server. It outlives its credentials, so a rotation interrupts nothing.
pub(crate) struct Connection {
    pub(crate) server: String,
    session: watch::Sender<Arc<Session>>,
    /// Rung by a request that got no answer or a 401, to make the prober look now.
    suspicion: Notify,
    requests: Semaphore,
    pub(crate) helm_runs: Arc<Semaphore>,
    /// Discovery, by API version.
    resources: Mutex<HashMap<String, Vec<APIResource>>>,
}

impl Connection {
    pub(crate) fn new(session: Session) -> Arc<Self> {
        Arc::new(Self {
            server: server_of(&session.config),
            session: watch::Sender::new(session.into()),
            suspicion: Notify::new(),
            requests: Semaphore::new(REQUESTS_AT_ONCE),
            helm_runs: Semaphore::new(HELM_RUNS_AT_ONCE).into(),
            resources: Mutex::default(),
        })
    }

    /// The current credentials, and news of later ones.
    pub(crate) fn sessions(&self) -> watch::Receiver<Arc<Session>> {
        self.session.subscribe()
    }

    pub(crate) fn renew(&self, session: Session) {
        self.session.send_replace(session.into());
        self.suspect();
    }

    pub(crate) fn suspect(&self) {
        self.suspicion.notify_one();
    }

    fn client(&self) -> kube::Client {
        self.session.borrow().client.clone()
    }
}

pub(crate) fn server_of(config: &kube::Config) -> String {
    config.cluster_url.to_string().trim_end_matches('/').into()
}
