//! Blocking on conditions and on futures.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};

const TIMEOUT: Duration = Duration::from_secs(120);

/// Polls `check` until it succeeds. After two minutes, panics with `what` and the last error.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    loop {
        match check() {
            Ok(value) => return value,
            Err(error) if start.elapsed() > TIMEOUT => panic!("waited {TIMEOUT:?} in vain for {what}: {error}"),
            Err(_) => back_off(start),
        }
    }
}

/// Sleeps for a tenth of the time waited so far: short waits end promptly, and long ones cost little.
pub(crate) fn back_off(start: Instant) {
    std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(200)));
}

/// The one runtime behind the blocking API. It outlives every test, so handles can be shared between them.
pub(crate) fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap());
    &RUNTIME
}

/// A background task that ends with its owner.
pub(crate) struct Task(tokio::task::JoinHandle<()>);

impl Task {
    pub(crate) fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(runtime().spawn(work))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
