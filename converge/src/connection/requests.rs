//! Requests about objects of any kind.

use std::time::Duration;

use http::{
    Method, Request,
    header::{ACCEPT, CONTENT_TYPE},
};
use http_body_util::{BodyExt, Limited};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, APIResourceList};
use outfitter_api::{Cause, ObjectRef};
use outfitter_apiserver::describe;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::Connection;

const PATIENCE: Duration = Duration::from_secs(30);
/// Several times the largest object.
const BODY_LIMIT: usize = 16 << 20;
const WATCH_SECONDS: u64 = 60;
/// The pause that stands in for a watch that is refused or broken.
const POLL_PAUSE: Duration = Duration::from_secs(2);
const JSON: &str = "application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

#[derive(Debug, thiserror::Error)]
pub(crate) enum CallError {
    #[error("{message}")]
    Refused { code: u16, message: String },
    #[error("{0}")]
    NoAnswer(String),
    #[error("the cluster does not serve {kind} in {api_version}")]
    UnknownKind { api_version: String, kind: String },
}

impl CallError {
    pub(crate) fn has_code(&self, wanted: u16) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == wanted)
    }
}

/// The message is not shortened yet, because it may still have to be redacted.
impl From<CallError> for Cause {
    fn from(error: CallError) -> Self {
        Self {
            reason: if error.has_code(403) { "Forbidden" } else { "RequestFailed" }.into(),
            message: error.to_string(),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Patch<'a> {
    Merge,
    /// A forced server-side apply.
    Apply {
        manager: &'a str,
        dry_run: bool,
    },
}

fn escape(text: &str) -> impl std::fmt::Display {
    const RESERVED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED)
}

/// A missing object and a missing kind both mean that the object is not there.
fn unless_absent(outcome: Result<Value, CallError>) -> Result<Option<Value>, CallError> {
    match outcome {
        Err(error) if error.has_code(404) || matches!(error, CallError::UnknownKind { .. }) => Ok(None),
        other => other.map(Some),
    }
}

impl Connection {
    pub(crate) async fn get(&self, id: &ObjectRef) -> Result<Option<Value>, CallError> {
        let get = async |id: &ObjectRef| self.call(Method::GET, &self.path(id).await?, JSON, None).await;
        let found = unless_absent(get(id).await)?;
        if found.is_none()
            && let Some(moved) = self.in_served_version(id).await?
        {
            return unless_absent(get(&moved).await);
        }
        Ok(found)
    }

    /// The metadata of the Secrets that `selector` matches.
    pub(crate) async fn secrets(&self, namespace: &str, selector: &str) -> Result<Vec<Value>, CallError> {
        let path = format!("/api/v1/namespaces/{}/secrets?labelSelector={}", escape(namespace), escape(selector));
        self.items(&path, METADATA_LIST).await
    }

    /// The objects that `selector` matches, of the kind and in the namespace of `like`.
    pub(crate) async fn list(&self, like: &ObjectRef, selector: &str) -> Result<Vec<Value>, CallError> {
        self.items(&format!("{}?labelSelector={}", self.collection(like).await?, escape(selector)), JSON).await
    }

