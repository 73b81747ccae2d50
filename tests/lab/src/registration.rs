//! What the hub needs to know of the server: its identity, and where to send its group's requests.

use std::sync::atomic::{AtomicU64, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{Api, ControlPlane};

pub(crate) const SERVICE_HOST: &str = "outfitter.outfitter-system.svc";

const SERVICE: &str = "/api/v1/namespaces/outfitter-system/services/outfitter";
const API_SERVICE: &str = "/apis/apiregistration.k8s.io/v1/apiservices/v1alpha1.outfitter.dev";
const AGGREGATED_DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const MANIFESTS: [&str; 2] =
    [include_str!("../../../manifests/rbac.yaml"), include_str!("../../../manifests/user-roles.yaml")];

/// Applies the shipped roles, and returns a kubeconfig with no more rights than they give the server.
pub(crate) fn authorize(hub: &ControlPlane) -> String {
    hub.apply("", &MANIFESTS.join("\n---\n"));
    let path = "/api/v1/namespaces/outfitter-system/serviceaccounts/outfitter/token";
    let granted = hub.api().post(path, &json!({"spec": {"expirationSeconds": 365 * 24 * 3600}})).ok();
    hub.kubeconfig_with_token(granted["status"]["token"].as_str().unwrap())
}

/// Points the hub at a server on loopback, in place of any earlier one.
pub(crate) fn register(hub: &Api, port: u16, ca_pem: &str) {
    let service = json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": {"name": "outfitter"},
        "spec": {"type": "ExternalName", "externalName": "localhost"},
    });
    let api_service = json!({
        "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
        "metadata": {"name": "v1alpha1.outfitter.dev"},
        "spec": {
            "group": "outfitter.dev", "version": "v1alpha1", "groupPriorityMinimum": 1000, "versionPriority": 15,
            "service": {"namespace": "outfitter-system", "name": "outfitter", "port": port},
            "caBundle": BASE64_STANDARD.encode(ca_pem),
        },
    });
    for (path, object) in [(SERVICE, service), (API_SERVICE, api_service)] {
        let apply = hub.request("PATCH", &format!("{path}?fieldManager=lab&force=true"));
        apply.body("application/apply-patch+yaml", object.to_string()).send().ok();
    }
}

/// Whether clients of the hub can find and reach the server. If not, makes the hub look again.
pub(crate) fn check_or_nudge(hub: &Api) -> Result<(), String> {
    static NUDGES: AtomicU64 = AtomicU64::new(0);
    check(hub).inspect_err(|_| {
        // Any change to an APIService has it probed at once, instead of within 30 s.
        let nudge = NUDGES.fetch_add(1, Ordering::Relaxed).to_string();
        hub.merge(API_SERVICE, &json!({"metadata": {"annotations": {"lab.outfitter.dev/nudge": nudge}}})).ok();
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
