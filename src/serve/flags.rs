use std::{net::IpAddr, path::PathBuf, time::Duration};

use outfitter_api::parse_duration;

use crate::{daemon::LoggingFormat, etcd::EtcdFlags};

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Where the store and the chart cache are kept. It is created if it is missing.
    #[arg(long, value_name = "DIR")]
    pub(super) data_dir: PathBuf,
    /// How to reach the hub. By default, as the pod's ServiceAccount.
    #[arg(long, value_name = "FILE")]
    pub(super) kubeconfig: Option<PathBuf>,
    /// The address to listen on. 0.0.0.0 is every address, of IPv6 too.
    #[arg(long, value_name = "IP", default_value = "0.0.0.0")]
    pub(super) bind_address: IpAddr,
    /// The port to serve HTTPS on.
    #[arg(long, value_name = "N", default_value_t = 8443)]
    pub(super) secure_port: u16,
    /// The serving certificate and its chain, as PEM. It is read again when it changes. By default the server makes its own.
    #[arg(long, value_name = "FILE", requires = "tls_private_key_file")]
    pub(super) tls_cert_file: Option<PathBuf>,
    /// The certificate's private key, as PEM.
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    pub(super) tls_private_key_file: Option<PathBuf>,
    /// How long each certificate that the server makes is valid.
    #[arg(long, value_name = "DURATION", default_value = "720h", value_parser = lifetime, conflicts_with = "tls_cert_file")]
    pub(super) tls_cert_lifetime: Duration,
    /// The hub namespace that has the server's Service, its certificate and its Lease.
    #[arg(long, value_name = "NAME", default_value = "outfitter-system", value_parser = crate::client::dns_label)]
    pub(super) namespace: String,
    #[command(flatten)]
    pub(super) etcd: EtcdFlags,
    /// How often to have etcd drop its old revisions, of all keys. 0 leaves that to others.
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration_or_zero)]
    pub(super) etcd_compaction_interval: Duration,
    /// How to write the log.
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub(super) logging_format: LoggingFormat,
    /// The port on which to serve Cluster API's lifecycle hooks, with the same certificate. By default they are off.
    #[arg(long, value_name = "N", conflicts_with = "api_only")]
    pub(super) hook_port: Option<u16>,
    /// How often to look for drift and for new chart versions.
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_duration)]
    pub(super) resync_interval: Duration,
    /// How many ManagedClusters of a namespace may be deleted within ten minutes before that waits for approval.
    #[arg(long, value_name = "COUNT", default_value_t = 5)]
    pub(super) cluster_deletion_limit: usize,
    /// What tells this installation's releases from another's. By default the UID of the hub's kube-system namespace.
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(super) installation_id: Option<String>,
    /// The namespaces whose specs may use the server's own cloud identity, by giving no credentials.
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub(super) ambient_credentials_namespaces: Vec<String>,
    /// Takes the place of the endpoint of every service of AWS.
    #[arg(long, value_name = "URL")]
    pub(super) aws_endpoint_url: Option<url::Url>,
    /// Takes the place of Azure's login service and Resource Manager.
    #[arg(long, value_name = "URL")]
    pub(super) azure_endpoint_url: Option<url::Url>,
    /// Takes the place of Google's OAuth service and GKE.
    #[arg(long, value_name = "URL")]
    pub(super) google_endpoint_url: Option<url::Url>,
    /// Watch what is installed. With `=false`, drift and health are left to the resync.
    #[arg(long, value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub(super) watch_clusters: bool,
    /// Render a chart once for the clusters that have the same inputs. With `=false`, helm makes every revision.
    #[arg(long, value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub(super) share_renderings: bool,
    /// Serve the API, and neither install nor remove anything.
    #[arg(long)]
    pub(super) api_only: bool,
    /// The most gets and lists at once.
    #[arg(long, value_name = "N", default_value_t = 400, value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) max_requests_inflight: u32,
    /// The most writes at once.
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) max_mutating_requests_inflight: u32,
    /// How long a request other than a watch may take, and how long a client may stall.
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = parse_duration)]
    pub(super) request_timeout: Duration,
}

fn duration_or_zero(text: &str) -> Result<Duration, &'static str> {
    if ["0", "0s"].contains(&text) { Ok(Duration::ZERO) } else { parse_duration(text) }
}

fn lifetime(text: &str) -> Result<Duration, &'static str> {
    Some(parse_duration(text)?).filter(|lifetime| lifetime.as_secs() >= 30).ok_or("it must be at least 30s")
}
