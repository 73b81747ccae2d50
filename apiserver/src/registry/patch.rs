use http::StatusCode;
use json_patch::PatchOperation;
use serde_json::Value;

use super::{ApiError, Attempt, FieldError, Object, Resource, Written, decode::report_strictly, update::Proposal};
use crate::{
    document::{BODY_DEPTH_LIMIT, BODY_LIMIT, Document, depth},
    error::Subject,
};

const OPERATION_LIMIT: usize = 10_000;

pub(crate) enum Patch {
    Json(Document),
    Merge(Document),
    Apply { configuration: Document, force: bool },
}

impl Resource {
    pub(crate) async fn patch(&self, attempt: &Attempt, name: &str, patch: Patch) -> Result<Written, ApiError> {
        let edited = |live: &Object, value, duplicates: &[String]| {
            let invalid = |why| {
                ApiError::invalid(Subject { group: "", kind: "", name: "" }, &[FieldError::invalid("patch", "", why)])
            };
            let mut object =
                self.decode(attempt, Document { value, duplicates: duplicates.to_vec() }).map_err(invalid)?;
            attempt.tracker(self).record_update(Some(live), &mut object);
            Ok(object)
        };
        match patch {
            Patch::Json(Document { value, duplicates }) => {
                let operations = parse_operations(value)?;
                let proposal =
                    |live: &Object| edited(live, run_operations(live.value().clone(), &operations)?, &duplicates);
                self.write(attempt, name, &proposal).await
            }
            Patch::Merge(Document { value: patch, duplicates }) => {
                if !patch.is_object() {
                    return Err(ApiError::bad_request("error decoding patch: a merge patch must be an object"));
                }
                let proposal = |live: &Object| {
                    let mut value = live.value().clone();
                    json_patch::merge(&mut value, &patch);
                    edited(live, value, &duplicates)
                };
                self.write(attempt, name, &proposal).await
            }
            Patch::Apply { configuration: Document { value, duplicates }, force } => {
                if value["apiVersion"] != self.api.api_version || value["kind"] != self.kind.name {
                    let expected = format!("{}, Kind={}", self.api.api_version, self.kind.name);
                    return Err(ApiError::bad_request(format!(
                        "invalid object type: the configuration must be a {expected}"
                    )));
                }
                let faults = duplicates.iter().map(|path| format!("duplicate field {path:?}")).collect();
                report_strictly(attempt, faults).map_err(ApiError::bad_request)?;
                let configuration = Object::new(value).map_err(ApiError::bad_request)?;
                self.write(attempt, name, &Apply { resource: self, attempt, name, configuration, force }).await
            }
        }
    }
}

struct Apply<'a> {
    resource: &'a Resource,
    attempt: &'a Attempt,
    name: &'a str,
    configuration: Object,
    force: bool,
}

impl Apply<'_> {
    fn onto(&self, live: Option<&Object>) -> Result<Object, ApiError> {
        let object = self.attempt.tracker(self.resource).apply(live, &self.configuration, self.force)?;
        let mut object = self.resource.normalize(object.into_value()).map_err(ApiError::bad_request)?;
        Resource::address(self.attempt, self.name, &mut object)?;
        Ok(object)
    }
}

impl Proposal for Apply<'_> {
    fn revise(&self, live: &Object) -> Result<Object, ApiError> {
        self.onto(Some(live))
    }

    fn originate(&self) -> Option<Result<Object, ApiError>> {
        Some(match self.configuration.meta_text("uid") {
            "" => self.onto(None),
            uid => {
                let why =
                    format!("uid mismatch: the provided object specified UID {uid}, and no existing object was found");
                Err(ApiError::conflict(self.resource.subject(self.name), why))
            }
        })
    }

    fn needs_tracking(&self) -> bool {
        true
    }
}

pub(crate) fn apply_json_patch(object: Value, patch: Value) -> Result<Value, ApiError> {
    run_operations(object, &parse_operations(patch)?)
}

fn parse_operations(patch: Value) -> Result<Vec<PatchOperation>, ApiError> {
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
fn run_operations(mut object: Value, operations: &[PatchOperation]) -> Result<Value, ApiError> {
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
