//! A repository's login, from a Secret.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use url::Url;

/// It has no `Debug`. What is not given is empty.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Login {
    pub username: String,
    pub password: String,
    /// A registry's token service exchanges it for a token.
    pub identity_token: String,
    /// A server takes it as it is.
    pub registry_token: String,
}

impl Login {
    pub fn has_token(&self) -> bool {
        !self.identity_token.is_empty() || !self.registry_token.is_empty()
    }

    /// For the header `Authorization`.
    pub(crate) fn header(&self) -> String {
        match self.username.is_empty() && !self.registry_token.is_empty() {
            true => format!("Bearer {}", self.registry_token.replace(char::is_control, "")),
            false => format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{}", self.username, self.password))),
        }
    }

    /// `None` if it has logins to other registries only.
    pub(super) fn in_docker_config(config: &str, repository: &Url) -> Result<Option<Self>, String> {
        let config: Value = serde_json::from_str(config).map_err(|_| "has a .dockerconfigjson that is not JSON")?;
        let entries =
            config["auths"].as_object().into_iter().flatten().map(|(address, entry)| (host_and_path(address), entry));
        let entries = entries.filter(|((host, _), _)| *host == host_and_path(repository.authority()).0);
        let fit = |path: &str| format!("{}/", repository.path()).starts_with(&format!("{path}/")).then_some(path.len());
        let Some((_, entry)) = entries.rev().max_by_key(|((_, path), _)| fit(path)) else { return Ok(None) };
        let field = |name: &str| entry[name].as_str().unwrap_or_default().to_owned();
        let (username, password) = match field("auth").trim() {
            "" => (field("username"), field("password")),
            auth => {
                let pair =
                    BASE64_STANDARD.decode(auth).ok().and_then(|pair| String::from_utf8(pair).ok()).unwrap_or_default();
                let pair = pair.split_once(':').ok_or("has an `auth` that is not the base64 of username:password")?;
                (pair.0.into(), pair.1.trim_end_matches(['\r', '\n']).into())
            }
        };
        let login = Login {
            username,
            password,
            identity_token: field("identitytoken"),
            registry_token: field("registrytoken"),
        };
        Ok(Some(login).filter(|login| *login != Login::default()))
    }
}

/// An address of a Docker config, which may have a scheme and a path.
fn host_and_path(address: &str) -> (&str, &str) {
    let address = address.rsplit("://").next().unwrap_or(address);
    let (host, path) = address.split_at(address.find('/').unwrap_or(address.len()));
    (
        if ["index.docker.io", "registry-1.docker.io"].contains(&host) { "docker.io" } else { host },
        path.trim_end_matches('/'),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_docker_config_gives_the_login_of_that_repository_alone() {
        let config = json!({"auths": {
            "https://index.docker.io/v1/": {"auth": "YTpiOmM=", "username": "", "password": ""},
            "r.example.com:5000": {"username": "u", "password": "p"},
            "r.example.com:5000/team": {"identitytoken": "t"},
            "helper.example.com": {},
        }});
        for (repository, expected) in [
            ("oci://registry-1.docker.io/charts", Some("a b:c ")),
            ("oci://r.example.com:5000/teams", Some("u p ")),
            ("oci://r.example.com:5000/team/charts", Some("  t")),
            ("oci://r.example.com", None),
            ("oci://helper.example.com", None),
        ] {
            let login = Login::in_docker_config(&config.to_string(), &repository.parse().unwrap()).unwrap();
            assert_eq!(login.map(|it| [it.username, it.password, it.identity_token].join(" ")).as_deref(), expected);
        }
    }
}
