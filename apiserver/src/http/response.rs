use std::{convert::Infallible, io::Write, sync::Arc};

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use futures::{Stream, StreamExt, stream};
use http::{
    HeaderValue, StatusCode,
    header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER, VARY, WARNING},
};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::Frame;
use serde_json::json;

use super::format::Format;
use crate::{
    error::ApiError,
    object::Encoded,
    registry::{ListResult, Resource},
};

pub(super) type Response = http::Response<UnsyncBoxBody<Bytes, Infallible>>;

/// Long bodies are made piece by piece, as the client takes them.
pub(super) const CHUNK_BYTES: usize = 64 << 10;
const GZIP_THRESHOLD: usize = 128 << 10;
const WARNING_BYTES: usize = 1024;

pub(super) fn full(code: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()).boxed_unsync());
    *response.status_mut() = code;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub(super) fn json(code: StatusCode, body: &impl serde::Serialize) -> Response {
    full(code, "application/json", serde_json::to_vec(body).unwrap_or_default())
}

pub(super) fn streamed(chunks: impl Stream<Item = impl Into<Bytes>> + Send + 'static) -> Response {
    let body = StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk.into())))).boxed_unsync();
    full(StatusCode::OK, "application/json", "").map(|_| body)
}

pub(super) fn failure(error: &ApiError) -> Response {
    let mut response = json(error.code(), error.status());
    if let Some(seconds) = error.status().details.as_ref().and_then(|details| details.retry_after_seconds) {
        response.headers_mut().insert(RETRY_AFTER, seconds.into());
    }
    response
}

pub(super) fn object(code: StatusCode, resource: &Resource, format: Format, object: &Encoded) -> Response {
    let mut body = Vec::with_capacity(object.size());
    format.write_object(resource, object, true, &mut body);
    full(code, "application/json", body)
}

pub(super) fn list(resource: Arc<Resource>, format: Format, list: ListResult, gzip_allowed: bool) -> Response {
    let size: usize = list.records.iter().map(|record| record.content.value.size()).sum();
    let mut chunk = list_prefix(&resource, format, &list);
    let mut records = Some(list.records.into_iter().enumerate());
    let chunks = std::iter::from_fn(move || {
        chunk.reserve(size.min(CHUNK_BYTES) * 9 / 8);
        while chunk.len() < CHUNK_BYTES {
            let Some((index, record)) = records.as_mut()?.next() else {
                records = None;
                chunk.extend_from_slice(b"]}\n");
                break;
            };
            chunk.extend((index > 0).then_some(b','));
            format.write_item(&resource, &Encoded::from(&*record), &mut chunk);
        }
        Some(std::mem::take(&mut chunk))
    });
    if !gzip_allowed || size < GZIP_THRESHOLD {
        return streamed(stream::iter(chunks));
    }
    let mut response = streamed(stream::iter(gzip(chunks)));
    response.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    response.headers_mut().insert(VARY, HeaderValue::from_static("Accept-Encoding"));
    response
}

/// Everything before the first item.
fn list_prefix(resource: &Resource, format: Format, list: &ListResult) -> Vec<u8> {
    let mut metadata = json!({"resourceVersion": list.revision.to_string()});
    list.continue_token.as_deref().inspect(|token| metadata["continue"] = (*token).into());
    list.remaining.inspect(|count| metadata["remainingItemCount"] = (*count).into());
    let mut out = Vec::new();
    let (api_version, kind) = match format {
        Format::Full => (resource.api.api_version.clone(), resource.kind.name),
        Format::Metadata { version } => (format!("meta.k8s.io/{version}"), "PartialObjectMetadata"),
        Format::Table(table) => {
            table.write_prefix(resource, &metadata, true, &mut out);
            return out;
        }
    };
    let _ = write!(out, r#"{{"apiVersion":"{api_version}","kind":"{kind}List","metadata":{metadata},"items":["#);
    out
}

fn gzip(mut chunks: impl Iterator<Item = Vec<u8>>) -> impl Iterator<Item = Vec<u8>> {
    let mut encoder = Some(GzEncoder::new(Vec::new(), Compression::fast()));
    // Writing to a Vec cannot fail.
    let compressed = std::iter::from_fn(move || match chunks.next() {
        Some(chunk) => encoder
            .as_mut()
            .and_then(|encoder| encoder.write_all(&chunk).ok().map(|()| std::mem::take(encoder.get_mut()))),
        None => encoder.take()?.finish().ok(),
    });
    compressed.filter(|chunk| !chunk.is_empty())
}

/// Warnings repeat users' text, so control characters are replaced.
pub(super) fn add_warnings(response: &mut Response, warnings: &[String]) {
    for warning in warnings {
        let text = warning[..warning.floor_char_boundary(WARNING_BYTES)].replace(char::is_control, " ");
        let quoted = text.replace('\\', "\\\\").replace('"', "\\\"");
        if let Ok(value) = HeaderValue::from_bytes(format!("299 - \"{quoted}\"").as_bytes()) {
            response.headers_mut().append(WARNING, value);
        }
    }
}
