//! One AdmissionReview, there and back.

use std::time::Duration;

use k8s_openapi::{
    ByteString, api::admissionregistration::v1::WebhookClientConfig, apimachinery::pkg::apis::meta::v1::Status,
};
use moka::sync::Cache;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Webhook;
use crate::{
    admission::attributes::Attributes,
    document::{BODY_LIMIT, Document},
    error::{ApiError, describe},
    object::Object,
};

const CLIENT_LIMIT: u64 = 64;

pub(super) enum Decision {
    Allowed { patch: Value },
    Denied(ApiError),
}

#[derive(Deserialize)]
struct AdmissionReview {
    response: AdmissionResponse,
}

#[derive(Deserialize)]
struct AdmissionResponse {
    #[serde(default)]
    uid: String,
    #[serde(default)]
    allowed: bool,
    status: Option<Status>,
    patch: Option<ByteString>,
    warnings: Option<Vec<String>>,
}

/// An HTTP client for each CA bundle, so that connections are reused.
pub(super) struct Clients(Cache<Vec<u8>, reqwest::Client>);

impl Clients {
    pub(super) fn new() -> Self {
        Self(Cache::new(CLIENT_LIMIT))
    }

    /// An error means that there was no usable answer, which the failurePolicy decides on.
    pub(super) async fn call(
        &self,
        hook: &Webhook<'_>,
        attributes: &Attributes<'_>,
        object: Option<&Object>,
    ) -> Result<Decision, String> {
        let version = hook.review_versions.iter().find(|version| ["v1", "v1beta1"].contains(&version.as_str()));
        let version = version.ok_or("it accepts neither v1 nor v1beta1 of AdmissionReview")?;
        let uid = uuid::Uuid::new_v4().to_string();
        let mut request = attributes.admission_request(object);
        request["uid"] = uid.as_str().into();
        request["object"] = json!(object.map(Object::value));
        request["oldObject"] = json!(attributes.old.map(Object::value));
        let body =
            json!({"apiVersion": format!("admission.k8s.io/{version}"), "kind": "AdmissionReview", "request": request});

        let bundle = hook.endpoint.ca_bundle.as_ref().map_or(&[][..], |bundle| &bundle.0);
        let client = self.0.try_get_with_by_ref(bundle, || new_client(bundle)).map_err(|error| describe(&*error))?;
        let post = client.post(format!("{}?timeout={}s", url(hook.endpoint), hook.timeout_seconds));
        let answer = send(post.timeout(Duration::from_secs(hook.timeout_seconds)).json(&body)).await?;
        let AdmissionReview { response } =
            serde_json::from_slice(&answer).map_err(|error| format!("its answer is not a review: {error}"))?;
        if version == "v1" && response.uid != uid {
            return Err(format!("expected response.uid={uid:?}, got {:?}", response.uid));
        }

        response.warnings.into_iter().flatten().for_each(|warning| attributes.write.warn(warning));
        if !response.allowed {
            return Ok(Decision::Denied(denial(hook.name, response.status.unwrap_or_default())));
        }
        let patch = response
            .patch
            .filter(|patch| !patch.0.is_empty())
            .map(|patch| Document::from_json(&patch.0))
            .transpose()?;
        Ok(Decision::Allowed { patch: patch.map(|patch| patch.value).unwrap_or_default() })
    }
}

fn new_client(bundle: &[u8]) -> reqwest::Result<reqwest::Client> {
    let mut builder =
        reqwest::Client::builder().https_only(true).no_proxy().redirect(reqwest::redirect::Policy::none());
    if !bundle.is_empty() {
        builder = builder.tls_certs_only(reqwest::Certificate::from_pem_bundle(bundle)?);
    }
    builder.build()
}

async fn send(request: reqwest::RequestBuilder) -> Result<Vec<u8>, String> {
    let mut response =
        request.send().await.and_then(reqwest::Response::error_for_status).map_err(|error| describe(&error))?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| describe(&error))? {
        body.extend_from_slice(&chunk);
        if body.len() > 2 * BODY_LIMIT {
            return Err("its answer is too large".into());
        }
    }
    Ok(body)
}

fn url(endpoint: &WebhookClientConfig) -> String {
    match &endpoint.service {
        Some(service) => {
            let (port, path) = (service.port.unwrap_or(443), service.path.as_deref().unwrap_or("/"));
            format!("https://{}.{}.svc:{port}{path}", service.name, service.namespace)
        }
        None => endpoint.url.clone().unwrap_or_default(),
    }
}

fn denial(webhook: &str, status: Status) -> ApiError {
    let why = [&status.message, &status.reason].into_iter().flatten().find(|text| !text.is_empty());
    let why = why.map_or(" without explanation".into(), |why| format!(": {why}"));
    ApiError::from_status(Status {
        code: status.code.filter(|code| (400..600).contains(code)).or(Some(400)),
        message: Some(format!("admission webhook {webhook:?} denied the request{why}")),
        ..status
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_is_reached_under_its_cluster_name() {
        let endpoint = |service| serde_json::from_value(json!({"service": service})).unwrap();
        assert_eq!(url(&endpoint(json!({"name": "a", "namespace": "b"}))), "https://a.b.svc:443/");
        assert_eq!(
            url(&endpoint(json!({"name": "a", "namespace": "b", "port": 8, "path": "/v"}))),
            "https://a.b.svc:8/v"
        );
    }
}
