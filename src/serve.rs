//! `outfitter serve`.

use std::{
    io::IsTerminal,
    net::{IpAddr, SocketAddr},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use kube::config::{KubeConfigOptions, Kubeconfig};
use outfitter_api::{GROUP, VERSION, parse_duration};
use outfitter_apiserver::{Authenticator, Authorizer, HubAdmission, Limits, Server, registry::Registry};
use outfitter_converge::{CloudSettings, HookServer, Loop, Settings};
use outfitter_storage::{HistoryLimits, SledStore};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Where the store and the chart cache are kept. It is created if it is missing.
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// How to reach the hub. By default, as the pod's ServiceAccount.
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The address to listen on.
    #[arg(long, value_name = "IP", default_value = "0.0.0.0")]
    bind_address: IpAddr,
    /// The port to serve HTTPS on.
    #[arg(long, value_name = "N", default_value_t = 8443)]
    secure_port: u16,
    /// The serving certificate and its chain, as PEM.
    #[arg(long, value_name = "FILE")]
    tls_cert_file: PathBuf,
    /// The certificate's private key, as PEM.
    #[arg(long, value_name = "FILE")]
    tls_private_key_file: PathBuf,
    /// The port on which to serve Cluster API's lifecycle hooks, with the same certificate. By default they are off.
    #[arg(long, value_name = "N", conflicts_with = "api_only")]
    hook_port: Option<u16>,
    /// How often to look for drift and for new chart versions.
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_duration)]
    resync_interval: Duration,
    /// What tells this installation's releases from another's. By default the UID of the hub's kube-system namespace.
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    installation_id: Option<String>,
    /// The namespaces whose specs may use the server's own AWS or Azure identity, by giving no credentials.
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    ambient_credentials_namespaces: Vec<String>,
    /// Takes the place of the endpoints of EKS, IAM and STS.
    #[arg(long, value_name = "URL")]
    aws_endpoint_url: Option<url::Url>,
    /// Takes the place of Azure's login service and Resource Manager.
    #[arg(long, value_name = "URL")]
    azure_endpoint_url: Option<url::Url>,
    /// Serve the API, and neither install nor remove anything.
    #[arg(long)]
    api_only: bool,
    /// The most gets and lists at once.
    #[arg(long, value_name = "N", default_value_t = 400, value_parser = clap::value_parser!(u32).range(1..))]
    max_requests_inflight: u32,
    /// The most writes at once.
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    max_mutating_requests_inflight: u32,
    /// How long a request other than a watch may take, and how long a client may stall.
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = parse_duration)]
    request_timeout: Duration,
}

#[tokio::main]
pub(crate) async fn run(flags: Flags) -> Result<()> {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "info,kube_client=off,kube_runtime=off".into());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .init();

    let tls = outfitter_apiserver::tls_config(&read(&flags.tls_cert_file)?, &read(&flags.tls_private_key_file)?)?;
    let hub_config = hub_config(flags.kubeconfig.as_deref()).await?;
    let hub = kube::Client::try_from(hub_config.clone()).context("cannot make a client for the hub")?;
    let store = Arc::new(SledStore::open(&flags.data_dir, HistoryLimits::default())?);

    let stop = stop_signal()?;
    let authorizer = Authorizer::new(hub.clone());
    let configured =
        async { tokio::join!(Authenticator::new(hub.clone()), HubAdmission::new(hub.clone(), authorizer.clone())) };
    let (authenticator, admission) = tokio::select! {
        both = configured => both,
        () = stop.cancelled() => return Ok(()),
    };
    let registry = Registry::new(GROUP, VERSION, crate::kinds::all(), store, admission)?;

    let address = SocketAddr::new(flags.bind_address, flags.secure_port);
    let listener = listen(address).await?;
    let hooks = match flags.hook_port {
        Some(port) => {
            Some(HookServer { listener: listen(SocketAddr::new(flags.bind_address, port)).await?, tls: tls.clone() })
        }
        None => None,
    };
    let limits = Limits {
        reads_in_flight: flags.max_requests_inflight as usize,
        writes_in_flight: flags.max_mutating_requests_inflight as usize,
        request_timeout: flags.request_timeout,
    };
    let settings = Settings {
        data_dir: flags.data_dir,
        resync_interval: flags.resync_interval,
        installation_id: flags.installation_id,
        clouds: CloudSettings {
            ambient_namespaces: flags.ambient_credentials_namespaces,
            aws_endpoint: flags.aws_endpoint_url.map(Into::into),
            azure_endpoint: flags.azure_endpoint_url.map(Into::into),
        },
        post_render_command: vec![std::env::current_exe()?.to_string_lossy().into(), crate::POST_RENDER.into()],
    };
    let converge = if flags.api_only { None } else { Some(Loop::new(&registry, hub_config, settings).await?) };
    let converging = converge.map(|converge| {
        // A thread of its own, so that following changes never delays the accepting of connections.
        let (runtime, stop) = (tokio::runtime::Handle::current(), stop.clone());
        tokio::task::spawn_blocking(move || runtime.block_on(converge.run(hooks, stop.cancelled())))
    });
    tracing::info!(%address, "serving");
    Server::new(registry, authenticator, authorizer, limits).serve(listener, tls, stop.cancelled()).await;
    if let Some(converging) = converging {
        converging.await?;
    }
    Ok(())
}

async fn listen(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Never falls back to `$KUBECONFIG` or `~/.kube/config`, which may name any cluster.
async fn hub_config(path: Option<&Path>) -> Result<kube::Config> {
    let mut config = match path {
        Some(path) => {
            let context = || format!("cannot use the kubeconfig {}", path.display());
            let file = Kubeconfig::read_from(path).with_context(context)?;
            kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.with_context(context)?
        }
        None => kube::Config::incluster().context("this is not a pod, so --kubeconfig must name the hub")?,
    };
    // Each caller has its own retries and deadline.
    config.default_retry = false;
    Ok(config)
}

fn stop_signal() -> Result<CancellationToken> {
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
