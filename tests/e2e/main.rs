//! The real binary behind a real kube-apiserver, driven as users drive it.
#![cfg(test)]

mod api;
mod converge;
mod main_job;

use std::{
    path::Path,
    sync::atomic::{AtomicUsize, Ordering},
};

use serde_json::Value;

fn binary() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_outfitter"))
}

/// A name that no other test has, so that tests can share control planes.
fn unique(prefix: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    format!("{prefix}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

#[track_caller]
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

#[track_caller]
pub(crate) fn until(what: &str, mut holds: impl FnMut() -> bool) {
    outfitter_lab::eventually(what, || holds().then_some(()).ok_or("not yet".to_owned()));
}

/// `base` with `changes` merged into it.
pub(crate) fn with(mut base: Value, changes: Value) -> Value {
    outfitter_plan::merge(&mut base, changes);
    base
}
