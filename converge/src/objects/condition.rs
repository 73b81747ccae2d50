use futures::future::select_all;
use outfitter_api::{Cause, WaitCondition};
use outfitter_plan::evaluate_condition;

use super::get;
use crate::addons::Attempt;

/// Watches the condition's objects until it holds, however long that takes. `reason` is reported meanwhile.
pub(crate) async fn until_it_holds(
    attempt: &Attempt<'_>,
    condition: &WaitCondition,
    reason: &str,
) -> Result<(), Cause> {
    loop {
        let mut objects = Vec::new();
        for watched in &condition.objects {
            objects.push(get(attempt.connection, &watched.object).await?);
        }
        let inputs = (condition.clone(), objects);
        let evaluation = tokio::task::spawn_blocking(move || (evaluate_condition(&inputs.0, &inputs.1), inputs.1));
        let (outcome, objects) = evaluation.await.map_err(|error| Cause::new("InternalError", error))?;
        let Err(why) = outcome else { return Ok(()) };
        attempt.progress(reason, why, &[]);
        if objects.is_empty() {
            return std::future::pending().await;
        }
        let watches = condition
            .objects
            .iter()
            .zip(&objects)
            .map(|(watched, seen)| Box::pin(attempt.connection.changed(&watched.object, seen.as_ref())));
        select_all(watches.collect::<Vec<_>>()).await;
    }
}
