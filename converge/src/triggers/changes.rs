//! Follows the writes to one kind.

use std::time::Duration;

use outfitter_api::{Metadata, Object, Spec};
use outfitter_apiserver::registry::{ApiError, Change, Handle};
use serde::de::DeserializeOwned;

const STORE_RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Calls `react` with the object's last known state, the one before, and whether more than its status changed.
pub(super) async fn each_change<S: Spec, T: DeserializeOwned + AsRef<Metadata>>(
    handle: &Handle<Object<S>>,
    react: impl AsyncFn(&T, Option<&T>, bool) -> Result<(), ApiError>,
) {
    let mut changes = handle.changes::<T>();
    loop {
        for change in changes.next().await {
            let reaction = async {
                let Change { previous, current } = change?;
                let metadata = |object: &T| Metadata { resource_version: String::new(), ..object.as_ref().clone() };
                let more_than_status = previous.as_ref().map(metadata) != current.as_ref().map(metadata);
                match current.as_ref().or(previous.as_ref()) {
                    Some(object) => loop {
                        match react(object, previous.as_ref(), more_than_status).await {
                            Err(error) if error.is_unavailable() => tokio::time::sleep(STORE_RETRY_PAUSE).await,
                            outcome => break outcome,
                        }
                    },
                    None => Ok(()),
                }
            };
            if let Err(error) = reaction.await {
                tracing::error!(kind = S::KIND, error = ?error.to_string(), "cannot follow a change");
            }
        }
    }
}
