//! The next step for an EKS add-on, from what EKS says of it.

use outfitter_api::{AdoptPolicy, Cause, DIGEST, DriftPolicy, OWNER_MARK, Reason};
use outfitter_cloud::{
    Tags,
    eks::{AddonSettings, AddonState, ObservedAddon},
};
use outfitter_plan::yaml;
use serde_json::{Value, json};

use crate::{ApplyPolicy, Owner};

/// A tag that says whether the configuration is ours, and so is to be cleared when it leaves the spec.
const CONFIGURED: &str = "outfitter.dev/configured";

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    Create,
    Update(AddonSettings),
    /// Put our tags on this ARN.
    Tag(String),
    /// An earlier deletion has failed, and has to end before the add-on is made again.
    FinishRemoval,
    Wait(String),
    Refuse(Cause),
    Fail(Cause),
    Done {
        version: String,
        degraded: Option<Cause>,
    },
}

pub(super) struct Desired<'a> {
    pub(super) name: &'a str,
    pub(super) settings: AddonSettings,
    /// EKS chose the version, by the cluster's.
    pub(super) follows_the_cluster: bool,
    pub(super) digest: &'a str,
    pub(super) owner: &'a Owner,
    pub(super) policy: &'a ApplyPolicy,
}

pub(super) fn is_owned_by(live: &ObservedAddon, owner: &Owner) -> bool {
    live.tags.get(OWNER_MARK).is_some_and(|mark| owner.owns(mark))
}

fn parsed(configuration: &str) -> Option<Value> {
    Some(yaml::documents(configuration.as_bytes()).ok()?.into_iter().next().unwrap_or_else(|| json!({})))
}

