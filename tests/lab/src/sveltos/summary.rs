//! What the stand-in does for a ClusterSummary.

use std::path::PathBuf;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{CONFIG, Controller, LIB, hash, own_path, path, release::Release, text};
use crate::{Command, tools};

fn chart_of(summary: &Value) -> &Value {
    &summary["spec"]["clusterProfileSpec"]["helmCharts"][0]
}

impl Controller {
    pub(super) fn follow_summary(&self, summary: &Value, all: &[Value]) {
        let (own, chart) = (own_path(CONFIG, "clustersummaries", summary), chart_of(summary));
        let release = format!("{} -n {}", text(&chart["releaseName"]), text(&chart["releaseNamespace"]));
        let (feature, known) =
            (&summary["status"]["featureSummaries"][0], &summary["status"]["helmReleaseSummaries"][0]);
        let kubeconfig = self.kubeconfig(summary);
        let no_hooks = if chart["options"]["disableHooks"] == true { "--no-hooks" } else { "" };
        if !summary["metadata"]["deletionTimestamp"].is_null() {
            let withdraws = summary["spec"]["clusterProfileSpec"]["stopMatchingBehavior"] != "LeavePolicies"
                && known["status"] == "Managing";
            let helm =
                kubeconfig.map(|file| Command::isolated(&tools().helm, self.home.path()).arg("--kubeconfig").arg(file));
            if helm.filter(|_| withdraws).is_none_or(|helm| {
                helm.args(&format!("uninstall {release} --ignore-not-found {no_hooks}")).run().success
            }) {
                self.hub.merge(&own, &json!({"metadata": {"finalizers": null}}));
            }
            return;
        }

        let values = match &chart["valuesFrom"][0]["name"] {
            Value::Null => Some(String::new()),
            name => self.secret(summary, name, "values.yaml"),
        };
        // A release whose Secret is missing waits for it.
        let Some(values) = values else { return };
        let spec = &summary["spec"]["clusterProfileSpec"];
        let feature_hash = hash(&format!("{chart}{values}{}{}", spec["patches"], spec["driftExclusions"]));
        let Some(kubeconfig) = &kubeconfig.filter(|_| feature["hash"] != feature_hash) else { return };
        let report = |state: &str, mut release: Value, failure: Option<&str>| {
            for field in ["releaseName", "releaseNamespace"] {
                release[field] = chart[field].clone();
            }
            let feature = json!({"featureID": "Helm", "status": state, "hash": feature_hash, "consecutiveFailures": u8::from(state == "Failed"), "failureMessage": failure});
            self.hub
                .merge(
                    &format!("{own}/status"),
                    &json!({"status": {"featureSummaries": [feature], "helmReleaseSummaries": [release]}}),
                )
                .ok();
        };
        let holds_it = |other: &&Value| {
            let same = ["releaseName", "releaseNamespace"].iter().all(|field| chart_of(other)[field] == chart[field]);
            same && *other != summary && other["status"]["helmReleaseSummaries"][0]["status"] == "Managing"
        };
        if let Some(holder) = all.iter().find(holds_it) {
            let message = format!("ClusterSummary {} managing it", text(&holder["metadata"]["name"]));
            return report(
                "FailedNonRetriable",
                json!({"status": "Conflict", "conflictMessage": message}),
                Some(&message),
            );
        }

        let release = Release { kubeconfig, home: &self.home, spec, values: &values };
        let installed = release.summary();
        if release.is_up_to_date(known) {
            return report("Provisioned", installed, None);
        }
        // As in Sveltos, the last failure's message stays until there is a new outcome.
        report(
            "Provisioning",
            json!({"status": "Managing", "failureMessage": known["failureMessage"]}),
            feature["failureMessage"].as_str(),
        );
        match release.deploy() {
            Ok(()) => report("Provisioned", installed, None),
            Err(why) => report("Failed", json!({"status": "Managing", "failureMessage": why}), Some(&why)),
        }
    }

    /// Writes the kubeconfig of the summary's cluster, unless that is not registered.
    fn kubeconfig(&self, summary: &Value) -> Option<PathBuf> {
        let cluster = text(&summary["spec"]["clusterName"]);
        let kubeconfig = if summary["spec"]["clusterType"] == "Capi" {
            self.secret(summary, &format!("{cluster}-kubeconfig").into(), "value")
        } else {
            let registration = self.hub.get(&path(LIB, "sveltosclusters", summary, cluster)).json();
            self.secret(
                summary,
                &registration["spec"]["kubeconfigName"],
                text(&registration["spec"]["kubeconfigKeyName"]),
            )
        };
        Some(self.home.write("kubeconfig", kubeconfig?))
    }

    fn secret(&self, same_namespace_as: &Value, name: &Value, key: &str) -> Option<String> {
        let secret = self.hub.get(&path("v1", "secrets", same_namespace_as, name.as_str()?)).json();
        String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok()
    }
}
