use futures::future::select_all;
use outfitter_api::{Cause, Reason, WaitCondition};
use outfitter_plan::evaluate_condition;

use super::wait::with_watch_failure;
use crate::Attempt;

/// Watches the condition's objects until it holds, however long that takes. `reason` is reported meanwhile.
pub async fn await_condition(at: &Attempt<'_>, condition: &WaitCondition, reason: Reason) -> Result<(), Cause> {
    let mut watched = Ok(());
    loop {
        let mut objects = Vec::new();
        for input in &condition.objects {
            objects.push(at.connection.read(&input.object).await?);
        }
        let inputs = (condition.clone(), objects);
        let evaluation = tokio::task::spawn_blocking(move || (evaluate_condition(&inputs.0, &inputs.1), inputs.1));
        let (outcome, objects) = evaluation.await.map_err(|error| Cause::new(Reason::InternalError, error))?;
        let Err(why) = outcome else { return Ok(()) };
        at.progress(reason.clone(), with_watch_failure(why, &watched), &[]);
        if objects.is_empty() {
            return std::future::pending().await;
        }
        let watches = condition.objects.iter().zip(&objects);
        let watches = watches.map(|(input, seen)| Box::pin(at.connection.changed(&input.object, seen.as_ref())));
        (watched, ..) = select_all(watches.collect::<Vec<_>>()).await;
    }
}
