//! The Profile for a release.

use std::time::Duration;

use outfitter_api::{AdoptPolicy, CrdPolicy, DIGEST, DriftPolicy, OWNER_MARK};
use outfitter_plan::short_hash;
use outfitter_remote::{Kind, annotation};
use serde_json::{Value, json};

use super::{
    secrets::{DOCKER_CONFIG_KEY, Secrets},
    target::ProfileTarget,
};
use crate::{ApplyPolicy, Owner, release::ReleaseContent};

pub(super) const LEAVE: &str = "LeavePolicies";
pub(super) const WITHDRAW: &str = "WithdrawPolicies";
const OUTDATED_HASH: &str = "outfitter.dev/outdated-hash";
const NO_KIND: &str = "OutfitterUpgrade";
const DESCRIPTION: &str = "/helmCharts/0/options/description";

/// A ClusterSummary has no observedGeneration. So each write of ours gets a description of its own, which goes into the
/// summary's copy of the spec and into its hash, and notes the hash that it outdates.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Generation {
    pub(super) description: String,
    pub(super) outdated_hash: String,
}

impl Generation {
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
    spec.pointer(DESCRIPTION).and_then(Value::as_str).unwrap_or_default()
}

pub(crate) struct ProfileContent {
    pub(super) release: ReleaseContent,
    pub(super) priority: i32,
}

#[derive(Clone)]
pub(super) struct DesiredProfile<'a> {
    pub(super) owner: &'a Owner,
    pub(super) timeout: Duration,
    pub(super) target: &'a ProfileTarget,
    pub(super) content: &'a ProfileContent,
    pub(super) policy: &'a ApplyPolicy,
    pub(super) secrets: &'a Secrets,
    pub(super) registration: Kind,
    /// As the repository spells it.
    pub(super) chart_version: String,
    pub(super) exclusions: Vec<Value>,
    /// The digest for which Sveltos was last made to upgrade, though it saw no need.
    pub(super) forced: Option<&'a str>,
}

/// What a Profile has as `forced`.
pub(super) fn forced(profile: &Value) -> Option<&str> {
    let target = &profile["spec"]["patches"][0]["target"];
    target["name"].as_str().filter(|_| target["kind"] == NO_KIND)
}

