//! The circuit breaker. While a cluster is down, the probe is the only thing that talks to it.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use outfitter_api::{Cause, Reason};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    CallError, Connection, Waker,
    backoff::{Backoff, jitter},
};

const TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// However many requests fail, probes come no closer than this.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// Healthy clusters are probed in this many groups an interval, since waking an idle process costs more than a probe.
const GROUPS: u32 = 20;
/// While a cluster goes on answering, one probe in this many asks for its ID too.
const PROBES_PER_ID: u32 = 10;
const NEW_CONNECTION_TRIES: u32 = 3;
static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Health {
    Unknown,
    /// `id` is the UID of its `kube-system`, if that can be read.
    Up {
        version: String,
        id: Option<String>,
    },
    Down(Cause),
}

/// Probes one connection until it is dropped.
pub struct Prober {
    health: Arc<Mutex<Health>>,
    _task: AbortOnDropHandle<()>,
}

impl Prober {
    /// `waker` is woken when the health changes.
    pub fn start(connection: Arc<Connection>, interval: Duration, waker: Waker) -> Self {
        let (health, interval) = (Arc::new(Mutex::new(Health::Unknown)), interval.min(LONGEST_PAUSE));
        let shared = health.clone();
        let task = tokio::spawn(async move {
            let (mut backoff, mut id, mut probes_until_id) = (Backoff::default(), None, 0);
            loop {
                let (found, due) = match Box::pin(probe(&connection, probes_until_id == 0)).await {
                    Ok((version, found)) => {
                        if probes_until_id == 0 {
                            (id, probes_until_id) = (found, PROBES_PER_ID);
                        }
                        (backoff, probes_until_id) = (Backoff::default(), probes_until_id - 1);
                        (
                            Health::Up { version, id: id.clone() },
                            on_a_tick(*EPOCH, Instant::now() + jitter(interval), interval / GROUPS),
                        )
                    }
                    Err(cause) => (Health::Down(cause), Instant::now() + backoff.pause(interval)),
                };
                if std::mem::replace(&mut *shared.lock(), found.clone()) != found {
                    waker.wake();
                }
                sleep(SHORTEST_PAUSE).await;
                if timeout_at(due, connection.probe_requested.notified()).await.is_ok()
                    || matches!(found, Health::Down(_))
                {
                    probes_until_id = 0;
                }
            }
        });
        Self { health, _task: AbortOnDropHandle::new(task) }
    }

    pub fn health(&self) -> Health {
        self.health.lock().clone()
    }
}

/// The last whole number of `tick`s after `epoch` that is no later than `due`.
fn on_a_tick(epoch: Instant, due: Instant, tick: Duration) -> Instant {
    due - Duration::from_nanos_u128((due - epoch).as_nanos().checked_rem(tick.as_nanos()).unwrap_or(0))
}

/// Whether the cluster takes a new connection. One that is open may outlive a firewall rule or a CNI.
pub async fn probe_anew(connection: &Connection) -> Result<(), Cause> {
    let (new, mut tries) = (Connection::new(connection.session().reopened()?), 1);
    while let Err(cause) = probe(&new, false).await {
        connection.request_probe();
        if tries == NEW_CONNECTION_TRIES {
            return Err(cause);
        }
        tries += 1;
        sleep(SHORTEST_PAUSE).await;
    }
    Ok(())
}

/// The cluster's version, and its ID if that is asked for.
async fn probe(connection: &Connection, asks_for_id: bool) -> Result<(String, Option<String>), Cause> {
    let server = &connection.server;
    let unreachable = |why: String| Cause::new(Reason::Unreachable, format!("cannot reach {server}: {why}"));
    let failed = |error: CallError| match error.has_code(401) {
        true => Cause::new(Reason::Unauthorized, format!("{server} does not accept the credentials")),
        false => unreachable(error.to_string()),
    };
    let ask = async {
        connection.session().check_address().await.map_err(unreachable)?;
        let info = connection.version().await.map_err(failed)?;
        let version =
            info["gitVersion"].as_str().ok_or_else(|| unreachable("it is not a Kubernetes API server".into()))?;
        let id = if asks_for_id { connection.cluster_id().await.map_err(failed)? } else { None };
        Ok((outfitter_api::shorten(version.trim_start_matches('v'), 64), id))
    };
    timeout(TIMEOUT, ask).await.unwrap_or_else(|_| Err(unreachable(format!("no answer within {TIMEOUT:?}"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probes_that_are_due_close_together_share_a_moment_and_none_is_late() {
        let epoch = Instant::now();
        let at = |milliseconds| epoch + Duration::from_millis(milliseconds);
        for (due, tick, moment) in [(48_000, 3, 48_000), (50_999, 3, 48_000), (51_001, 3, 51_000), (1500, 0, 1500)] {
            assert_eq!(on_a_tick(epoch, at(due), Duration::from_secs(tick)), at(moment));
        }
    }
}
