//! A hub that has nothing but some files.

use std::{collections::HashMap, convert::Infallible};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Request, Response};
use kube::client::Body;
use outfitter_plan::{Manifest, merge};
use serde_json::{Value, json};

use super::Hub;
use crate::connection::dial;

impl Hub {
    /// It has these Secrets and ConfigMaps, and every namespace.
    pub fn offline(objects: &[Manifest]) -> Result<Self, String> {
        let stored = objects.iter().map(|Manifest { id, body }| {
            (format!("/api/v1/namespaces/{}/{}s/{}", id.namespace, id.kind.to_lowercase(), id.name), as_stored(body))
        });
        let stored: HashMap<_, _> = stored.collect();
        let answer = tower::service_fn(move |request: Request<Body>| {
            let (code, body) = match (stored.get(request.uri().path()), request.uri().path().split('/').nth(5)) {
                (Some(object), _) => (200, object.clone()),
                (None, None) => (200, json!({})),
                (None, Some(_)) => (404, json!({"status": "Failure", "reason": "NotFound", "code": 404})),
            };
            let response = Response::builder().status(code).body(Body::from(body.to_string().into_bytes()));
            std::future::ready(Ok::<_, Infallible>(response.unwrap_or_else(|_| Response::new(Body::empty()))))
        });
        let config = kube::Config::new(http::Uri::from_static("https://hub.invalid"));
        Self::with_dialer(config, kube::Client::new(answer, "default"), dial::network())
    }
}

fn as_stored(object: &Value) -> Value {
    let mut stored = object.clone();
    for (key, text) in object["stringData"].as_object().into_iter().flatten() {
        merge(&mut stored, json!({"data": {key: BASE64_STANDARD.encode(text.as_str().unwrap_or_default())}}));
    }
    stored
}
