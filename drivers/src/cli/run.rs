use std::{ffi::OsString, time::Duration};

use outfitter_api::{Edits, ReleaseRef};
use outfitter_plan::yaml;
use serde_json::Value;

use super::post_render::{Instructions, Kept};
use crate::Attempt;

/// One command line.
pub(crate) struct Run<'a> {
    pub(super) verb: &'static str,
    pub(super) release: &'a ReleaseRef,
    pub(super) timeout: Duration,
    pub(crate) has_hooks: bool,
    pub(super) arguments: Vec<OsString>,
    /// Flags whose value is a file, with its content.
    pub(super) files: Vec<(&'static str, String)>,
    pub(super) post_render: Instructions,
}

impl<'a> Run<'a> {
    pub(crate) fn new(verb: &'static str, release: &'a ReleaseRef, timeout: Duration, has_hooks: bool) -> Self {
        let mut run = Self {
            verb,
            release,
            timeout,
            has_hooks,
            arguments: Vec::new(),
            files: Vec::new(),
            post_render: Instructions::default(),
        };
        run.add([verb, &release.name])
            .add([format!("--namespace={}", release.namespace), format!("--timeout={}ms", timeout.as_millis())]);
        run
    }

    /// A run that changes the cluster.
    pub(crate) fn changing(verb: &'static str, release: &'a ReleaseRef, at: &Attempt<'_>, has_hooks: bool) -> Self {
        let mut run = Self::new(verb, release, at.timeout, has_hooks && !at.disable_hooks);
        run.add(at.disable_hooks.then_some("--no-hooks"));
        run
    }

    pub(crate) fn add(&mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> &mut Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    pub(crate) fn set_values(&mut self, values: &Value, whole_numbers: &[String]) {
        self.add(whole_numbers.iter().map(|assignment| format!("--set={assignment}")));
        self.files.push(("--values", format!("{}\n", yaml::to_text(values))));
    }

    pub(crate) fn keep_fields(&mut self, kept: Vec<Kept>) {
        self.post_render.kept = kept;
    }

    pub(crate) fn edit(&mut self, edits: &Edits) {
        self.post_render.edits = edits.clone();
    }
}
