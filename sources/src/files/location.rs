use std::fmt;

use outfitter_api::{Artifact, Cause, Git, Origin, Reason, Source, WebFile, abbreviated};
use outfitter_remote::{Hub, Waker};
use url::Url;

use crate::net::{Client, Credentials, Downloads, Keys, Subject};

/// A source, with the credentials to get it. Caches are keyed by all of it, so nobody gets what they could not fetch.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Location {
    pub origin: Origin,
    pub url: Url,
    pub(crate) namespace: String,
    pub(crate) credentials: Credentials,
    pub(super) keys: Keys,
}

/// A folder or file of a source, at one commit or digest.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Checkout {
    pub location: Location,
    pub resolved: String,
    pub path: String,
}

impl fmt::Display for Checkout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.location.origin, abbreviated(&self.resolved))
    }
}

impl Checkout {
    /// Says where it has failed.
    pub fn about(&self, Cause { reason, message }: Cause) -> Cause {
        Cause::uncut(reason, format!("{self}: {message}"))
    }
}

impl Location {
    pub async fn new(source: &Source, namespace: &str, hub: &Hub, waker: &Waker) -> Result<Self, Cause> {
        let invalid = |why: &str| Cause::new(Reason::InvalidSpec, format!("the source's URL {why}"));
        let (origin, from) = (source.origin().ok_or_else(|| invalid("is missing"))?, (namespace, hub, waker));
        let url = origin.url().map_err(invalid)?;
        let provider = source.oci.as_ref().and_then(|artifact| artifact.provider);
        let credentials = Credentials::read((source.secret_ref.as_ref(), provider), &url, from).await?;
        let keys = Keys::read(source.oci.as_ref().and_then(|artifact| artifact.verify.as_ref()), &url, from).await?;
        Ok(Self { origin, url, namespace: namespace.into(), credentials, keys })
    }

    pub(super) fn client<'a>(&'a self, downloads: &'a Downloads) -> Result<Client<'a>, Cause> {
        Client::new(
            Subject { name: self.origin.to_string(), missing: Reason::SourceNotFound },
            &self.credentials,
            downloads,
        )
    }

    /// A commit is the same by whichever branch or tag it is reached.
    pub(super) fn without_reference(&self) -> Self {
        let url = self.origin.address().into();
        let origin = match &self.origin {
            Origin::Git(_) => Origin::Git(Git { url, ..Git::default() }),
            Origin::Oci(artifact) => {
                Origin::Oci(Artifact { url, plain_http: artifact.plain_http, ..Artifact::default() })
            }
            Origin::Http(_) => Origin::Http(WebFile { url, ..WebFile::default() }),
        };
        Self { origin, ..self.clone() }
    }
}
