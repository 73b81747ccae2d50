use std::{
    hash::{Hash, Hasher},
    sync::Arc,
    time::Duration,
};

/// Calls back whoever has read something, when that changes. Wakers with one name are equal.
#[derive(Clone)]
pub struct Waker {
    name: Arc<str>,
    wake: Arc<dyn Fn(Duration) + Send + Sync>,
}

impl Waker {
    /// `wake` gets the delay, and must not block.
    pub fn new(name: &str, wake: impl Fn(Duration) + Send + Sync + 'static) -> Self {
        Self { name: name.into(), wake: Arc::new(wake) }
    }

    /// For a reader that will not read again.
    pub fn noop() -> Self {
        Self::new("", drop)
    }

    pub fn wake(&self) {
        self.wake_after(Duration::ZERO);
    }

    pub fn wake_after(&self, delay: Duration) {
        (self.wake)(delay);
    }
}

impl PartialEq for Waker {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Waker {}

impl Hash for Waker {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
