//! The driver of EKS add-ons.

use std::sync::Arc;

use outfitter_api::{AdoptPolicy, Cause, ConflictPolicy, DriftPolicy, Minor};
use outfitter_cloud::{
    Account, ErrorKind, Tags,
    eks::{AddonSettings, AddonState, Eks, ObservedAddon, Progress, UpdateTarget},
};
use outfitter_plan::yaml;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::poll_pause;
use crate::{
    addons::{Attempt, DRIFT_CORRECTED, DRIFTED, Outcome, Report},
    objects::{DIGEST, OWNER_MARK, wait::UNHEALTHY},
    queue::Name,
};

const FAILED: &str = "AddonFailed";
/// A tag that says whether the configuration is ours, and so is to be cleared when it leaves the spec.
const CONFIGURED: &str = "outfitter.dev/configured";

/// Which add-on, on which cluster.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct AddonGoal {
    pub(crate) name: String,
    pub(crate) cluster: Name,
    pub(crate) eks_name: String,
}

#[derive(Clone)]
pub(crate) struct AddonContent {
    pub(crate) version: String,
    /// The version of Kubernetes that `default` or `latest` goes by. `None` for an exact version.
    pub(crate) follows: Option<Minor>,
    pub(crate) configuration: Value,
    pub(crate) role_arn: String,
    pub(crate) on_conflict: ConflictPolicy,
}

struct Driver<'a> {
    attempt: &'a Attempt<'a>,
    eks: Eks<'a>,
    name: &'a str,
    started: Instant,
}

fn account(attempt: &Attempt<'_>, goal: &AddonGoal) -> Result<Arc<Account>, Cause> {
    attempt
        .drivers
        .clouds
        .last_account(&goal.cluster)
        .ok_or_else(|| Cause::new("NoCredentials", "the cluster has no AWS credentials"))
}

pub(crate) async fn install(attempt: &Attempt<'_>, goal: &AddonGoal, content: &AddonContent) -> Outcome {
    let account = account(attempt, goal)?;
    Driver { attempt, eks: account.eks(&goal.eks_name), name: &goal.name, started: Instant::now() }
        .install(content)
        .await
}

pub(crate) async fn remove(attempt: &Attempt<'_>, goal: &AddonGoal) -> Outcome {
    let account = account(attempt, goal)?;
    Driver { attempt, eks: account.eks(&goal.eks_name), name: &goal.name, started: Instant::now() }.remove().await
}

fn parsed(configuration: &str) -> Option<Value> {
    Some(yaml::documents(configuration.as_bytes()).ok()?.into_iter().next().unwrap_or_else(|| json!({})))
}

/// What differs, of the fields that the spec gives. Values are compared parsed.
fn difference(live: &AddonSettings, wanted: &AddonSettings) -> Option<&'static str> {
    let differences = [
        ("version", live.version != wanted.version),
        (
            "configuration",
            !wanted.configuration.is_empty() && parsed(&live.configuration) != parsed(&wanted.configuration),
        ),
        ("role", !wanted.role_arn.is_empty() && live.role_arn != wanted.role_arn),
    ];
    differences.into_iter().find_map(|(field, differs)| differs.then_some(field))
}

