//! gRPC calls to whichever member of an etcd cluster answers.

use std::{error::Error, time::Duration};

use bytes::{Buf, BufMut, BytesMut};
use futures::future::select_ok;
use http::HeaderMap;
use http_body_util::BodyExt;
use prost::Message;
use reqwest::{Certificate, Identity, Url};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    EtcdSettings,
    messages::{Compare, Operation, Range, RangeResponse, Transaction, TransactionResponse},
};
use crate::Unavailable;

pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a member may be silent before it is compared with the others.
pub(super) const PATIENCE: Duration = Duration::from_millis(400);
/// etcd closes a connection that is pinged more often than every five seconds.
const PING_INTERVAL: Duration = Duration::from_secs(10);
/// A flag byte and the length come before each message.
const FRAME_HEADER: usize = 5;

pub(super) struct Client {
    http: reqwest::Client,
    servers: Vec<Url>,
    /// The index of the member that is asked first.
    preferred: watch::Sender<usize>,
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
            preferred: watch::Sender::new(0),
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
        let (frame, mut last_failure) = (frame(request), Unavailable("there is no etcd server".into()));
        // One more try than there are members, since a pooled connection may be one that a restart has ended.
        for _ in 0..=self.servers.len() {
            let member = *self.preferred.borrow();
            let Some(server) = self.servers.get(member) else { break };
            let mut is_unsent = false;
            let (failure, next) = tokio::select! {
                outcome = timeout(REQUEST_TIMEOUT, self.exchange(member, method, &frame, &mut is_unsent)) => match outcome {
                    Ok(Ok(responses)) => return Ok(responses),
                    Ok(Err(failure)) => (failure, member + 1),
                    Err(_) => (Unavailable(format!("etcd at {server} did not answer within {REQUEST_TIMEOUT:?}")), member + 1),
                },
                other = self.livelier_than(member) => (Unavailable(format!("etcd at {server} has fallen silent")), other),
            };
            last_failure = failure;
            self.preferred.send_if_modified(|preferred| {
                let is_due = *preferred == member;
                *preferred = if is_due { next % self.servers.len() } else { *preferred };
                *preferred != member && is_due
            });
            if !is_idempotent && !is_unsent {
                break;
            }
        }
        Err(last_failure)
    }

    /// Returns once another member than the stream's is preferred.
    pub(super) fn left(&self, stream: &ResponseStream) -> impl Future<Output = ()> + use<> {
        let (mut preferred, member) = (self.preferred.subscribe(), stream.member);
        async move { drop(preferred.wait_for(|preferred| *preferred != member).await) }
    }

    /// Returns a member that answers a probe while `member` does not. One that is merely slow with a request does.
    async fn livelier_than(&self, member: usize) -> usize {
        let probe = frame(&Range::probe());
        let answers = |index| {
            let probe = &probe;
            Box::pin(async move {
                self.exchange::<RangeResponse>(index, "KV/Range", probe, &mut false).await.map(|_| index)
            })
        };
        loop {
            sleep(PATIENCE).await;
            let others: Vec<_> = (0..self.servers.len()).filter(|index| *index != member).map(answers).collect();
            if !others.is_empty()
                && let (Err(_), Ok(Ok((other, _)))) =
                    tokio::join!(timeout(PATIENCE, answers(member)), timeout(PATIENCE, select_ok(others)))
            {
                return other;
            }
        }
    }

    async fn exchange<R: Message + Default>(
        &self,
        member: usize,
        method: &str,
        frame: &[u8],
        is_unsent: &mut bool,
    ) -> Result<(R, ResponseStream), Unavailable> {
        let mut url = self.servers[member].clone();
        url.set_path(&format!("etcdserverpb.{method}"));
        // With `hasleader`, a member that is cut off from the others fails instead of falling silent.
        let request = self
            .http
            .post(url)
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .header("hasleader", "true");
        let response = request.body(frame.to_vec()).send().await.and_then(reqwest::Response::error_for_status);
        let response =
            response.inspect_err(|error| *is_unsent = error.is_connect()).map_err(|error| failure(&error))?;
        check_status(response.headers())?;
        let mut responses = ResponseStream { member, body: response.into(), buffer: BytesMut::new() };
        Ok((responses.next().await?, responses))
    }
}

fn frame(request: &impl Message) -> Vec<u8> {
    let mut frame = vec![0];
    frame.put_u32(request.encoded_len() as u32);
    frame.extend(request.encode_to_vec());
    frame
}

fn check_status(headers: &HeaderMap) -> Result<(), Unavailable> {
    let text = |name| headers.get(name).map(|value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()));
    match text("grpc-status") {
        Some(code) if code != "0" => {
            let message = text("grpc-message").unwrap_or(code);
            let advice = "; it takes no deletion either until it is compacted and defragmented, or has a larger quota, and \
                          `etcdctl alarm disarm` is run";
            Err(Unavailable(format!(
                "etcd: {message}{}",
                if message.contains("database space exceeded") { advice } else { "" }
            )))
        }
        _ => Ok(()),
    }
}

pub(super) struct ResponseStream {
    member: usize,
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
