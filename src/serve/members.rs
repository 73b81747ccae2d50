//! Which replicas there are. Each keeps a Lease of its own on the hub.

use std::{
    collections::{BTreeSet, HashMap},
    convert::Infallible,
};

use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use outfitter_api::describe;
use outfitter_remote::{FIELD_MANAGER, Replicas};
use serde_json::json;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::lease::{DURATION, REQUEST_TIMEOUT, RETRY_PERIOD};

const LABEL: &str = "outfitter.dev/replica";

pub(super) struct Members {
    leases: Api<Lease>,
    own: String,
    alive: watch::Sender<BTreeSet<String>>,
}

/// By replica: its Lease's resourceVersion, and when that was first seen.
type Observed = HashMap<String, (Option<String>, Instant)>;

fn lease_name(replica: &str) -> String {
    format!("outfitter-replica-{replica}")
}

impl Members {
    pub(super) fn new(hub: &Client, namespace: &str) -> Self {
        let own = Replicas::new_id();
        Self { leases: Api::namespaced(hub.clone(), namespace), alive: watch::Sender::new([own.clone()].into()), own }
    }

    pub(super) fn replicas(&self) -> Replicas {
        Replicas { own: self.own.clone(), all: self.alive.subscribe() }
    }

    pub(super) async fn run(&self) -> Infallible {
        let mut observed = Observed::new();
        loop {
            match timeout(REQUEST_TIMEOUT, self.renew_and_look(&mut observed)).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => tracing::warn!(error = ?describe(&error), "cannot keep this replica's Lease"),
                Err(_) => tracing::warn!("cannot keep this replica's Lease: the hub does not answer"),
            }
            sleep(RETRY_PERIOD).await;
        }
    }

    async fn renew_and_look(&self, observed: &mut Observed) -> kube::Result<()> {
        let name = lease_name(&self.own);
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
            "metadata": {"name": name, "labels": {LABEL: self.own}},
            "spec": {"holderIdentity": std::env::var("HOSTNAME").unwrap_or_default(), "renewTime": MicroTime(Timestamp::now())},
        });
        self.leases.patch(&name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(lease)).await?;
        let mut before = std::mem::take(observed);
        for lease in self.leases.list(&ListParams::default().labels(LABEL)).await? {
            let (replica, version) = (lease.labels().get(LABEL).cloned().unwrap_or_default(), lease.resource_version());
            let unchanged = before.remove(&replica).filter(|(known, _)| *known == version);
            observed.insert(replica, unchanged.unwrap_or((version, Instant::now())));
        }
        let (alive, dead) =
            observed.keys().cloned().partition::<BTreeSet<_>, _>(|id| observed[id].1.elapsed() < DURATION);
        self.alive.send_if_modified(|known| std::mem::replace(known, alive) != *known);
        for replica in dead {
            self.delete(&replica).await;
        }
        Ok(())
    }

    /// If this fails, another replica does it.
    async fn delete(&self, replica: &str) {
        _ = timeout(REQUEST_TIMEOUT, self.leases.delete(&lease_name(replica), &DeleteParams::default())).await;
    }

    pub(super) async fn leave(&self) {
        self.delete(&self.own).await;
    }
}
