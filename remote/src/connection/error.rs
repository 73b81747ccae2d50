use outfitter_api::{Cause, ObjectRef, Reason, describe};

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("{message}")]
    Refused { code: u16, message: String },
    #[error("{0}")]
    NoAnswer(String),
    #[error("the cluster does not serve {kind} in {api_version}")]
    UnknownKind { api_version: String, kind: String },
}

impl CallError {
    pub(crate) fn no_answer(error: impl std::error::Error) -> Self {
        Self::NoAnswer(describe(&error))
    }

    pub fn has_code(&self, wanted: u16) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == wanted)
    }

    /// The cause, with the object that the request was about.
    pub fn about(self, id: &ObjectRef) -> Cause {
        let Cause { reason, message } = self.into();
        Cause::uncut(reason, format!("{id}: {message}"))
    }
}

impl From<CallError> for Cause {
    fn from(error: CallError) -> Self {
        Self::uncut(if error.has_code(403) { Reason::Forbidden } else { Reason::RequestFailed }, error.to_string())
    }
}

/// A missing object and a missing kind both mean that the object is not there.
pub(super) fn unless_absent<T>(outcome: Result<T, CallError>) -> Result<Option<T>, CallError> {
    match outcome {
        Err(error) if error.has_code(404) || matches!(error, CallError::UnknownKind { .. }) => Ok(None),
        other => other.map(Some),
    }
}
