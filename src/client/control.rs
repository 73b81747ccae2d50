//! `outfitter suspend`, `resume` and `reconcile`.

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use outfitter_api::RECONCILE_AT;
use serde_json::json;

use super::{
    HubFlags,
    subject::{Subject, subject},
    terminal::{Page, Style},
};

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// A ManagedService, or `mcl/NAME` or `cad/NAME`.
    #[arg(value_name = "SERVICE", value_parser = subject)]
    subject: Subject,
    #[command(flatten)]
    hub: HubFlags,
}

#[derive(Clone, Copy)]
pub(crate) enum Order {
    Suspend,
    Resume,
    Reconcile,
}

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run(order: Order, flags: Flags) -> Result<()> {
    let (patch, done) = match order {
        Order::Suspend => (json!({"spec": {"suspend": true}}), "is suspended"),
        Order::Resume => (json!({"spec": {"suspend": null}}), "is resumed"),
        Order::Reconcile => {
            (json!({"metadata": {"annotations": {RECONCILE_AT: Timestamp::now()}}}), "is being checked and retried")
        }
    };
    let hub = flags.hub.connect().await?;
    hub.merge(&flags.subject.path(&hub.namespace), &patch).await?;
    Ok(Page::new().line(Style::Good, format!("{}/{} {done}", hub.namespace, flags.subject.name())).print()?)
}
