//! Waiting for objects by watching them. It holds no process and no slot.

use outfitter_api::{Cause, ObjectRef};
use outfitter_plan::Manifest;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::{
    get,
    health::{self, Health},
};
use crate::addons::Attempt;

pub(crate) const UNHEALTHY: &str = "Unhealthy";

pub(crate) async fn until_healthy(attempt: &Attempt<'_>, objects: Vec<&Manifest>) -> Result<(), Cause> {
    let deadline = Instant::now() + attempt.goal.timeout;
    for object in objects {
        if health::is_checked(&object.id) {
            until(attempt, &object.id, deadline, ("AwaitingHealth", UNHEALTHY), |live| health::assess(object, live))
                .await?;
        }
    }
    Ok(())
}

pub(crate) fn is_going(live: &Value) -> bool {
    !live["metadata"]["deletionTimestamp"].is_null()
}

/// An object that has been replaced by one that is not `ours` is gone too.
pub(crate) async fn until_gone(
    attempt: &Attempt<'_>,
    objects: Vec<&ObjectRef>,
    ours: impl Fn(&Value) -> bool,
) -> Result<(), Cause> {
    let deadline = Instant::now() + attempt.goal.timeout;
    let gone = |live: Option<&Value>| match live.filter(|live| ours(live)).map(|live| &live["metadata"]["finalizers"]) {
        None => Health::Good,
        Some(Value::Null) => Health::NotYet("it is not gone yet".into()),
        Some(finalizers) => Health::NotYet(format!("it is held by the finalizers {finalizers}")),
    };
    for id in objects {
        until(attempt, id, deadline, ("Uninstalling", "RemovalTimedOut"), gone).await?;
    }
    Ok(())
}

/// The reasons are those to give while waiting, and on giving up.
async fn until(
    attempt: &Attempt<'_>,
    id: &ObjectRef,
    deadline: Instant,
    (waiting, failure): (&str, &str),
    assess: impl Fn(Option<&Value>) -> Health,
) -> Result<(), Cause> {
    let failed = |message| Err(Cause { reason: failure.into(), message });
    loop {
        let live = get(attempt.connection, id).await?;
        let why = match assess(live.as_ref()) {
            Health::Good => return Ok(()),
            Health::Failed(why) => return failed(format!("{id}: {why}")),
            Health::NotYet(why) => why,
        };
        attempt.progress(waiting, format!("waiting for {id}: {why}"), &[failure]);
        if timeout_at(deadline, attempt.connection.changed(id, live.as_ref())).await.is_err() {
            return failed(format!("after {:?}, {id}: {why}", attempt.goal.timeout));
        }
    }
}
