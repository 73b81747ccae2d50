//! Waiting for objects by watching them. It holds no process and no slot.

use outfitter_api::{Cause, ObjectRef, Reason};
use outfitter_plan::Manifest;
use outfitter_remote::CallError;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use crate::{
    Attempt,
    monitor::health::{self, Health},
};

pub(crate) async fn until_healthy(at: &Attempt<'_>, objects: Vec<&Manifest>) -> Result<(), Cause> {
    let deadline = Instant::now() + at.timeout;
    for object in objects.into_iter().filter(|object| health::is_checked(&object.id, at.monitor.checks())) {
        let (id, mut watched) = (&object.id, Ok(()));
        loop {
            let (live, found) = at.monitor.look(at.connection, id).await.map_err(|error| error.about(id))?;
            let if_missing =
                if health::expires(object) { Health::Good } else { Health::NotYet("it does not exist".into()) };
            let wait = Wait { id, deadline, waiting: Reason::AwaitingHealth, failure: Reason::Unhealthy };
            if wait.step(at, live.as_ref(), found.unwrap_or(if_missing), &mut watched).await? {
                break;
            }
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
        let mut watched = Ok(());
        loop {
            let live = at.connection.read(id).await?;
            let wait = Wait { id, deadline, waiting: Reason::Uninstalling, failure: Reason::RemovalTimedOut };
            if wait.step(at, live.as_ref(), gone(live.as_ref()), &mut watched).await? {
                break;
            }
        }
    }
    Ok(())
}

struct Wait<'a> {
    id: &'a ObjectRef,
    deadline: Instant,
    /// The reasons to give meanwhile, and on giving up.
    waiting: Reason,
    failure: Reason,
}

impl Wait<'_> {
    /// Whether the wait is over. If it is not, this returns when the object has changed.
    async fn step(
        self,
        at: &Attempt<'_>,
        live: Option<&Value>,
        health: Health,
        watched: &mut Result<(), CallError>,
    ) -> Result<bool, Cause> {
        let Self { id, deadline, waiting, failure } = self;
        let why = match health {
            Health::Good => return Ok(true),
            Health::Failed(why) => return Err(Cause::uncut(failure, format!("{id}: {why}"))),
            Health::NotYet(why) => with_watch_failure(why, watched),
        };
        at.progress(waiting, format!("waiting for {id}: {why}"), std::slice::from_ref(&failure));
        let outcome = timeout_at(deadline, at.connection.changed(id, live)).await;
        *watched = outcome.map_err(|_| Cause::uncut(failure, format!("after {:?}, {id}: {why}", at.timeout)))?;
        Ok(false)
    }
}

pub(super) fn with_watch_failure(why: String, watched: &Result<(), CallError>) -> String {
    match watched {
        Ok(()) => why,
        Err(error) => format!("{why}; the watch fails, so it is read every few seconds: {error}"),
    }
}
