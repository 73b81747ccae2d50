//! One look at a release that Sveltos delivers. It waits for nothing: its task runs it again when there is news.

use outfitter_api::{AdoptPolicy, Cause, ReleaseRef};
use serde_json::{Value, json};

use super::{
    PROFILE, ProfileGoal, SUMMARY, SVELTOS_CLUSTER, Sveltos, UNSUPPORTED, WAITING, is_ours,
    profile::{Blueprint, Edition},
    secrets::Secrets,
    verdict::{helm_feature, verdict},
};
use crate::{
    addons::{Attempt, Outcome, Report},
    address,
    connection::Patch,
    helm::{self, ReleaseContent},
    objects::{self, FIELD_MANAGER, failed, wait},
};

pub(crate) async fn install(
    attempt: &Attempt<'_>,
    profile: &ProfileGoal,
    release: &ReleaseRef,
    content: &ReleaseContent,
) -> Outcome {
    let (goal, sveltos, id) = (attempt.goal, &attempt.drivers.sveltos, profile.id());
    check_source(content)?;
    let live = objects::get(&sveltos.hub, &id).await?;
    match &live {
        None => sveltos.require_crds(profile).await?,
        Some(live) if wait::is_going(live) => {
            return Ok(Report::Working(Cause::new(
                WAITING,
                format!("someone deleted {id}; it is made again once it is gone"),
            )));
        }
        Some(live) if !is_ours(live, goal) && goal.adopt != AdoptPolicy::Always => {
            return Ok(Report::Conflict(Cause::new(
                "NotOwned",
                format!("{id} exists and is not this ClusterAddon's; set adopt: Always to take it over"),
            )));
        }
        Some(_) => {}
    }
    if live.as_ref().is_none_or(|live| objects::annotation(live, objects::OWNER_MARK) != Some(&goal.mark))
        && let Some(conflict) = helm::take_for_another(attempt, release, content).await?
    {
        return Ok(Report::Conflict(conflict));
    }

    let registration = sveltos.register(&profile.cluster, attempt.connection).await?;
    let secrets = Secrets::new(goal, profile, content);
    for (id, body) in secrets.all() {
        sveltos.keep_secret(id, body, |live| is_ours(live, goal) || goal.adopt == AdoptPolicy::Always).await?;
    }
    let summary = sveltos.summary(profile, Some(registration.kind)).await?;
    let blueprint = Blueprint { goal, profile, release, content, secrets: &secrets, registration: registration.kind };
    let edition = sveltos.keep_profile(&blueprint, live.as_ref(), summary.as_ref()).await?;

    match (verdict(summary.as_ref(), &edition, &content.version), registration.hindrance) {
        (installed @ Report::Installed { .. }, _) => {
            // With edits in quick succession, a new hash may still be that of the one before.
            if !attempt.memory().proven
                && let Some(difference) = helm::is_outdated(attempt, release, content).await?
            {
                return Ok(Report::Working(Cause::new(
                    "Provisioning",
                    format!("Sveltos has not upgraded {release} yet: {difference}"),
                )));
            }
            sveltos.delete_secrets(goal, profile, Some(&secrets)).await.map(|()| installed)
        }
        (Report::Working(_), Some(hindrance)) => Ok(Report::Working(Cause::new(WAITING, hindrance))),
        (Report::Failed(cause), _) => {
            Err(Cause { message: sveltos.redact(profile, &content.values.merged, &cause.message).await?, ..cause })
        }
        (report, _) => Ok(report),
    }
}

/// What admission cannot know, because it depends on a Secret or a ServiceTemplate.
fn check_source(ReleaseContent { source, .. }: &ReleaseContent) -> Result<(), Cause> {
    address::check_url(&source.repository).map_err(|why| Cause::new("RepositoryUnavailable", why))?;
    if source.repository.as_str().contains("{{") {
        Err(Cause::new(UNSUPPORTED, "Sveltos would run the repository's URL as a template"))
    } else if source.ca.is_some() && !source.is_oci() {
        Err(Cause::new(UNSUPPORTED, "Sveltos uses a ca.crt for oci:// registries only"))
    } else {
        Ok(())
    }
}

impl Sveltos {
    async fn require_crds(&self, profile: &ProfileGoal) -> Result<(), Cause> {
        for kind @ (api_version, name) in [PROFILE, SUMMARY, SVELTOS_CLUSTER] {
            if !self.hub.serves(&profile.cluster.id(kind, "")).await? {
                return Err(Cause::new(
                    "SveltosNotInstalled",
                    format!(
                        "the hub does not serve {name} in {api_version}; install Sveltos, and this goes on by itself"
                    ),
                ));
            }
        }
        Ok(())
    }

    /// Writes the Profile if it is not just as wanted, and returns the edition that is in force.
    async fn keep_profile(
        &self,
        blueprint: &Blueprint<'_>,
        live: Option<&Value>,
        summary: Option<&Value>,
    ) -> Result<Edition, Cause> {
        let id = blueprint.profile.id();
        if let Some(live) = live {
            let (edition, additions) = (Edition::of(live), added_fields(live, &blueprint.profile(&Edition::default())));
            // A dry run fills in the CRD's defaults, so that they do not pass for an edit.
            let applied = self
                .hub
                .patch(&id, Patch::Apply { manager: FIELD_MANAGER, dry_run: true }, &blueprint.profile(&edition))
                .await;
            let applied = applied.map_err(|error| failed(&id, error))?;
            if !additions.is_empty() {
                self.hub
                    .patch(&id, Patch::Merge, &json!({"spec": additions}))
                    .await
                    .map_err(|error| failed(&id, error))?;
            } else if applied["spec"] == live["spec"]
                && applied["metadata"]["annotations"] == live["metadata"]["annotations"]
            {
                return Ok(edition);
            }
        }
        let edition = Edition::after(
            live,
            summary.and_then(|summary| helm_feature(summary)["hash"].as_str()).unwrap_or_default(),
        );
        objects::apply(&self.hub, &id, FIELD_MANAGER, &blueprint.profile(&edition)).await.map(|_| edition)
    }
}

/// A merge patch that takes out what others have added to the spec, such as a selector, which an apply would leave.
fn added_fields(live: &Value, wanted: &Value) -> serde_json::Map<String, Value> {
    let is_set = |value: &Value| ![Value::Null, json!(false), json!({}), json!([])].contains(value);
    let fields = live["spec"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, value)| wanted["spec"][name].is_null() && is_set(value));
    let by_others =
        |name: &str| objects::drift::owners(live, &format!("/spec/{name}")).any(|owner| owner != FIELD_MANAGER);
    fields.filter(|(name, _)| by_others(name)).map(|(name, _)| (name.clone(), Value::Null)).collect()
}
