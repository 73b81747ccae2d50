//! Logins that a cloud issues for its registries.

use std::collections::BTreeMap;

use outfitter_api::{Cause, Provider};
use url::Url;

use super::login::Login;

/// Who logs in. Caches are keyed by this and not by a token, so a renewal changes nothing. It has no `Debug`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct CloudIdentity {
    pub provider: Provider,
    pub namespace: String,
    /// A Secret's name and content. `None` stands for the server's own identity.
    pub secret: Option<(String, BTreeMap<String, Vec<u8>>)>,
}

#[async_trait::async_trait]
pub trait CloudLogins: Send + Sync {
    /// One that lasts for a download. It fails for a registry that is not that cloud's.
    async fn login(&self, identity: &CloudIdentity, registry: &Url) -> Result<Login, Cause>;
}
