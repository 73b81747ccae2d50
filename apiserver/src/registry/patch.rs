use super::{
    Resource,
    decode::report_strictly,
    update::{Proposal, Written},
};
use crate::{
    document::Document,
    error::{ApiError, FieldError, Subject},
    object::Object,
    patch::{parse_operations, run_operations},
    write::Attempt,
};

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
            self.tracker(attempt).record_update(Some(live), &mut object);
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
        let object = self.resource.tracker(self.attempt).apply(live, &self.configuration, self.force)?;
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
