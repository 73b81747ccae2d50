//! HTTP for the calls that no SDK makes.

use std::time::Duration;

use reqwest::{RequestBuilder, StatusCode, header};
use serde_json::Value;
use url::Url;

use crate::{Error, Result, Token};

pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// A cloud that asks for a pause gets it, within these bounds.
const THROTTLED_TRIES: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// It follows `HTTPS_PROXY`, and no redirect, since its requests carry credentials.
pub(crate) fn client() -> Result<reqwest::Client> {
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(REQUEST_TIMEOUT);
    builder.build().map_err(|error| Error::unavailable("HTTP", &error))
}

pub(crate) fn parse_url(text: &str) -> Result<Url> {
    Url::parse(text).map_err(|error| Error::unavailable("the cloud's endpoint", &error))
}

/// Each of `segments` stays one segment, whatever is in it.
pub(crate) fn join_segments<'a>(base: &Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

pub(crate) fn with_form(request: RequestBuilder, fields: &[(&str, &str)]) -> RequestBuilder {
    let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    request.header(header::CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)
}

/// The JSON of a success.
pub(crate) async fn send(operation: &str, request: impl Fn() -> RequestBuilder) -> Result<Value> {
    let mut tries = 1;
    let response = loop {
        let response = request().send().await.map_err(|error| Error::unavailable(operation, &error))?;
        let asked = response.headers().get(header::RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        let pause = Duration::from_secs(asked.unwrap_or(1 << (tries - 1)));
        if response.status() != StatusCode::TOO_MANY_REQUESTS || tries == THROTTLED_TRIES || pause > LONGEST_PAUSE {
            break response;
        }
        tokio::time::sleep(pause).await;
        tries += 1;
    };
    match (response.status(), response.json::<Value>().await) {
        (status, Ok(body)) if status.is_success() => Ok(body),
        (status, Err(error)) if status.is_success() => Err(Error::unavailable(operation, &error)),
        (status, body) => {
            // Each of Google's APIs, Resource Manager, OAuth and a registry has a form of its own.
            let body = body.unwrap_or_default();
            let text =
                |places: [&str; 4]| places.iter().find_map(|place| body.pointer(place)?.as_str()).unwrap_or_default();
            let code = text(["/error/status", "/error/code", "/error", "/errors/0/code"]);
            let message = text(["/error/message", "/error_description", "/errors/0/message", "/message"]);
            Err(Error::from_response(operation, status.as_u16(), code, message))
        }
    }
}

/// The token of an API, kept for as long as that takes it.
#[derive(Default)]
pub(crate) struct Bearer(tokio::sync::Mutex<Option<String>>);

impl Bearer {
    pub(crate) async fn send<F: Future<Output = Result<Token>>>(
        &self,
        operation: &str,
        sign_in: impl FnOnce() -> F,
        request: impl Fn() -> RequestBuilder,
    ) -> Result<Value> {
        let mut token = self.0.lock().await;
        if let Some(known) = token.clone() {
            match send(operation, || request().bearer_auth(&known)).await {
                Err(error) if error.status == Some(401) => {}
                outcome => return outcome,
            }
        }
        let fresh = token.insert(sign_in().await?.text).clone();
        send(operation, || request().bearer_auth(&fresh)).await
    }
}
