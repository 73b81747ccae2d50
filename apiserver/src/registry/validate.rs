//! Everything that an object must pass between its last change and the store.

use outfitter_storage::Content;

use super::{Resource, kind::Reference, metadata};
use crate::{
    admission::Attributes,
    auth::Access,
    document,
    error::{ApiError, FieldError, FieldReason, STRICT_FAULT_LIMIT},
    object::Object,
    path::Path,
    write::{Attempt, Caller},
};

/// What etcd takes by default, less room for the key and for what LZ4 may add, so that any object fits any backend.
const OBJECT_LIMIT: usize = (3 << 19) - 8192;
const DEPTH_LIMIT: usize = 64;

impl Resource {
    /// Validation, the caller's right to what the spec names, and the hub's validating admission.
    pub(super) async fn approve(&self, attributes: &Attributes<'_>, object: &Object) -> Result<(), ApiError> {
        let references = self.examine(object, attributes.old).map_err(|faults| self.invalid(object.name(), &faults))?;
        let is_edited = changed(object, attributes.old, "spec");
        self.require_references(attributes.write, object, references).await?;
        self.api.admission.validate(attributes, Some(object)).await?;
        if is_edited || attributes.write.dry_run {
            self.advise(attributes.write, object).await;
        }
        Ok(())
    }

    pub(super) async fn require_references(
        &self,
        attempt: &Attempt,
        object: &Object,
        references: Vec<Reference>,
    ) -> Result<(), ApiError> {
        for reference in references {
            let access = Access::core(reference.verb, reference.resource, object.namespace(), reference.name);
            self.require(attempt, &access).await.map_err(|error| match error.code().as_u16() {
                403 => ApiError::forbidden(
                    self.subject(object.name()),
                    format!("its spec needs a right that you lack: {error}"),
                ),
                _ => error,
            })?;
        }
        Ok(())
    }

    pub(super) async fn require(&self, attempt: &Attempt, access: &Access) -> Result<(), ApiError> {
        match &attempt.caller {
            Caller::User(user) if access.group == self.api.group => {
                self.api.authorizer.require_of_many(user, access).await
            }
            Caller::User(user) => self.api.authorizer.require(user, access).await,
            Caller::Server | Caller::Bookkeeping => Ok(()),
        }
    }

    /// A part that is unchanged is not examined, so a finalizer can be removed even if the rules have become stricter.
    /// Gives what a changed spec refers to.
    fn examine(&self, object: &Object, old: Option<&Object>) -> Result<Vec<Reference>, Vec<FieldError>> {
        let (mut faults, mut references) = (Vec::new(), Vec::new());
        if object.value()["kind"] != self.kind.name {
            faults.push(FieldError::invalid(
                "kind",
                object.value()["kind"].clone(),
                format!("must be {}", self.kind.name),
            ));
        }
        metadata::validate(object, &mut faults);
        old.inspect(|old| metadata::validate_change(object, old, &mut faults));

        let before_schema = faults.len();
        for part in ["spec", "status"].into_iter().filter(|part| changed(object, old, part)) {
            match (object.value().get(part), self.schema.field(part)) {
                (Some(value), _) if document::depth(value) > DEPTH_LIMIT => {
                    faults.push(FieldError::new(
                        FieldReason::Invalid,
                        part,
                        format!("nested more than {DEPTH_LIMIT} levels deep"),
                    ));
                }
                (Some(value), Some(schema)) => schema.check(value, Path::Field(&Path::Root, part), &mut faults),
                (None, _) if part == "spec" => faults.push(FieldError::new(FieldReason::Required, part, "")),
                _ => {}
            }
        }
        if changed(object, old, "spec") {
            let repaired = (faults.len() > before_schema).then(|| {
                let mut value = object.value().clone();
                self.schema.repair(&mut value);
                self.schema.apply_defaults(&mut value);
                value
            });
            let verdict =
                self.kind.strategy.validate(repaired.as_ref().unwrap_or(object.value()), old.map(Object::value));
            let mut own = verdict.map(|found| references = found).err().unwrap_or_default();
            own.retain(|fault| {
                !faults.iter().take(STRICT_FAULT_LIMIT).any(|known| is_within(&fault.path, &known.path))
            });
            faults.append(&mut own);
        }
        if faults.is_empty() { Ok(references) } else { Err(faults) }
    }

    /// The stored form. An object that fits only without its managedFields loses them, if `may_untrack`.
    pub(super) fn encode(&self, object: &mut Object, may_untrack: bool) -> Result<Content, ApiError> {
        let content = object.content(self.kind.selectable_fields);
        if content.size() <= OBJECT_LIMIT {
            Ok(content)
        } else if may_untrack {
            object.take_meta("managedFields");
            self.encode(object, false)
        } else {
            Err(ApiError::too_large(format!(
                "the object has {} bytes, and the limit is {OBJECT_LIMIT}",
                content.size()
            )))
        }
    }
}

fn changed(object: &Object, old: Option<&Object>, part: &str) -> bool {
    old.is_none_or(|old| old.value().get(part) != object.value().get(part))
}

fn is_within(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}
