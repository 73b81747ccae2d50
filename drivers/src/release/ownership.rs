//! Taking over a release that is someone else's.

use outfitter_api::{AdoptPolicy, Cause, DIGEST, OWNER_MARK, Reason, ReleaseRef};
use serde_json::json;

use super::{
    content::ReleaseContent,
    handle::Release,
    history::{REVISION_LABEL, Revision},
};

pub(crate) fn not_owned(release: &ReleaseRef, difference: Option<String>) -> Cause {
    let advice = difference
        .map_or("set adopt to take it over".into(), |why| format!("{why}, so adopt: IfIdentical does not take it"));
    Cause::new(Reason::NotOwned, format!("{release} exists and is not this ClusterAddon's; {advice}"))
}

/// Marks another's release as ours, or says why the policy does not allow that.
pub(crate) async fn adopt(
    release: &Release<'_>,
    content: &ReleaseContent,
    latest: &Revision,
    policy: AdoptPolicy,
) -> Result<Option<Cause>, Cause> {
    let (connection, mark) = (release.at.connection, &release.at.owner.mark);
    let not_deployed = (latest.status() != "deployed").then(|| format!("its status is {}", latest.status()));
    let labels = match not_deployed.or(latest.record(connection).await?.difference_from(content)) {
        None => json!({OWNER_MARK: mark, DIGEST: content.digest, REVISION_LABEL: latest.number.to_string()}),
        Some(_) if policy == AdoptPolicy::Always => {
            json!({OWNER_MARK: mark, DIGEST: null, REVISION_LABEL: null})
        }
        difference => return Ok(Some(not_owned(&release.id, difference))),
    };
    latest.amend(connection, labels, None).await.map(|()| None)
}
