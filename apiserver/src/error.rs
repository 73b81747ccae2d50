//! Failures as clients see them. Every `Status` that the server sends is made here.

use std::fmt::{self, Display};

use http::StatusCode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ListMeta, Status, StatusCause, StatusDetails};
use outfitter_storage::{Compacted, Revision, Unavailable};
use serde_json::Value;

/// The most characters of a rejected value that an error repeats.
const ECHO_LIMIT: usize = 200;
/// The most faults that one error lists.
const FAULT_LIMIT: usize = 200;
/// The most unknown or duplicate fields that one answer names.
pub(crate) const STRICT_FAULT_LIMIT: usize = 100;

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

/// One faulty field.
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
        Self::new(FieldReason::Invalid, path, format!("{}: {why}", echo(&value.into())))
    }

    pub(crate) fn unsupported(path: impl Display, value: &str, supported: &[impl AsRef<str>]) -> Self {
        let supported: Vec<_> = supported.iter().map(|choice| format!("{:?}", choice.as_ref())).collect();
        let detail = format!("{}: supported values: {}", echo(&value.into()), supported.join(", "));
        Self::new(FieldReason::NotSupported, path, detail)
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
pub(crate) fn echo(value: &Value) -> String {
    let mut text = value.to_string();
    if text.len() > ECHO_LIMIT {
        text.truncate(text.floor_char_boundary(ECHO_LIMIT));
        text.push_str("...");
    }
    text
}

pub(crate) fn cause(reason: &str, message: &str, field: Option<&str>) -> StatusCause {
    StatusCause { reason: Some(reason.into()), message: Some(message.into()), field: field.map(Into::into) }
}

/// The object that an error is about. `kind` is the Kind for `Invalid` and the plural otherwise.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub(crate) group: &'a str,
    pub(crate) kind: &'a str,
    pub(crate) name: &'a str,
}

impl Subject<'_> {
    pub(crate) fn details(&self) -> StatusDetails {
        let present = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        StatusDetails { group: present(self.group), kind: present(self.kind), name: present(self.name), ..default() }
    }

    pub(crate) fn qualified_kind(&self) -> String {
        if self.group.is_empty() { self.kind.to_owned() } else { format!("{}.{}", self.kind, self.group) }
    }
}

impl Display for Subject<'_> {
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

    pub(crate) fn about(mut self, subject: Subject) -> Self {
        self.0.details = Some(subject.details());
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

    pub(crate) fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "BadRequest", message)
    }

    pub(crate) fn unauthorized() -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "Unauthorized", "Unauthorized")
    }

    pub(crate) fn forbidden(subject: Subject, why: impl Display) -> Self {
        let message = match subject {
            Subject { kind: "", .. } => format!("forbidden: {why}"),
            Subject { name: "", .. } => format!("{} is forbidden: {why}", subject.qualified_kind()),
            _ => format!("{subject} is forbidden: {why}"),
        };
        Self::new(StatusCode::FORBIDDEN, "Forbidden", message).about(subject)
    }

    pub(crate) fn not_found(subject: Subject) -> Self {
        Self::new(StatusCode::NOT_FOUND, "NotFound", format!("{subject} not found")).about(subject)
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

    pub(crate) fn already_exists(subject: Subject, prefix: &str) -> Self {
        Self::new(StatusCode::CONFLICT, "AlreadyExists", format!("{prefix}{subject} already exists")).about(subject)
    }

    pub(crate) fn conflict(subject: Subject, why: impl Display) -> Self {
        let message = format!("Operation cannot be fulfilled on {subject}: {why}");
        Self::new(StatusCode::CONFLICT, "Conflict", message).about(subject)
    }

    pub(crate) fn expired(Compacted { requested, oldest }: Compacted) -> Self {
        Self::new(StatusCode::GONE, "Expired", format!("too old resource version: {requested} ({oldest})"))
    }

    /// `fresh_token` resumes the listing on current data.
    pub(crate) fn expired_page(fresh_token: String) -> Self {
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

    pub(crate) fn invalid(subject: Subject, faults: &[FieldError]) -> Self {
        let causes: Vec<_> = faults.iter().take(FAULT_LIMIT).map(FieldError::cause).collect();
        let line = |(fault, cause): (&FieldError, &StatusCause)| {
            format!("{}: {}", fault.path, cause.message.as_deref().unwrap_or_default())
        };
        let lines = faults.iter().zip(&causes).map(line).collect::<Vec<_>>().join(", ");
        let list = if faults.len() > 1 { format!("[{lines}]") } else { lines };
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "Invalid", format!("{subject} is invalid: {list}"))
            .about(subject)
            .with_causes(causes)
    }

    /// Fails if any of a request's options, of a kind such as `ListOptions`, is faulty.
    pub(crate) fn check_options(kind: &str, faults: &[FieldError]) -> Result<(), Self> {
        if faults.is_empty() {
            Ok(())
        } else {
            Err(Self::invalid(Subject { group: "meta.k8s.io", kind, name: "" }, faults))
        }
    }

    pub(crate) fn too_many_requests() -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests", "Too many requests, please try again later.")
            .retry_after(1)
    }

    pub fn internal(why: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "InternalError", format!("Internal error occurred: {why}"))
    }

    /// What kube-apiserver answers to some faults of the client's: a 500 that has no reason.
    pub(crate) fn untyped(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "", message)
    }

    pub(crate) fn timeout(why: impl Display) -> Self {
        Self::new(StatusCode::GATEWAY_TIMEOUT, "Timeout", format!("Timeout: {why}"))
    }

    pub(crate) fn future_revision(requested: Revision, current: Revision) -> Self {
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
