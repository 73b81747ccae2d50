use http::StatusCode;
use serde_json::Value;

use super::{
    FieldManager,
    managers::{Entry, Manager, Managers, Operation},
    merge::{merge, prune},
    set::FieldSet,
    structure::{Changes, check_applicable, compare, fields_of},
};
use crate::{
    error::{ApiError, cause},
    object::{Object, now},
};

/// Where client-side apply keeps its state. Only the manager `kubectl` takes it over.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

impl FieldManager<'_> {
    /// Lays `applied` over `live`, drops what this manager no longer applies, and writes the managedFields.
    pub(crate) fn apply(&self, live: Option<&Object>, applied: &Object, force: bool) -> Result<Object, ApiError> {
        self.check_applicable(applied)?;
        let base = live.map(Object::without_managed_fields).unwrap_or_default();
        let mut managers = live.and_then(|live| Managers::decode(live.meta("managedFields"))).unwrap_or_default();
        if live.is_some() && managers.is_empty() {
            self.record_changes(&mut managers, "before-first-apply", None, base.value());
        }
        let manager = self.manager_id(self.manager, Operation::Apply);
        let previous = managers.0.remove(&manager).unwrap_or_default();
        let fields = self.without_ignored_fields(fields_of(self.schema, applied.value()));

        let mut merged = merge(self.schema, base.value(), applied.value());
        // Most applies give up no field, and then nothing can go.
        if !previous.fields.is_empty() && previous.fields != fields {
            let mut owned = fields.clone();
            managers.0.values().for_each(|entry| owned.add(&entry.fields));
            // The name keeps the metadata, with the server's own fields, even when nobody owns anything in it.
            let metadata = owned.children.entry("f:metadata".into()).or_default();
            metadata.children.entry("f:name".into()).or_default().member = true;
            merged = prune(self.schema, &merged, previous.fields, owned);
        }

        let Changes { written, removed } = self.changes(Some(base.value()), &merged);
        if !force {
            self.check_conflicts(&managers, &written, &base)?;
        }
        managers.remove_fields(&written);
        managers.remove_fields(&removed);
        let time = if merged == *base.value() { previous.time } else { Some(now()) };
        managers.0.insert(manager, Entry { fields, api_version: self.api_version.into(), time });

        let mut object = Object::new(merged).map_err(ApiError::bad_request)?;
        self.refresh_last_applied(&mut object, applied);
        object.set_meta("managedFields", managers.encode());
        Ok(object)
    }

    fn check_applicable(&self, applied: &Object) -> Result<(), ApiError> {
        if !applied.meta("managedFields").is_null() {
            return Err(ApiError::bad_request("metadata.managedFields must be nil"));
        }
        let mut errors = Vec::new();
        check_applicable(self.schema, applied.value(), "", &mut errors);
        let list = match errors.as_slice() {
            [] => return Ok(()),
            [only] => only.clone(),
            several => format!("errors:\n  {}", several.join("\n  ")),
        };
        let (namespace, name) = (applied.namespace(), applied.name());
        let kind = applied.value()["kind"].as_str().unwrap_or_default();
        let subject = format!("{namespace}/{name}; {}, Kind={kind}", self.api_version);
        Err(ApiError::without_reason(format!("failed to create typed patch object ({subject}): {list}")))
    }

    fn check_conflicts(&self, others: &Managers, written: &FieldSet, live: &Object) -> Result<(), ApiError> {
        let mut conflicting = written.clone();
        conflicting.subtract(&self.applied_client_side(live).unwrap_or_default());
        let conflicts =
            others.0.iter().map(|(manager, entry)| (manager, entry.fields.intersection(&conflicting).paths()));
        let conflicts: Vec<_> = conflicts.filter(|(_, paths)| !paths.is_empty()).collect();
        if conflicts.is_empty() { Ok(()) } else { Err(conflict_error(&conflicts)) }
    }

    fn last_applied<'a>(&self, object: &'a Object) -> Option<&'a str> {
        object.meta("annotations")[LAST_APPLIED].as_str().filter(|text| self.manager == "kubectl" && !text.is_empty())
    }

    /// The fields that are still as client-side apply left them, which kubectl may take over without force.
    fn applied_client_side(&self, live: &Object) -> Option<FieldSet> {
        let last: Value = serde_json::from_str(self.last_applied(live)?).ok()?;
        let Changes { written, removed } = compare(self.schema, Some(&last), Some(live.value()));
        let mut fields = fields_of(self.schema, &last);
        fields.subtract(&written);
        fields.subtract(&removed);
        (last["apiVersion"] == self.api_version).then_some(fields)
    }

    /// Keeps the annotation true, so that going back to client-side apply works.
    fn refresh_last_applied(&self, object: &mut Object, applied: &Object) {
        if self.last_applied(object).is_none() {
            return;
        }
        let mut applied = applied.clone();
        let mut own = applied.take_meta("annotations");
        own.as_object_mut().map(|own| own.remove(LAST_APPLIED));
        applied.set_meta("annotations", own);
        let mut annotations = object.take_meta("annotations");
        annotations[LAST_APPLIED] = format!("{}\n", applied.value()).into();
        object.set_meta("annotations", annotations);
    }
}

fn conflict_error(conflicts: &[(&Manager, Vec<String>)]) -> ApiError {
    let each = conflicts.iter().flat_map(|(manager, paths)| paths.iter().map(move |path| (manager, path)));
    let message = match each.clone().collect::<Vec<_>>().as_slice() {
        [(manager, path)] => format!("Apply failed with 1 conflict: conflict with {manager}: {path}"),
        all => {
            let groups =
                conflicts.iter().map(|(manager, paths)| format!("conflicts with {manager}:\n- {}", paths.join("\n- ")));
            format!("Apply failed with {} conflicts: {}", all.len(), groups.collect::<Vec<_>>().join("\n"))
        }
    };
    let causes =
        each.map(|(manager, path)| cause("FieldManagerConflict", &format!("conflict with {manager}"), Some(path)));
    ApiError::new(StatusCode::CONFLICT, "Conflict", message).with_causes(causes)
}
