//! Who asks for a write, and with which options.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{auth::User, error::STRICT_ERROR_LIMIT, object::Subresource};

pub(crate) enum Caller {
    /// A request over HTTP.
    User(Arc<User>),
    /// The server's own change to a spec. The hub's admission applies, and no permission is needed.
    Server,
    /// The server's own status or finalizer. No admission applies, so that a broken webhook cannot hang a deletion.
    ServerWithoutAdmission,
}

/// What to do about unknown and duplicate fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FieldValidation {
    Ignore,
    Warn,
    Strict,
}

pub(crate) struct WriteRequest {
    pub(crate) caller: Caller,
    pub(crate) namespace: String,
    pub(crate) subresource: Subresource,
    pub(crate) manager: String,
    pub(crate) dry_run: bool,
    /// A dry run that is answered with a plan.
    pub(crate) is_plan: bool,
    pub(crate) field_validation: FieldValidation,
    pub(crate) warnings: Mutex<Vec<String>>,
}

impl WriteRequest {
    /// A retry repeats its warnings, so each is kept once.
    pub(crate) fn warn(&self, warning: String) {
        let mut warnings = self.warnings.lock();
        if !warnings.contains(&warning) && warnings.len() < STRICT_ERROR_LIMIT {
            warnings.push(warning);
        }
    }
}
