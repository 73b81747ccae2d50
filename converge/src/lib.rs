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
mod news;
mod objects;
mod preview;
mod queue;
mod service;
mod sveltos;
mod template;
mod triggers;

use std::{path::PathBuf, sync::Arc, time::Duration};

use futures::future::OptionFuture;
use outfitter_api::{ManagedServiceSpec, Spec};
use outfitter_apiserver::registry::Registry;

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

    /// Converges until `shutdown`, then lets every helm process finish or fail cleanly.
    pub async fn run(self, hooks: Option<HookServer>, shutdown: impl Future<Output = ()>) {
        let Self { context, inbox } = self;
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
        tokio::select! {
                   () = shutdown => {}
        Some(()) = OptionFuture::from(hooks.map(|hooks| hooks.serve(&context))) => {}
                   () = inbox.serve(reconcile) => {}
                   () = triggers::follow(&context) => {}
                   () = context.hub.follow(context.resync_interval) => {}
               }
        // They hold the context.
        context.listers.lock().clear();
        context.drivers.helm.stop().await;
    }
}
