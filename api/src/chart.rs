//! Where a chart comes from, and what is known of it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{
    FaultKind, Faults, Git, NameRef, Origin, Provider, Source, Use, Verify, is_default, names, recipe::recipe,
};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Chart {
    /// The repository's URL: https://, http:// or oci://. Give this with `name` and `version`, or `git`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repository: String,
    /// The chart's name in the repository.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// An exact version, or (not in a ServiceTemplate) a Helm range such as `4.11.x` or `>=1.2 <2`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: String,
    /// A chart's folder in a Git repository. Not in a ServiceTemplate.
    #[serde(skip_serializing_if = "is_default")]
    pub git: Option<GitChart>,
    /// A Secret with `username` and `password`, `bearerToken` or `.dockerconfigjson`; `identity` and `known_hosts` for SSH; `ca.crt` for a private CA; `tls.crt` and `tls.key` for a client certificate.
    #[serde(skip_serializing_if = "is_default")]
    pub secret_ref: Option<NameRef>,
    /// Log in to the registry with an identity of this cloud: that in `secretRef`, or else the server's own, if `--ambient-credentials-namespaces` lists this namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub provider: Option<Provider>,
    /// Talk to an oci:// registry without TLS.
    #[serde(default, rename = "plainHTTP", skip_serializing_if = "is_default")]
    pub plain_http: bool,
    /// Take the chart only if its archive, or its manifest in a registry, has this digest: sha256:3f0c and 60 more digits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub digest: String,
    /// Take the chart only if one of these keys has signed it.
    #[serde(skip_serializing_if = "is_default")]
    pub verify: Option<Verify>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GitChart {
    #[serde(flatten)]
    pub git: Git,
    /// The folder that has Chart.yaml, by default the root; a template.
    #[serde(default, skip_serializing_if = "is_default")]
    pub path: String,
}

recipe!(Chart {
    always { repository: "repository", name: "name", version: "version" }
    if_set { git: "git", secret_ref: "secretRef", plain_http: "plainHTTP", digest: "digest", verify: "verify", provider: "provider" }
});
recipe!(GitChart { if_set { git: "git", path: "path" } });

/// What a version of a chart was when it was first downloaded. Every cluster gets those bytes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct KnownChart {
    /// The chart's repository.
    pub repository: String,
    /// The chart's name.
    pub name: String,
    /// The version.
    pub version: String,
    /// The digest of its archive.
    pub digest: String,
    /// The digest that the repository has for that version now, if it is another.
    #[serde(default, skip_serializing_if = "is_default")]
    pub republished: String,
    /// The newest version that the repository has, without pre-releases.
    #[serde(default, skip_serializing_if = "is_default")]
    pub newest: String,
}

impl KnownChart {
    pub fn is(&self, chart: &Chart, version: &str) -> bool {
        self.repository == chart.repository && self.name == chart.name && self.version == version
    }
}

impl Chart {
    /// For a chart in Git.
    pub fn source(&self) -> Option<Source> {
        let GitChart { git, path } = self.git.clone()?;
        Some(Source { git: Some(git), path, secret_ref: self.secret_ref.clone(), ..Source::default() })
    }

    /// The repository in one spelling, without a trailing slash.
    pub fn repository_url(&self) -> Result<Url, &'static str> {
        let url = Url::parse(self.repository.trim().trim_end_matches('/')).ok();
        let url = url.filter(|url| ["https", "http", "oci"].contains(&url.scheme()) && url.has_host());
        match url.ok_or("must be a URL that starts with https://, http:// or oci://")? {
            url if !url.username().is_empty() || url.password().is_some() => {
                Err("must not hold credentials; put them in a Secret and name it in secretRef")
            }
            url if url.path().ends_with("/index.yaml") => {
                Err("must be the folder that holds index.yaml, and not that file")
            }
            url => Ok(url),
        }
    }

    pub(crate) fn validate(&self, path: &str, faults: &mut Faults) {
        self.secret_ref.as_ref().inspect(|secret| secret.validate(&format!("{path}.secretRef"), faults));
        let required = [("repository", &self.repository), ("name", &self.name), ("version", &self.version)];
        if let Some(GitChart { git, .. }) = &self.git {
            Origin::Git(git.clone()).validate(path, faults);
            let others = [
                ("plainHTTP", self.plain_http),
                ("digest", !self.digest.is_empty()),
                ("provider", self.provider.is_some()),
                ("verify", self.verify.is_some()),
            ];
            for (field, _) in required
                .map(|(field, value)| (field, !value.is_empty()))
                .into_iter()
                .chain(others)
                .filter(|(_, given)| *given)
            {
                faults.add(FaultKind::Forbidden, format_args!("{path}.{field}"), "a chart in Git has none");
            }
            return;
        }
        for (field, _) in required.iter().filter(|(_, value)| value.is_empty()) {
            faults.add(FaultKind::Required, format_args!("{path}.{field}"), "");
        }
        match self.repository_url() {
            _ if self.repository.is_empty() => {}
            // The value is not repeated, because it may hold a password.
            Err(why) => faults.add(FaultKind::Invalid, format_args!("{path}.repository"), why),
            Ok(url) if self.plain_http && url.scheme() != "oci" => {
                faults.add(
                    FaultKind::Forbidden,
                    format_args!("{path}.plainHTTP"),
                    "it applies to oci:// only; use an http:// URL",
                );
            }
            Ok(url) => self.provider.iter().for_each(|provider| provider.validate(path, &url, self.plain_http, faults)),
        }
        if !self.name.is_empty() {
            faults.check(format_args!("{path}.name"), &self.name, names::chart_name);
        }
        if !self.digest.is_empty() {
            faults.check(format_args!("{path}.digest"), &self.digest, names::digest);
        }
        self.verify.as_ref().inspect(|verify| verify.secret_ref.validate(&format!("{path}.verify.secretRef"), faults));
    }

    pub(crate) fn uses(&self) -> Vec<Use> {
        let secrets = self.secret_ref.iter().chain(self.verify.as_ref().map(|verify| &verify.secret_ref));
        secrets.map(|secret| Use::Secret(secret.name.clone())).collect()
    }
}
