//! `outfitter agent`.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use outfitter_api::NamespacedName;
use outfitter_remote::tunnel::Agent;

use crate::{
    client::dns_label,
    daemon::{LoggingFormat, kube_config, start_logging, stop_signal},
};

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// How to reach the hub.
    #[arg(long, value_name = "FILE")]
    hub_kubeconfig: PathBuf,
    /// The name of this cluster's ManagedCluster.
    #[arg(long, value_name = "NAME", value_parser = dns_label)]
    cluster: String,
    /// Its namespace on the hub.
    #[arg(short, long, value_name = "NAME", value_parser = dns_label)]
    namespace: String,
    /// How to reach this cluster. By default, as the pod's ServiceAccount.
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// How to write the log.
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    logging_format: LoggingFormat,
}

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run(flags: Flags) -> Result<()> {
    start_logging(flags.logging_format);
    let (hub, cluster) =
        (kube_config(Some(&flags.hub_kubeconfig)).await?, kube_config(flags.kubeconfig.as_deref()).await?);
    let agent = Agent::new(hub, cluster, NamespacedName::new(&flags.namespace, &flags.cluster));
    stop_signal()?.run_until_cancelled(agent.map_err(|cause| anyhow!(cause.message))?.run()).await;
    Ok(())
}
