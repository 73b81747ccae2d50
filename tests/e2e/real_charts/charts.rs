//! The charts, each with a change of values and the field in which that change shows.

use outfitter_lab::{Chart, ChartRepository, upstream};
use serde_json::{Value, json};

const HOOK: &str = "
apiVersion: batch/v1
kind: Job
metadata: {name: hook, annotations: {helm.sh/hook: 'post-install,post-upgrade', helm.sh/hook-delete-policy: hook-succeeded}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: hook}]}}}
";

/// It is named as its chart, and so are its component and its namespace.
pub(super) struct Release {
    pub(super) name: &'static str,
    pub(super) version: &'static str,
    pub(super) values: Value,
    /// Sets a value to 3.
    pub(super) change: Value,
    /// The arguments with which `kubectl get` prints that value.
    pub(super) field: String,
}

/// Publishes the public charts, or else the lab's own.
pub(super) fn publish(repository: &ChartRepository) -> Vec<Release> {
    let Some(folder) = upstream("charts", "the lab's own charts in place of six public ones") else {
        repository.publish(&Chart::sample("plain", "1.0.0"));
        repository.publish(&Chart::sample("hooked", "1.0.0").file("templates/hook.yaml", HOOK));
        return ["hooked", "plain"].map(|name| scaled(name, "1.0.0", json!({"replicas": 3}), name)).into();
    };
    let releases = public();
    for Release { name, version, .. } in &releases {
        let file = folder.join(format!("{name}-{version}.tgz"));
        let archive = std::fs::read(&file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        repository.publish_archive(name, version, archive);
    }
    releases
}

fn public() -> Vec<Release> {
    let load_balancer = "aws-load-balancer-controller";
    vec![
        Release {
            // With no pod to answer it, the webhook would refuse every Service of the other charts.
            values: json!({"clusterName": "c", "enableServiceMutatorWebhook": false}),
            ..scaled(load_balancer, "3.5.0", json!({"replicaCount": 3}), load_balancer)
        },
        scaled("ingress-nginx", "4.15.1", json!({"controller": {"replicaCount": 3}}), "ingress-nginx-controller"),
        scaled("keda", "2.20.2", json!({"operator": {"replicaCount": 3}}), "keda-operator"),
        scaled("kube-state-metrics", "8.4.0", json!({"replicas": 3}), "kube-state-metrics"),
        scaled("metrics-server", "3.13.1", json!({"replicas": 3}), "metrics-server"),
        Release {
            name: "prometheus-operator-crds",
            version: "31.0.1",
            values: json!({}),
            change: json!({"crds": {"annotations": {"tier": "3"}}}),
            field: "crd/prometheuses.monitoring.coreos.com -o jsonpath={.metadata.annotations.tier}".into(),
        },
    ]
}

/// A release whose `change` scales a Deployment.
fn scaled(name: &'static str, version: &'static str, change: Value, deployment: &str) -> Release {
    let field = format!("-n {name} deploy/{deployment} -o jsonpath={{.spec.replicas}}");
    Release { name, version, values: json!({}), change, field }
}
