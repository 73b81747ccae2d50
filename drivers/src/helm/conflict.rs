//! Whether helm failed because something else is in the release's way. Its exit code does not say.

use outfitter_api::{Cause, ReleaseRef};
use outfitter_remote::annotation;
use serde_json::Value;

use crate::{
    objects::{RELEASE_NAME, RELEASE_NAMESPACE},
    release::{History, Record, Release, Renderer},
};

/// `before` is the history that the run started from, and `current` the record that it would have upgraded.
pub(super) async fn is_blocked(
    release: &Release<'_>,
    renderer: Renderer<'_>,
    before: &History,
    current: Option<&Record>,
) -> Result<bool, Cause> {
    let (connection, id) = (release.at.connection, &release.id);
    // Helm checks ownership before it records a revision.
    let latest = |history: &History| history.latest().map(|latest| latest.number);
    if release.history().await?.is_ok_and(|after| latest(&after) != latest(before)) {
        return Ok(false);
    }
    // A chart that does not render has failed for that.
    let Ok(wanted) = renderer.against(connection).await else {
        return Ok(false);
    };
    let listed = current.map(|record| record.objects(id)).transpose()?.unwrap_or_default();
    for mut object in wanted.into_iter().map(|object| object.id) {
        if object.namespace.is_empty() {
            object.namespace.clone_from(&id.namespace);
        }
        let is_new = listed.iter().all(|had| had.id.identity() != object.identity());
        if is_new && connection.read(&object).await?.is_some_and(|live| !helm_would_take(&live, id)) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn helm_would_take(live: &Value, release: &ReleaseRef) -> bool {
    live["metadata"]["labels"]["app.kubernetes.io/managed-by"] == "Helm"
        && annotation(live, RELEASE_NAME) == Some(&release.name)
        && annotation(live, RELEASE_NAMESPACE) == Some(&release.namespace)
}
