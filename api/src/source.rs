//! Where files come from: a Git repository, an OCI artifact or a URL.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{Duration, FaultKind, Faults, NameRef, Provider, is_default, names, parse_duration, recipe::recipe};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// A Git repository. Give exactly one of `git`, `oci` and `http`.
    #[serde(skip_serializing_if = "is_default")]
    pub git: Option<Git>,
    /// An artifact in a registry, as `flux push artifact` or `oras push` makes it.
    #[serde(skip_serializing_if = "is_default")]
    pub oci: Option<Artifact>,
    /// A file of YAML, or a tarball.
    #[serde(skip_serializing_if = "is_default")]
    pub http: Option<WebFile>,
    /// A Secret with `username` and `password`, `bearerToken` or `.dockerconfigjson`; `identity` and `known_hosts` for SSH; `ca.crt` for a private CA.
    #[serde(skip_serializing_if = "is_default")]
    pub secret_ref: Option<NameRef>,
    /// The folder or file, by default the root; a template. A folder with a kustomization is built, and any other is read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub path: String,
    /// How often to ask what the branch, tag, range or URL leads to: by default 1m, and 10m for `http`.
    #[serde(skip_serializing_if = "is_default")]
    pub interval: Option<Duration>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Git {
    /// The repository: https://, http://, ssh:// or user@host:path.
    pub url: String,
    /// A branch. Give at most one of `branch`, `tag`, `semver` and `commit`; with none it is the default branch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub branch: String,
    /// A tag.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tag: String,
    /// A range of versions. The newest tag in it counts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub semver: String,
    /// A commit, in full.
    #[serde(default, skip_serializing_if = "is_default")]
    pub commit: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Artifact {
    /// The artifact without its tag, such as oci://registry.example.com/policies.
    pub url: String,
    /// A tag. Give at most one of `tag`, `semver` and `digest`; with none it is `latest`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tag: String,
    /// A range of versions. The newest tag in it counts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub semver: String,
    /// The digest of its manifest, such as sha256:3f0c and 60 more digits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub digest: String,
    /// Log in to the registry with an identity of this cloud: that in `secretRef`, or else the server's own, if `--ambient-credentials-namespaces` lists this namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub provider: Option<Provider>,
    /// Talk to the registry without TLS.
    #[serde(default, rename = "plainHTTP", skip_serializing_if = "is_default")]
    pub plain_http: bool,
    /// Take it only if one of these keys has signed it.
    #[serde(skip_serializing_if = "is_default")]
    pub verify: Option<Verify>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct WebFile {
    /// The file: https:// or http://.
    pub url: String,
    /// Take it only if it has this SHA-256 digest, written as sha256:3f0c and 60 more digits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub digest: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verify {
    /// A Secret with public keys: each `*.pub` is one of cosign's, for oci://, and each `*.gpg` a keyring, for a chart's .prov file.
    pub secret_ref: NameRef,
}

recipe!(Source {
    if_set { git: "git", oci: "oci", http: "http", secret_ref: "secretRef", path: "path", interval: "interval" }
});
recipe!(Git { if_set { url: "url", branch: "branch", tag: "tag", semver: "semver", commit: "commit" } });
recipe!(Artifact {
    if_set { url: "url", tag: "tag", semver: "semver", digest: "digest", plain_http: "plainHTTP", verify: "verify", provider: "provider" }
});
recipe!(WebFile { if_set { url: "url", digest: "digest" } });
recipe!(Verify { always { secret_ref: "secretRef" } });

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Origin {
    Git(Git),
    Oci(Artifact),
    Http(WebFile),
}

impl Origin {
    pub fn address(&self) -> &str {
        match self {
            Self::Git(Git { url, .. }) | Self::Oci(Artifact { url, .. }) | Self::Http(WebFile { url, .. }) => url,
        }
    }

    /// `user@host:path` is given as ssh://.
    pub fn url(&self) -> Result<Url, &'static str> {
        let (schemes, expected): (&[&str], _) = match self {
            Self::Git(_) => {
                (&["https", "http", "ssh"], "must start with https://, http:// or ssh://, or be user@host:path")
            }
            Self::Oci(_) => (&["oci"], "must start with oci://"),
            Self::Http(_) => (&["https", "http"], "must start with https:// or http://"),
        };
        let text = match self.address().split_once(':') {
            Some((host, path)) if host.contains('@') => format!("ssh://{host}/{}", path.trim_start_matches('/')),
            _ => self.address().into(),
        };
        let url = Url::parse(&text).ok().filter(|url| schemes.contains(&url.scheme()) && url.has_host());
        let url =
            url.filter(|_| !text.contains(|next: char| next.is_whitespace() || next.is_control())).ok_or(expected)?;
        // They become arguments of ssh.
        let is_plain = |part: &str| {
            !part.starts_with('-') && part.chars().all(|next| next.is_ascii_alphanumeric() || "-_.:[]".contains(next))
        };
        match url.scheme() {
            scheme if url.password().is_some() || (scheme != "ssh" && !url.username().is_empty()) => {
                Err("must not hold credentials; put them in a Secret and name it in secretRef")
            }
            "ssh" if !is_plain(url.username()) || !url.host_str().is_some_and(is_plain) => Err(expected),
            "oci" if url.path().trim_matches('/').is_empty() || url.path().contains([':', '@']) => {
                Err("must name an artifact, without its tag or digest")
            }
            _ => Ok(url),
        }
    }

    /// The commit or digest, if the spec gives it.
    pub fn fixed(&self) -> Option<&str> {
        let (Self::Git(Git { commit: fixed, .. })
        | Self::Oci(Artifact { digest: fixed, .. })
        | Self::Http(WebFile { digest: fixed, .. })) = self;
        Some(fixed.as_str()).filter(|fixed| !fixed.is_empty())
    }

    /// What is followed, such as `branch main`. It may be empty.
    pub fn reference(&self) -> String {
        let fields = self
            .selectors()
            .into_iter()
            .filter(|(field, value)| !value.is_empty() && !["commit", "digest"].contains(field));
        fields.map(|(field, value)| format!("{field} {value}")).collect()
    }

    fn selectors(&self) -> Vec<(&'static str, &str)> {
        match self {
            Self::Git(Git { branch, tag, semver, commit, .. }) => {
                vec![("branch", branch), ("tag", tag), ("semver", semver), ("commit", commit)]
            }
            Self::Oci(Artifact { tag, semver, digest, .. }) => {
                vec![("tag", tag), ("semver", semver), ("digest", digest)]
            }
            Self::Http(WebFile { digest, .. }) => vec![("digest", digest)],
        }
    }

    /// Its range of versions, with the path of that field.
    pub fn range(&self) -> Option<(&'static str, &str)> {
        match self {
            Self::Git(git) => Some(("git.semver", git.semver.as_str())),
            Self::Oci(artifact) => Some(("oci.semver", artifact.semver.as_str())),
            Self::Http(_) => None,
        }
        .filter(|(_, range)| !range.is_empty())
    }

    /// `path` is that of its parent.
    pub(crate) fn validate(&self, path: &str, faults: &mut Faults) {
        let (field, tag): (_, fn(&str) -> _) = match self {
            Self::Git(_) => ("git", names::git_ref),
            Self::Oci(_) => ("oci", names::oci_tag),
            Self::Http(_) => ("http", names::oci_tag),
        };
        let path = format!("{path}.{field}");
        // The value is not repeated, because it may hold a password.
        self.url().map(drop).unwrap_or_else(|why| faults.add(FaultKind::Invalid, format_args!("{path}.url"), why));
        let given = Vec::from_iter(self.selectors().into_iter().filter(|(_, value)| !value.is_empty()));
        if let [(first, _), (second, _), ..] = given[..] {
            faults.add(FaultKind::Forbidden, &path, format_args!("only one of {first} and {second} may be given"));
        }
        for (field, value) in given {
            let check = match field {
                "branch" | "tag" => tag,
                "commit" => names::commit,
                "digest" => names::digest,
                _ => continue,
            };
            faults.check(format_args!("{path}.{field}"), value, check);
        }
        if let (Self::Oci(Artifact { provider: Some(provider), plain_http, .. }), Ok(url)) = (self, self.url()) {
            provider.validate(&path, &url, *plain_http, faults);
        }
        if let Self::Oci(Artifact { verify: Some(verify), .. }) = self {
            verify.secret_ref.validate(&format!("{path}.verify.secretRef"), faults);
        }
    }
}

/// Without a query, which may be a signature.
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.address().split('?').next().unwrap_or_default())
    }
}

