//! What the stand-in does for a ClusterSummary.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{CONFIG, Controller, LIB, own_path, path, text};
use crate::{Command, tools};

fn hash(content: &str) -> String {
    BASE64_STANDARD.encode(Sha256::digest(content))
}

fn chart_of(summary: &Value) -> &Value {
    &summary["spec"]["clusterProfileSpec"]["helmCharts"][0]
}

impl Controller {
    pub(super) fn follow_summary(&self, summary: &Value, all: &[Value]) {
        let (own, chart) = (own_path(CONFIG, "clustersummaries", summary), chart_of(summary));
        let release = format!("{} -n {}", text(&chart["releaseName"]), text(&chart["releaseNamespace"]));
        let (feature, known) =
            (&summary["status"]["featureSummaries"][0], &summary["status"]["helmReleaseSummaries"][0]);
        let helm = self.helm(summary);
        if !summary["metadata"]["deletionTimestamp"].is_null() {
            let withdraws = summary["spec"]["clusterProfileSpec"]["stopMatchingBehavior"] != "LeavePolicies"
                && known["status"] == "Managing";
            if helm
                .filter(|_| withdraws)
                .is_none_or(|helm| helm.args(&format!("uninstall {release} --ignore-not-found")).run().success)
            {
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
        let (feature_hash, values_hash) = (hash(&format!("{chart}{values}")), hash(&values));
        let Some(helm) = helm.filter(|_| feature["hash"] != feature_hash) else { return };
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

        let installed = json!({"status": "Managing", "valuesHash": values_hash, "chartVersion": chart["chartVersion"]});
        if known["valuesHash"] == values_hash && known["chartVersion"] == chart["chartVersion"] {
            return report("Provisioned", installed, None);
        }
        // As in Sveltos, the last failure's message stays until there is a new outcome.
        report(
            "Provisioning",
            json!({"status": "Managing", "failureMessage": known["failureMessage"]}),
            feature["failureMessage"].as_str(),
        );
        let labels = chart["options"]["labels"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| format!("--labels={key}={}", text(value)));
        let (name, url, version) = (
            text(&chart["chartName"]).rsplit('/').next().unwrap(),
            text(&chart["repositoryURL"]),
            text(&chart["chartVersion"]),
        );
        let install = helm.args(&format!(
            "upgrade --install {release} {name} --repo {url} --version {version} --create-namespace --reset-values -f -"
        ));
        match labels.fold(install, Command::arg).stdin(&values).run() {
            outcome if outcome.success => report("Provisioned", installed, None),
            outcome => {
                report("Failed", json!({"status": "Managing", "failureMessage": outcome.stderr}), Some(&outcome.stderr))
            }
        }
    }

    /// A helm for the summary's cluster, unless that is not registered.
    fn helm(&self, summary: &Value) -> Option<Command> {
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
        let file = self.home.write("kubeconfig", kubeconfig?);
        Some(Command::isolated(&tools().helm, self.home.path()).arg("--kubeconfig").arg(file))
    }

    fn secret(&self, same_namespace_as: &Value, name: &Value, key: &str) -> Option<String> {
        let secret = self.hub.get(&path("v1", "secrets", same_namespace_as, name.as_str()?)).json();
        String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok()
    }
}
