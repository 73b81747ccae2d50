//! gRPC calls to whichever member of an etcd cluster answers.

use std::{
    error::Error,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use bytes::{Buf, BufMut, BytesMut};
use http::HeaderMap;
use http_body_util::BodyExt;
use prost::Message;
use reqwest::{Certificate, Identity, Url};

use super::{
    EtcdSettings,
    messages::{Compare, Operation, Range, RangeResponse, Transaction, TransactionResponse},
};
use crate::Unavailable;

pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// etcd closes a connection that is pinged more often than every five seconds.
const PING_INTERVAL: Duration = Duration::from_secs(10);
/// A flag byte and the length come before each message.
const FRAME_HEADER: usize = 5;

pub(super) struct Client {
    http: reqwest::Client,
    servers: Vec<Url>,
    preferred: AtomicUsize,
}

fn failure(error: &dyn Error) -> Unavailable {
    let causes: Vec<_> =
        std::iter::successors(Some(error), |error| (*error).source()).map(ToString::to_string).collect();
    Unavailable(format!("etcd: {}", causes.join(": ")))
}

impl Client {
    pub(super) fn new(settings: &EtcdSettings) -> Result<Self, Unavailable> {
        let build = || {
            let mut builder = reqwest::Client::builder()
                .no_proxy()
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(CONNECT_TIMEOUT)
                .http2_prior_knowledge()
                .http2_adaptive_window(true)
                .http2_keep_alive_interval(PING_INTERVAL)
                .http2_keep_alive_timeout(REQUEST_TIMEOUT / 2);
            if let Some(pem) = &settings.ca_pem {
                builder = builder.tls_certs_only(Certificate::from_pem_bundle(pem)?);
            }
            if let Some(pem) = &settings.identity_pem {
                builder = builder.identity(Identity::from_pem(pem)?);
            }
            builder.build()
        };
        Ok(Self {
            http: build().map_err(|error| failure(&error))?,
            servers: settings.servers.clone(),
            preferred: AtomicUsize::new(0),
        })
    }

    pub(super) async fn range(&self, range: &Range) -> Result<RangeResponse, Unavailable> {
        self.call("KV/Range", range, true).await
    }

    /// The revision at which it was applied, or `None` if a condition failed.
    pub(super) async fn transact(
        &self,
        conditions: Vec<Compare>,
        operations: Vec<Operation>,
    ) -> Result<Option<i64>, Unavailable> {
        let response: TransactionResponse = self.call("KV/Txn", &Transaction { conditions, operations }, false).await?;
        Ok(response.succeeded.then_some(response.header.revision))
    }

    pub(super) async fn call<R: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
        is_idempotent: bool,
    ) -> Result<R, Unavailable> {
        Ok(self.open(method, request, is_idempotent).await?.0)
    }

    /// The first answer, and those to come. A request that may have arrived goes to another member only if `is_idempotent`.
    pub(super) async fn open<R: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
        is_idempotent: bool,
    ) -> Result<(R, ResponseStream), Unavailable> {
        let mut frame = vec![0];
        frame.put_u32(request.encoded_len() as u32);
        frame.extend(request.encode_to_vec());
        let (first, mut last_failure) =
            (self.preferred.load(Ordering::Relaxed), Unavailable("there is no etcd server".into()));
        // One more try than there are members, since a pooled connection may be one that a restart has ended.
        for (index, server) in self.servers.iter().enumerate().cycle().skip(first).take(self.servers.len() + 1) {
            let (mut url, mut is_unsent) = (server.clone(), false);
            url.set_path(&format!("etcdserverpb.{method}"));
            // With `hasleader`, a member that is cut off from the others fails instead of falling silent.
            let request = self
                .http
                .post(url)
                .header("content-type", "application/grpc")
                .header("te", "trailers")
                .header("hasleader", "true");
            let exchange = async {
                let response = request.body(frame.clone()).send().await.and_then(reqwest::Response::error_for_status);
                let response =
                    response.inspect_err(|error| is_unsent = error.is_connect()).map_err(|error| failure(&error))?;
                check_status(response.headers())?;
                let mut responses = ResponseStream { body: response.into(), buffer: BytesMut::new() };
                Ok((responses.next().await?, responses))
            };
            last_failure = match tokio::time::timeout(REQUEST_TIMEOUT, exchange).await {
                Ok(Ok(responses)) => return Ok(responses),
                Ok(Err(failure)) => failure,
                Err(_) => Unavailable(format!("etcd at {server} did not answer within {REQUEST_TIMEOUT:?}")),
            };
            self.preferred.store((index + 1) % self.servers.len(), Ordering::Relaxed);
            if !is_idempotent && !is_unsent {
                break;
            }
        }
        Err(last_failure)
    }
}

fn check_status(headers: &HeaderMap) -> Result<(), Unavailable> {
    let text = |name| headers.get(name).map(|value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()));
    match text("grpc-status") {
        Some(code) if code != "0" => Err(Unavailable(format!("etcd: {}", text("grpc-message").unwrap_or(code)))),
        _ => Ok(()),
    }
}

pub(super) struct ResponseStream {
    body: reqwest::Body,
    buffer: BytesMut,
}

impl ResponseStream {
    /// The end of the stream is an error. Cancel-safe.
    pub(super) async fn next<R: Message + Default>(&mut self) -> Result<R, Unavailable> {
        loop {
            let length = self.buffer.get(1..FRAME_HEADER).map(|mut bytes| bytes.get_u32() as usize);
            if let Some(length) = length.filter(|length| self.buffer.len() - FRAME_HEADER >= *length) {
                self.buffer.advance(FRAME_HEADER);
                return R::decode(self.buffer.split_to(length).freeze()).map_err(|error| failure(&error));
            }
            let frame = self
                .body
                .frame()
                .await
                .ok_or_else(|| Unavailable("etcd ended its answer early".into()))?
                .map_err(|error| failure(&error))?;
            frame.trailers_ref().map_or(Ok(()), check_status)?;
            frame.data_ref().inspect(|data| self.buffer.extend_from_slice(data));
        }
    }
}
