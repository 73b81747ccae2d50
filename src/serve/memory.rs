//! Giving free memory back to the system.

use std::time::Duration;

use mimalloc::sys::mi_option_purge_delay;

/// While it lives, memory is returned as soon as it is free, which is too slow for serving. sled's large, sparse tables
/// then land on untouched pages, and need no zeroing that would make them resident.
pub(super) struct EagerPurge {
    usual_delay: std::ffi::c_long,
}

impl EagerPurge {
    pub(super) fn begin() -> Self {
        let usual_delay = mimalloc::option_get(mi_option_purge_delay);
        mimalloc::option_set(mi_option_purge_delay, 0);
        Self { usual_delay }
    }
}

impl Drop for EagerPurge {
    fn drop(&mut self) {
        mimalloc::option_set(mi_option_purge_delay, self.usual_delay);
    }
}

/// The allocator does so only while it is in use, and so would keep the memory of the last burst for ever.
pub(super) async fn purge_periodically() {
    loop {
        mimalloc::collect(true);
        tokio::time::sleep(Duration::from_secs(5)).await;
    }
}
