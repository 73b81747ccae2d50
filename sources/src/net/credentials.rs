//! What the Secrets of a source hold. None of it has a `Debug`.

use outfitter_api::{Cause, NameRef, NamespacedName, Provider, Reason, Verify};
use outfitter_remote::{ConfigData, Hub, Waker};
use url::Url;

use super::{cloud::CloudIdentity, login::Login};

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Credentials {
    pub login: Option<Login>,
    /// In place of `login`.
    pub cloud: Option<CloudIdentity>,
    pub ca: Option<Vec<u8>>,
    /// A client certificate and its key, in PEM.
    pub certificate: Option<[Vec<u8>; 2]>,
    pub(crate) ssh: Option<SshKey>,
    /// With logins to other registries too.
    docker_config: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct SshKey {
    pub(crate) identity: String,
    pub(crate) known_hosts: String,
}

fn unusable(secret: &str, why: impl std::fmt::Display) -> Cause {
    Cause::new(Reason::InvalidCredentials, format!("Secret {secret:?} {why}"))
}

impl Credentials {
    pub(crate) async fn read(
        (secret, provider): (Option<&NameRef>, Option<Provider>),
        url: &Url,
        (namespace, hub, waker): (&str, &Hub, &Waker),
    ) -> Result<Self, Cause> {
        let secret = match secret {
            Some(NameRef { name }) => Some(hub.secret(NamespacedName::new(namespace, name), waker).await?),
            None => None,
        };
        match (provider, secret) {
            (Some(provider), secret) => {
                let secret = secret.map(|secret| (secret.name.clone(), secret.data.clone()));
                Ok(Self {
                    cloud: Some(CloudIdentity { provider, namespace: namespace.into(), secret }),
                    ..Self::default()
                })
            }
            (None, Some(secret)) => Self::of(&secret, url).map_err(|why| unusable(&secret.name, why)),
            (None, None) => Ok(Self::default()),
        }
    }

    fn of(secret: &ConfigData, url: &Url) -> Result<Self, String> {
        let lacks = |keys: &str| format!("needs {keys}; its keys are {:?}", secret.data.keys());
        let [ca, chain, key] = ["ca.crt", "tls.crt", "tls.key"].map(|key| secret.data.get(key).cloned());
        let (certificate, docker_config) = (chain.zip(key).map(Into::into), secret.text(".dockerconfigjson"));
        let mut credentials = Self { ca, certificate, docker_config, ..Self::default() };
        if url.scheme() == "ssh" {
            let keys = secret
                .text("identity")
                .zip(secret.text("known_hosts"))
                .ok_or_else(|| lacks("identity and known_hosts"))?;
            credentials.ssh = Some(SshKey { identity: keys.0 + "\n", known_hosts: keys.1 + "\n" });
            return Ok(credentials);
        }
        credentials.login = match (secret.text("username"), secret.text("password"), secret.text("bearerToken")) {
            (Some(username), Some(password), _) => Some(Login { username, password, ..Login::default() }),
            (.., Some(registry_token)) => Some(Login { registry_token, ..Login::default() }),
            _ if let Some(config) = &credentials.docker_config => Login::in_docker_config(config, url)?,
            (None, None, None) if credentials.ca.is_some() || secret.data.contains_key("tls.crt") => None,
            _ => {
                return Err(lacks(
                    "username and password, or bearerToken, or .dockerconfigjson, or ca.crt, or tls.crt",
                ));
            }
        };
        Ok(credentials)
    }

    /// Those of them that may go from their own URL to another.
    pub(crate) fn passed_on(&self, own: &Url, other: &Url) -> Self {
        let listed = self.docker_config.as_ref().and_then(|config| Login::in_docker_config(config, other).ok()?);
        let is_downgrade = own.scheme() == "https" && other.scheme() == "http";
        let login = self.login.clone().filter(|_| own.authority() == other.authority());
        Self { login: listed.or(login).filter(|_| !is_downgrade), cloud: None, ssh: None, ..self.clone() }
    }
}

/// Public keys, one of which must have signed a thing. With none, it need not be signed.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Keys(pub(crate) Vec<Vec<u8>>);

impl Keys {
    pub(crate) async fn read(
        verify: Option<&Verify>,
        url: &Url,
        (namespace, hub, waker): (&str, &Hub, &Waker),
    ) -> Result<Self, Cause> {
        let Some(Verify { secret_ref: NameRef { name } }) = verify else { return Ok(Self::default()) };
        let (secret, ending) = (
            hub.secret(NamespacedName::new(namespace, name), waker).await?,
            if url.scheme() == "oci" { ".pub" } else { ".gpg" },
        );
        let keys =
            Vec::from_iter(secret.data.iter().filter(|(key, _)| key.ends_with(ending)).map(|(_, key)| key.clone()));
        if keys.is_empty() {
            return Err(unusable(
                name,
                format!("has no key that ends in {ending}; its keys are {:?}", secret.data.keys()),
            ));
        }
        Ok(Self(keys))
    }
}
