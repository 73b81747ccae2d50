use std::fmt;

use outfitter_api::{Cause, Chart, KnownChart, Reason, brief_list};
use outfitter_plan::Version;
use outfitter_remote::{Hub, Waker};
use url::Url;

use crate::net::{Client, Credentials, Downloads, Keys, Subject};

/// A chart in a repository, with the credentials to get it and the keys that must have signed it.
///
/// Caches are keyed by all of it, so nobody is given a chart that their own credentials could not fetch.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ChartSource {
    pub repository: Url,
    pub name: String,
    pub plain_http: bool,
    pub credentials: Credentials,
    pub(super) keys: Keys,
}

/// Which bytes a version has to have.
#[derive(Clone)]
pub enum Expected {
    Any,
    /// By the spec's `digest`.
    Specified(String),
    /// Those that were first downloaded for this namespace.
    First {
        namespace: String,
        digest: String,
    },
}

impl Expected {
    pub fn of(chart: &Chart, version: &Version, namespace: &str, known: &[KnownChart]) -> Self {
        match known.iter().find(|known| known.is(chart, &version.to_string())) {
            _ if !chart.digest.is_empty() => Self::Specified(chart.digest.clone()),
            Some(known) => Self::First { namespace: namespace.into(), digest: known.digest.clone() },
            None => Self::Any,
        }
    }

    pub(super) fn digest(&self) -> Option<&str> {
        match self {
            Self::Any => None,
            Self::Specified(digest) | Self::First { digest, .. } => Some(digest),
        }
    }

    pub(super) fn refusal(&self, source: &ChartSource, version: &Version, found: &str) -> Cause {
        let (reason, advice) = match self {
            Self::First { .. } => (
                Reason::ChartChanged,
                ", which clusters have had and is no longer at hand; to take the new one, set chart.digest",
            ),
            Self::Any | Self::Specified(_) => (Reason::VerificationFailed, ""),
        };
        Cause::new(
            reason,
            format!("{source} {version} has the digest {found}, and not {}{advice}", self.digest().unwrap_or_default()),
        )
    }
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
        let credentials =
            Credentials::read((chart.secret_ref.as_ref(), chart.provider), &repository, (namespace, hub, waker))
                .await?;
        let keys = Keys::read(chart.verify.as_ref(), &repository, (namespace, hub, waker)).await?;
        Ok(Self { repository, name: chart.name.clone(), plain_http: chart.plain_http, credentials, keys })
    }

    /// It need not be signed.
    pub fn unsigned(repository: Url, name: &str, credentials: Credentials) -> Self {
        Self { repository, name: name.into(), plain_http: false, credentials, keys: Keys::default() }
    }

    pub fn keys(&self) -> &[Vec<u8>] {
        &self.keys.0
    }

    pub fn must_be_signed(&self) -> bool {
        !self.keys.0.is_empty()
    }

    pub(super) fn client<'a>(&'a self, downloads: &'a Downloads) -> Result<Client<'a>, Cause> {
        Client::new(Subject { name: self.to_string(), missing: Reason::ChartNotFound }, &self.credentials, downloads)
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
