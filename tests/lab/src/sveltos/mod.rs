//! A stand-in for Sveltos' addon-controller and sveltoscluster-manager. It installs with the real helm.

mod release;
mod summary;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::JoinHandle,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{Api, ControlPlane, Scratch};

const CONFIG: &str = "config.projectsveltos.io/v1beta1";
const LIB: &str = "lib.projectsveltos.io/v1beta1";
const TICK: Duration = Duration::from_millis(100);

pub struct Sveltos {
    controller: Arc<Controller>,
    thread: Option<JoinHandle<()>>,
}

struct Controller {
    hub: Api,
    home: Scratch,
    /// Locked for the whole of a round, so that a hold takes effect between two.
    held: Mutex<bool>,
    stopped: AtomicBool,
}

impl Sveltos {
    /// Installs the CRDs, and starts to act on them.
    pub fn start(hub: &ControlPlane) -> Self {
        hub.install_crd("sveltos", LIB, "SveltosCluster", "sveltosclusters");
        hub.install_crd("sveltos", CONFIG, "Profile", "profiles");
        hub.install_crd("sveltos", CONFIG, "ClusterSummary", "clustersummaries");
        let controller = Arc::new(Controller {
            hub: hub.api(),
            home: Scratch::new("sveltos"),
            held: Mutex::default(),
            stopped: AtomicBool::default(),
        });
        let running = controller.clone();
        let thread = std::thread::spawn(move || {
            while !running.stopped.load(Ordering::Relaxed) {
                running.round();
                std::thread::sleep(TICK);
            }
        });
        Self { controller, thread: Some(thread) }
    }

    /// While held, it copies specs to summaries and acts on none, so their statuses speak of earlier specs.
    pub fn hold(&self, held: bool) {
        *self.controller.held.lock() = held;
    }
}

impl Drop for Sveltos {
    fn drop(&mut self) {
        self.controller.stopped.store(true, Ordering::Relaxed);
        let crashed = self.thread.take().is_some_and(|thread| thread.join().is_err());
        assert!(!crashed || std::thread::panicking(), "the stand-in for Sveltos crashed");
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn hash(content: &str) -> String {
    BASE64_STANDARD.encode(Sha256::digest(content))
}

fn path(api_version: &str, plural: &str, same_namespace_as: &Value, name: &str) -> String {
    let root = if api_version == "v1" { "api" } else { "apis" };
    format!("/{root}/{api_version}/namespaces/{}/{plural}/{name}", text(&same_namespace_as["metadata"]["namespace"]))
}

fn own_path(api_version: &str, plural: &str, object: &Value) -> String {
    path(api_version, plural, object, text(&object["metadata"]["name"]))
}

impl Controller {
    fn all(&self, api_version: &str, plural: &str) -> Vec<Value> {
        self.hub.get(&format!("/apis/{api_version}/{plural}")).ok()["items"].as_array().unwrap().clone()
    }

    /// A write that loses a race is made again in the next round.
    fn round(&self) {
        let held = self.held.lock();
        for cluster in self.all(LIB, "sveltosclusters").iter().filter(|cluster| cluster["status"]["ready"] != true) {
            self.hub.merge(
                &format!("{}/status", own_path(LIB, "sveltosclusters", cluster)),
                &json!({"status": {"ready": true}}),
            );
        }
        self.all(CONFIG, "profiles").iter().for_each(|profile| self.follow_profile(profile));
        let summaries = self.all(CONFIG, "clustersummaries");
        summaries.iter().filter(|_| !*held).for_each(|summary| self.follow_summary(summary, &summaries));
    }

    fn follow_profile(&self, profile: &Value) {
        let (name, cluster) = (text(&profile["metadata"]["name"]), &profile["spec"]["clusterRefs"][0]);
        let cluster_type = if cluster["kind"] == "Cluster" { "Capi" } else { "Sveltos" };
        let summary_name = format!("p--{name}-{}-{}", cluster_type.to_lowercase(), text(&cluster["name"]));
        let (own, summary_path) =
            (own_path(CONFIG, "profiles", profile), path(CONFIG, "clustersummaries", profile, &summary_name));
        if !profile["metadata"]["deletionTimestamp"].is_null() {
            if self.hub.delete(&summary_path).code == 404 {
                self.hub.merge(&own, &json!({"metadata": {"finalizers": null}}));
            }
        } else if profile["metadata"]["finalizers"].is_null() {
            self.hub.merge(&own, &json!({"metadata": {"finalizers": ["profilefinalizer.projectsveltos.io"]}}));
        } else if self.hub.get(&summary_path).json()["spec"]["clusterProfileSpec"] != profile["spec"] {
            let labels =
                json!({"projectsveltos.io/profile-name": name, "projectsveltos.io/cluster-name": cluster["name"]});
            let summary = json!({
                "apiVersion": CONFIG,
                "kind": "ClusterSummary",
                "metadata": {"name": summary_name, "labels": labels, "finalizers": ["clustersummaryfinalizer.projectsveltos.io"]},
                "spec": {"clusterNamespace": cluster["namespace"], "clusterName": cluster["name"], "clusterType": cluster_type, "clusterProfileSpec": profile["spec"]},
            });
            let apply = self.hub.request("PATCH", &format!("{summary_path}?fieldManager=sveltos&force=true"));
            apply.body("application/apply-patch+yaml", summary.to_string()).send();
        }
    }
}
