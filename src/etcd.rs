//! The flags that say how to reach etcd.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use outfitter_storage::EtcdSettings;
use url::Url;

#[derive(clap::Args)]
pub(crate) struct EtcdFlags {
    /// Keep the objects in this etcd cluster, and not in the data directory.
    #[arg(long, value_name = "URLS", value_delimiter = ',', value_parser = server)]
    etcd_servers: Vec<Url>,
    /// Where in etcd the objects are.
    #[arg(long, value_name = "PREFIX", default_value = "/outfitter", requires = "etcd_servers")]
    etcd_prefix: String,
    /// The CA of etcd's certificates.
    #[arg(long, value_name = "FILE", requires = "etcd_servers")]
    etcd_cafile: Option<PathBuf>,
    /// A client certificate for etcd.
    #[arg(long, value_name = "FILE", requires_all = ["etcd_servers", "etcd_keyfile"])]
    etcd_certfile: Option<PathBuf>,
    /// Its private key.
    #[arg(long, value_name = "FILE", requires = "etcd_certfile")]
    etcd_keyfile: Option<PathBuf>,
}

fn server(text: &str) -> Result<Url, &'static str> {
    text.parse()
        .ok()
        .filter(|url: &Url| ["http", "https"].contains(&url.scheme()) && url.password().is_none())
        .ok_or("it must be a URL such as https://etcd:2379")
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

impl EtcdFlags {
    /// `None` if etcd is not to be used.
    pub(crate) fn settings(&self) -> Result<Option<EtcdSettings>> {
        let [ca_pem, certificate, key] = [&self.etcd_cafile, &self.etcd_certfile, &self.etcd_keyfile]
            .map(|path| path.as_deref().map(read).transpose());
        let (ca_pem, identity_pem) =
            (ca_pem?, certificate?.zip(key?).map(|(certificate, key)| [certificate, key].join(&b'\n')));
        let is_plain = self.etcd_servers.iter().any(|server| server.scheme() == "http");
        ensure!(
            !is_plain || (ca_pem.is_none() && identity_pem.is_none()),
            "with certificates for etcd, --etcd-servers must be https:// URLs"
        );
        let settings = EtcdSettings {
            servers: self.etcd_servers.clone(),
            prefix: self.etcd_prefix.clone(),
            ca_pem,
            identity_pem,
            compaction_interval: None,
        };
        Ok((!self.etcd_servers.is_empty()).then_some(settings))
    }
}
