//! Taking over a release that is someone else's.

use std::time::Duration;

use outfitter_api::{AdoptPolicy, Cause, DIGEST, OWNER_MARK, Reason, ReleaseRef};
use outfitter_plan::{Identity, Manifest, merge};
use outfitter_remote::Connection;
use outfitter_sources::Charts;
use serde_json::json;

use super::{
    content::ReleaseContent,
    handle::Release,
    history::{History, NameTaken, REVISION_LABEL, Revision},
    render::Renderer,
};
use crate::{HelmCli, Owners, objects::difference::differences, owners::taken};

const RENDER_TIMEOUT: Duration = Duration::from_secs(60);
/// What Flux adds to each object and to a chart's version, and so to its label.
const FORMER_MARKS: [&str; 3] = ["/labels/helm.toolkit.fluxcd.io~1", "/labels/helm.sh~1chart", "/labels/chart"];

fn not_owned(release: &ReleaseRef, difference: Option<String>) -> Cause {
    let advice = difference
        .map_or("set adopt to take it over".into(), |why| format!("{why}, so adopt: IfIdentical does not take it"));
    Cause::new(Reason::NotOwned, format!("{release} exists and is not this ClusterAddon's; {advice}"))
}

/// Why a release that is not ours is out of the question, whatever it holds.
pub(crate) async fn refusal(
    owners: &dyn Owners,
    release: &ReleaseRef,
    history: &History,
    policy: AdoptPolicy,
) -> Result<Option<Cause>, Cause> {
    let taken = taken(owners, history.owner(), Identity::Release(release.clone())).await?;
    Ok(taken.or_else(|| (policy == AdoptPolicy::Never).then(|| not_owned(release, None))))
}

/// How the release differs from one that we made of `content`.
pub(crate) async fn difference(release: &Release<'_>, content: &ReleaseContent) -> Result<Option<String>, Cause> {
    let (id, history) = match release.history().await? {
        Ok(history) => (&release.id, history),
        Err(NameTaken(cause)) => return Ok(Some(cause.message)),
    };
    Ok(match history.latest().filter(|latest| latest.status() != "uninstalled") {
        None => Some(format!("{id} is not installed")),
        Some(_) if !history.is_owned_by(release.at.owner) => Some(format!("{id} is someone else's")),
        Some(latest) if latest.label(DIGEST) == Some(&content.digest) => {
            (latest.status() != "deployed").then(|| format!("{id} has the status {}", latest.status()))
        }
        Some(latest) => {
            let difference = latest.record(release.at.connection).await?.difference_from(content);
            Some(format!(
                "{id} is not as specified: {}",
                difference.as_deref().unwrap_or("it was made from other inputs")
            ))
        }
    })
}

/// Marks another's release as ours, or says why the policy does not allow that.
pub(crate) async fn adopt(
    release: &Release<'_>,
    charts: &Charts,
    content: &ReleaseContent,
    latest: &Revision,
    policy: AdoptPolicy,
) -> Result<Option<Cause>, Cause> {
    let (connection, mark) = (release.at.connection, &release.at.owner.mark);
    let labels = match judge_adoption((release.helm, charts), connection, content, latest, policy).await? {
        Ok(true) => json!({OWNER_MARK: mark, DIGEST: content.digest, REVISION_LABEL: latest.number.to_string()}),
        Ok(false) => json!({OWNER_MARK: mark, DIGEST: null, REVISION_LABEL: null}),
        Err(conflict) => return Ok(Some(conflict)),
    };
    latest.amend(connection, labels, None).await.map(|()| None)
}

/// Whether it is identical, or the conflict if the policy does not take it.
pub(super) async fn judge_adoption(
    (helm, charts): (&HelmCli, &Charts),
    connection: &Connection,
    content: &ReleaseContent,
    latest: &Revision,
    policy: AdoptPolicy,
) -> Result<Result<bool, Cause>, Cause> {
    let not_deployed = (latest.status() != "deployed").then(|| format!("its status is {}", latest.status()));
    let record = latest.record(connection).await?;
    let mut difference = not_deployed.or(record.difference_from(content));
    if difference.is_none() && !content.is_plain() {
        let chart = content.archive(charts).await?;
        let renderer =
            Renderer::new((helm, Some(connection)), (&chart, content), RENDER_TIMEOUT, latest.number > 1).await;
        let failed =
            |words: String| Cause::uncut(Reason::RenderFailed, record.redactor(&content.values).redact(&words));
        let renderings =
            [renderer.against(connection).await.map_err(failed)?, renderer.against(connection).await.map_err(failed)?];
        difference = rendered_difference(&record.rendered(&content.release)?, &renderings);
    }
    Ok(match difference {
        None => Ok(true),
        Some(_) if policy == AdoptPolicy::Always => Ok(false),
        difference => Err(not_owned(&content.release, difference)),
    })
}

/// Where the recorded objects are not as the chart renders them. What differs between two renderings is chance.
fn rendered_difference(recorded: &[Manifest], [first, second]: &[Vec<Manifest>; 2]) -> Option<String> {
    let body = |objects: &[Manifest], wanted: &Manifest| {
        let mut body = objects.iter().find(|object| object.id.identity() == wanted.id.identity())?.body.clone();
        merge(&mut body, json!({"metadata": {"labels": {}}}));
        Some(body)
    };
    recorded.iter().chain(first).find_map(|object| {
        let [Some(was), Some(wanted)] = [recorded, first].map(|objects| body(objects, object)) else {
            return Some(format!("only one of them has {}", object.id));
        };
        let chance = differences(&wanted, &body(second, object)?);
        let counts = |path: &String| !chance.contains(path) && !FORMER_MARKS.iter().any(|mark| path.contains(mark));
        differences(&was, &wanted).into_iter().find(counts).map(|path| format!("{} differs at {path}", object.id))
    })
}
