//! The schema and the rules of `metadata`.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::delete::DeletionPropagation;
use crate::{
    error::{FieldError, FieldReason},
    fields::validate_field_manager,
    names,
    object::Object,
    write::WriteRequest,
};

const ANNOTATION_LIMIT: usize = 256 << 10;

/// Adds `apiVersion`, `kind` and `metadata` to a kind's schema.
pub(super) fn with_object_meta(own: &Value) -> Value {
    let typed = |kind: &str, description: &str| json!({"type": kind, "description": description});
    let text = |description: &str| typed("string", description);
    let time = |description: &str| json!({"type": "string", "format": "date-time", "description": description});
    let texts = |description: &str| json!({"type": "object", "additionalProperties": {"type": "string"}, "description": description});
    let owner = json!({
        "type": "object",
        "x-kubernetes-map-type": "atomic",
        "properties": {
            "apiVersion": text("The owner's API version."),
            "kind": text("The owner's kind."),
            "name": text("The owner's name."),
            "uid": text("The owner's UID."),
            "controller": typed("boolean", "Whether this owner manages the object. At most one does."),
            "blockOwnerDeletion": typed("boolean", "Whether a foreground deletion of the owner waits for this object."),
        },
        "required": ["apiVersion", "kind", "name", "uid"],
    });
    let manager = json!({
        "type": "object",
        "properties": {
            "manager": text("Who owns these fields."),
            "operation": text("Apply or Update."),
            "subresource": text("The subresource that was written, if any."),
            "apiVersion": text("The API version in which the fields are named."),
            "time": time("When the manager last changed the object."),
            "fieldsType": text("Always FieldsV1."),
            "fieldsV1": {"type": "object", "x-kubernetes-preserve-unknown-fields": true, "description": "The fields."},
        },
    });
    let mut schema = own.clone();
    schema["properties"]["apiVersion"] = text("The API group and version of this object.");
    schema["properties"]["kind"] = text("The kind of this object.");
    schema["properties"]["metadata"] = json!({
        "type": "object",
        "description": "Standard object metadata.",
        "properties": {
            "name": text("Unique within the namespace. It cannot be changed."),
            "generateName": text("A prefix from which the server makes a name, if none is given."),
            "namespace": text("The namespace of the object. It cannot be changed."),
            "uid": text("Tells this object from any earlier one of the same name. Set by the server."),
            "resourceVersion": text("Changes with every write. Send it back to detect concurrent changes."),
            "generation": typed("integer", "Rises when the spec changes or deletion starts. Set by the server."),
            "selfLink": text("Never set."),
            "creationTimestamp": time("When the object was created. Set by the server."),
            "deletionTimestamp": time("When deletion was requested. Set by the server."),
            "deletionGracePeriodSeconds": typed("integer", "Zero once deletion was requested. Set by the server."),
            "labels": texts("Pairs by which selectors find the object."),
            "annotations": texts("Pairs for tools and people."),
            "finalizers": {
                "type": "array", "items": {"type": "string"}, "x-kubernetes-list-type": "set",
                "description": "A deleted object stays until this list is empty.",
            },
            "ownerReferences": {
                "type": "array", "items": owner, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["uid"],
                "description": "The object is garbage collected once all of these are gone.",
            },
            "managedFields": {"type": "array", "items": manager, "description": "Who owns which field, for server-side apply."},
        },
    });
    schema
}

pub(super) fn drop_repeated_owners(request: &WriteRequest, object: &mut Object) {
    let Value::Array(mut owners) = object.take_meta("ownerReferences") else { return };
    let mut seen = HashSet::new();
    owners.retain(|owner| {
        let repeated = !seen.insert(owner.clone());
        if repeated {
            request.warn(format!(".metadata.ownerReferences contains duplicate entries; dropped: {}", owner["uid"]));
        }
        !repeated
    });
    object.set_meta("ownerReferences", owners);
}

