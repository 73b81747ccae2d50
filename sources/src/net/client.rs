//! HTTP to a repository: guarded addresses, bounded bodies, and errors that leave out URLs, which may be signed.

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::Duration};

use outfitter_api::{Cause, Reason, describe};
use outfitter_remote::{address, retry_after, tls};
use parking_lot::Mutex;
use reqwest::{
    Request, RequestBuilder, Response, StatusCode,
    dns::{Addrs, Name, Resolve, Resolving},
    header::{AUTHORIZATION, HeaderValue, LOCATION},
    redirect,
};
use sha2::{Digest, Sha256};
use tempfile::{TempDir, TempPath};
use tokio::{io::AsyncWriteExt, time::Instant};
use url::{Origin, Url};

use super::{cloud::CloudLogins, credentials::Credentials, login::Login};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const TOTAL_TIMEOUT: Duration = Duration::from_secs(300);
/// Redirects and pauses together.
const HOP_LIMIT: usize = 10;
/// A pause that a server asks for is waited out if it is short. During a longer one, requests fail without being sent.
const SHORT_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// Of a chart, or of a document of a registry.
pub(crate) const ANSWER_LIMIT: u64 = 20 << 20;

/// A file that goes when this is dropped.
pub(crate) struct Download {
    pub(crate) path: TempPath,
    pub(crate) size: u64,
    /// SHA-256, in hexadecimal.
    pub(crate) digest: String,
}

impl Download {
    /// As specs and registries write it.
    pub(crate) fn sha256(&self) -> String {
        format!("sha256:{}", self.digest)
    }
}

/// What all clients share.
pub(crate) struct Downloads {
    pub(crate) directory: PathBuf,
    clouds: Option<Arc<dyn CloudLogins>>,
    /// Until when each server wants to be left alone, by user.
    pauses: Mutex<HashMap<(Origin, String), Instant>>,
}

impl Downloads {
    pub(crate) fn new(directory: PathBuf, clouds: Option<Arc<dyn CloudLogins>>) -> Self {
        Self { directory, clouds, pauses: Mutex::default() }
    }

    pub(crate) fn folder(&self) -> Result<TempDir, Cause> {
        TempDir::new_in(&self.directory).map_err(local)
    }

    /// A copy of a file, as if it were downloaded.
    pub(crate) async fn copy(&self, file: PathBuf) -> Result<Download, Cause> {
        let (content, path) = (tokio::fs::read(file).await.map_err(local)?, self.file()?.1);
        tokio::fs::write(&path, &content).await.map_err(local)?;
        Ok(Download { path, size: content.len() as u64, digest: hex::encode(Sha256::digest(&content)) })
    }

    fn file(&self) -> Result<(std::fs::File, TempPath), Cause> {
        Ok(tempfile::Builder::new().prefix("download-").tempfile_in(&self.directory).map_err(local)?.into_parts())
    }
}

pub(crate) fn local(error: impl std::fmt::Display) -> Cause {
    Cause::new(Reason::InternalError, format!("cannot use the cache of downloads: {error}"))
}

/// What is being fetched, for errors.
#[derive(Clone)]
pub(crate) struct Subject {
    pub(crate) name: String,
    /// The reason to give if it does not exist.
    pub(crate) missing: Reason,
}

impl Subject {
    pub(crate) fn fails(&self, reason: Reason, why: impl std::fmt::Display) -> Cause {
        Cause::new(reason, format!("cannot get {}: {why}", self.name))
    }

    pub(crate) fn lacks(&self, what: &str) -> Cause {
        self.fails(self.missing.clone(), format_args!("there is no {what}"))
    }
}

pub(crate) struct Client<'a> {
    http: reqwest::Client,
    pub(crate) subject: Subject,
    pub(crate) credentials: &'a Credentials,
    pub(crate) downloads: &'a Downloads,
}

pub(super) fn with_login(request: RequestBuilder, login: Option<&Login>) -> RequestBuilder {
    let header = login.and_then(|login| HeaderValue::try_from(login.header()).ok());
    header.into_iter().fold(request, |request, mut header| {
        header.set_sensitive(true);
        request.header(AUTHORIZATION, header)
    })
}

struct GuardedResolver;

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move { Ok(Box::new(address::resolve(name.as_str()).await?.into_iter()) as Addrs) })
    }
}

impl<'a> Client<'a> {
    pub(crate) fn new(subject: Subject, credentials: &'a Credentials, downloads: &'a Downloads) -> Result<Self, Cause> {
        let unusable =
            |why| Cause::new(Reason::InvalidCredentials, format!("the Secret for {} is unusable: {why}", subject.name));
        let unavailable = |error: &dyn std::error::Error| subject.fails(Reason::RepositoryUnavailable, describe(error));
        let authorities = credentials.ca.as_deref().map(tls::certificates);
        if authorities.as_ref().is_some_and(Vec::is_empty) {
            return Err(unusable("its ca.crt holds no PEM certificate".into()));
        }
        let mut config = tls::client_config(authorities.unwrap_or_default()).map_err(|error| unavailable(&error))?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        if let Some([chain, key]) = &credentials.certificate {
            tls::present(&mut config, chain, key).map_err(|error| unusable(error.to_string()))?;
        }
        let http = reqwest::Client::builder()
            .user_agent(concat!("outfitter/", env!("CARGO_PKG_VERSION")))
            .dns_resolver(GuardedResolver)
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(READ_TIMEOUT)
            .timeout(TOTAL_TIMEOUT)
            .tls_backend_preconfigured(config)
            .build();
        Ok(Self { http: http.map_err(|error| unavailable(&error))?, subject, credentials, downloads })
    }

    pub(crate) fn get(&self, url: Url) -> RequestBuilder {
        self.http.get(url)
    }

