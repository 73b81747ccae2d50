//! A watch of the metadata of all objects of a kind. It lists none, and holds one event at a time.

use std::time::Duration;

use http::Method;
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use serde::Deserialize;
use tokio::time::{Instant, timeout, timeout_at};

use super::{
    Connection,
    error::CallError,
    transport::{BODY_LIMIT, TIMEOUT, accepted, escape, read_json, request},
};
use crate::jitter;

const LIFETIME: Duration = Duration::from_secs(900);
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// All that is read of an event which concerns nobody.
#[derive(Deserialize)]
pub(crate) struct Event {
    #[serde(rename = "type")]
    pub(crate) kind: EventKind,
    pub(crate) object: Outline,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum EventKind {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

/// Of an object, or of an error.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Outline {
    pub(crate) metadata: Place,
    code: Option<u16>,
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Place {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) resource_version: String,
}

pub(crate) struct Changes {
    body: Body,
    unread: Vec<u8>,
    /// The server has ended it before then, unless the connection is dead.
    deadline: Instant,
}

impl Connection {
    async fn open(&self, path: &str, accept: &str) -> Result<Body, CallError> {
        let (client, request) = (
            self.session().client_for_watches().map_err(CallError::no_answer)?,
            request(Method::GET, path, accept, None)?,
        );
        let answer =
            async { accepted(client.send(request.map(Into::into)).await.map_err(CallError::no_answer)?).await };
        timeout(TIMEOUT, answer).await.map_err(CallError::no_answer)?
    }

    /// The version from which a watch sees all that happens from now on.
    pub(crate) async fn current_version(&self, collection: &str) -> Result<String, CallError> {
        let body = Limited::new(self.open(&format!("{collection}?limit=1"), METADATA_LIST).await?, BODY_LIMIT);
        let list =
            timeout(TIMEOUT, read_json(body)).await.map_err(CallError::no_answer)??.map_err(CallError::no_answer)?;
        let version = list["metadata"]["resourceVersion"].as_str().filter(|version| !version.is_empty());
        version.map(Into::into).ok_or_else(|| CallError::NoAnswer("its list has no resourceVersion".into()))
    }

    pub(crate) async fn changes(&self, collection: &str, since: &str) -> Result<Changes, CallError> {
        let lifetime = jitter(LIFETIME);
        let query = format!(
            "watch=true&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
            lifetime.as_secs(),
            escape(since)
        );
        let body = self.open(&format!("{collection}?{query}"), METADATA).await?;
        Ok(Changes { body, unread: Vec::new(), deadline: Instant::now() + lifetime + TIMEOUT })
    }
}

impl Changes {
    /// The next event with its JSON, or `None` once the server has ended the watch.
    pub(crate) async fn next(&mut self) -> Result<Option<(Event, Vec<u8>)>, CallError> {
        let mut searched = 0;
        let end = loop {
            if let Some(at) = self.unread[searched..].iter().position(|byte| *byte == b'\n') {
                break searched + at;
            } else if self.unread.len() > BODY_LIMIT {
                return Err(CallError::NoAnswer(format!("an event has more than {} MiB", BODY_LIMIT >> 20)));
            }
            searched = self.unread.len();
            let Some(frame) = timeout_at(self.deadline, self.body.frame()).await.map_err(CallError::no_answer)? else {
                return Ok(None);
            };
            self.unread.extend_from_slice(&frame.map_err(CallError::no_answer)?.into_data().unwrap_or_default());
        };
        let rest = self.unread.split_off(end + 1);
        let line = std::mem::replace(&mut self.unread, rest);
        match serde_json::from_slice(&line) {
            Ok(Event { kind: EventKind::Error, object: Outline { code, message, .. } }) => {
                Err(CallError::Refused { code: code.unwrap_or(500), message })
            }
            Ok(event) => Ok(Some((event, line))),
            Err(_) => Err(CallError::NoAnswer("the answer is not a watch event".into())),
        }
    }
}