impl Source {
    /// `None` only if it is invalid.
    pub fn origin(&self) -> Option<Origin> {
        let git = self.git.clone().map(Origin::Git);
        git.or(self.oci.clone().map(Origin::Oci)).or(self.http.clone().map(Origin::Http))
    }

    pub fn interval(&self) -> std::time::Duration {
        let default = std::time::Duration::from_secs(if self.http.is_some() { 600 } else { 60 });
        self.interval.as_ref().map_or(default, Duration::span)
    }

    pub(crate) fn validate(&self, path: &str, faults: &mut Faults) {
        faults.exactly_one(
            path,
            &[("git", self.git.is_some()), ("oci", self.oci.is_some()), ("http", self.http.is_some())],
        );
        self.origin().inspect(|origin| origin.validate(path, faults));
        self.secret_ref.as_ref().inspect(|secret| secret.validate(&format!("{path}.secretRef"), faults));
        if let Some(Duration(interval)) = &self.interval {
            faults.check(format_args!("{path}.interval"), interval, |text| {
                (parse_duration(text)?.as_secs() >= 1).then_some(()).ok_or("must be at least 1s")
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_git_url_is_of_a_known_transport_and_gives_ssh_no_option() {
        for (url, host) in [
            ("https://git.example.com/a.git", Some("git.example.com")),
            ("git@git.example.com:team/a.git", Some("git.example.com")),
            ("ssh://git@[::1]:2222/a", Some("[::1]")),
            ("https://token@git.example.com/a", None),
            ("ssh://git:password@git.example.com/a", None),
            ("ssh://-oProxyCommand=x/a", None),
            ("-o@git.example.com:a", None),
            ("ssh://a$(b)/c", None),
            ("https://git.example.com/a\n", None),
            ("file:///etc", None),
            ("ext::sh", None),
            ("/srv/a.git", None),
        ] {
            let parsed = Origin::Git(Git { url: url.into(), ..Git::default() }).url();
            assert_eq!(parsed.as_ref().ok().and_then(Url::host_str), host, "{url}");
        }
    }
}
