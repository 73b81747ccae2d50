//! Fields that a manifest has only so that a controller fills them in.

use outfitter_plan::Manifest;
use serde_json::Value;

/// Their places.
pub(super) fn placeholders(Manifest { id, body }: &Manifest) -> Vec<String> {
    let keys = |map: &Value| Vec::from_iter(map.as_object().into_iter().flatten().map(|(key, _)| key.clone()));
    let (places, is_always_filled) = match (id.group(), id.kind.as_str()) {
        ("rbac.authorization.k8s.io", "ClusterRole") if body["aggregationRule"].is_object() => {
            (vec!["/rules".into()], true)
        }
        ("admissionregistration.k8s.io", _) => {
            let webhooks = 0..body["webhooks"].as_array().map_or(0, Vec::len);
            (webhooks.map(|index| format!("/webhooks/{index}/clientConfig/caBundle")).collect(), false)
        }
        ("apiregistration.k8s.io", _) => (vec!["/spec/caBundle".into()], false),
        ("apiextensions.k8s.io", _) => (vec!["/spec/conversion/webhook/clientConfig/caBundle".into()], false),
        ("", "Secret") => {
            let is_pem = |key: &String| [".crt", ".key", ".pem"].iter().any(|ending| key.ends_with(ending));
            (keys(&body["data"]).into_iter().filter(is_pem).map(|key| format!("/data/{key}")).collect(), false)
        }
        _ => return Vec::new(),
    };
    let is_injected = keys(&body["metadata"]["annotations"]).iter().any(|key| key.contains("/inject-"));
    // The schema once required a CA, and charts have had a newline there ever since.
    let is_blank = |value: &Value| value.is_null() || *value == "" || *value == "Cg==";
    places
        .into_iter()
        .filter(|place| body.pointer(place).is_some_and(|value| is_always_filled || is_injected || is_blank(value)))
        .collect()
}

#[cfg(test)]
mod tests {
    use outfitter_plan::merge;
    use serde_json::json;

    use super::*;

    #[test]
    fn what_a_manifest_really_sets_is_no_placeholder() {
        let (role, hooks) = (
            "rbac.authorization.k8s.io/v1 ClusterRole",
            "admissionregistration.k8s.io/v1 MutatingWebhookConfiguration",
        );
        let webhooks = json!(["Y2E=", "Cg=="].map(|ca| json!({"clientConfig": {"caBundle": ca}})));
        let injected = json!({"annotations": {"cert-manager.io/inject-ca-from": "a/b"}});
        for (kind, mut body, expected) in [
            (role, json!({"rules": []}), ""),
            (role, json!({"rules": [], "aggregationRule": {}}), "/rules"),
            (hooks, json!({"webhooks": webhooks}), "/webhooks/1/clientConfig/caBundle"),
            ("apiregistration.k8s.io/v1 APIService", json!({"spec": {"caBundle": "Y2E="}}), ""),
            (
                "apiregistration.k8s.io/v1 APIService",
                json!({"metadata": injected, "spec": {"caBundle": "Y2E="}}),
                "/spec/caBundle",
            ),
            ("v1 Secret", json!({"data": {"ca.crt": "Y2E=", "password": "", "tls.key": ""}}), "/data/tls.key"),
        ] {
            let (api_version, kind) = kind.split_once(' ').unwrap();
            merge(&mut body, json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}}));
            assert_eq!(placeholders(&Manifest::new(body).unwrap()).join(" "), expected);
        }
    }
}
