//! What the commands that run until they are stopped have in common.

use std::{io::IsTerminal, path::Path};

use anyhow::{Context, Result};
use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum LoggingFormat {
    Text,
    Json,
}

pub(crate) fn start_logging(format: LoggingFormat) {
    let (filter, invalid) = match std::env::var(EnvFilter::DEFAULT_ENV).ok().map(EnvFilter::try_new) {
        Some(Ok(filter)) => (filter, None),
        unusable => ("info,kube_client=off,kube_runtime=off".into(), unusable.and_then(Result::err)),
    };
    let logger =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).log_internal_errors(false);
    match format {
        LoggingFormat::Text => logger.with_ansi(std::io::stderr().is_terminal()).init(),
        LoggingFormat::Json => logger.json().flatten_event(true).init(),
    }
    if let Some(error) = invalid {
        tracing::warn!(%error, "RUST_LOG is not a valid filter, and is ignored");
    }
}

/// Never falls back to `$KUBECONFIG` or `~/.kube/config`, which may name any cluster.
pub(crate) async fn kube_config(path: Option<&Path>) -> Result<kube::Config> {
    let mut config = match path {
        Some(path) => {
            let context = || format!("cannot use the kubeconfig {}", path.display());
            let file = Kubeconfig::read_from(path).with_context(context)?;
            kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.with_context(context)?
        }
        None => kube::Config::incluster().context("this is not a pod, so it needs --kubeconfig")?,
    };
    // Each caller has its own retries and deadline.
    config.default_retry = false;
    Ok(config)
}

pub(crate) fn stop_signal() -> Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let trigger = stop.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        trigger.cancel();
    });
    Ok(stop)
}
