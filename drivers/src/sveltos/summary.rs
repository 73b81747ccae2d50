//! What a ClusterSummary says of the Profile as it is now.

use outfitter_api::{Cause, Reason};
use outfitter_plan::Version;
use outfitter_remote::{Connection, Kind, cluster_api};
use serde_json::Value;

use super::{
    profile::{Generation, description},
    target::{ProfileTarget, SUMMARY, SVELTOS_CLUSTER},
};
use crate::Applied;

/// On a ClusterSummary.
pub(super) const PROFILE_LABEL: &str = "projectsveltos.io/profile-name";

/// The ClusterSummary that Sveltos has made for the Profile and its cluster.
pub(super) async fn find(
    hub: &Connection,
    target: &ProfileTarget,
    registration: Option<Kind>,
) -> Result<Option<Value>, Cause> {
    let ProfileTarget { profile, cluster } = target;
    let summaries = hub.list(&cluster.id(SUMMARY, ""), &format!("{PROFILE_LABEL}={}", profile.name)).await?;
    let is_for_cluster = |summary: &Value| {
        let kind = if summary["spec"]["clusterType"] == "Capi" { cluster_api::CLUSTER } else { SVELTOS_CLUSTER };
        summary["spec"]["clusterName"] == cluster.name_as(kind) && registration.is_none_or(|wanted| wanted == kind)
    };
    Ok(summaries.into_iter().find(is_for_cluster))
}

pub(super) fn helm_feature(summary: &Value) -> &Value {
    summary["status"]["featureSummaries"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|feature| feature["featureID"] == "Helm")
        .unwrap_or(&Value::Null)
}

pub(super) fn failure(part: &Value) -> Option<&str> {
    part["failureMessage"].as_str().filter(|message| !message.is_empty())
}

/// Whether Sveltos says that the release has the version.
pub(super) fn has_version(summary: &Value, version: &Version) -> bool {
    let installed = summary["status"]["helmReleaseSummaries"][0]["chartVersion"].as_str();
    let installed = installed.and_then(|installed| installed.parse::<Version>().ok());
    installed.is_some_and(|installed| installed == *version || installed.is_build_of(version))
}

/// The messages are not shortened, because they have yet to be redacted.
pub(super) fn assess(summary: Option<&Value>, generation: &Generation) -> Result<Applied, Cause> {
    let pending = |reason, message: &str| Ok(Applied::Pending(Cause::uncut(reason, message)));
    let not_yet = pending(Reason::AwaitingSveltos, "Sveltos has not taken up the Profile yet");
    let Some(summary) =
        summary.filter(|summary| description(&summary["spec"]["clusterProfileSpec"]) == generation.description)
    else {
        return not_yet;
    };
    let (status, feature) = (&summary["status"], helm_feature(summary));
    let release = &status["helmReleaseSummaries"][0];

    // While it tries again it says Provisioning. A message outlasts its spec, but the count starts anew with each.
    let has_failed = feature["status"].as_str().is_some_and(|state| state.starts_with("Failed"))
        || feature["consecutiveFailures"].as_u64() > Some(0);

    if let Some(why) = failure(status) {
        pending(Reason::AwaitingSveltos, &format!("Sveltos: {why}"))
    } else if feature.is_null() || feature["hash"] == generation.outdated_hash {
        not_yet
    } else if release["status"] == "Conflict" {
        Ok(Applied::Conflict(Cause::uncut(
            Reason::SveltosConflict,
            format!("Sveltos: {}", release["conflictMessage"].as_str().unwrap_or("another profile has the release")),
        )))
    } else if feature["status"] == "Provisioned" && release["valuesHash"].is_string() {
        Ok(Applied::Installed { revision: None, version: None, note: None })
    } else if has_failed {
        let why = failure(feature).or(failure(release)).unwrap_or("it gives no reason");
        Err(Cause::uncut(Reason::SveltosFailed, format!("Sveltos: {why}")))
    } else {
        pending(Reason::Provisioning, "Sveltos is installing it")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn reason(generation: &str, feature: Value, release: Value) -> String {
        let mut parts = json!({
            "feature": {"featureID": "Helm", "status": "Provisioned", "hash": "new"},
            "release": {"status": "Managing", "valuesHash": "v", "chartVersion": "v1.0.0"},
        });
        outfitter_plan::merge(&mut parts, json!({"feature": feature, "release": release}));
        let summary = json!({
            "spec": {"clusterProfileSpec": {"helmCharts": [{"options": {"description": generation}}]}},
            "status": {"featureSummaries": [parts["feature"]], "helmReleaseSummaries": [parts["release"]]},
        });
        match assess(Some(&summary), &Generation { description: "2".into(), outdated_hash: "old".into() }) {
            Ok(Applied::Installed { .. }) if !has_version(&summary, &"1.0.0".parse().unwrap()) => "Provisioning".into(),
            Ok(Applied::Pending(cause) | Applied::Conflict(cause)) | Err(cause) => cause.reason.to_string(),
            Ok(Applied::Installed { .. }) => "Ready".into(),
            Ok(Applied::Held(_)) => "Held".into(),
        }
    }

    #[test]
    fn only_a_provisioned_current_spec_is_ready() {
        for (generation, feature, release, expected) in [
            ("2", json!({}), json!({}), "Ready"),
            ("1", json!({}), json!({}), "AwaitingSveltos"),
            ("2", json!({"hash": "old"}), json!({}), "AwaitingSveltos"),
            (
                "2",
                json!({"hash": "old", "status": "Failed", "failureMessage": "old news"}),
                json!({}),
                "AwaitingSveltos",
            ),
            ("2", json!({"status": "Provisioning"}), json!({}), "Provisioning"),
            ("2", json!({}), json!({"valuesHash": null}), "Provisioning"),
            ("2", json!({}), json!({"chartVersion": "0.9.0"}), "Provisioning"),
            (
                "2",
                json!({"status": "Provisioning", "consecutiveFailures": 0}),
                json!({"failureMessage": "old news"}),
                "Provisioning",
            ),
            (
                "2",
                json!({"status": "Provisioning", "consecutiveFailures": 1}),
                json!({"failureMessage": "why"}),
                "SveltosFailed",
            ),
            ("2", json!({"status": "FailedNonRetriable", "hash": null}), json!({}), "SveltosFailed"),
            ("2", json!({"status": "FailedNonRetriable"}), json!({"status": "Conflict"}), "SveltosConflict"),
        ] {
            assert_eq!(
                reason(generation, feature.clone(), release.clone()),
                expected,
                "{generation} {feature} {release}"
            );
        }
    }
}
