//! The circumstances of one write.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Object, Resource};
use crate::{auth::User, fields::Tracker};

pub(crate) enum Caller {
    /// A request over HTTP.
    User(Arc<User>),
    /// The server's own change to a spec. The hub's admission applies, and no permission is needed.
    Server,
    /// The server's own status or finalizer. No admission applies, so that a broken webhook cannot hang a deletion.
    Bookkeeping,
}

/// The part of an object that an endpoint writes. It ignores changes to the rest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Main,
    Status,
}

impl Part {
    pub(crate) fn subresource(self) -> &'static str {
        match self {
            Self::Main => "",
            Self::Status => "status",
        }
    }
}

/// What to do about unknown and duplicate fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FieldValidation {
    Ignore,
    Warn,
    Strict,
}

pub(crate) struct Attempt {
    pub(crate) caller: Caller,
    pub(crate) namespace: String,
    pub(crate) part: Part,
    pub(crate) manager: String,
    pub(crate) dry_run: bool,
    /// A dry run that is answered with a plan.
    pub(crate) is_for_a_plan: bool,
    pub(crate) field_validation: FieldValidation,
    pub(crate) warnings: Mutex<Vec<String>>,
}

impl Attempt {
    /// A retry repeats its warnings, so each is kept once.
    pub(crate) fn warn(&self, warning: String) {
        let mut warnings = self.warnings.lock();
        if !warnings.contains(&warning) && warnings.len() < crate::STRICT_FAULT_LIMIT {
            warnings.push(warning);
        }
    }

    pub(super) fn tracker<'a>(&'a self, resource: &'a Resource) -> Tracker<'a> {
        Tracker {
            schema: &resource.schema,
            api_version: &resource.api.api_version,
            part: self.part,
            manager: &self.manager,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operation {
    Create,
    Update,
    Delete,
}

/// A write as admission sees it, but for the new object, which mutation may still change.
pub(crate) struct Review<'a> {
    pub(crate) resource: &'a Resource,
    pub(crate) attempt: &'a Attempt,
    pub(crate) operation: Operation,
    pub(crate) old: Option<&'a Object>,
}
