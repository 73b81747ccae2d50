//! The real binary behind a real kube-apiserver, driven as users drive it.
#![cfg(test)]

mod api;
mod converge;
mod main_job;

use std::{
    path::Path,
    sync::atomic::{AtomicUsize, Ordering},
};

fn binary() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_outfitter"))
}

/// A name that no other test has, so that tests can share control planes.
fn unique(prefix: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    format!("{prefix}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}
