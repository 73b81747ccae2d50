//! Failures as clients see them. Every `Status` that the server sends is made here.

use std::fmt::{self, Display};

use http::StatusCode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ListMeta, Status, StatusCause, StatusDetails};
use outfitter_storage::{Compacted, Revision, Unavailable};
use serde_json::Value;

/// The most characters of a rejected value that an error repeats.
const VALUE_LENGTH_LIMIT: usize = 200;
/// The most causes that one error lists.
const CAUSE_LIMIT: usize = 200;
/// The most unknown or duplicate fields that one answer names.
pub(crate) const STRICT_ERROR_LIMIT: usize = 100;

/// Why a field is refused; the names are Kubernetes' cause reasons.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FieldReason {
    Required,
    Invalid,
    TypeInvalid,
    NotSupported,
    Duplicate,
    Forbidden,
    TooLong,
    TooMany,
}

/// One invalid field.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FieldError {
    pub path: String,
    pub reason: FieldReason,
    pub detail: String,
}

impl FieldError {
    pub(crate) fn new(reason: FieldReason, path: impl Display, detail: impl Display) -> Self {
        Self { path: path.to_string(), reason, detail: detail.to_string() }
    }

    pub(crate) fn invalid(path: impl Display, value: impl Into<Value>, why: impl Display) -> Self {
        Self::new(FieldReason::Invalid, path, format!("{}: {why}", truncated_json(&value.into())))
    }

    pub(crate) fn unsupported(path: impl Display, value: &str, supported: &[impl AsRef<str>]) -> Self {
        let supported: Vec<_> = supported.iter().map(|choice| format!("{:?}", choice.as_ref())).collect();
        let detail = format!("{}: supported values: {}", truncated_json(&value.into()), supported.join(", "));
        Self::new(FieldReason::NotSupported, path, detail)
    }

    pub(crate) fn describe(&self) -> String {
        format!("{}: {}", self.path, self.cause().message.unwrap_or_default())
    }

    fn cause(&self) -> StatusCause {
        let (reason, label) = match self.reason {
            FieldReason::Required => ("FieldValueRequired", "Required value"),
            FieldReason::Invalid => ("FieldValueInvalid", "Invalid value"),
            FieldReason::TypeInvalid => ("FieldValueTypeInvalid", "Invalid value"),
            FieldReason::NotSupported => ("FieldValueNotSupported", "Unsupported value"),
            FieldReason::Duplicate => ("FieldValueDuplicate", "Duplicate value"),
            FieldReason::Forbidden => ("FieldValueForbidden", "Forbidden"),
            FieldReason::TooLong => ("FieldValueTooLong", "Too long"),
            FieldReason::TooMany => ("FieldValueTooMany", "Too many"),
        };
        let message = if self.detail.is_empty() { label.to_owned() } else { format!("{label}: {}", self.detail) };
        cause(reason, &message, Some(&self.path))
    }
}

/// A value as JSON, cut short so that a huge input does not make a huge error.
pub(crate) fn truncated_json(value: &Value) -> String {
    let mut text = value.to_string();
    if text.len() > VALUE_LENGTH_LIMIT {
        text.truncate(text.floor_char_boundary(VALUE_LENGTH_LIMIT));
        text.push_str("...");
    }
    text
}

pub(crate) fn cause(reason: &str, message: &str, field: Option<&str>) -> StatusCause {
    StatusCause { reason: Some(reason.into()), message: Some(message.into()), field: field.map(Into::into) }
}

/// The object that an error is about. `kind` is the Kind for `Invalid` and the plural otherwise.
#[derive(Clone, Copy)]
pub(crate) struct ObjectId<'a> {
    pub(crate) group: &'a str,
    pub(crate) kind: &'a str,
    pub(crate) name: &'a str,
}

impl ObjectId<'_> {
    pub(crate) fn details(&self) -> StatusDetails {
        let present = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        StatusDetails { group: present(self.group), kind: present(self.kind), name: present(self.name), ..default() }
    }

    pub(crate) fn qualified_kind(&self) -> String {
        if self.group.is_empty() { self.kind.to_owned() } else { format!("{}.{}", self.kind, self.group) }
    }
}

impl Display for ObjectId<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.qualified_kind(), self.name)
    }
}

fn default<T: Default>() -> T {
    T::default()
}

/// A failed request.
#[derive(Debug, Clone)]
pub struct ApiError(Box<Status>);

impl Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.message.as_deref().unwrap_or_default())
    }
}

impl std::error::Error for ApiError {}

impl ApiError {
    /// The store did not answer.
    pub fn is_unavailable(&self) -> bool {
        self.code() == StatusCode::SERVICE_UNAVAILABLE
    }

    /// The object changed, appeared or went between a read and the write based on it.
    pub fn is_stale(&self) -> bool {
        matches!(self.code(), StatusCode::CONFLICT | StatusCode::NOT_FOUND)
    }

    /// The same write would be refused again, for its size or its schema.
    pub fn is_about_content(&self) -> bool {
        [StatusCode::PAYLOAD_TOO_LARGE, StatusCode::UNPROCESSABLE_ENTITY].contains(&self.code())
    }

