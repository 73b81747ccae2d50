use super::{
    Resource,
    decode::apply_field_validation,
    update::{UpdatedObject, WriteResult},
};
use crate::{
    document::Document,
    error::{ApiError, FieldError, ObjectId},
    object::Object,
    patch::{parse_operations, run_operations},
    write::WriteRequest,
};

pub(crate) enum Patch {
    Json(Document),
    Merge(Document),
    Apply { configuration: Document, force: bool },
}

impl Resource {
    pub(crate) async fn patch(
        &self,
        request: &WriteRequest,
        name: &str,
        patch: Patch,
    ) -> Result<WriteResult, ApiError> {
        let edited = |live: &Object, value, duplicates: &[String]| {
            let invalid = |why| {
                ApiError::invalid(ObjectId { group: "", kind: "", name: "" }, &[FieldError::invalid("patch", "", why)])
            };
            let mut object =
                self.decode(request, Document { value, duplicates: duplicates.to_vec() }).map_err(invalid)?;
            self.field_manager(request).record_update(Some(live), &mut object);
            Ok(object)
        };
        match patch {
            Patch::Json(Document { value, duplicates }) => {
                let operations = parse_operations(value)?;
                let updated =
                    |live: &Object| edited(live, run_operations(live.value().clone(), &operations)?, &duplicates);
                self.write(request, name, &updated).await
            }
            Patch::Merge(Document { value: patch, duplicates }) => {
                if !patch.is_object() {
                    return Err(ApiError::bad_request("error decoding patch: a merge patch must be an object"));
                }
                let updated = |live: &Object| {
                    let mut value = live.value().clone();
                    json_patch::merge(&mut value, &patch);
                    edited(live, value, &duplicates)
                };
                self.write(request, name, &updated).await
            }
            Patch::Apply { configuration: Document { value, duplicates }, force } => {
                if value["apiVersion"] != self.api.api_version || value["kind"] != self.kind.name {
                    let expected = format!("{}, Kind={}", self.api.api_version, self.kind.name);
                    return Err(ApiError::bad_request(format!(
                        "invalid object type: the configuration must be a {expected}"
                    )));
                }
                let errors = duplicates.iter().map(|path| format!("duplicate field {path:?}")).collect();
                apply_field_validation(request, errors).map_err(ApiError::bad_request)?;
                let configuration = Object::new(value).map_err(ApiError::bad_request)?;
                self.write(request, name, &Apply { resource: self, request, name, configuration, force }).await
            }
        }
    }
}

struct Apply<'a> {
    resource: &'a Resource,
    request: &'a WriteRequest,
    name: &'a str,
    configuration: Object,
    force: bool,
}

impl Apply<'_> {
    fn apply_to(&self, live: Option<&Object>) -> Result<Object, ApiError> {
        let object = self.resource.field_manager(self.request).apply(live, &self.configuration, self.force)?;
        let mut object = self.resource.normalize(object.into_value()).map_err(ApiError::bad_request)?;
        Resource::ensure_name(self.request, self.name, &mut object)?;
        Ok(object)
    }
}

impl UpdatedObject for Apply<'_> {
    fn update_of(&self, live: &Object) -> Result<Object, ApiError> {
        self.apply_to(Some(live))
    }

    fn to_create(&self) -> Option<Result<Object, ApiError>> {
        Some(match self.configuration.meta_text("uid") {
            "" => self.apply_to(None),
            uid => {
                let why =
                    format!("uid mismatch: the provided object specified UID {uid}, and no existing object was found");
                Err(ApiError::conflict(self.resource.object_id(self.name), why))
            }
        })
    }

    fn needs_managed_fields(&self) -> bool {
        true
    }
}
