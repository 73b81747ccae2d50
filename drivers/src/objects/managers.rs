//! Server-side apply removes a field only if no other manager has it. So before an apply, what is ours to remove is made ours.

use outfitter_api::Cause;
use outfitter_plan::{Manifest, merge};
use outfitter_remote::{Connection, Patch};
use serde_json::{Value, json};

use crate::monitor::INSTALLERS;

fn entries(live: &Value) -> &[Value] {
    live["metadata"]["managedFields"].as_array().map_or(&[], Vec::as_slice)
}

fn is_on_the_object(entry: &Value) -> bool {
    entry["subresource"].is_null()
}

fn is_apply_of(entry: &Value, manager: &str) -> bool {
    is_on_the_object(entry) && entry["manager"] == manager && entry["operation"] == "Apply"
}

pub(crate) fn has_applied(live: &Value, manager: &str) -> bool {
    entries(live).iter().any(|entry| is_apply_of(entry, manager))
}

/// Whether someone else has set a field, and may have replaced a whole map of ours with one that merely has more.
pub(super) fn is_shared(live: &Value, manager: &str) -> bool {
    entries(live).iter().any(|entry| is_on_the_object(entry) && entry["manager"] != manager)
}

/// The server fills in `rollingUpdate` for nobody, and refuses it beside another type of strategy. This is the field of the
/// spec that has such a type.
pub(super) fn other_strategy(wanted: &Value) -> Option<&'static str> {
    ["strategy", "updateStrategy"].into_iter().find(|field| {
        let strategy = &wanted["spec"][field];
        ["OnDelete", "Recreate"].iter().any(|other| strategy["type"] == *other) && strategy["rollingUpdate"].is_null()
    })
}

/// Gives `manager` the keys of a Secret that it wrote as `stringData`, the defaults that are in the way of `wanted`, and if it
/// `takes_over` all that former installers set.
pub(crate) async fn claim(
    connection: &Connection,
    wanted: &Manifest,
    live: &Value,
    manager: &str,
    takes_over: bool,
) -> Result<(), Cause> {
    let Some(claimed) = claimed(live, &wanted.body, manager, takes_over) else { return Ok(()) };
    // The resourceVersion is left out, since a controller that writes the status would keep it from ever matching.
    connection
        .patch(&wanted.id.in_version_of(live), Patch::Merge, &json!({"metadata": {"managedFields": claimed}}))
        .await
        .map(drop)
}

/// `None` if there is nothing to claim.
fn claimed(live: &Value, wanted: &Value, manager: &str, takes_over: bool) -> Option<Vec<Value>> {
    let is_former = |entry: &Value| {
        takes_over && is_on_the_object(entry) && INSTALLERS.iter().any(|installer| entry["manager"] == *installer)
    };
    let (ours, mut all): (Vec<_>, Vec<_>) =
        entries(live).iter().cloned().partition(|entry| is_apply_of(entry, manager) || is_former(entry));
    let mut own = ours.first()?.clone();
    merge(&mut own, json!({"manager": manager, "operation": "Apply"}));
    ours.iter().for_each(|entry| merge(&mut own["fieldsV1"], entry["fieldsV1"].clone()));
    // The server moves them to `data`, where nobody owns them.
    if let Some(keys) = own["fieldsV1"].get("f:stringData").cloned().filter(|_| live["kind"] == "Secret") {
        merge(&mut own["fieldsV1"], json!({"f:data": keys}));
    }
    if let Some(field) = other_strategy(wanted).filter(|field| live["spec"][field]["rollingUpdate"].is_object()) {
        let defaults = json!({".": {}, "f:maxSurge": {}, "f:maxUnavailable": {}, "f:partition": {}});
        merge(&mut own["fieldsV1"], json!({"f:spec": {format!("f:{field}"): {"f:rollingUpdate": defaults}}}));
    }
    (ours != [own.clone()]).then(|| {
        all.push(own);
        all
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_installers_lose_their_fields_and_only_in_a_takeover() {
        let entry = |manager: &str, operation: &str, fields: Value| json!({"manager": manager, "operation": operation, "fieldsV1": fields});
        let edit = entry("kubectl-edit", "Update", json!({"f:c": {}}));
        let all = [
            entry("helm-controller", "Update", json!({"f:a": {}})),
            entry("helm", "Apply", json!({"f:b": {}})),
            edit.clone(),
        ];
        let live = json!({"metadata": {"managedFields": all}});
        assert_eq!(claimed(&live, &Value::Null, "helm", false), None);
        assert_eq!(
            claimed(&live, &Value::Null, "helm", true),
            Some(vec![edit, entry("helm", "Apply", json!({"f:a": {}, "f:b": {}}))])
        );
    }
}
