//! The fixed documents: discovery and OpenAPI.

use std::collections::HashMap;

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, StatusCode,
    header::{CACHE_CONTROL, ETAG, IF_NONE_MATCH, VARY},
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    media::json_ranges,
    request::RequestInfo,
    response::{self, Response},
};
use crate::{
    discovery,
    error::ApiError,
    openapi::{self, Dialect},
    registry::Registry,
};

const AGGREGATED_TYPE: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

pub(super) struct Documents {
    by_path: HashMap<String, CachedDocument>,
    aggregated: CachedDocument,
}

struct CachedDocument {
    body: Bytes,
    hash: String,
}

impl From<Value> for CachedDocument {
    fn from(document: Value) -> Self {
        let body = Bytes::from(document.to_string());
        Self { hash: hex::encode_upper(Sha256::digest(&body)), body }
    }
}

impl Documents {
    pub(super) fn new(registry: &Registry) -> Self {
        let own = format!("apis/{}", registry.api.api_version);
        let v3 = CachedDocument::from(openapi::document(registry, Dialect::V3));
        // The hub adopts every key of this index, so it must name nothing but our own group.
        let index = json!({"paths": {&own: {"serverRelativeURL": format!("/openapi/v3/{own}?hash={}", v3.hash)}}});
        let by_path = [
            ("/apis".to_owned(), discovery::groups(registry).into()),
            (format!("/apis/{}", registry.api.group), discovery::group(registry).into()),
            (format!("/{own}"), discovery::resources(registry).into()),
            ("/openapi/v2".to_owned(), openapi::document(registry, Dialect::V2).into()),
            ("/openapi/v3".to_owned(), index.into()),
            (format!("/openapi/v3/{own}"), v3),
        ];
        Self { by_path: by_path.into(), aggregated: discovery::aggregated(registry).into() }
    }

    /// A stale `hash` gets the current document, because the hub's proxy refuses redirects.
    pub(super) fn serve(&self, info: &RequestInfo, headers: &HeaderMap) -> Result<Response, ApiError> {
        let path = info.access.path.trim_end_matches('/');
        let plain = self.by_path.get(path).ok_or_else(ApiError::no_such_path)?;
        if !["get", "head"].contains(&info.access.verb.as_str()) {
            return Err(ApiError::method_not_allowed());
        }
        let choice =
            json_ranges(headers).into_iter().find_map(|range| match (range.parameter("as"), range.parameter("v")) {
                (None, _) => Some((plain, "application/json")),
                (Some("APIGroupDiscoveryList"), Some("v2")) if path == "/apis" => {
                    Some((&self.aggregated, AGGREGATED_TYPE))
                }
                _ => None,
            });
        let (document, content_type) =
            choice.ok_or_else(|| ApiError::not_acceptable("this document is served as application/json"))?;

        let etag = HeaderValue::try_from(format!("\"{}\"", document.hash)).map_err(ApiError::internal)?;
        let mut response = match headers.get(IF_NONE_MATCH) {
            Some(known) if known == etag => response::full(StatusCode::NOT_MODIFIED, content_type, ""),
            _ => response::full(StatusCode::OK, content_type, document.body.clone()),
        };
        let pinned = info.query.text("hash") == Some(&document.hash);
        let caching = if pinned { "public, immutable, max-age=31536000" } else { "public, no-cache" };
        response.headers_mut().extend([
            (ETAG, etag),
            (VARY, HeaderValue::from_static("Accept")),
            (CACHE_CONTROL, HeaderValue::from_static(caching)),
        ]);
        Ok(response)
    }
}
