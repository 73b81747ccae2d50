//! What the hub needs to know of the server: its identity, and where to send its group's requests.

use std::sync::atomic::{AtomicU64, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{Api, ControlPlane, Scratch};

const API_SERVICE: &str = "/apis/apiregistration.k8s.io/v1/apiservices/v1alpha1.outfitter.dev";
const AGGREGATED_DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// Applies a shipped kustomization, but with a Service that leads to loopback. No node runs its Deployment.
pub(crate) fn install(hub: &ControlPlane, kustomization: &str, port: u16) {
    let overlay = Scratch::new("overlay");
    std::os::unix::fs::symlink(crate::repository::file(kustomization), overlay.path().join("shipped")).unwrap();
    let patch = |kind: &str, spec: Value| json!({"target": {"kind": kind}, "patch": json!({"kind": kind, "metadata": {"name": "any"}, "spec": spec}).to_string()});
    let patches = [patch("Service", on_loopback()), patch("APIService", json!({"service": {"port": port}}))];
    overlay.write("kustomization.yaml", json!({"resources": ["shipped"], "patches": patches}).to_string());
    // With a cache of its own, since kubectl would remember that the group is not served yet.
    hub.kubectl("apply --server-side --force-conflicts --warnings-as-errors -k")
        .arg(overlay.path())
        .arg("--cache-dir")
        .arg(overlay.path().join("cache"))
        .ok();
}

/// For a Service's spec.
pub(crate) fn on_loopback() -> Value {
    json!({"type": "ExternalName", "externalName": "localhost", "selector": null, "ports": null})
}

/// A kubeconfig with no more rights than the shipped roles give the server.
pub(crate) fn kubeconfig(hub: &ControlPlane) -> String {
    let path = "/api/v1/namespaces/outfitter-system/serviceaccounts/outfitter/token";
    let granted = hub.api().post(path, &json!({"spec": {"expirationSeconds": 365 * 24 * 3600}})).ok();
    hub.kubeconfig_with_token(granted["status"]["token"].as_str().unwrap())
}

/// Points the hub at a server on loopback, in place of any earlier one.
pub(crate) fn point_at(hub: &Api, port: u16) {
    hub.merge(API_SERVICE, &json!({"spec": {"service": {"port": port}}})).ok();
}

/// The CAs that the hub trusts for the server.
pub(crate) fn ca_bundle(hub: &Api) -> Result<String, String> {
    let service = hub.get(API_SERVICE).success()?;
    let bundle = service["spec"]["caBundle"].as_str().ok_or("the APIService has no caBundle")?;
    Ok(String::from_utf8(BASE64_STANDARD.decode(bundle).unwrap()).unwrap())
}

/// Whether clients of the hub can find and reach the server. If not, makes the hub look again.
pub(crate) fn check_or_reprobe(hub: &Api) -> Result<(), String> {
    static REPROBES: AtomicU64 = AtomicU64::new(0);
    check(hub).inspect_err(|_| {
        // Any change to an APIService has it probed at once, instead of within 30 s.
        let reprobe = REPROBES.fetch_add(1, Ordering::Relaxed).to_string();
        hub.merge(API_SERVICE, &json!({"metadata": {"annotations": {"lab.outfitter.dev/reprobe": reprobe}}})).ok();
    })
}

fn check(hub: &Api) -> Result<(), String> {
    let available = hub.get(API_SERVICE).success()?["status"]["conditions"][0].clone();
    if available["status"] != "True" {
        return Err(format!("the APIService is not available: {available}"));
    }
    hub.probe("/apis/outfitter.dev/v1alpha1")?;

    let discovery = hub.request("GET", "/apis").header("Accept", AGGREGATED_DISCOVERY).send().success()?;
    let group =
        discovery["items"].as_array().into_iter().flatten().find(|it| it["metadata"]["name"] == "outfitter.dev");
    let version = group.map_or(&Value::Null, |group| &group["versions"][0]);
    if version["freshness"] != "Current" || version["resources"][0].is_null() {
        return Err(format!("the hub's discovery has {version}"));
    }
    Ok(())
}
