//! Reads the objects of the store and of the control planes, and puts the latter back.

use outfitter_lab::{Api, eventually};
use serde_json::{Value, json};

use super::world::World;
use crate::{
    released::{API, Entries, fields, items, without},
    text,
};

const STORED: [&str; 5] =
    ["clusteraddons", "clusterdiscoveries", "managedclusters", "managedservices", "servicetemplates"];
/// In the order in which to restore them.
const KINDS: [(&str, &str); 9] = [
    ("/api/v1", "namespaces"),
    ("/api/v1", "configmaps"),
    ("/api/v1", "secrets"),
    ("/api/v1", "serviceaccounts"),
    ("/apis/apps/v1", "deployments"),
    ("/apis/rbac.authorization.k8s.io/v1", "rolebindings"),
    ("/apis/lib.projectsveltos.io/v1beta1", "sveltosclusters"),
    ("/apis/config.projectsveltos.io/v1beta1", "clustersummaries"),
    ("/apis/config.projectsveltos.io/v1beta1", "profiles"),
];

/// Outfitter's own objects, by keys such as `managedservices/edge`.
pub(super) fn stored(hub: &Api) -> Entries {
    let mut entries = Entries::new();
    for plural in STORED {
        for object in items(&hub.get(&format!("{API}/{plural}")).ok()["items"]) {
            entries.insert(format!("{plural}/{}", text(&object["metadata"]["name"])), object.clone());
        }
    }
    entries
}

/// What the control planes hold that a new `World` does not, by keys such as `prod /api/v1/namespaces/web`.
pub(super) fn live(world: &World) -> Entries {
    let mut entries = Entries::new();
    for (plane, api) in world.planes() {
        for (root, plural) in KINDS.into_iter().filter(|(root, _)| plane == "hub" || !root.contains("sveltos")) {
            for object in items(&api.get(&format!("{root}/{plural}")).ok()["items"]) {
                let (name, namespace) = (text(&object["metadata"]["name"]), object["metadata"]["namespace"].as_str());
                let home = namespace.unwrap_or(name);
                if !home.starts_with("kube-")
                    && home != "outfitter-system"
                    && !["default", "fleet", "aws"].contains(&name)
                {
                    let scope = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
                    entries.insert(format!("{plane} {root}{scope}/{plural}/{name}"), lasting(object));
                }
            }
        }
    }
    entries
}

/// Leaves out what changes by itself: an EKS cluster's kubeconfigs have a token, and the CA of this run.
fn lasting(object: &Value) -> Value {
    match text(&object["metadata"]["name"]).ends_with("-kubeconfig") {
        true => without(object, &["data", "metadata.resourceVersion", "metadata.managedFields"]),
        false => object.clone(),
    }
}

/// Leaves out what an API server assigns, and what the lab's kubelet writes.
pub(super) fn portable(object: &Value) -> Value {
    let assigned = ["metadata.uid", "metadata.resourceVersion", "metadata.generation", "metadata.creationTimestamp"];
    let mut object = without(object, &assigned);
    if let Some(Value::Array(managers)) = object["metadata"].get_mut("managedFields") {
        managers.iter_mut().for_each(|manager| *manager = without(manager, &["time"]));
    }
    if is_workload(&object) {
        object = without(&object, &["status"]);
        object["metadata"]["managedFields"].as_array_mut().unwrap().retain(|entry| entry["subresource"] != "status");
    }
    object
}

fn is_workload(object: &Value) -> bool {
    object["spec"]["template"].is_object()
}

/// Returns once the objects are as recorded, with their field managers, and nothing is left for the lab to write.
pub(super) fn restore(world: &World, recorded: &Entries) {
    for (_, plural) in KINDS {
        for (key, object) in recorded.iter().filter(|(key, _)| key.rsplit('/').nth(1) == Some(plural)) {
            let (api, path) = world.locate(key);
            api.post(path.rsplit_once('/').unwrap().0, object).ok();
            if object["status"].is_object() {
                api.merge(&format!("{path}/status"), &json!({"status": object["status"]})).ok();
            }
            eventually(&format!("the status of {key}"), || {
                let live = api.get(path).ok();
                (!is_workload(&live) || live["status"]["observedGeneration"] == 1).then_some(()).ok_or(live.to_string())
            });
            // Creating an object makes its creator the manager of every field.
            if let Some(managers) = object["metadata"].get("managedFields") {
                api.merge(path, &json!({"metadata": {"managedFields": managers}})).ok();
            }
        }
    }
}

/// Each value of `old` that `new` lacks or has otherwise. `new` may have more fields, and no more items.
pub(super) fn losses(path: &str, old: &Value, new: &Value) -> Vec<String> {
    match (old, new) {
        (Value::Object(_), Value::Object(_)) => {
            fields(old).flat_map(|(name, old)| losses(&format!("{path}.{name}"), old, &new[name])).collect()
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            (0..old.len()).flat_map(|index| losses(&format!("{path}[{index}]"), &old[index], &new[index])).collect()
        }
        _ if old == new => Vec::new(),
        _ => vec![format!("{path} was {old}, and is {new}")],
    }
}
