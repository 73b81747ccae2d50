//! Waiting for objects by watching them. It holds no process and no slot.

use outfitter_api::{Cause, ObjectRef, Reason};
use outfitter_plan::Manifest;
use outfitter_remote::CallError;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::health::{self, Health};
use crate::Attempt;

pub(crate) async fn until_healthy(at: &Attempt<'_>, objects: Vec<&Manifest>) -> Result<(), Cause> {
    let deadline = Instant::now() + at.timeout;
    for object in objects {
        if health::is_checked(&object.id) {
            until(at, &object.id, deadline, (Reason::AwaitingHealth, Reason::Unhealthy), |live| {
                health::assess(object, live)
            })
            .await?;
        }
    }
    Ok(())
}

/// An object that has been replaced by one that is not `ours` is gone too.
pub(crate) async fn until_gone(
    at: &Attempt<'_>,
    objects: Vec<&ObjectRef>,
    ours: impl Fn(&Value) -> bool,
) -> Result<(), Cause> {
    let deadline = Instant::now() + at.timeout;
    let gone = |live: Option<&Value>| match live.filter(|live| ours(live)).map(|live| &live["metadata"]["finalizers"]) {
        None => Health::Good,
        Some(Value::Null) => Health::NotYet("it is not gone yet".into()),
        Some(finalizers) => Health::NotYet(format!("it is held by the finalizers {finalizers}")),
    };
    for id in objects {
        until(at, id, deadline, (Reason::Uninstalling, Reason::RemovalTimedOut), gone).await?;
    }
    Ok(())
}

/// The reasons are those to give while waiting, and on giving up.
async fn until(
    at: &Attempt<'_>,
    id: &ObjectRef,
    deadline: Instant,
    (waiting, failure): (Reason, Reason),
    assess: impl Fn(Option<&Value>) -> Health,
) -> Result<(), Cause> {
    let mut watched = Ok(());
    loop {
        let live = at.connection.read(id).await?;
        let why = match assess(live.as_ref()) {
            Health::Good => return Ok(()),
            Health::Failed(why) => return Err(Cause::uncut(failure, format!("{id}: {why}"))),
            Health::NotYet(why) => with_watch_failure(why, &watched),
        };
        at.progress(waiting.clone(), format!("waiting for {id}: {why}"), std::slice::from_ref(&failure));
        match timeout_at(deadline, at.connection.changed(id, live.as_ref())).await {
            Ok(outcome) => watched = outcome,
            Err(_) => return Err(Cause::uncut(failure, format!("after {:?}, {id}: {why}", at.timeout))),
        }
    }
}

pub(super) fn with_watch_failure(why: String, watched: &Result<(), CallError>) -> String {
    match watched {
        Ok(()) => why,
        Err(error) => format!("{why}; the watch fails, so it is read every few seconds: {error}"),
    }
}
