//! JSON patches, as users and mutating webhooks send them.

use http::StatusCode;
use json_patch::PatchOperation;
use serde_json::Value;

use crate::{
    document::{BODY_DEPTH_LIMIT, BODY_LIMIT, depth},
    error::ApiError,
};

const OPERATION_LIMIT: usize = 10_000;

pub(crate) fn apply_json_patch(object: Value, patch: Value) -> Result<Value, ApiError> {
    run_operations(object, &parse_operations(patch)?)
}

pub(crate) fn parse_operations(patch: Value) -> Result<Vec<PatchOperation>, ApiError> {
    let operations = match patch {
        Value::Array(operations) if operations.iter().all(Value::is_object) => operations,
        _ => return Err(ApiError::bad_request("error decoding patch: a JSON patch must be a list of operations")),
    };
    if operations.len() > OPERATION_LIMIT {
        let why =
            format!("The allowed maximum operations in a JSON patch is {OPERATION_LIMIT}, got {}", operations.len());
        return Err(ApiError::too_large(why));
    }
    operations.into_iter().map(|operation| serde_json::from_value(operation).map_err(rejected)).collect()
}

fn rejected(why: impl std::fmt::Display) -> ApiError {
    ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, "Invalid", format!("the JSON patch cannot be applied: {why}"))
}

/// Checks each operation first, because a short patch can otherwise grow an object without bound.
pub(crate) fn run_operations(mut object: Value, operations: &[PatchOperation]) -> Result<Value, ApiError> {
    let mut handled_bytes = 0;
    for (index, operation) in operations.iter().enumerate() {
        let source = match operation {
            PatchOperation::Copy(copy) => object.pointer(copy.from.as_str()),
            PatchOperation::Move(moved) => object.pointer(moved.from.as_str()),
            _ => None,
        };
        handled_bytes += source.map_or(0, |value| value.to_string().len());
        if handled_bytes > BODY_LIMIT {
            return Err(rejected(format!("it copies or moves more than {BODY_LIMIT} bytes")));
        }
        let placed = match operation {
            PatchOperation::Add(add) => Some(&add.value),
            PatchOperation::Replace(replace) => Some(&replace.value),
            _ => source,
        };
        if placed.is_some_and(|value| operation.path().count() + depth(value) > BODY_DEPTH_LIMIT) {
            return Err(rejected(format!("it nests more than {BODY_DEPTH_LIMIT} levels deep")));
        }
        match (operation, json_patch::patch_unsafe(&mut object, std::slice::from_ref(operation))) {
            (_, Ok(())) => {}
            // As in Kubernetes, a missing field equals null, and replacing one adds it.
            (PatchOperation::Test(test), Err(_)) if test.value.is_null() && is_missing_field(&object, operation) => {}
            (PatchOperation::Replace(replace), Err(_)) if is_missing_field(&object, operation) => {
                let add = json_patch::AddOperation { path: replace.path.clone(), value: replace.value.clone() };
                json_patch::patch_unsafe(&mut object, &[PatchOperation::Add(add)]).map_err(rejected)?;
            }
            (_, Err(error)) => {
                return Err(rejected(format!("operation {index} at {:?}: {}", error.path.as_str(), error.kind)));
            }
        }
    }
    Ok(object)
}

fn is_missing_field(object: &Value, operation: &PatchOperation) -> bool {
    let path = operation.path();
    let parent = path.parent().and_then(|parent| object.pointer(parent.as_str()));
    parent.is_some_and(Value::is_object) && object.pointer(path.as_str()).is_none()
}