    pub(crate) fn post(&self, url: Url) -> RequestBuilder {
        self.http.post(url)
    }

    pub(crate) fn with_login(&self, request: RequestBuilder) -> RequestBuilder {
        with_login(request, self.credentials.login.as_ref())
    }

    pub(super) async fn registry_login(&self, registry: &Url) -> Result<Option<Login>, Cause> {
        let Some(identity) = &self.credentials.cloud else { return Ok(self.credentials.login.clone()) };
        let clouds = self.downloads.clouds.as_ref();
        let clouds =
            clouds.ok_or_else(|| self.subject.fails(Reason::NoCredentials, "only the server logs in by a provider"))?;
        clouds
            .login(identity, registry)
            .await
            .map(Some)
            .map_err(|Cause { reason, message }| self.subject.fails(reason, message))
    }

    /// Follows redirects. Credentials go no further once one has led to another host.
    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Response, Cause> {
        let mut request = request.build().map_err(|error| self.failed(error))?;
        for _ in 0..HOP_LIMIT {
            let response = self.send_once(&request).await?;
            let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            if let Some(location) = location {
                let next = request.url().join(&String::from_utf8_lossy(location.as_bytes()));
                let next = next.map_err(|_| self.unavailable("it redirects to a malformed URL"))?;
                if !is_same_host(request.url(), &next) {
                    request.headers_mut().remove(AUTHORIZATION);
                    request.body_mut().take();
                }
                *request.url_mut() = next;
            } else if let Some(pause) = retry_after(response.status(), response.headers()) {
                let mut pauses = self.downloads.pauses.lock();
                pauses.retain(|_, until| *until > Instant::now());
                pauses.insert(self.asker(request.url()), Instant::now() + pause.min(LONGEST_PAUSE));
            } else {
                return Ok(response);
            }
        }
        Err(self.unavailable("it redirects, or says that it is busy, too many times"))
    }

    fn asker(&self, url: &Url) -> (Origin, String) {
        (url.origin(), self.credentials.login.as_ref().map(|login| login.username.clone()).unwrap_or_default())
    }

    async fn send_once(&self, request: &Request) -> Result<Response, Cause> {
        address::check_url(request.url()).map_err(|why| self.unavailable(why))?;
        let until = self.downloads.pauses.lock().get(&self.asker(request.url())).copied();
        match until {
            Some(until) if until > Instant::now() + SHORT_PAUSE => {
                return Err(self.unavailable("it has had too many requests, and is left alone for as long as it asks"));
            }
            Some(until) => tokio::time::sleep_until(until).await,
            None => {}
        }
        let request = request.try_clone().ok_or_else(|| Cause::new(Reason::InternalError, "a request has a stream"))?;
        self.http.execute(request).await.map_err(|error| self.failed(error))
    }

    /// Fails unless the answer is a success. `what` names what was asked for.
    pub(crate) fn accept(&self, response: Response, what: &str) -> Result<Response, Cause> {
        let status = response.status();
        match status {
            _ if status.is_success() => Ok(response),
            StatusCode::NOT_FOUND => Err(self.subject.lacks(what)),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                let advice = if self.credentials.login.is_some() {
                    "it does not accept the credentials"
                } else {
                    "it needs a secretRef with a login for its host, or has no such thing"
                };
                Err(self.subject.fails(Reason::RepositoryUnauthorized, format_args!("{status}; {advice}")))
            }
            _ => Err(self.unavailable(format!("it answers {status} for {what}"))),
        }
    }

    /// Streams the body into a file.
    pub(crate) async fn save(&self, mut response: Response, limit: u64) -> Result<Download, Cause> {
        let too_large = || self.unavailable(format!("an answer is larger than {limit} bytes"));
        if response.content_length().is_some_and(|length| length > limit) {
            return Err(too_large());
        }
        let (file, path) = self.downloads.file()?;
        let (mut file, mut hash, mut size) = (tokio::fs::File::from_std(file), Sha256::new(), 0);
        while let Some(chunk) = response.chunk().await.map_err(|error| self.failed(error))? {
            size += chunk.len() as u64;
            if size > limit {
                return Err(too_large());
            }
            hash.update(&chunk);
            file.write_all(&chunk).await.map_err(local)?;
        }
        file.flush().await.map_err(local)?;
        Ok(Download { path, size, digest: hex::encode(hash.finalize()) })
    }

    pub(crate) async fn bytes(&self, response: Response) -> Result<Vec<u8>, Cause> {
        tokio::fs::read(&self.save(response, ANSWER_LIMIT).await?.path).await.map_err(local)
    }

    fn failed(&self, error: reqwest::Error) -> Cause {
        self.unavailable(describe(&error.without_url()))
    }

    pub(crate) fn unavailable(&self, why: impl std::fmt::Display) -> Cause {
        self.subject.fails(Reason::RepositoryUnavailable, why)
    }
}

/// Whether credentials for `from` may go to `to`: the same origin, or its step from HTTP to HTTPS.
pub(crate) fn is_same_host(from: &Url, to: &Url) -> bool {
    let is_upgrade = to.scheme() == "https" && from.host() == to.host() && from.port().or(to.port()).is_none();
    from.origin() == to.origin() || is_upgrade
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_stay_with_their_host_and_port_and_never_lose_tls() {
        for (from, to, expected) in [
            ("https://a/x", "https://a:443/y", true),
            ("http://a", "https://a", true),
            ("https://a", "http://a", false),
            ("https://a", "https://a:8443", false),
            ("https://a", "https://b.a", false),
        ] {
            assert_eq!(is_same_host(&from.parse().unwrap(), &to.parse().unwrap()), expected, "{from} {to}");
        }
    }
}
