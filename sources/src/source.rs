use std::{
    fmt,
    hash::{Hash, Hasher},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use outfitter_api::{Cause, Chart, NamespacedName, Reason, brief_list};
use outfitter_plan::Version;
use outfitter_remote::{ConfigData, Hub, Waker};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

/// A chart in a repository, with the credentials to get it.
///
/// Caches are keyed by all of it, so nobody is given a chart that their own credentials could not fetch.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ChartSource {
    pub repository: Url,
    pub name: String,
    pub plain_http: bool,
    pub login: Option<Login>,
    pub ca: Option<Vec<u8>>,
}

pub(crate) enum RepositoryKind {
    Http,
    Oci,
}

#[derive(Clone)]
pub struct Login {
    pub username: String,
    password: SecretString,
}

impl Login {
    pub fn new((username, password): (String, String)) -> Self {
        Self { username, password: password.into() }
    }

    pub fn password(&self) -> &str {
        self.password.expose_secret()
    }
}

impl PartialEq for Login {
    fn eq(&self, other: &Self) -> bool {
        (&self.username, self.password()) == (&other.username, other.password())
    }
}

impl Eq for Login {}

impl Hash for Login {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.username, self.password()).hash(state);
    }
}

impl fmt::Display for ChartSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "chart {:?} in {}", self.name, self.public_url())
    }
}

impl ChartSource {
    pub async fn new(chart: &Chart, namespace: &str, hub: &Hub, waker: &Waker) -> Result<Self, Cause> {
        let repository =
            chart.repository_url().map_err(|why| Cause::new(Reason::InvalidSpec, format!("the repository {why}")))?;
        let mut source =
            Self { repository, name: chart.name.clone(), plain_http: chart.plain_http, login: None, ca: None };
        if let Some(reference) = &chart.secret_ref {
            let secret = hub.secret(NamespacedName::new(namespace, &reference.name), waker).await?;
            let unusable = |why| Cause::new(Reason::InvalidCredentials, format!("Secret {:?} {why}", reference.name));
            source.login = login(&secret, source.repository.authority()).map_err(unusable)?.map(Login::new);
            source.ca = secret.data.get("ca.crt").cloned();
        }
        Ok(source)
    }

    pub fn is_oci(&self) -> bool {
        matches!(self.kind(), RepositoryKind::Oci)
    }

    pub(crate) fn kind(&self) -> RepositoryKind {
        if self.repository.scheme() == "oci" { RepositoryKind::Oci } else { RepositoryKind::Http }
    }

    /// The repository without its query, which may be a signature.
    pub fn public_url(&self) -> &str {
        self.repository[..url::Position::AfterPath].trim_end_matches('/')
    }

    pub(crate) fn version_not_found(&self, wanted: impl fmt::Display, mut known: Vec<Version>) -> Cause {
        known.sort();
        let message = match known.is_empty() {
            true => format!("there is no {self}"),
            false => format!("{self} has no version {wanted}; it has {}", brief_list(known.iter().rev())),
        };
        Cause::new(Reason::ChartNotFound, message)
    }
}

fn login(secret: &ConfigData, registry: &str) -> Result<Option<(String, String)>, String> {
    // `echo secret > file` leaves a newline.
    let text = |key: &str| {
        secret.data.get(key).map(|bytes| String::from_utf8_lossy(bytes).trim_end_matches(['\r', '\n']).to_owned())
    };
    match (text("username"), text("password"), text(".dockerconfigjson")) {
        (Some(username), Some(password), _) => Ok(Some((username, password))),
        (_, _, Some(config)) => docker_login(&config, registry)
            .map(Some)
            .ok_or_else(|| format!("has no login for {registry} in its .dockerconfigjson")),
        (None, None, None) if secret.data.contains_key("ca.crt") => Ok(None),
        _ => Err(format!(
            "needs username and password, or .dockerconfigjson, or ca.crt; its keys are {:?}",
            secret.data.keys()
        )),
    }
}

fn docker_login(config: &str, registry: &str) -> Option<(String, String)> {
    fn host(address: &str) -> Option<&str> {
        let host = address.rsplit("://").next()?.split('/').next()?;
        Some(if ["index.docker.io", "registry-1.docker.io"].contains(&host) { "docker.io" } else { host })
    }
    let config: Value = serde_json::from_str(config.trim_start_matches('\u{feff}')).ok()?;
    let (_, entry) = config["auths"].as_object()?.iter().find(|(address, _)| host(address) == host(registry))?;
    if let (Some(username), Some(password)) = (entry["username"].as_str(), entry["password"].as_str()) {
        return Some((username.into(), password.into()));
    }
    let pair = String::from_utf8(BASE64_STANDARD.decode(entry["auth"].as_str()?).ok()?).ok()?;
    pair.split_once(':').map(|(username, password)| (username.into(), password.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_docker_config_gives_the_login_of_that_registry_alone() {
        let config = r#"{"auths": {"https://index.docker.io/v1/": {"auth": "YTpiOmM="}, "r.example.com:5000": {"username": "u", "password": "p"}}}"#;
        assert_eq!(docker_login(config, "registry-1.docker.io"), Some(("a".into(), "b:c".into())));
        assert_eq!(docker_login(config, "r.example.com:5000"), Some(("u".into(), "p".into())));
        assert_eq!(docker_login(config, "r.example.com"), None);
    }
}