impl Desired<'_> {
    pub(super) fn tags(&self) -> Tags {
        let configured = (!self.settings.configuration.is_empty()).to_string();
        [
            (OWNER_MARK.into(), self.owner.mark.clone()),
            (DIGEST.into(), self.digest.into()),
            (CONFIGURED.into(), configured),
        ]
        .into()
    }

    /// `acted` says that this attempt has created or updated the add-on.
    pub(super) fn next_step(&self, live: Option<&ObservedAddon>, acted: bool, proven: bool) -> Step {
        let Some(live) = live else { return Step::Create };
        let (differs, issues) = (self.difference(live), live.issues.join("; "));
        let is_tolerated =
            self.drifted_field(live, acted).is_some() && self.policy.drift.policy != DriftPolicy::Correct;
        match live.state {
            _ if let Some(refusal) = self.refusal(live) => Step::Refuse(refusal),
            AddonState::Changing | AddonState::Deleting => Step::Wait("EKS is at work on it".into()),
            AddonState::DeleteFailed => Step::FinishRemoval,
            AddonState::Failed if acted => {
                Step::Fail(Cause::new(Reason::AddonFailed, format!("the EKS add-on {} failed: {issues}", self.name)))
            }
            AddonState::Failed => Step::Update(self.settings_for(live)),
            _ if differs.is_some() && acted => Step::Wait("EKS does not show the update yet".into()),
            _ if differs.is_some() && !is_tolerated => Step::Update(self.settings_for(live)),
            _ if self.tags().iter().any(|(key, value)| live.tags.get(key) != Some(value)) => {
                Step::Tag(live.arn.clone())
            }
            AddonState::Degraded if self.policy.wait && !proven => Step::Wait(format!("it is DEGRADED: {issues}")),
            AddonState::Active | AddonState::Degraded => Step::Done {
                version: live.settings.version.clone(),
                degraded: (live.state == AddonState::Degraded).then(|| Cause::new(Reason::Degraded, issues)),
            },
        }
    }

    pub(super) fn drift_note(&self, live: &ObservedAddon, acted: bool) -> Option<Cause> {
        let reason = match self.policy.drift.policy {
            DriftPolicy::Correct => Reason::DriftCorrected,
            DriftPolicy::Report => Reason::Drifted,
            DriftPolicy::Ignore => return None,
        };
        Some(Cause::new(reason, format!("someone changed the {} of {}", self.drifted_field(live, acted)?, self.name)))
    }

    /// A new default for the same Kubernetes version is an upgrade, and not drift.
    fn drifted_field(&self, live: &ObservedAddon, acted: bool) -> Option<&'static str> {
        let was_applied = live.tags.get(DIGEST).is_some_and(|digest| digest == self.digest);
        self.difference(live)
            .filter(|field| was_applied && !acted && !(*field == "version" && self.follows_the_cluster))
    }

    /// An empty configuration leaves what is there, so one of ours has to be cleared in so many words.
    fn settings_for(&self, live: &ObservedAddon) -> AddonSettings {
        let mut settings = self.settings.clone();
        if settings.configuration.is_empty() && live.tags.get(CONFIGURED).is_some_and(|configured| configured == "true")
        {
            settings.configuration = "{}".into();
        }
        settings
    }

    /// What differs, of the fields that the spec gives. Values are compared parsed.
    fn difference(&self, live: &ObservedAddon) -> Option<&'static str> {
        let (wanted, live) = (self.settings_for(live), &live.settings);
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

    fn refusal(&self, live: &ObservedAddon) -> Option<Cause> {
        let advice = match self.policy.adopt {
            _ if is_owned_by(live, self.owner) => return None,
            AdoptPolicy::Always => return None,
            AdoptPolicy::IfIdentical => {
                format!("its {} differs, so adopt: IfIdentical does not take it", self.difference(live)?)
            }
            AdoptPolicy::Never => "set adopt to take it over".into(),
        };
        let message = format!("the EKS add-on {} exists and is not this ClusterAddon's; {advice}", self.name);
        Some(Cause::new(Reason::NotOwned, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Change = fn(&mut ObservedAddon, &mut ApplyPolicy);

    /// The step, and the reason of the note, for an add-on that is as wanted but for `change`.
    fn step(change: Change, acted: bool, follows_the_cluster: bool) -> String {
        let (owner, settings) = (
            Owner { mark: "us".into(), ..Owner::default() },
            AddonSettings { version: "v2".into(), ..Default::default() },
        );
        let mut policy = ApplyPolicy { wait: true, ..ApplyPolicy::default() };
        let tags =
            [(OWNER_MARK, "us"), (DIGEST, "d"), (CONFIGURED, "false")].map(|(key, value)| (key.into(), value.into()));
        let mut live = ObservedAddon { settings: settings.clone(), tags: tags.into(), ..ObservedAddon::default() };
        change(&mut live, &mut policy);
        let desired = Desired { name: "a", settings, follows_the_cluster, digest: "d", owner: &owner, policy: &policy };
        assert_eq!(desired.next_step(None, acted, false), Step::Create);
        let step = match desired.next_step(Some(&live), acted, false) {
            Step::Update(settings) => format!("Update{}", settings.configuration),
            other => format!("{other:?}").split(['(', ' ']).next().unwrap().into(),
        };
        desired.drift_note(&live, acted).map_or(step.clone(), |note| format!("{step} {}", note.reason))
    }

    #[test]
    fn each_state_of_an_add_on_has_its_step() {
        fn tag(live: &mut ObservedAddon, key: &str, value: &str) {
            live.tags.insert(key.into(), value.into());
        }
        let table: [(Change, &str, &str); 14] = [
            (|_, _| {}, "Done", "Done"),
            (|live, _| live.state = AddonState::Changing, "Wait", "Wait"),
            (|live, _| live.state = AddonState::DeleteFailed, "FinishRemoval", "FinishRemoval"),
            (|live, _| live.state = AddonState::Failed, "Update", "Fail"),
            (|live, _| live.state = AddonState::Degraded, "Wait", "Wait"),
            (|live, policy| (live.state, policy.wait) = (AddonState::Degraded, false), "Done", "Done"),
            (|live, _| tag(live, DIGEST, "old"), "Tag", "Tag"),
            (|live, _| live.settings.version = "v1".into(), "Update DriftCorrected", "Wait"),
            (
                |live, policy| (live.settings.version, policy.drift.policy) = ("v1".into(), DriftPolicy::Report),
                "Done Drifted",
                "Wait",
            ),
            (|live, _| live.settings.configuration = "theirs: 1".into(), "Done", "Done"),
            (
                |live, _| {
                    live.settings.configuration = "ours: 1".into();
                    tag(live, CONFIGURED, "true");
                    tag(live, DIGEST, "old");
                },
                "Update{}",
                "Wait",
            ),
            (|live, _| live.tags.clear(), "Refuse", "Refuse"),
            (|live, policy| (live.tags, policy.adopt) = (Tags::new(), AdoptPolicy::IfIdentical), "Tag", "Tag"),
            (
                |live, policy| (*live, policy.adopt) = (ObservedAddon::default(), AdoptPolicy::IfIdentical),
                "Refuse",
                "Refuse",
            ),
        ];
        for (row, (change, at_first, after_acting)) in table.into_iter().enumerate() {
            assert_eq!([step(change, false, false), step(change, true, false)], [at_first, after_acting], "row {row}");
        }
        assert_eq!(
            step(|live, _| live.settings.version = "v1".into(), false, true),
            "Update",
            "a new default is no drift"
        );
    }
}