impl DesiredProfile<'_> {
    /// It has no ownerReference: if the store were lost, the garbage collector would take it.
    pub(super) fn profile(&self, generation: &Generation) -> Value {
        let Self { owner, target, policy, registration: (api_version, kind), .. } = self;
        let mut object = target.cluster.object(&target.id(), &owner.mark);
        object["metadata"]["annotations"][OUTDATED_HASH] = generation.outdated_hash.as_str().into();
        object["spec"] = json!({
            "clusterRefs": [{"apiVersion": api_version, "kind": kind, "namespace": target.cluster.namespace, "name": target.cluster.name_as(self.registration)}],
            "syncMode": "Continuous",
            "stopMatchingBehavior": LEAVE,
            // Sveltos lets the lower tier win.
            "tier": i32::MAX - self.content.priority,
            "helmCharts": [self.chart(generation)],
        });
        if policy.drift.policy == DriftPolicy::Correct {
            object["spec"]["syncMode"] = "ContinuousWithDriftDetection".into();
        }
        if !self.exclusions.is_empty() {
            object["spec"]["driftExclusions"] = json!(self.exclusions);
        }
        // Sveltos upgrades when the patches change. This one matches nothing.
        let forcing = self.forced.map(|digest| {
            let patch = json!([{"op": "test", "path": "/kind", "value": NO_KIND}]).to_string();
            json!({"target": {"kind": NO_KIND, "name": digest}, "patch": patch})
        });
        let patches = Vec::from_iter(
            forcing.into_iter().chain(self.content.release.edits.patches.iter().map(|patch| json!(patch))),
        );
        if !patches.is_empty() {
            object["spec"]["patches"] = patches.into();
        }
        object
    }

    fn chart(&self, generation: &Generation) -> Value {
        let Self { owner, policy, secrets, .. } = self;
        let ReleaseContent { release, source, version, crds, digest, access_digest, switches, .. } =
            &self.content.release;
        // Sveltos keeps one URL, login and index under each such name, for all namespaces and until it restarts.
        let repository_name = format!("outfitter-{}", short_hash(format!("{access_digest} {version}"), 20));
        let take_ownership = policy.adopt == AdoptPolicy::Always;
        let mut chart = json!({
            "repositoryURL": source.repository.as_str().trim_end_matches('/'),
            "repositoryName": repository_name,
            "chartName": if source.is_oci() { source.name.clone() } else { format!("{repository_name}/{}", source.name) },
            "chartVersion": self.chart_version,
            "releaseName": release.name,
            "releaseNamespace": release.namespace,
            "helmChartAction": "Install",
            "valuesFrom": [{"kind": "Secret", "name": secrets.values.0.name, "namespace": secrets.values.0.namespace}],
            "options": {
                "description": generation.description,
                "labels": {OWNER_MARK: owner.mark, DIGEST: digest},
                "wait": policy.wait,
                "waitForJobs": policy.wait,
                "timeout": go_duration(self.timeout),
                "skipCRDs": *crds == CrdPolicy::Skip,
                "installOptions": {"createNamespace": true, "takeOwnership": take_ownership},
                "upgradeOptions": {"resetValues": true, "maxHistory": switches.max_history, "upgradeCRDs": *crds == CrdPolicy::Apply, "takeOwnership": take_ownership},
                "uninstallOptions": {"deletionPropagation": "foreground"},
            },
        });
        for (option, is_set) in
            [("disableHooks", switches.disable_hooks), ("skipSchemaValidation", switches.skip_schema_validation)]
        {
            if is_set {
                chart["options"][option] = true.into();
            }
        }
        // Sveltos' own writes would drop a 0, and its schema then makes that 2.
        if switches.max_history == 0 {
            chart["options"]["upgradeOptions"]["maxHistory"] = i32::MAX.into();
        }
        if let Some((id, _)) = &secrets.repository {
            for (field, given) in
                [("credentials", source.credentials.login.is_some()), ("ca", source.credentials.ca.is_some())]
            {
                if given {
                    chart["registryCredentialsConfig"][field] = json!({"name": id.name, "namespace": id.namespace});
                }
            }
        }
        if source.is_oci() && source.credentials.login.is_some() {
            chart["registryCredentialsConfig"]["key"] = DOCKER_CONFIG_KEY.into();
        }
        if source.plain_http {
            chart["registryCredentialsConfig"]["plainHTTP"] = true.into();
        }
        chart
    }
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

#[cfg(test)]
mod tests {
    use outfitter_api::NamespacedName;
    use outfitter_plan::ProfileRef;

    use super::{super::target::SVELTOS_CLUSTER, *};
    use crate::{ClusterInfo, release::released_samples};

    #[test]
    fn names_on_the_hub_are_as_released() {
        let [_, release] = released_samples();
        let cluster = ClusterInfo { name: NamespacedName::new("fleet", "prod-1"), ..ClusterInfo::default() };
        let target = ProfileTarget::new(ProfileRef { name: "p".into(), release: release.release.clone() }, &cluster);
        let (owner, content) = (Owner::default(), ProfileContent { release, priority: 100 });
        let desired = DesiredProfile {
            owner: &owner,
            timeout: Duration::from_secs(300),
            target: &target,
            content: &content,
            policy: &ApplyPolicy::default(),
            secrets: &Secrets::new(&owner, &target, &content.release),
            registration: SVELTOS_CLUSTER,
            chart_version: String::new(),
            exclusions: Vec::new(),
            forced: None,
        };
        let chart = desired.chart(&Generation::after(None, ""));
        assert_eq!(chart["repositoryName"], "outfitter-d1dc41571bc73b56b7f2");
        assert_eq!(chart["valuesFrom"][0]["name"], "p-values-b69f092375");
        assert_eq!(chart["registryCredentialsConfig"]["credentials"]["name"], "p-registry-06101b848c");
        assert_eq!(chart["options"]["description"], "Outfitter, edition 1");
        assert_eq!(target.cluster.kubeconfig_id().name, "prod-1-outfitter-sveltos");
    }
}
