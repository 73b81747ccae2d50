//! A kubeconfig for a token, from where the user's own leads.

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::config::Kubeconfig;
use serde_json::{Value, json};

use crate::client::ConnectionFlags;

/// A server, and how to trust it. It refers to no file.
pub(super) struct Server(Value);

impl Server {
    /// With another `address`, the certificate is still checked for the name by which the user has reached it.
    pub(super) fn of(flags: &ConnectionFlags, address: Option<&url::Url>) -> Result<Self> {
        let file = flags.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
        let wanted = flags.context.as_ref().or(file.current_context.as_ref());
        let context = file.contexts.iter().find(|context| Some(&context.name) == wanted);
        let name = context.and_then(|context| Some(&context.context.as_ref()?.cluster));
        let cluster = file.clusters.iter().find(|cluster| Some(&cluster.name) == name);
        let mut cluster =
            cluster.and_then(|cluster| cluster.cluster.clone()).context("the kubeconfig has no such cluster")?;
        if let Some(file) =
            cluster.certificate_authority.take().filter(|_| cluster.certificate_authority_data.is_none())
        {
            let bundle = std::fs::read(&file).with_context(|| format!("cannot read {file}"))?;
            cluster.certificate_authority_data = Some(BASE64_STANDARD.encode(bundle));
        }
        if let Some(address) = address {
            let known = cluster.server.replace(address.to_string()).and_then(|server| url::Url::parse(&server).ok());
            let host = known.and_then(|url| Some(url.host_str()?.trim_matches(['[', ']']).into()));
            (cluster.tls_server_name, cluster.proxy_url) = (cluster.tls_server_name.or(host), None);
        }
        cluster.extensions = None;
        Ok(Self(json!(cluster)))
    }

    pub(super) fn kubeconfig(&self, token: &str) -> String {
        outfitter_plan::yaml::to_block(&json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "outfitter",
            "contexts": [{"name": "outfitter", "context": {"cluster": "outfitter", "user": "outfitter"}}],
            "clusters": [{"name": "outfitter", "cluster": self.0}],
            "users": [{"name": "outfitter", "user": {"token": token}}],
        }))
    }
}
