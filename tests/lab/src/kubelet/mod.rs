//! Stands in for the kubelet and the workload controllers: no Pod ever runs, but workloads report as if they did.

mod status;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::RwLock;

use crate::Api;
use crate::wait::{Task, runtime};
use status::{Health, Kind};

const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

/// Makes Deployments, DaemonSets and StatefulSets ready and completes Jobs, unless they are held.
///
/// A workload whose first container's image ends in `:broken` stays unready, and such a Job fails.
pub struct Kubelet {
    node: Arc<Node>,
    _watches: [Task; 4],
}

struct Node {
    api: Api,
    /// Locked from each decision until its write, so that no write based on the old set follows a change.
    held: RwLock<Held>,
}

/// Namespaces and names.
type Held = HashSet<(String, String)>;

impl Kubelet {
    pub(crate) fn start(api: Api) -> Self {
        let node = Arc::new(Node { api, held: RwLock::default() });
        Self { _watches: Kind::ALL.map(|kind| Task::spawn(node.clone().follow(kind))), node }
    }

    /// Keeps workloads of this name unready, whether or not they exist yet. A Job that has finished stays finished.
    pub fn hold_unhealthy(&self, namespace: &str, name: &str) {
        runtime().block_on(self.node.set_held(namespace, name, true)).expect("cannot hold the workload");
    }

    pub fn release(&self, namespace: &str, name: &str) {
        runtime().block_on(self.node.set_held(namespace, name, false)).expect("cannot release the workload");
    }
}

impl Node {
    async fn set_held(&self, namespace: &str, name: &str, hold: bool) -> Result<(), String> {
        let (mut held, key) = (self.held.write().await, (namespace.to_owned(), name.to_owned()));
        if hold {
            held.insert(key);
        } else {
            held.remove(&key);
        }
        for kind in Kind::ALL {
            let reply = self.api.request("GET", &kind.path(namespace, name)).reply().await?;
            if reply.code != 404 {
                self.report(kind, reply.success()?, &held).await?;
            }
        }
        Ok(())
    }

    async fn follow(self: Arc<Self>, kind: Kind) {
        let mut last_error = None;
        loop {
            let error = self.watch(kind).await.err();
            if let Some(error) = error.as_ref().filter(|_| error != last_error) {
                eprintln!("the lab's kubelet watches {} again after: {error}", kind.collection());
            }
            last_error = error;
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    /// Each watch begins with every existing object, so starting again makes up for any failure.
    async fn watch(&self, kind: Kind) -> Result<(), String> {
        let path = format!("{}?watch=true&resourceVersion=0", kind.collection());
        let mut watch = self.api.request("GET", &path).stream().await?;
        while let Some(line) = watch.line().await {
            let mut event: Value = serde_json::from_slice(&line).map_err(|error| error.to_string())?;
            if event["type"] == "ADDED" || event["type"] == "MODIFIED" {
                self.report(kind, event["object"].take(), &*self.held.read().await).await?;
            }
        }
        Ok(())
    }

    async fn report(&self, kind: Kind, mut workload: Value, held: &Held) -> Result<(), String> {
        let text = |pointer| workload.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        let key = (text("/metadata/namespace"), text("/metadata/name"));
        let health = if held.contains(&key) {
            Health::Held
        } else if text("/spec/template/spec/containers/0/image").ends_with(":broken") {
            Health::Broken
        } else {
            Health::Healthy
        };
        let Some(status) = kind.next_status(&workload, health) else { return Ok(()) };
        workload["status"] = status;

        let path = format!("{}/status", kind.path(&key.0, &key.1));
        let reply = self.api.request("PUT", &path).json(&workload).reply().await?;
        match reply.code {
            // It is gone or has changed, and the watch will say so.
            200 | 404 | 409 => Ok(()),
            // Trying again would not help, and would starve the other workloads.
            422 => {
                eprintln!("the lab's kubelet cannot write {path}: {reply:?}");
                Ok(())
            }
            _ => Err(format!("{reply:?}")),
        }
    }
}
