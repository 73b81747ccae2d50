//! What is left of an answer without that which two servers cannot share: uids, versions, times and wording.

use outfitter_lab::Reply;
use serde_json::{Value, json};

use crate::api::hub::items;

pub(super) fn reply(reply: &Reply) -> Value {
    let mut warnings: Vec<_> = reply.headers.get_all("warning").iter().map(|value| value.to_str().unwrap()).collect();
    warnings.sort_unstable();
    let body = serde_json::from_slice(&reply.body).unwrap_or(Value::Null);
    json!({"code": reply.code, "warnings": warnings, "body": document(body)})
}

pub(super) fn document(mut value: Value) -> Value {
    if value["kind"] == "Status" {
        return status(&value);
    }
    value.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten().for_each(|it| *it = document(it.take()));
    // Outfitter's own record of who has written.
    value.get_mut("status").and_then(Value::as_object_mut).map(|status| status.remove("changedBy"));
    let Some(metadata) = value.get_mut("metadata").and_then(Value::as_object_mut) else { return value };
    // A CRD's answer to the write that removes an object can have empty fields that would not have been stored.
    metadata.retain(|_, value| ![json!(""), json!(null), json!({}), json!([])].contains(value));
    for field in ["uid", "resourceVersion", "creationTimestamp", "deletionTimestamp", "continue"] {
        metadata.entry(field).and_modify(|value| *value = "masked".into());
    }
    if let Some(Value::Array(entries)) = metadata.get_mut("managedFields") {
        entries.iter_mut().filter_map(Value::as_object_mut).for_each(|entry| drop(entry.remove("time")));
        // Their order follows their times.
        entries.sort_by_key(|entry| ["operation", "manager", "subresource"].map(|field| entry[field].to_string()));
    }
    value
}

fn status(status: &Value) -> Value {
    let details = &status["details"];
    let cause = |cause: &Value| match cause["reason"].as_str() {
        Some("FieldManagerConflict") => Some(format!("{} {}", cause["field"], cause["message"])),
        // A CRD adds a note that its CEL rules were not run.
        _ if cause["field"] == "<nil>" => None,
        _ => Some(format!("{} {}", cause["field"], cause["reason"])),
    };
    let mut causes: Vec<_> = items(&details["causes"]).iter().filter_map(cause).collect();
    causes.sort();
    causes.dedup();
    json!({
        "status": status["status"], "reason": status["reason"], "causes": causes,
        "about": [details["group"], details["kind"], details["name"]],
    })
}

/// One line for each place where the two differ.
pub(super) fn differences(path: &str, ours: &Value, theirs: &Value) -> Vec<String> {
    match (ours, theirs) {
        _ if ours == theirs => Vec::new(),
        (Value::Object(left), Value::Object(right)) => {
            let names = left.keys().chain(right.keys().filter(|name| !left.contains_key(*name)));
            let differing = |name: &String| match (left.get(name), right.get(name)) {
                (Some(ours), Some(theirs)) => differences(&format!("{path}.{name}"), ours, theirs),
                (Some(ours), None) => vec![format!("{path}.{name}: only ours, {ours}")],
                _ => vec![format!("{path}.{name}: only the CRD's, {}", right[name])],
            };
            names.flat_map(differing).collect()
        }
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            let label = |index: usize| left[index]["manager"].as_str().map_or(index.to_string(), str::to_owned);
            (0..left.len())
                .flat_map(|at| differences(&format!("{path}[{}]", label(at)), &left[at], &right[at]))
                .collect()
        }
        _ => vec![format!("{path}: ours {ours}, the CRD's {theirs}")],
    }
}
