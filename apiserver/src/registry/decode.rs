//! From a document to an object of the kind: pruned, defaulted, and with well-formed metadata.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::Resource;
use crate::{
    document::Document,
    error::{ApiError, FieldReason, truncated_json},
    object::{Object, is_empty_value},
    path::Path,
    write::{FieldValidation, WriteRequest},
};

/// Why a document is not an object of the kind. The verb decides which Status that is.
pub(crate) type DecodeError = String;

impl Resource {
    pub(super) fn decode(&self, request: &WriteRequest, document: Document) -> Result<Object, DecodeError> {
        let Document { mut value, duplicates } = document;
        let unknown = self.prune(&mut value);
        let duplicates = duplicates.iter().map(|path| format!("duplicate field {path:?}"));
        let errors = duplicates.chain(unknown.iter().map(|path| format!("unknown field {path:?}")));
        let object = self.normalize(value)?;
        apply_field_validation(request, errors.collect())?;
        Ok(object)
    }

    /// For the body of a create or an update.
    pub(super) fn decode_body(&self, request: &WriteRequest, document: Document) -> Result<Object, ApiError> {
        self.decode(request, document).map_err(|why| self.decode_error(&why))
    }

    pub(crate) fn decode_error(&self, why: &str) -> ApiError {
        let (kind, version) = (self.kind.name, &self.api.version);
        ApiError::bad_request(format!("{kind} in version {version:?} cannot be handled as a {kind}: {why}"))
    }

    /// For an object that a webhook has changed.
    pub(super) fn decode_patched(&self, mut value: Value) -> Result<Object, DecodeError> {
        self.prune(&mut value);
        self.normalize(value)
    }

    /// Returns the paths of the unknown fields.
    fn prune(&self, value: &mut Value) -> Vec<String> {
        fill_null_labels(value);
        let mut unknown = Vec::new();
        self.schema.prune(value, Path::Root, &mut unknown);
        unknown
    }

    pub(super) fn normalize(&self, mut value: Value) -> Result<Object, DecodeError> {
        self.check_type(&value)?;
        fill_null_labels(&mut value);
        if let (Some(metadata), Some(schema)) = (value.get_mut("metadata"), self.schema.field("metadata")) {
            let path = Path::Field(&Path::Root, "metadata");
            schema.prune(metadata, path, &mut Vec::new());
            let mut errors = Vec::new();
            schema.check(metadata, path, &mut errors);
            if let Some(error) =
                errors.iter().find(|error| error.reason == FieldReason::TypeInvalid && !metadata.is_null())
            {
                return Err(format!("{}: {}", error.path, error.detail));
            }
            normalize_metadata(metadata);
        }
        self.schema.apply_defaults(&mut value);
        Ok(Object::new(value)?)
    }

    pub(super) fn check_type(&self, value: &Value) -> Result<(), DecodeError> {
        if value["kind"].as_str().is_none_or(str::is_empty) {
            Err("the object has no kind".into())
        } else if value["apiVersion"] != self.api.api_version {
            let found = truncated_json(&value["apiVersion"]);
            Err(format!(
                "the API version in the data ({found}) does not match the expected API version ({})",
                self.api.api_version
            ))
        } else {
            Ok(())
        }
    }

    /// Fills in the namespace of the URL, and refuses another.
    pub(super) fn ensure_namespace(request: &WriteRequest, object: &mut Object) -> Result<(), ApiError> {
        if object.namespace().is_empty() {
            object.set_meta("namespace", request.namespace.as_str());
        } else if object.namespace() != request.namespace {
            let message = "the namespace of the provided object does not match the namespace sent on the request";
            return Err(ApiError::bad_request(message));
        }
        Ok(())
    }
}

/// A null label or annotation is an empty one, and not an absent one.
fn fill_null_labels(value: &mut Value) {
    for pointer in ["/metadata/labels", "/metadata/annotations"] {
        let values = value.pointer_mut(pointer).and_then(Value::as_object_mut).into_iter().flatten();
        values.filter(|(_, value)| value.is_null()).for_each(|(_, value)| *value = "".into());
    }
}

fn normalize_metadata(metadata: &mut Value) {
    let Some(fields) = metadata.as_object_mut() else { return };
    fields.retain(|name, value| name != "selfLink" && !is_empty_value(value));
    let entries = fields.get_mut("managedFields").and_then(Value::as_array_mut).into_iter().flatten();
    for time in entries.filter_map(|entry| entry.get_mut("time")) {
        if let Some(parsed) = time.as_str().and_then(|text| text.parse::<Timestamp>().ok()) {
            *time = format!("{parsed:.0}").into();
        }
    }
}

/// Does with unknown and duplicate fields what the request's `fieldValidation` asks.
pub(super) fn apply_field_validation(request: &WriteRequest, errors: Vec<String>) -> Result<(), DecodeError> {
    match request.field_validation {
        FieldValidation::Strict if !errors.is_empty() => {
            return Err(format!("strict decoding error: {}", errors.join(", ")));
        }
        FieldValidation::Warn => errors.into_iter().for_each(|error| request.warn(error)),
        FieldValidation::Strict | FieldValidation::Ignore => {}
    }
    Ok(())
}
