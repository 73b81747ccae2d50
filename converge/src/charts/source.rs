use std::fmt;

use base64::{Engine, prelude::BASE64_STANDARD};
use outfitter_api::{Cause, Chart, Metadata};
use serde::Serialize;
use serde_json::Value;
use url::Url;

use crate::{
    hub::{Hub, Source},
    queue::{Key, Name},
};

/// A chart in a repository, with the credentials to get it.
///
/// Caches are keyed by all of it, so nobody is given a chart that their own credentials could not fetch.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct ChartSource {
    pub(crate) repository: Url,
    pub(crate) name: String,
    pub(crate) plain_http: bool,
    pub(crate) login: Option<(String, String)>,
    pub(crate) ca: Option<Vec<u8>>,
}

impl fmt::Display for ChartSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A query may be a signature.
        write!(f, "chart {:?} in {}", self.name, self.repository[..url::Position::AfterPath].trim_end_matches('/'))
    }
}

impl ChartSource {
    pub(crate) async fn new(chart: &Chart, owner: &Metadata, hub: &Hub, reader: &Key) -> Result<Self, Cause> {
        let repository =
            chart.repository_url().map_err(|why| Cause::new("InvalidSpec", format!("the repository {why}")))?;
        let mut source =
            Self { repository, name: chart.name.clone(), plain_http: chart.plain_http, login: None, ca: None };
        if let Some(reference) = &chart.secret_ref {
            let secret = hub.secret(Name::beside(owner, &reference.name), reader).await?;
            let unusable = |why| Cause::new("InvalidCredentials", format!("Secret {:?} {why}", reference.name));
            source.login = login(&secret, source.repository.authority()).map_err(unusable)?;
            source.ca = secret.data.get("ca.crt").cloned();
        }
        Ok(source)
    }

    pub(crate) fn is_oci(&self) -> bool {
        self.repository.scheme() == "oci"
    }
}

fn login(secret: &Source, registry: &str) -> Result<Option<(String, String)>, String> {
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