impl Driver<'_> {
    async fn install(&self, content: &AddonContent) -> Outcome {
        let (Self { attempt, eks, name, .. }, goal) = (self, self.attempt.goal);
        let mut wanted = self.settings(content).await?;
        let marks: Tags = [
            (OWNER_MARK.into(), goal.mark.clone()),
            (DIGEST.into(), goal.digest.clone()),
            (CONFIGURED.into(), (!wanted.configuration.is_empty()).to_string()),
        ]
        .into();
        let (mut acted, mut note) = (false, None);
        loop {
            let Some(live) = eks.addon(name).await? else {
                attempt.begin_change("Installing", format!("the EKS add-on {name} at version {}", wanted.version));
                acted = self
                    .unless_busy(eks.create_addon(name, &wanted, content.on_conflict, &marks).await)
                    .await?
                    .is_some();
                self.pause("EKS is creating it").await?;
                continue;
            };
            let applied = live.tags.get(DIGEST) == Some(&goal.digest);
            if wanted.configuration.is_empty()
                && live.tags.get(CONFIGURED).is_some_and(|configured| configured == "true")
            {
                wanted.configuration = "{}".into();
            }
            let differs = difference(&live.settings, &wanted);
            // A new default for the same Kubernetes version is an upgrade, and not drift.
            let drift = differs.filter(|field| applied && !acted && (*field != "version" || content.follows.is_none()));
            if let Some(refusal) = self.refusal(&live, differs) {
                return Ok(Report::Conflict(refusal));
            }
            let tolerated = drift.is_some() && goal.drift.policy != DriftPolicy::Correct;
            if let Some(field) = drift.filter(|_| goal.drift.policy != DriftPolicy::Ignore) {
                note = Some(Cause::new(
                    if tolerated { DRIFTED } else { DRIFT_CORRECTED },
                    format!("someone changed the {field} of {name}"),
                ));
            }
            let issues = live.issues.join("; ");
            match live.state {
                AddonState::Changing | AddonState::Deleting => self.pause("EKS is at work on it").await?,
                AddonState::DeleteFailed => {
                    eks.delete_addon(name).await?;
                    self.pause("its earlier deletion has to end").await?;
                }
                AddonState::Failed if acted => {
                    return Err(Cause::new(FAILED, format!("the EKS add-on {name} failed: {issues}")));
                }
                _ if differs.is_some() && acted => self.pause("EKS does not show the update yet").await?,
                state if state == AddonState::Failed || (differs.is_some() && !tolerated) => {
                    attempt.begin_change("Upgrading", format!("the EKS add-on {name} at version {}", wanted.version));
                    acted = self.update(&wanted, content.on_conflict).await?;
                }
                _ if marks.iter().any(|(key, value)| live.tags.get(key) != Some(value)) => {
                    eks.retag(&live.arn, &marks, &[]).await?;
                    self.pause("marking it").await?;
                }
                AddonState::Degraded if goal.wait && !attempt.memory().proven => {
                    self.pause(&format!("it is DEGRADED: {issues}")).await?
                }
                state => {
                    let degraded = (state == AddonState::Degraded).then(|| Cause::new("Degraded", issues));
                    return Ok(Report::Installed {
                        revision: None,
                        version: Some(live.settings.version),
                        note: note.or(degraded),
                    });
                }
            }
        }
    }

    async fn settings(&self, content: &AddonContent) -> Result<AddonSettings, Cause> {
        let version = match content.follows {
            None => format!("v{}", content.version.trim_start_matches('v')),
            Some(kubernetes) => {
                self.eks.addon_version(self.name, kubernetes, content.version == "latest").await?.ok_or_else(|| {
                    Cause::new(
                        "AddonNotFound",
                        format!(
                            "EKS has no {} version of {:?} for Kubernetes {kubernetes}",
                            content.version, self.name
                        ),
                    )
                })?
            }
        };
        let configuration =
            if content.configuration == json!({}) { String::new() } else { content.configuration.to_string() };
        Ok(AddonSettings { version, configuration, role_arn: content.role_arn.clone() })
    }

    fn is_ours(&self, live: &ObservedAddon) -> bool {
        live.tags.get(OWNER_MARK).is_some_and(|mark| self.attempt.goal.answers_for(mark))
    }

    fn refusal(&self, live: &ObservedAddon, differs: Option<&str>) -> Option<Cause> {
        let advice = match self.attempt.goal.adopt {
            _ if self.is_ours(live) => return None,
            AdoptPolicy::Always => return None,
            AdoptPolicy::IfIdentical => format!("its {} differs, so adopt: IfIdentical does not take it", differs?),
            AdoptPolicy::Never => "set adopt to take it over".into(),
        };
        Some(Cause::new(
            "NotOwned",
            format!("the EKS add-on {} exists and is not this ClusterAddon's; {advice}", self.name),
        ))
    }

    /// Follows the update to its end. False if it could not start yet.
    async fn update(&self, wanted: &AddonSettings, on_conflict: ConflictPolicy) -> Result<bool, Cause> {
        let Some(id) = self.unless_busy(self.eks.update_addon(self.name, wanted, on_conflict).await).await? else {
            return Ok(false);
        };
        while let Some(id) = &id {
            self.pause("EKS is updating it").await?;
            match self.eks.progress(UpdateTarget::Addon(self.name), id).await? {
                Progress::Running => {}
                Progress::Done => break,
                Progress::Failed(why) => {
                    return Err(Cause::new(FAILED, format!("updating the EKS add-on {} failed: {why}", self.name)));
                }
            }
        }
        Ok(true)
    }

    async fn remove(&self) -> Outcome {
        let mut asked = false;
        while let Some(live) = self.eks.addon(self.name).await?.filter(|live| self.is_ours(live)) {
            match live.state {
                AddonState::Deleting => {}
                AddonState::DeleteFailed if asked => {
                    return Err(Cause::new(
                        FAILED,
                        format!("deleting the EKS add-on {} failed: {}", self.name, live.issues.join("; ")),
                    ));
                }
                _ => asked = self.unless_busy(self.eks.delete_addon(self.name).await).await?.is_some(),
            }
            self.pause("EKS is deleting it").await?;
        }
        Ok(Report::Removed)
    }

    /// A 409 means wait.
    async fn unless_busy<T>(&self, outcome: outfitter_cloud::Result<T>) -> Result<Option<T>, Cause> {
        match outcome {
            Err(error) if error.kind == ErrorKind::Busy => self.pause(&error.message).await.map(|()| None),
            other => Ok(Some(other?)),
        }
    }

    /// Waits before the next look, or fails once the component's timeout has passed.
    async fn pause(&self, why: &str) -> Result<(), Cause> {
        let (name, timeout) = (self.name, self.attempt.goal.timeout);
        if self.started.elapsed() > timeout {
            return Err(Cause::new(UNHEALTHY, format!("after {timeout:?}, the EKS add-on {name}: {why}")));
        }
        self.attempt.progress("AwaitingEKS", format!("waiting for the EKS add-on {name}: {why}"), &[UNHEALTHY, FAILED]);
        sleep(poll_pause(self.started)).await;
        Ok(())
    }
}
