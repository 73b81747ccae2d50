//! A watch as a stream of JSON lines.

use std::{io::Write, pin::Pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::stream;
use outfitter_storage::Revision;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, Sleep, sleep_until};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use super::{
    format::Format,
    options::WatchOptions,
    response::{self, CHUNK_BYTES, Response},
};
use crate::{
    error::ApiError,
    object::Encoded,
    registry::{Resource, WatchEvent, Watcher},
};

const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);
/// A last bookmark comes this long before the timeout, so that the client resumes from a recent version.
const LAST_BOOKMARK_LEAD: Duration = Duration::from_secs(2);

pub(super) async fn serve(
    resource: Arc<Resource>,
    format: Format,
    options: WatchOptions,
    stopping: CancellationToken,
    last_event: LastEvent,
) -> Result<Response, ApiError> {
    let watcher = resource.watch(options.selection, options.start).await?;
    let end = Instant::now() + options.timeout;
    let encoder = Encoder { resource, format, bookmarks: options.bookmarks, columns_sent: false, last_event };
    let ticks = Box::pin(sleep_until(end.min(bookmark_due(end))));
    let watch = Box::new(WatchStream { watcher, encoder, end, ticks, stopping: Box::pin(stopping.cancelled_owned()) });
    Ok(response::streamed(stream::unfold(Some(watch), |watch| async { watch?.next_chunk().await })))
}

/// A time after `end` means that there will be no more bookmarks.
fn bookmark_due(end: Instant) -> Instant {
    let (now, last) = (Instant::now(), end.checked_sub(LAST_BOOKMARK_LEAD).unwrap_or(end));
    if now < last { last.min(now + BOOKMARK_INTERVAL) } else { end + BOOKMARK_INTERVAL }
}

/// Its timer and its wait for a shutdown outlive each chunk, since setting them up takes locks that all watches share.
struct WatchStream {
    watcher: Watcher,
    encoder: Encoder,
    end: Instant,
    ticks: Pin<Box<Sleep>>,
    stopping: Pin<Box<WaitForCancellationFutureOwned>>,
}

impl WatchStream {
    /// The next events, and the stream unless they are its last.
    async fn next_chunk(mut self: Box<Self>) -> Option<(Bytes, Option<Box<Self>>)> {
        let mut out = Vec::new();
        while out.is_empty() {
            tokio::select! {
                biased;
                () = &mut self.stopping => return None,
                () = &mut self.ticks => {
                    // A replica that has lost its backend would stay silent while others take writes.
                    if self.end <= Instant::now() || self.encoder.resource.api.store.snapshot().await.is_err() {
                        return None;
                    }
                    self.ticks.as_mut().reset(self.end.min(bookmark_due(self.end)));
                    self.watcher.progress().inspect(|revision| self.encoder.bookmark(*revision, false, &mut out));
                }
                event = self.watcher.next() => match event {
                    Ok(WatchEvent::Modified(object)) if self.watcher.progress().is_some() && matches!(self.encoder.format, Format::Full) => {
                        return Some((self.encoder.shared_event(&object), Some(self)));
                    }
                    Ok(event) => self.encoder.event(event, &mut out),
                    Err(error) => return Some((format!("{}\n", json!({"type": "ERROR", "object": error.status()})).into(), None)),
                },
            }
        }
        while out.len() < CHUNK_BYTES
            && let Some(event) = self.watcher.ready()
        {
            self.encoder.event(event, &mut out);
        }
        Some((out.into(), Some(self)))
    }
}

/// The latest modification that was sent on its own, which every other watch that has caught up sends too.
pub(super) type LastEvent = Arc<Mutex<(Option<Revision>, Bytes)>>;

struct Encoder {
    resource: Arc<Resource>,
    format: Format,
    bookmarks: bool,
    columns_sent: bool,
    last_event: LastEvent,
}

impl Encoder {
    fn event(&mut self, event: WatchEvent, out: &mut Vec<u8>) {
        match event {
            WatchEvent::Added(object) => self.write_event("ADDED", &object, out),
            WatchEvent::Modified(object) => self.write_event("MODIFIED", &object, out),
            WatchEvent::Deleted(object) => self.write_event("DELETED", &object, out),
            WatchEvent::InitialEventsEnd(revision) => self.bookmark(revision, true, out),
        }
    }

    fn shared_event(&mut self, object: &Encoded) -> Bytes {
        let last_event = self.last_event.clone();
        let mut last = last_event.lock();
        if last.0 != object.revision() {
            let mut line = Vec::new();
            self.write_event("MODIFIED", object, &mut line);
            *last = (object.revision(), line.into());
        }
        last.1.clone()
    }

    fn bookmark(&mut self, revision: u64, ends_initial_events: bool, out: &mut Vec<u8>) {
        if !self.bookmarks {
            return;
        }
        let mut metadata = json!({"resourceVersion": revision.to_string()});
        if ends_initial_events {
            metadata["annotations"] = json!({"k8s.io/initial-events-end": "true"});
        }
        let object =
            json!({"apiVersion": self.resource.api.api_version, "kind": self.resource.kind.name, "metadata": metadata});
        self.write_event("BOOKMARK", &Encoded::verbatim(&object), out);
    }

    fn write_event(&mut self, kind: &str, object: &Encoded, out: &mut Vec<u8>) {
        out.reserve(object.size());
        let _ = write!(out, r#"{{"type":"{kind}","object":"#);
        self.format.write_object(&self.resource, object, !std::mem::replace(&mut self.columns_sent, true), out);
        out.extend_from_slice(b"}\n");
    }
}
