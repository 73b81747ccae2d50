//! What Sveltos' driver needs to know of a release, since Sveltos itself takes over whatever has the name.

use outfitter_api::{AdoptPolicy, Cause, ReleaseRef};
use serde_json::json;

use super::{
    ReleaseContent,
    decide::is_ours,
    history::Namesake,
    install::{adopt, not_owned, observe},
};
use crate::{
    addons::Attempt,
    objects::{DIGEST, OWNER_MARK},
};

/// Makes sure that the release is ours or absent before another tool is told to install it. Returns a conflict if not.
pub(crate) async fn take_for_another(
    attempt: &Attempt<'_>,
    release: &ReleaseRef,
    content: &ReleaseContent,
) -> Result<Option<Cause>, Cause> {
    let goal = attempt.goal;
    let history = match observe(attempt, release).await? {
        Ok(history) => history,
        Err(Namesake(cause)) => return Ok(Some(cause)),
    };
    match history.latest() {
        None => {}
        Some(_) if is_ours(&history, goal) && history.owner() == Some(&goal.mark) => {}
        Some(latest) if is_ours(&history, goal) => {
            latest.amend(attempt.connection, json!({OWNER_MARK: goal.mark}), None).await?;
        }
        Some(latest) if latest.status() == "uninstalled" && history.owner().is_none() => {}
        Some(_) if goal.adopt == AdoptPolicy::Never => return Ok(Some(not_owned(release, None))),
        Some(latest) => return adopt(attempt, release, content, latest).await,
    }
    if goal.former_storage_namespace.is_some() {
        history.move_to(attempt.connection, &release.namespace).await?;
    }
    Ok(None)
}

/// How the release differs from `content`, if it was made from other inputs of ours.
pub(crate) async fn is_outdated(
    attempt: &Attempt<'_>,
    release: &ReleaseRef,
    content: &ReleaseContent,
) -> Result<Option<String>, Cause> {
    let history = observe(attempt, release).await?.ok().unwrap_or_default();
    match history.latest().filter(|latest| latest.label(DIGEST).is_some_and(|digest| digest != attempt.goal.digest)) {
        Some(latest) => Ok(latest.record(attempt.connection).await?.difference_from(content)),
        None => Ok(None),
    }
}
