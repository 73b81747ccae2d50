//! The loop that makes clusters match their add-ons.
//!
//! A reconciler observes, decides in a pure function, and acts. Whatever talks to a workload cluster or runs helm is a
//! task of its own (`addons::tasks`), so no reconciler waits for either.

mod addons;
mod address;
mod backoff;
mod charts;
mod clouds;
mod cluster;
mod connection;
mod context;
mod discovery;
mod eks;
mod events;
mod helm;
mod hooks;
mod hub;
mod metrics;
mod news;
mod objects;
mod preview;
mod queue;
mod service;
mod sveltos;
mod template;
mod triggers;

use std::{path::PathBuf, sync::Arc, time::Duration};

use futures::{FutureExt, future::OptionFuture};
use outfitter_api::{ManagedServiceSpec, Spec};
use outfitter_apiserver::registry::Registry;
use tokio::sync::watch;

pub use crate::{clouds::CloudSettings, helm::post_render, hooks::HookServer};
use crate::{context::Context, queue::Key};

pub struct Settings {
    /// Holds the chart cache and helm's scratch files.
    pub data_dir: PathBuf,
    /// How often to look for drift and for new chart versions.
    pub resync_interval: Duration,
    /// `None` takes the UID of the hub's `kube-system`.
    pub installation_id: Option<String>,
    /// The command that runs [`post_render`], given one more argument.
    pub post_render_command: Vec<String>,
    pub clouds: CloudSettings,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("there is no `helm` on PATH; Outfitter needs Helm 4")]
    NoHelm,
    #[error("cannot prepare {}: {cause}", path.display())]
    Directory { path: PathBuf, cause: std::io::Error },
    #[error("cannot use the hub: {0}")]
    Hub(String),
    #[error("the registry does not serve {0}")]
    UnknownKind(&'static str),
}

pub struct Loop {
    context: Arc<Context>,
    inbox: queue::Inbox,
}

impl Loop {
    pub async fn new(registry: &Registry, hub: kube::Config, settings: Settings) -> Result<Self, StartError> {
        let (queue, inbox) = queue::channel();
        let context = Arc::new(Context::new(registry, hub, queue, settings).await?);
        registry.set_advisor(ManagedServiceSpec::PLURAL, Arc::new(preview::Previewer(context.clone())));
        Ok(Self { context, inbox })
    }

    pub fn register_metrics(&self, registry: &mut prometheus_client::registry::Registry) {
        metrics::register(registry, self.context.clone());
    }

    /// Converges whenever `leading` is true. After `shutdown` it lets every helm process finish or fail cleanly.
    /// Plans and hooks are served either way.
    pub async fn run(
        self,
        hooks: Option<HookServer>,
        mut leading: watch::Receiver<bool>,
        shutdown: impl Future<Output = ()>,
    ) {
        let Self { context, mut inbox } = self;
        let terms = async {
            while inbox.discard_until(leading.wait_for(|leads| *leads).map(|seen| seen.is_ok())).await {
                lead(&context, &mut inbox, leading.wait_for(|leads| !leads).map(drop)).await;
            }
        };
        tokio::select! {
            () = shutdown => {}
            () = terms => {}
            Some(()) = OptionFuture::from(hooks.map(|hooks| hooks.serve(&context))) => {}
            () = context.hub.follow(context.resync_interval) => {}
        }
        context.forget();
        tokio::select! {
            () = context.drivers.helm.stop() => {}
            () = leading.wait_for(|leads| !leads).map(drop) => context.drivers.helm.interrupt().await,
        }
    }
}

/// One term as the leader. It starts from the store alone, as after a restart, and leaves nothing running.
async fn lead(context: &Arc<Context>, inbox: &mut queue::Inbox, end: impl Future<Output = ()>) {
    let reconcile = |key: Key| {
        let context = context.clone();
        async move {
            match &key {
                Key::Cluster(name) => cluster::reconcile(&context, name).await,
                Key::Discovery(name) => discovery::reconcile(&context, name).await,
                Key::Eks(name) => eks::reconcile(&context, name).await,
                Key::EksToken(name) => eks::kubeconfigs::reconcile(&context, name).await,
                Key::Nobody => Ok(None),
                Key::Service(name) => service::reconcile(&context, name).await,
                Key::Template(name) => template::reconcile(&context, name).await,
            }
        }
    };
    context.forget();
    context.drivers.helm.resume();
    metrics::LEADER.set(1);
    tokio::select! {
        () = inbox.serve(reconcile, end) => {}
        () = triggers::follow(context) => {}
    }
    metrics::LEADER.set(0);
    context.forget();
    context.drivers.helm.interrupt().await;
}
