//! The circuit breaker. While a cluster is down, the probe is the only thing that talks to it.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use outfitter_api::Cause;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::Connection;
use crate::{
    address,
    backoff::{Backoff, spread},
};

pub(crate) const UNAUTHORIZED: &str = "Unauthorized";
pub(crate) const UNREACHABLE: &str = "Unreachable";
const PATIENCE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// However many requests fail, probes come no closer than this.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// Healthy clusters are probed in this many groups an interval, since waking an idle process costs more than a probe.
const BEATS: u32 = 20;
static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Health {
    Unknown,
    Up { version: String },
    Down(Cause),
}

/// Probes one connection until it is dropped.
pub(crate) struct Prober {
    health: Arc<Mutex<Health>>,
    _task: AbortOnDropHandle<()>,
}

impl Prober {
    pub(crate) fn start(connection: Arc<Connection>, interval: Duration, changed: impl Fn() + Send + 'static) -> Self {
        let (health, interval) = (Arc::new(Mutex::new(Health::Unknown)), interval.min(LONGEST_PAUSE));
        let shared = health.clone();
        let task = tokio::spawn(async move {
            let mut backoff = Backoff::default();
            loop {
                let (found, due) = match Box::pin(probe(&connection)).await {
                    Ok(version) => {
                        backoff = Backoff::default();
                        (Health::Up { version }, on_a_beat(*EPOCH, Instant::now() + spread(interval), interval / BEATS))
                    }
                    Err(cause) => (Health::Down(cause), Instant::now() + backoff.next(interval)),
                };
                if std::mem::replace(&mut *shared.lock(), found.clone()) != found {
                    changed();
                }
                sleep(SHORTEST_PAUSE).await;
                let _ = timeout_at(due, connection.suspicion.notified()).await;
            }
        });
        Self { health, _task: AbortOnDropHandle::new(task) }
    }

    pub(crate) fn health(&self) -> Health {
        self.health.lock().clone()
    }
}

/// The last whole number of `beat`s after `epoch` that is no later than `due`.
fn on_a_beat(epoch: Instant, due: Instant, beat: Duration) -> Instant {
    due - Duration::from_nanos_u128((due - epoch).as_nanos().checked_rem(beat.as_nanos()).unwrap_or(0))
}

/// The cluster's version. It goes around the connection's queue of requests, which may be full of hanging ones.
async fn probe(connection: &Connection) -> Result<String, Cause> {
    let server = &connection.server;
    let unreachable = |why: String| Cause::new(UNREACHABLE, format!("cannot reach {server}: {why}"));
    let ask = async {
        let host = connection.session.borrow().config.cluster_url.host().unwrap_or_default().to_owned();
        address::resolve(&host).await.map_err(unreachable)?;
        let mut request = http::Request::new(Vec::new());
        *request.uri_mut() = http::Uri::from_static("/version");
        match connection.exchange(request).await.map(|info| Some(info["gitVersion"].as_str()?.to_owned())) {
            Ok(Some(version)) => Ok(outfitter_api::shorten(version.trim_start_matches('v'), 64)),
            Ok(None) => Err(unreachable("it is not a Kubernetes API server".into())),
            Err(error) if error.has_code(401) => {
                Err(Cause::new(UNAUTHORIZED, format!("{server} does not accept the credentials")))
            }
            Err(error) => Err(unreachable(error.to_string())),
        }
    };
    timeout(PATIENCE, ask).await.unwrap_or_else(|_| Err(unreachable(format!("no answer within {PATIENCE:?}"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probes_that_are_due_close_together_share_a_moment_and_none_is_late() {
        let epoch = Instant::now();
        let at = |milliseconds| epoch + Duration::from_millis(milliseconds);
        for (due, beat, moment) in [(48_000, 3, 48_000), (50_999, 3, 48_000), (51_001, 3, 51_000), (1500, 0, 1500)] {
            assert_eq!(on_a_beat(epoch, at(due), Duration::from_secs(beat)), at(moment));
        }
    }
}
