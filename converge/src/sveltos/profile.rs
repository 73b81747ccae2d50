//! The Profile for a release.

use std::time::Duration;

use outfitter_api::{AdoptPolicy, CrdPolicy, DriftPolicy, IgnoreRule, ReleaseRef};
use outfitter_plan::short_hash;
use serde_json::{Value, json};

use super::{Kind, ProfileGoal, secrets::Secrets};
use crate::{
    addons::Goal,
    helm::ReleaseContent,
    objects::{DIGEST, OWNER_MARK, annotation},
};

pub(super) const LEAVE: &str = "LeavePolicies";
pub(super) const WITHDRAW: &str = "WithdrawPolicies";
const OUTDATED_HASH: &str = "outfitter.dev/outdated-hash";
const EDITION: &str = "/helmCharts/0/options/description";

/// A ClusterSummary has no observedGeneration. So each write of ours gets a description of its own, which goes into the
/// summary's copy of the spec and into its hash, and notes the hash that it outdates.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Edition {
    pub(super) description: String,
    pub(super) outdated_hash: String,
}

impl Edition {
    pub(super) fn of(profile: &Value) -> Self {
        Self {
            description: description(&profile["spec"]).into(),
            outdated_hash: annotation(profile, OUTDATED_HASH).unwrap_or_default().into(),
        }
    }

    pub(super) fn after(profile: Option<&Value>, outdated_hash: &str) -> Self {
        let generation = profile.and_then(|profile| profile["metadata"]["generation"].as_i64()).unwrap_or(0);
        Self {
            description: format!("Outfitter, edition {}", generation.saturating_add(1)),
            outdated_hash: outdated_hash.into(),
        }
    }
}

pub(super) fn description(spec: &Value) -> &str {
    spec.pointer(EDITION).and_then(Value::as_str).unwrap_or_default()
}

pub(super) struct Blueprint<'a> {
    pub(super) goal: &'a Goal,
    pub(super) profile: &'a ProfileGoal,
    pub(super) release: &'a ReleaseRef,
    pub(super) content: &'a ReleaseContent,
    pub(super) secrets: &'a Secrets,
    pub(super) registration: Kind,
}

impl Blueprint<'_> {
    /// It has no ownerReference: if the store were lost, the garbage collector would take it.
    pub(super) fn profile(&self, edition: &Edition) -> Value {
        let Self { goal, profile, registration: (api_version, kind), .. } = self;
        let mut object = profile.cluster.object(&profile.id(), &goal.mark);
        object["metadata"]["annotations"][OUTDATED_HASH] = edition.outdated_hash.as_str().into();
        object["spec"] = json!({
            "clusterRefs": [{"apiVersion": api_version, "kind": kind, "namespace": profile.cluster.namespace, "name": profile.cluster.name_as(self.registration)}],
            "syncMode": "Continuous",
            "stopMatchingBehavior": LEAVE,
            // Sveltos lets the lower tier win.
            "tier": i32::MAX - profile.priority,
            "helmCharts": [self.chart(edition)],
        });
        if goal.drift.policy == DriftPolicy::Correct {
            object["spec"]["syncMode"] = "ContinuousWithDriftDetection".into();
            if !goal.drift.ignore.is_empty() {
                object["spec"]["driftExclusions"] = goal.drift.ignore.iter().map(exclusion).collect();
            }
        }
        object
    }

    fn chart(&self, edition: &Edition) -> Value {
        let Self { goal, release, content: ReleaseContent { source, version, crds, .. }, secrets, .. } = self;
        // Sveltos keeps one URL, login and index under each such name, for all namespaces and until it restarts.
        let repository_name = format!("outfitter-{}", short_hash(format!("{} {version}", goal.circumstances), 20));
        let take_ownership = goal.adopt == AdoptPolicy::Always;
        let mut chart = json!({
            "repositoryURL": source.repository.as_str().trim_end_matches('/'),
            "repositoryName": repository_name,
            "chartName": if source.is_oci() { source.name.clone() } else { format!("{repository_name}/{}", source.name) },
            "chartVersion": version.to_string(),
            "releaseName": release.name,
            "releaseNamespace": release.namespace,
            "helmChartAction": "Install",
            "valuesFrom": [{"kind": "Secret", "name": secrets.values.0.name, "namespace": secrets.values.0.namespace}],
            "options": {
                "description": edition.description,
                "labels": {OWNER_MARK: goal.mark, DIGEST: goal.digest},
                "wait": goal.wait,
                "waitForJobs": goal.wait,
                "timeout": go_duration(goal.timeout),
                "skipCRDs": *crds == CrdPolicy::Skip,
                "installOptions": {"createNamespace": true, "takeOwnership": take_ownership},
                "upgradeOptions": {"resetValues": true, "maxHistory": 10, "upgradeCRDs": *crds == CrdPolicy::Apply, "takeOwnership": take_ownership},
                "uninstallOptions": {"deletionPropagation": "foreground"},
            },
        });
        if let Some((id, _)) = &secrets.repository {
            for (field, given) in [("credentials", source.login.is_some()), ("ca", source.ca.is_some())] {
                if given {
                    chart["registryCredentialsConfig"][field] = json!({"name": id.name, "namespace": id.namespace});
                }
            }
        }
        if source.plain_http {
            chart["registryCredentialsConfig"]["plainHTTP"] = true.into();
        }
        chart
    }
}

fn exclusion(IgnoreRule { kind, name, paths }: &IgnoreRule) -> Value {
    let target: Value = [("kind", kind), ("name", name)]
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| (key, value.as_str()))
        .collect();
    json!({"paths": paths, "target": target})
}

/// Whole seconds, as Go prints them, so that Sveltos' own writes to the Profile do not respell it.
fn go_duration(span: Duration) -> String {
    let seconds = span.as_secs().max(1);
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (0, 0, seconds) => format!("{seconds}s"),
        (0, minutes, seconds) => format!("{minutes}m{seconds}s"),
        (hours, minutes, seconds) => format!("{hours}h{minutes}m{seconds}s"),
    }
}
