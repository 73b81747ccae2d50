//! What a ClusterSummary says of the Profile as it is now.

use outfitter_api::Cause;
use outfitter_plan::Version;
use serde_json::Value;

use super::{
    WAITING,
    profile::{Edition, description},
};
use crate::addons::Report;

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

/// The messages are not shortened, because they have yet to be redacted.
pub(super) fn verdict(summary: Option<&Value>, edition: &Edition, version: &Version) -> Report {
    let cause = |reason: &str, message: &str| Cause { reason: reason.into(), message: message.into() };
    let not_yet = Report::Working(cause(WAITING, "Sveltos has not taken up the Profile yet"));
    let Some(summary) =
        summary.filter(|summary| description(&summary["spec"]["clusterProfileSpec"]) == edition.description)
    else {
        return not_yet;
    };
    let (status, feature) = (&summary["status"], helm_feature(summary));
    let release = &status["helmReleaseSummaries"][0];
    let installed = release["chartVersion"].as_str().and_then(|installed| installed.parse::<Version>().ok());

    // While it tries again it says Provisioning. A message outlasts its spec, but the count starts anew with each.
    let has_failed = feature["status"].as_str().is_some_and(|state| state.starts_with("Failed"))
        || feature["consecutiveFailures"].as_u64() > Some(0);

    if let Some(why) = failure(status) {
        Report::Working(cause(WAITING, &format!("Sveltos: {why}")))
    } else if feature.is_null() || feature["hash"] == edition.outdated_hash {
        not_yet
    } else if release["status"] == "Conflict" {
        Report::Conflict(cause(
            "SveltosConflict",
            &format!("Sveltos: {}", release["conflictMessage"].as_str().unwrap_or("another profile has the release")),
        ))
    } else if feature["status"] == "Provisioned"
        && release["valuesHash"].is_string()
        && installed.is_some_and(|installed| installed == *version || installed.is_build_of(version))
    {
        Report::Installed { revision: None, version: None, note: None }
    } else if has_failed {
        let why = failure(feature).or(failure(release)).unwrap_or("it gives no reason");
        Report::Failed(cause("SveltosFailed", &format!("Sveltos: {why}")))
    } else {
        Report::Working(cause("Provisioning", "Sveltos is installing it"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn reason(edition: &str, feature: Value, release: Value) -> String {
        let mut parts = json!({
            "feature": {"featureID": "Helm", "status": "Provisioned", "hash": "new"},
            "release": {"status": "Managing", "valuesHash": "v", "chartVersion": "v1.0.0"},
        });
        outfitter_plan::merge(&mut parts, json!({"feature": feature, "release": release}));
        let summary = json!({
            "spec": {"clusterProfileSpec": {"helmCharts": [{"options": {"description": edition}}]}},
            "status": {"featureSummaries": [parts["feature"]], "helmReleaseSummaries": [parts["release"]]},
        });
        match verdict(
            Some(&summary),
            &Edition { description: "2".into(), outdated_hash: "old".into() },
            &"1.0.0".parse().unwrap(),
        ) {
            Report::Working(cause) | Report::Failed(cause) | Report::Conflict(cause) => cause.reason,
            _ => "Ready".into(),
        }
    }

    #[test]
    fn only_a_provisioned_current_spec_is_ready() {
        for (edition, feature, release, expected) in [
            ("2", json!({}), json!({}), "Ready"),
            ("1", json!({}), json!({}), WAITING),
            ("2", json!({"hash": "old"}), json!({}), WAITING),
            ("2", json!({"hash": "old", "status": "Failed", "failureMessage": "old news"}), json!({}), WAITING),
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
            assert_eq!(reason(edition, feature.clone(), release.clone()), expected, "{edition} {feature} {release}");
        }
    }
}
