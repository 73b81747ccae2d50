//! The serving certificate: from files, or the server's own. Either way it changes while serving.

mod rotation;
mod self_signed;

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use outfitter_apiserver::{ServingCertificate, describe};
use prometheus_client::{metrics::gauge::Gauge, registry::Registry};

use self::{rotation::CertKeyPair, self_signed::SelfSigned};
use super::Flags;
use crate::etcd::read;

const CHECK_INTERVAL: Duration = Duration::from_secs(10);

enum Source {
    Files { certificate: PathBuf, key: PathBuf },
    SelfSigned(Box<SelfSigned>),
}

struct Reloader {
    source: Source,
    served: Arc<ServingCertificate>,
    current: Option<CertKeyPair>,
    expiry: Gauge,
}

impl Reloader {
    async fn refresh(&mut self) -> Result<()> {
        let pair = match &self.source {
            Source::Files { certificate, key } => CertKeyPair { chain: read(certificate)?, key: read(key)? },
            Source::SelfSigned(self_signed) => tokio::time::timeout(CHECK_INTERVAL, self_signed.current())
                .await
                .context("the hub did not answer")??,
        };
        if self.current.as_ref() != Some(&pair) {
            self.served.set(&pair.chain, &pair.key)?;
            self.expiry.set(pair.expiry().unwrap_or_default());
            self.current = Some(pair);
            tracing::info!("loaded the serving certificate");
        }
        Ok(())
    }
}

/// Loads it, and follows it for the life of the process.
pub(super) async fn load_and_watch(
    flags: &Flags,
    hub: &kube::Client,
    metrics: &mut Registry,
) -> Result<Arc<ServingCertificate>> {
    let source = match flags.tls_cert_file.clone().zip(flags.tls_private_key_file.clone()) {
        Some((certificate, key)) => Source::Files { certificate, key },
        None => Source::SelfSigned(SelfSigned::new(hub, &flags.namespace, flags.tls_cert_lifetime).into()),
    };
    let mut reloader = Reloader { source, served: Arc::default(), current: None, expiry: Gauge::default() };
    metrics.register(
        "certificate_expiry_timestamp_seconds",
        "When the serving certificate expires",
        reloader.expiry.clone(),
    );
    reloader.refresh().await.context("there is no serving certificate")?;
    let (served, interval) = (reloader.served.clone(), CHECK_INTERVAL.min(flags.tls_cert_lifetime / 60));
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(interval).await;
            if let Err(error) = reloader.refresh().await {
                tracing::warn!(error = ?describe(&*error), "cannot refresh the serving certificate");
            }
        }
    });
    Ok(served)
}
