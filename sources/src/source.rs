use std::fmt;

use outfitter_api::{Cause, Chart, NamespacedName, Reason, brief_list};
use outfitter_plan::Version;
use outfitter_remote::{Hub, Waker};
use url::Url;

use crate::Login;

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
    /// A client certificate and its key, in PEM.
    pub certificate: Option<[Vec<u8>; 2]>,
}

pub(crate) enum RepositoryKind {
    Http,
    Oci,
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
        let mut source = Self { plain_http: chart.plain_http, ..Self::open(repository, &chart.name) };
        if let Some(reference) = &chart.secret_ref {
            let secret = hub.secret(NamespacedName::new(namespace, &reference.name), waker).await?;
            let unusable = |why| Cause::new(Reason::InvalidCredentials, format!("Secret {:?} {why}", reference.name));
            source.login = Login::of(&secret, &source.repository).map_err(unusable)?;
            let [ca, chain, key] = ["ca.crt", "tls.crt", "tls.key"].map(|key| secret.data.get(key).cloned());
            (source.ca, source.certificate) = (ca, chain.zip(key).map(Into::into));
        }
        Ok(source)
    }

    /// With no credentials.
    pub fn open(repository: Url, name: &str) -> Self {
        Self { repository, name: name.into(), plain_http: false, login: None, ca: None, certificate: None }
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
