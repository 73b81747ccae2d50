//! The calls to EKS for one add-on.

use outfitter_api::{Cause, ConflictPolicy, DIGEST, OWNER_MARK, Reason};
use outfitter_cloud::{
    ErrorKind,
    eks::{AddonSettings, AddonState, Eks, Progress, UpdateTarget},
};
use outfitter_plan::Identity;
use outfitter_remote::poll_pause;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    content::AddonContent,
    decide::{Desired, Step, is_owned_by},
};
use crate::{Applied, ApplyPolicy, Attempt, owners::taken};

pub(super) struct Addon<'a> {
    at: &'a Attempt<'a>,
    eks: Eks<'a>,
    name: &'a str,
    started: Instant,
}

impl<'a> Addon<'a> {
    pub(super) fn new(at: &'a Attempt<'a>, eks: Eks<'a>, name: &'a str) -> Self {
        Self { at, eks, name, started: Instant::now() }
    }

    pub(super) async fn apply(&self, content: &AddonContent, policy: &ApplyPolicy) -> Result<Applied, Cause> {
        let Self { at, eks, name, .. } = *self;
        let (settings, follows_the_cluster) = (self.settings(content).await?, content.follows.is_some());
        let subject = format!("the EKS add-on {name} at version {}", settings.version);
        let desired = Desired { name, settings, follows_the_cluster, digest: &content.digest, owner: at.owner, policy };
        let (mut acted, mut note) = (false, None);
        loop {
            let live = eks.addon(name).await?;
            let mark = live.as_ref().and_then(|live| live.tags.get(OWNER_MARK)).filter(|mark| !at.owner.owns(mark));
            if let Some(conflict) = taken(at.owners, mark.map(String::as_str), Identity::EksAddon(name.into())).await? {
                return Ok(Applied::Conflict(conflict));
            }
            note = live.as_ref().and_then(|live| desired.drift_note(live, acted)).or(note);
            match desired.next_step(live.as_ref(), acted, at.is_proven()) {
                Step::Create => {
                    at.begin_change(Reason::Installing, subject.clone());
                    let created = eks.create_addon(name, &desired.settings, content.on_conflict, &desired.tags()).await;
                    acted = self.unless_busy(created).await?.is_some();
                    self.pause("EKS is creating it").await?;
                }
                Step::Update(settings) => {
                    at.begin_change(Reason::Upgrading, subject.clone());
                    acted = self.update(&settings, content.on_conflict).await?;
                }
                Step::Tag(arn) => {
                    eks.retag(&arn, &desired.tags(), &[]).await?;
                    self.pause("marking it").await?;
                }
                #[expect(clippy::disallowed_methods, reason = "that deletion had its Permit")]
                Step::FinishRemoval => {
                    eks.delete_addon(name).await?;
                    self.pause("its earlier deletion has to end").await?;
                }
                Step::Wait(why) => self.pause(&why).await?,
                Step::Refuse(cause) => return Ok(Applied::Conflict(cause)),
                Step::Fail(cause) => return Err(cause),
                Step::Done { version, degraded } => {
                    return Ok(Applied::Installed { revision: None, version: Some(version), note: note.or(degraded) });
                }
            }
        }
    }

    pub(super) async fn difference(&self, content: &AddonContent) -> Result<Option<String>, Cause> {
        Ok(match self.eks.addon(self.name).await? {
            None => Some(format!("the EKS add-on {} is not installed", self.name)),
            Some(live) if is_owned_by(&live, self.at.owner) && live.tags.get(DIGEST) == Some(&content.digest) => None,
            Some(live) => {
                Some(format!("the EKS add-on {} is not as specified, at version {}", self.name, live.settings.version))
            }
        })
    }

    async fn settings(&self, content: &AddonContent) -> Result<AddonSettings, Cause> {
        let version = match content.follows {
            None => format!("v{}", content.version.trim_start_matches('v')),
            Some(kubernetes) => {
                self.eks.addon_version(self.name, kubernetes, content.version == "latest").await?.ok_or_else(|| {
                    Cause::new(
                        Reason::AddonNotFound,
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
                    return Err(Cause::new(
                        Reason::AddonFailed,
                        format!("updating the EKS add-on {} failed: {why}", self.name),
                    ));
                }
            }
        }
        Ok(true)
    }

    #[expect(clippy::disallowed_methods, reason = "only Driver::remove calls it, which has a Permit")]
    pub(super) async fn remove(&self) -> Result<(), Cause> {
        let mut asked = false;
        while let Some(live) = self.eks.addon(self.name).await?.filter(|live| is_owned_by(live, self.at.owner)) {
            match live.state {
                AddonState::Deleting => {}
                AddonState::DeleteFailed if asked => {
                    return Err(Cause::new(
                        Reason::AddonFailed,
                        format!("deleting the EKS add-on {} failed: {}", self.name, live.issues.join("; ")),
                    ));
                }
                _ => asked = self.unless_busy(self.eks.delete_addon(self.name).await).await?.is_some(),
            }
            self.pause("EKS is deleting it").await?;
        }
        Ok(())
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
        let (name, timeout) = (self.name, self.at.timeout);
        if self.started.elapsed() > timeout {
            return Err(Cause::new(Reason::Unhealthy, format!("after {timeout:?}, the EKS add-on {name}: {why}")));
        }
        self.at.progress(
            Reason::AwaitingEKS,
            format!("waiting for the EKS add-on {name}: {why}"),
            &[Reason::Unhealthy, Reason::AddonFailed],
        );
        sleep(poll_pause(self.started.elapsed())).await;
        Ok(())
    }
}
