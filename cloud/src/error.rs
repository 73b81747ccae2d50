use aws_sdk_eks::error::{ProvideErrorMetadata, SdkError};
use outfitter_api::{Cause, Reason};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    NotFound,
    /// Another change is under way, or the name is taken.
    Busy,
    Throttled,
    Denied,
    Refused,
    Unavailable,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    /// Of HTTP, if there was an answer.
    pub(crate) status: Option<u16>,
}

impl Error {
    /// Only the cloud's own code says that something is not there. A bare 404 may be a proxy's.
    pub(crate) fn from_response(operation: &str, status: u16, code: &str, message: &str) -> Self {
        let kind = match (code, status) {
            ("ResourceNotFoundException" | "NoSuchEntity" | "ResourceNotFound" | "NOT_FOUND", _) => ErrorKind::NotFound,
            ("Throttling" | "ThrottlingException" | "TooManyRequestsException" | "RequestLimitExceeded", _)
            | (_, 429) => ErrorKind::Throttled,
            ("AlreadyExistsException", _) | (_, 409) => ErrorKind::Busy,
            (_, 401 | 403) => ErrorKind::Denied,
            (_, 400..500) => ErrorKind::Refused,
            _ => ErrorKind::Unavailable,
        };
        // The later lines of a signature error repeat the request, with its session token.
        Self {
            kind,
            status: Some(status),
            message: format!("{operation}: {code} ({status}): {}", message.lines().next().unwrap_or_default()),
        }
    }

    pub(crate) fn unavailable(operation: &str, error: &dyn std::error::Error) -> Self {
        let causes = std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string);
        Self {
            kind: ErrorKind::Unavailable,
            status: None,
            message: format!("{operation}: {}", causes.collect::<Vec<_>>().join(": ")),
        }
    }

    /// For credentials that cannot be had.
    pub(crate) fn denied(subject: &str, error: &dyn std::error::Error) -> Self {
        Self { kind: ErrorKind::Denied, ..Self::unavailable(subject, error) }
    }

    pub(crate) fn malformed(operation: &str, missing: &str) -> Self {
        Self {
            kind: ErrorKind::Unavailable,
            status: None,
            message: format!("{operation}: the answer has no {missing}"),
        }
    }

    /// For `map_err` on a call of the SDK.
    pub(crate) fn from_sdk<E: ProvideErrorMetadata + std::error::Error + 'static>(
        operation: &str,
    ) -> impl FnOnce(SdkError<E>) -> Self {
        move |error| match error.raw_response().filter(|_| error.as_service_error().is_some()) {
            Some(response) => Self::from_response(
                operation,
                response.status().as_u16(),
                error.code().unwrap_or_default(),
                error.message().unwrap_or_default(),
            ),
            None => Self::unavailable(operation, &error),
        }
    }
}

impl From<Error> for Cause {
    fn from(error: Error) -> Self {
        let reason = match error.kind {
            ErrorKind::Busy => Reason::CloudBusy,
            ErrorKind::Throttled => Reason::CloudThrottled,
            ErrorKind::Denied => Reason::CloudAccessDenied,
            ErrorKind::NotFound | ErrorKind::Refused => Reason::CloudRefused,
            ErrorKind::Unavailable => Reason::CloudUnavailable,
        };
        Self::new(reason, error.message)
    }
}

pub(crate) fn ignore_not_found<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_404_is_not_absence_and_an_echoed_request_is_cut() {
        assert_eq!(Error::from_response("Get", 404, "", "").kind, ErrorKind::Refused);
        let echoed =
            Error::from_response("Get", 403, "InvalidSignatureException", "no match\n\nx-amz-security-token:abc");
        assert_eq!(echoed.message, "Get: InvalidSignatureException (403): no match");
    }
}