    async fn items(&self, path: &str, accept: &str) -> Result<Vec<Value>, CallError> {
        match self.call(Method::GET, path, accept, None).await?.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) => Ok(items),
            Some(Value::Null) => Ok(Vec::new()),
            _ => Err(CallError::NoAnswer("the answer is not a list".into())),
        }
    }

    pub(crate) async fn create(&self, id: &ObjectRef, body: &Value) -> Result<Value, CallError> {
        self.call(
            Method::POST,
            &format!("{}?fieldManager=outfitter", self.collection(id).await?),
            JSON,
            Some((JSON, body)),
        )
        .await
    }

    pub(crate) async fn patch(&self, id: &ObjectRef, patch: Patch<'_>, body: &Value) -> Result<Value, CallError> {
        let (content_type, query) = match patch {
            Patch::Merge => ("application/merge-patch+json", "fieldManager=outfitter".into()),
            Patch::Apply { manager, dry_run } => (
                "application/apply-patch+yaml",
                format!("fieldManager={manager}&force=true{}", if dry_run { "&dryRun=All" } else { "" }),
            ),
        };
        self.call(Method::PATCH, &format!("{}?{query}", self.path(id).await?), JSON, Some((content_type, body))).await
    }

    /// Deletes the very object that `metadata` was read from, and not a later one of its name.
    pub(crate) async fn delete(&self, id: &ObjectRef, metadata: &Value, propagation: &str) -> Result<(), CallError> {
        let options = json!({"propagationPolicy": propagation, "preconditions": {"uid": metadata["uid"]}});
        unless_absent(self.call(Method::DELETE, &self.path(id).await?, JSON, Some((JSON, &options))).await).map(drop)
    }

    /// Returns when the object may differ from `seen`.
    pub(crate) async fn changed(&self, id: &ObjectRef, seen: Option<&Value>) {
        let version = seen.and_then(|object| object["metadata"]["resourceVersion"].as_str()).unwrap_or_default();
        let watch = async {
            let selector = format!("metadata.name={}", id.name);
            let query = format!(
                "watch=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={}&fieldSelector={}",
                escape(version),
                escape(&selector)
            );
            let request = Request::get(format!("{}?{query}", self.collection(id).await.ok()?)).body(Vec::new()).ok()?;
            let response = self
                .client()
                .send(request.map(Into::into))
                .await
                .ok()
                .filter(|response| response.status().is_success())?;
            // The start of the first event is all that is needed.
            let start = std::pin::pin!(response.into_body()).frame().await?.ok()?.into_data().ok()?;
            (!start.starts_with(br#"{"type":"ERROR""#)).then_some(())
        };
        if !matches!(timeout(Duration::from_secs(WATCH_SECONDS) + PATIENCE, watch).await, Ok(Some(()))) {
            sleep(POLL_PAUSE).await;
        }
    }

    /// Asks discovery anew, since a kind can go as well as come.
    pub(crate) async fn serves(&self, id: &ObjectRef) -> Result<bool, CallError> {
        self.resources.lock().remove(&id.api_version);
        Ok(self.resource(id).await?.is_some())
    }

    async fn path(&self, id: &ObjectRef) -> Result<String, CallError> {
        Ok(format!("{}/{}", self.collection(id).await?, escape(&id.name)))
    }

    async fn collection(&self, id: &ObjectRef) -> Result<String, CallError> {
        let unknown = || CallError::UnknownKind { api_version: id.api_version.clone(), kind: id.kind.clone() };
        let resource = self.resource(id).await?.ok_or_else(unknown)?;
        let scope =
            if resource.namespaced { format!("/namespaces/{}", escape(id.identity()[2])) } else { String::new() };
        Ok(format!("{}{scope}/{}", root(id), escape(&resource.name)))
    }

    async fn resource(&self, id: &ObjectRef) -> Result<Option<APIResource>, CallError> {
        let find = |all: &Vec<APIResource>| {
            all.iter().find(|resource| resource.kind == id.kind && !resource.name.contains('/')).cloned()
        };
        if let Some(known) = self.resources.lock().get(&id.api_version).and_then(find) {
            return Ok(Some(known));
        }
        let list = unless_absent(self.call(Method::GET, &root(id), JSON, None).await)?
            .map(serde_json::from_value::<APIResourceList>);
        let list =
            list.transpose().map_err(|error| CallError::NoAnswer(format!("its discovery cannot be read: {error}")))?;
        let resources = list.unwrap_or_default().resources;
        Ok(find(self.resources.lock().entry(id.api_version.clone()).insert_entry(resources).get()))
    }

    /// The same object in another version of its group, if its own version is no longer served.
    async fn in_served_version(&self, id: &ObjectRef) -> Result<Option<ObjectRef>, CallError> {
        // Kinds of the core group, and of groups without a domain, stay in their version.
        if !id.group().contains('.') {
            return Ok(None);
        }
        if self.serves(id).await? {
            return Ok(None);
        }
        let group = unless_absent(self.call(Method::GET, &format!("/apis/{}", id.group()), JSON, None).await)?
            .unwrap_or_default();
        for version in
            group["versions"].as_array().into_iter().flatten().filter_map(|version| version["groupVersion"].as_str())
        {
            let moved = ObjectRef { api_version: version.into(), ..id.clone() };
            if self.resource(&moved).await?.is_some() {
                return Ok(Some(moved));
            }
        }
        Ok(None)
    }

    /// The body is read here, because the client's own methods have no limit, and log what they cannot decode.
    pub(super) async fn exchange(&self, request: Request<Vec<u8>>) -> Result<Value, CallError> {
        let (head, body) = self
            .client()
            .send(request.map(Into::into))
            .await
            .map_err(|error| CallError::NoAnswer(describe(&error)))?
            .into_parts();
        let body =
            Limited::new(body, BODY_LIMIT).collect().await.map_err(|error| CallError::NoAnswer(describe(&*error)))?;
        match serde_json::from_slice::<Value>(&body.to_bytes()) {
            Ok(answer) if head.status.is_success() => Ok(answer),
            Err(_) if head.status.is_success() => Err(CallError::NoAnswer("the answer is not JSON".into())),
            answer => {
                let message = answer.ok().and_then(|status| Some(status["message"].as_str()?.to_owned()));
                Err(CallError::Refused {
                    code: head.status.as_u16(),
                    message: message.unwrap_or_else(|| head.status.to_string()),
                })
            }
        }
    }

    async fn call(
        &self,
        method: Method,
        path: &str,
        accept: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Value, CallError> {
        let request = Request::builder().method(method).uri(path).header(ACCEPT, accept);
        let request = match body {
            Some((content_type, body)) => {
                request.header(CONTENT_TYPE, content_type).body(body.to_string().into_bytes())
            }
            None => request.body(Vec::new()),
        };
        let request = request
            .map_err(|error| CallError::Refused { code: 400, message: format!("cannot make a request: {error}") })?;
        let _permit = self.requests.acquire().await;
        let outcome = timeout(PATIENCE, Box::pin(self.exchange(request))).await;
        let outcome = outcome.unwrap_or_else(|_| Err(CallError::NoAnswer(format!("no answer within {PATIENCE:?}"))));
        outcome.inspect_err(|error| {
            if matches!(error, CallError::NoAnswer(_)) || error.has_code(401) {
                self.suspect();
            }
        })
    }
}

fn root(id: &ObjectRef) -> String {
    format!("/{}/{}", if id.group().is_empty() { "api" } else { "apis" }, id.api_version)
}
