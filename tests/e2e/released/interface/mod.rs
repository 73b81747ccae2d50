//! The API, the command line and the metrics are a superset of each release's.

mod api;
mod commands;
mod metrics;
mod superset;

use outfitter_lab::{Chart, ChartRepository, ControlPlane, Outfitter, eventually};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{API, Entries, assert_none, items, read, release_to_record, releases, write};

/// What has changed on purpose. CHANGELOG.md has the upgrade step.
const ANNOUNCED: &str = r#".spec.rollout.maxConcurrent: default was "100%", and is null"#;

fn assert_superset(file: &str, today: &Entries) {
    if let Some(folder) = release_to_record() {
        write(&folder.join(file), today);
    }
    for file in releases().iter().map(|release| release.join(file)) {
        let released = read(&file);
        assert!(!released.is_empty(), "{} is empty", file.display());
        let mut breaks = superset::breaks(&released, today);
        breaks.retain(|found| !found.ends_with(ANNOUNCED));
        assert_none(&format!("this breaks users of {}", file.display()), &breaks);
    }
}

#[test]
fn every_released_command_and_flag_is_still_there() {
    assert_superset("commands.json", &commands::describe());
}

#[test]
fn every_released_resource_field_and_metric_is_still_there() {
    let hub = ControlPlane::hub();
    let server = Outfitter::start(&hub, crate::binary(), &[]);
    let admin = server.direct().with_token("admin");
    assert_superset("api.json", &api::describe(&admin));
    // Labels show only on samples.
    install_one_release_and_fail_another(&hub);
    assert_superset("metrics.json", &metrics::describe(&admin));

    // The help does not show this default, and the upgrade test has to give the flag.
    let id = hub.api().get("/api/v1/namespaces/kube-system").ok()["metadata"]["uid"].take();
    let mark = hex::encode(&Sha256::digest(json!([id, "ClusterAddon", "default", "one"]).to_string())[..16]);
    let record = hub.api().get("/api/v1/namespaces/empty/secrets/sh.helm.release.v1.empty.v1").ok();
    assert_eq!(record["metadata"]["labels"]["outfitter.dev/owner"], mark, "the default --installation-id has changed");
}

fn install_one_release_and_fail_another(hub: &ControlPlane) {
    let (charts, api) = (ChartRepository::start(), hub.api());
    charts.publish(&Chart::empty("empty", "1.0.0"));
    let secret = json!({"metadata": {"name": "one"}, "stringData": {"value": hub.kubeconfig_text()}});
    api.post("/api/v1/namespaces/default/secrets", &secret).ok();
    let create = |kind: &str, spec| {
        let object =
            json!({"apiVersion": "outfitter.dev/v1alpha1", "kind": kind, "metadata": {"name": "one"}, "spec": spec});
        api.post(&format!("{API}/namespaces/default/{}s", kind.to_lowercase()), &object).ok();
    };
    let components = ["empty", "missing"].map(
        |name| json!({"name": name, "helm": {"chart": {"repository": charts.url(), "name": name, "version": "1.0.0"}}}),
    );
    create("ManagedCluster", json!({"kubeconfig": {"secretRef": {"name": "one"}}}));
    create("ClusterAddon", json!({"clusterRef": {"name": "one"}, "components": components}));
    eventually("one component to be Ready and one to fail", || {
        let status = api.get(&format!("{API}/namespaces/default/clusteraddons/one")).ok()["status"].take();
        let has = |phase| items(&status["components"]).iter().any(|component| component["phase"] == phase);
        (has("Ready") && has("Failed")).then_some(()).ok_or(status.to_string())
    });
}