pub(super) fn validate(object: &Object, errors: &mut Vec<FieldError>) {
    let mut check = |path: &str, value: &str, outcome: Result<(), &str>| {
        errors.extend(outcome.err().map(|why| FieldError::invalid(path, value, why)));
    };
    let prefix = object.meta_text("generateName");
    if !prefix.is_empty() {
        check("metadata.generateName", prefix, names::subdomain(prefix.trim_end_matches('-')));
    }
    if !object.name().is_empty() {
        check("metadata.name", object.name(), names::subdomain(object.name()));
    }
    let pairs = |field| {
        let pairs = object.meta(field).as_object().into_iter().flatten();
        pairs.map(|(key, value)| (key, value.as_str().unwrap_or_default()))
    };
    for (key, value) in pairs("labels") {
        check("metadata.labels", key, names::qualified_name(key));
        check("metadata.labels", value, names::label_value(value));
    }
    for (key, _) in pairs("annotations") {
        check("metadata.annotations", key, names::qualified_name(&key.to_lowercase()));
    }
    for finalizer in object.finalizers() {
        check("metadata.finalizers", finalizer, names::qualified_name(finalizer));
    }

    if object.name().is_empty() {
        errors.push(FieldError::new(FieldReason::Required, "metadata.name", "name or generateName is required"));
    }
    if pairs("annotations").map(|(key, value)| key.len() + value.len()).sum::<usize>() > ANNOTATION_LIMIT {
        let detail = format!("may not be more than {ANNOTATION_LIMIT} bytes");
        errors.push(FieldError::new(FieldReason::TooLong, "metadata.annotations", detail));
    }
    if DeletionPropagation::FINALIZERS.iter().all(|name| object.finalizers().any(|finalizer| finalizer == *name)) {
        let why = "finalizer orphan and foregroundDeletion cannot be both set";
        errors.push(FieldError::invalid("metadata.finalizers", object.meta("finalizers").clone(), why));
    }
    validate_owners(object.meta("ownerReferences"), errors);
    for (index, entry) in object.meta("managedFields").as_array().into_iter().flatten().enumerate() {
        let manager = entry["manager"].as_str().unwrap_or_default();
        errors.extend(validate_field_manager(&format!("metadata.managedFields[{index}].manager"), manager));
    }
}

fn validate_owners(references: &Value, errors: &mut Vec<FieldError>) {
    let owners = || references.as_array().into_iter().flatten();
    for owner in owners() {
        // The garbage collector could never look such an owner up.
        if let Some(version) =
            owner["apiVersion"].as_str().filter(|it| it.ends_with('/') || it.matches('/').count() > 1)
        {
            let why = "must be <version> or <group>/<version>";
            errors.push(FieldError::invalid("metadata.ownerReferences.apiVersion", version, why));
        }
        for field in ["apiVersion", "kind", "name", "uid"] {
            if owner[field].as_str().is_none_or(str::is_empty) {
                errors.push(FieldError::invalid(format!("metadata.ownerReferences.{field}"), "", "must not be empty"));
            }
        }
    }
    if owners().filter(|owner| owner["controller"] == true).count() > 1 {
        let why = "Only one reference can have Controller set to true";
        errors.push(FieldError::invalid("metadata.ownerReferences", references.clone(), why));
    }
}

pub(super) fn validate_change(object: &Object, old: &Object, errors: &mut Vec<FieldError>) {
    for field in ["uid", "deletionTimestamp", "deletionGracePeriodSeconds"] {
        if object.meta(field) != old.meta(field) {
            errors.push(FieldError::invalid(
                format!("metadata.{field}"),
                object.meta(field).clone(),
                "field is immutable",
            ));
        }
    }
    if old.is_deleting() {
        let existing: HashSet<_> = old.finalizers().collect();
        let added: Vec<_> = object.finalizers().filter(|name| !existing.contains(name)).collect();
        if !added.is_empty() {
            let detail = format!(
                "no new finalizers can be added if the object is being deleted, found new finalizers {added:?}"
            );
            errors.push(FieldError::new(FieldReason::Forbidden, "metadata.finalizers", detail));
        }
    }
}
