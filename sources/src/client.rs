//! HTTP to a repository: guarded addresses, bounded bodies, and errors that leave out URLs, which may be signed.

use std::{path::Path, time::Duration};

use outfitter_api::{Cause, Reason, describe};
use outfitter_remote::address;
use reqwest::{
    RequestBuilder, Response, StatusCode,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect,
};
use sha2::{Digest, Sha256};
use tempfile::TempPath;
use tokio::io::AsyncWriteExt;
use url::Url;

use crate::ChartSource;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const TOTAL_TIMEOUT: Duration = Duration::from_secs(300);
const REDIRECT_LIMIT: usize = 10;
pub(crate) const ARCHIVE_LIMIT: u64 = 20 << 20;

/// A file that goes when this is dropped.
pub(crate) struct Download {
    pub(crate) path: TempPath,
    pub(crate) size: u64,
    /// SHA-256, in hexadecimal.
    pub(crate) digest: String,
}

pub(crate) struct Client<'a> {
    http: reqwest::Client,
    source: &'a ChartSource,
    directory: &'a Path,
}

struct GuardedResolver;

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move { Ok(Box::new(address::resolve(name.as_str()).await?.into_iter()) as Addrs) })
    }
}

impl<'a> Client<'a> {
    pub(crate) fn new(source: &'a ChartSource, directory: &'a Path) -> Result<Self, Cause> {
        let redirects = redirect::Policy::custom(|attempt| match address::check_url(attempt.url()) {
            Err(why) => attempt.error(why),
            Ok(()) if attempt.previous().len() > REDIRECT_LIMIT => attempt.error("too many redirects"),
            Ok(()) => attempt.follow(),
        });
        let authorities = source.ca.as_ref().map(|pem| reqwest::Certificate::from_pem_bundle(pem).unwrap_or_default());
        if authorities.as_ref().is_some_and(Vec::is_empty) {
            return Err(Cause::new(
                Reason::InvalidCredentials,
                format!("the ca.crt for {source} holds no PEM certificate"),
            ));
        }
        let http = reqwest::Client::builder()
            .user_agent(concat!("outfitter/", env!("CARGO_PKG_VERSION")))
            .dns_resolver(GuardedResolver)
            .redirect(redirects)
            .referer(false)
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(READ_TIMEOUT)
            .timeout(TOTAL_TIMEOUT)
            .tls_certs_merge(authorities.unwrap_or_default())
            .build();
        Ok(Self { http: http.map_err(|error| unavailable(source, describe(&error)))?, source, directory })
    }

    pub(crate) fn get(&self, url: Url) -> Result<RequestBuilder, Cause> {
        address::check_url(&url).map_err(|why| self.unavailable(why))?;
        Ok(self.http.get(url))
    }

    pub(crate) fn with_login(&self, request: RequestBuilder) -> RequestBuilder {
        self.source
            .login
            .iter()
            .fold(request, |request, login| request.basic_auth(&login.username, Some(login.password())))
    }

    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Response, Cause> {
        request.send().await.map_err(|error| self.failed(error))
    }

    /// Fails unless the answer is a success. `what` names what was asked for.
    pub(crate) fn accept(&self, response: Response, what: &str) -> Result<Response, Cause> {
        let (status, source) = (response.status(), self.source);
        match status {
            _ if status.is_success() => Ok(response),
            StatusCode::NOT_FOUND => {
                Err(Cause::new(Reason::ChartNotFound, format!("cannot get {source}: there is no {what}")))
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                let advice = if source.login.is_some() {
                    "it does not accept the credentials"
                } else {
                    "it needs a secretRef, or has no such chart"
                };
                Err(Cause::new(Reason::RepositoryUnauthorized, format!("cannot get {source}: {status}; {advice}")))
            }
            _ => Err(self.unavailable(format!("it answers {status} for {what}"))),
        }
    }

    /// Streams the body into a file.
    pub(crate) async fn save(&self, mut response: Response, limit: u64) -> Result<Download, Cause> {
        let local = |error| Cause::new(Reason::InternalError, format!("cannot write to the chart cache: {error}"));
        let (file, path) =
            tempfile::Builder::new().prefix("download-").tempfile_in(self.directory).map_err(local)?.into_parts();
        let (mut file, mut hash, mut size) = (tokio::fs::File::from_std(file), Sha256::new(), 0);
        while let Some(chunk) = response.chunk().await.map_err(|error| self.failed(error))? {
            size += chunk.len() as u64;
            if size > limit {
                return Err(self.unavailable(format!("an answer is larger than {limit} bytes")));
            }
            hash.update(&chunk);
            file.write_all(&chunk).await.map_err(local)?;
        }
        file.flush().await.map_err(local)?;
        Ok(Download { path, size, digest: hex::encode(hash.finalize()) })
    }

    pub(crate) async fn json(&self, response: Response) -> Result<serde_json::Value, Cause> {
        let bytes = tokio::fs::read(&self.save(response, ARCHIVE_LIMIT).await?.path).await;
        let bytes = bytes
            .map_err(|error| Cause::new(Reason::InternalError, format!("cannot read the chart cache: {error}")))?;
        outfitter_plan::json::parse(&bytes).map_err(|_| self.unavailable("it does not answer as an OCI registry does"))
    }

    fn failed(&self, error: reqwest::Error) -> Cause {
        self.unavailable(describe(&error.without_url()))
    }

    pub(crate) fn unavailable(&self, why: impl std::fmt::Display) -> Cause {
        unavailable(self.source, why)
    }
}

fn unavailable(source: &ChartSource, why: impl std::fmt::Display) -> Cause {
    Cause::new(Reason::RepositoryUnavailable, format!("cannot get {source}: {why}"))
}