    pub(crate) fn code(&self) -> StatusCode {
        let code = self.0.code.and_then(|code| u16::try_from(code).ok());
        code.and_then(|code| StatusCode::from_u16(code).ok()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    pub(crate) fn status(&self) -> &Status {
        &self.0
    }

    pub(crate) fn from_status(status: Status) -> Self {
        Self(Box::new(Status { status: Some("Failure".into()), ..status }))
    }

    pub(crate) fn new(code: StatusCode, reason: &str, message: impl Display) -> Self {
        Self::from_status(Status {
            code: Some(code.as_u16().into()),
            reason: (!reason.is_empty()).then(|| reason.into()),
            message: Some(message.to_string()),
            ..default()
        })
    }

    pub(crate) fn with_details(mut self, id: ObjectId) -> Self {
        self.0.details = Some(id.details());
        self
    }

    pub(crate) fn with_causes(mut self, causes: impl IntoIterator<Item = StatusCause>) -> Self {
        self.0.details.get_or_insert_default().causes = Some(causes.into_iter().collect());
        self
    }

    pub(crate) fn retry_after(mut self, seconds: i32) -> Self {
        self.0.details.get_or_insert_default().retry_after_seconds = Some(seconds);
        self
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "BadRequest", message)
    }

    pub(crate) fn unauthorized() -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "Unauthorized", "Unauthorized")
    }

    pub(crate) fn forbidden(id: ObjectId, why: impl Display) -> Self {
        let message = match id {
            ObjectId { kind: "", .. } => format!("forbidden: {why}"),
            ObjectId { name: "", .. } => format!("{} is forbidden: {why}", id.qualified_kind()),
            _ => format!("{id} is forbidden: {why}"),
        };
        Self::new(StatusCode::FORBIDDEN, "Forbidden", message).with_details(id)
    }

    pub(crate) fn not_found(id: ObjectId) -> Self {
        Self::new(StatusCode::NOT_FOUND, "NotFound", format!("{id} not found")).with_details(id)
    }

    pub(crate) fn no_such_path() -> Self {
        Self::new(StatusCode::NOT_FOUND, "NotFound", "the server could not find the requested resource")
    }

    pub(crate) fn method_not_allowed() -> Self {
        let message = "the server does not allow this method on the requested resource";
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "MethodNotAllowed", message)
    }

    pub(crate) fn not_acceptable(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_ACCEPTABLE, "NotAcceptable", message)
    }

    pub(crate) fn already_exists(id: ObjectId, prefix: &str) -> Self {
        Self::new(StatusCode::CONFLICT, "AlreadyExists", format!("{prefix}{id} already exists")).with_details(id)
    }

    /// For a write that has lost a race.
    pub fn stale(why: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, "Conflict", why)
    }

    pub(crate) fn conflict(id: ObjectId, why: impl Display) -> Self {
        let message = format!("Operation cannot be fulfilled on {id}: {why}");
        Self::new(StatusCode::CONFLICT, "Conflict", message).with_details(id)
    }

    pub(crate) fn expired(Compacted { requested, oldest }: Compacted) -> Self {
        Self::new(StatusCode::GONE, "Expired", format!("too old resource version: {requested} ({oldest})"))
    }

    /// `fresh_token` resumes the listing on current data.
    pub(crate) fn expired_continue(fresh_token: String) -> Self {
        let message = "the continue token is too old for a consistent list: start again, or use the token in this \
                       response to list the remaining objects as they are now";
        let mut error = Self::new(StatusCode::GONE, "Expired", message);
        error.0.metadata = ListMeta { continue_: Some(fresh_token), ..default() };
        error
    }

    pub(crate) fn too_large(why: impl Display) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "RequestEntityTooLarge", format!("Request entity too large: {why}"))
    }

    pub(crate) fn unsupported_media_type(accepted: &str) -> Self {
        let message =
            format!("the body of the request was in an unknown format - accepted media types include: {accepted}");
        Self::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "UnsupportedMediaType", message)
    }

    pub(crate) fn invalid(id: ObjectId, errors: &[FieldError]) -> Self {
        let causes: Vec<_> = errors.iter().take(CAUSE_LIMIT).map(FieldError::cause).collect();
        let line = |(error, cause): (&FieldError, &StatusCause)| {
            format!("{}: {}", error.path, cause.message.as_deref().unwrap_or_default())
        };
        let lines = errors.iter().zip(&causes).map(line).collect::<Vec<_>>().join(", ");
        let list = if errors.len() > 1 { format!("[{lines}]") } else { lines };
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "Invalid", format!("{id} is invalid: {list}"))
            .with_details(id)
            .with_causes(causes)
    }

    /// Fails if any of a request's options, of a kind such as `ListOptions`, is invalid.
    pub(crate) fn check_options(kind: &str, errors: &[FieldError]) -> Result<(), Self> {
        if errors.is_empty() {
            Ok(())
        } else {
            Err(Self::invalid(ObjectId { group: "meta.k8s.io", kind, name: "" }, errors))
        }
    }

    pub(crate) fn too_many_requests() -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests", "Too many requests, please try again later.")
            .retry_after(1)
    }

    pub fn internal(why: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "InternalError", format!("Internal error occurred: {why}"))
    }

    /// What kube-apiserver answers to some errors of the client's: a 500 that has no reason.
    pub(crate) fn without_reason(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "", message)
    }

    pub(crate) fn timeout(why: impl Display) -> Self {
        Self::new(StatusCode::GATEWAY_TIMEOUT, "Timeout", format!("Timeout: {why}"))
    }

    pub(crate) fn too_large_resource_version(requested: Revision, current: Revision) -> Self {
        Self::timeout(format!("Too large resource version: {requested}, current: {current}"))
            .with_causes([cause("ResourceVersionTooLarge", "Too large resource version", None)])
            .retry_after(1)
    }
}

impl From<Unavailable> for ApiError {
    fn from(error: Unavailable) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable", error)
    }
}

/// An error with its sources, for libraries whose own message leaves the cause out.
pub fn describe(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for source in std::iter::successors(error.source(), |error| error.source()) {
        let cause = source.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
