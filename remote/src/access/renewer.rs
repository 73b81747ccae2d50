//! Has a ServiceAccount's token make its own successor, and puts that in the kubeconfig's Secret.

use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::jiff::Timestamp;
use outfitter_api::{Cause, ObjectRef, Reason};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::{Backoff, Connection, FIELD_MANAGER, Patch, Waker};

/// A token is renewed after this part of its life, so that nearly all of it is left for a time when nothing can renew it.
const SHARE: i64 = 30;
/// A cluster whose clock is far behind issues tokens that are due at once.
const SHORTEST_PAUSE: Duration = Duration::from_secs(10);
const RETRY_CAP: Duration = Duration::from_secs(300);
const QUIET_FAILURES: u32 = 2;

/// Where a kubeconfig is kept.
#[derive(Clone, PartialEq, Eq)]
pub struct SecretKey {
    pub(super) secret: ObjectRef,
    pub(super) key: String,
}

/// Renews one token, unless it is dropped first.
pub struct Renewer {
    failure: Arc<Mutex<Option<Cause>>>,
    _task: AbortOnDropHandle<()>,
}

struct Renewal {
    hub: Arc<Connection>,
    cluster: Arc<Connection>,
    place: SecretKey,
    kubeconfig: Vec<u8>,
}

impl Renewer {
    pub(super) fn start(
        hub: Arc<Connection>,
        cluster: Arc<Connection>,
        (place, kubeconfig): (SecretKey, Vec<u8>),
        waker: Waker,
    ) -> Self {
        let (failure, renewal) = (Arc::<Mutex<_>>::default(), Renewal { hub, cluster, place, kubeconfig });
        let shared = Arc::clone(&failure);
        let task = tokio::spawn(async move {
            let claims = renewal.cluster.session().claims().unwrap_or_default();
            sleep(time_until_due(&claims, Timestamp::now().as_second())).await;
            let (mut backoff, mut failures) = (Backoff::default(), 0);
            while let Err(why) = Box::pin(renewal.run(&claims)).await {
                failures += 1;
                if failures > QUIET_FAILURES {
                    let message = format!("its token cannot be renewed: {why}; run `outfitter join` again");
                    *shared.lock() = Some(Cause::new(Reason::TokenNotRenewed, message));
                    waker.wake();
                }
                sleep(backoff.pause(RETRY_CAP)).await;
            }
        });
        Self { failure, _task: AbortOnDropHandle::new(task) }
    }

    pub fn failure(&self) -> Option<Cause> {
        self.failure.lock().clone()
    }
}

fn time_until_due(claims: &Value, now: i64) -> Duration {
    let [issued, expiry] = ["iat", "exp"].map(|claim| claims[claim].as_i64().unwrap_or_default());
    let due = issued.saturating_add(expiry.saturating_sub(issued) / SHARE);
    Duration::from_secs(due.saturating_sub(now).try_into().unwrap_or_default()).max(SHORTEST_PAUSE)
}

impl Renewal {
    async fn run(&self, claims: &Value) -> Result<(), String> {
        let Self { hub, cluster, place: SecretKey { secret, key }, kubeconfig } = self;
        let account =
            claims["sub"].as_str().and_then(|user| user.strip_prefix("system:serviceaccount:")?.split_once(':'));
        let (session, (namespace, name)) = (cluster.session(), account.ok_or("it is no ServiceAccount's")?);
        let token = cluster.request_token(namespace, name).await.map_err(|error| error.to_string())?;
        let renewed = String::from_utf8_lossy(kubeconfig).replace(session.token().unwrap_or_default(), &token);
        let path = format!("/data/{key}");
        let patch = json!([
            {"op": "test", "path": path, "value": BASE64_STANDARD.encode(kubeconfig)},
            {"op": "replace", "path": path, "value": BASE64_STANDARD.encode(renewed)},
        ]);
        // The hub's own words might repeat the Secret.
        match hub.try_patch(secret, Patch::Json { manager: FIELD_MANAGER }, &patch).await {
            Err(crate::CallError::Refused { code, .. }) => {
                Err(format!("the hub answers {code} to a write of {secret}"))
            }
            outcome => outcome.map(drop).map_err(|error| error.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_renewed_while_nearly_all_of_its_life_is_left() {
        const DAY: i64 = 86_400;
        for (issued, expiry, due) in [
            (0, 90 * DAY, 3 * DAY),
            (-DAY, 89 * DAY, 2 * DAY),
            (0, DAY, 2880),
            (-60 * DAY, 30 * DAY, 10),
            (i64::MIN, i64::MAX, 10),
        ] {
            assert_eq!(time_until_due(&json!({"iat": issued, "exp": expiry}), 0).as_secs(), due as u64);
        }
    }
}
