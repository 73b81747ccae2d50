//! Logs in to the clouds' registries, when a registry asks for it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use outfitter_api::{Cause, CloudRegistry, Reason};
use outfitter_cloud::RegistryLogin;
use outfitter_sources::{CloudIdentity, CloudLogins, Login};
use parking_lot::Mutex;
use tokio::time::Instant;
use url::Url;

use crate::credentials::Credentials;

const LONGEST_USE: Duration = Duration::from_hours(1);

pub(crate) struct RegistryLogins {
    pub(crate) credentials: Arc<Credentials>,
    /// By host too. Each is used for half of its life.
    pub(crate) known: Mutex<HashMap<(CloudIdentity, String), (Login, Instant)>>,
}

#[async_trait::async_trait]
impl CloudLogins for RegistryLogins {
    async fn login(&self, identity: &CloudIdentity, registry: &Url) -> Result<Login, Cause> {
        let key = (identity.clone(), registry.authority().to_owned());
        if let Some((login, _)) = self.known.lock().get(&key).filter(|(_, end)| Instant::now() < *end) {
            return Ok(login.clone());
        }
        let (CloudIdentity { provider, namespace, secret }, credentials) = (identity, &self.credentials);
        let RegistryLogin { username, token } = match provider
            .registry(registry)
            .map_err(|why| Cause::new(Reason::InvalidSpec, why))?
        {
            CloudRegistry::Ecr { region } => credentials.aws_in(&region, namespace, secret)?.registry_login().await?,
            CloudRegistry::Acr { host, cloud } => {
                credentials.azure(namespace, cloud, secret)?.registry_login(&host).await?
            }
            CloudRegistry::ArtifactRegistry => credentials.google(namespace, secret)?.registry_login().await?,
        };
        let (login, mut known) = (Login { username, password: token.text, ..Login::default() }, self.known.lock());
        known.retain(|_, (_, end)| Instant::now() < *end);
        known.insert(key, (login.clone(), Instant::now() + LONGEST_USE.min(token.lifetime / 2)));
        Ok(login)
    }
}
