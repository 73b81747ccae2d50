//! Hands the kinds to the registry, which knows nothing of them.

use outfitter_api::{
    APPROVE_KEEP, APPROVE_REMOVAL, APPROVE_RESTORE, APPROVE_WAVE, CATEGORY, ClusterAddonSpec, ClusterDiscoverySpec,
    Column, FaultKind, Faults, ManagedClusterSpec, ManagedServiceSpec, Object, PIN_REVISION, PLURALS,
    ServiceRevisionSpec, ServiceTemplateSpec, Spec, shorten,
};
use outfitter_apiserver::registry::{self, FieldError, FieldReason, Kind, Reference, Strategy};
use outfitter_converge::references;
use serde::Deserialize;
use serde_json::Value;

pub(crate) fn all() -> Vec<Kind> {
    let all: [Kind; PLURALS.len()] = [
        kind::<ClusterAddonSpec>(|spec, faults| outfitter_plan::check_bundle(&spec.bundle, faults)),
        kind::<ClusterDiscoverySpec>(|_, _| {}),
        kind::<ManagedClusterSpec>(outfitter_plan::windows::check),
        kind::<ManagedServiceSpec>(|spec, faults| outfitter_plan::check_bundle(&spec.bundle, faults)),
        kind::<ServiceRevisionSpec>(|_, _| {}),
        kind::<ServiceTemplateSpec>(outfitter_plan::check_service_template),
    ];
    all.into()
}

fn kind<S: Spec>(check_plan: fn(&S, &mut Faults)) -> Kind {
    let columns = S::columns();
    let describe = |&Column { name, description, numeric, wide, .. }: &Column<S>| registry::Column {
        name,
        description,
        numeric,
        wide,
    };
    Kind {
        name: S::KIND,
        plural: S::PLURAL,
        short_names: S::SHORT_NAMES,
        categories: if S::IS_RECORD { &[] } else { &[CATEGORY] },
        is_record: S::IS_RECORD,
        schema: outfitter_api::schema::<S>(),
        columns: columns.iter().map(describe).collect(),
        selectable_fields: S::SELECTABLE_FIELDS,
        strategy: Box::new(Typed { columns, check_plan }),
    }
}

struct Typed<S: Spec> {
    columns: Vec<Column<S>>,
    /// The checks that need templates, version ranges or the dependency graph.
    check_plan: fn(&S, &mut Faults),
}

impl<S: Spec> Strategy for Typed<S> {
    fn set_defaults(&self, object: &mut Value, old: Option<&Value>) {
        if S::KIND == ManagedClusterSpec::KIND && object["spec"]["eks"].is_object() {
            outfitter_plan::cloud::set_eks_defaults(object, old);
        }
    }

    fn note_writer(&self, object: &mut Value, old: Option<&Value>, user: &str) {
        if S::NAMES_WRITERS {
            // It starts from what is stored, so that not even a write of the status can put another name there.
            let old = old.unwrap_or(&Value::Null);
            let mut writers = old["status"]["changedBy"].as_object().cloned().unwrap_or_default();
            writers.extend(changed_parts(object, old).into_iter().map(|part| (part.into(), shorten(user, 256).into())));
            object.get_mut("status").and_then(Value::as_object_mut).map(|status| status.remove("changedBy"));
            if !writers.is_empty() {
                object["status"]["changedBy"] = writers.into();
            }
        }
    }

    fn validate(&self, object: &Value, old: Option<&Value>) -> Result<Vec<Reference>, Vec<FieldError>> {
        let mut faults = Faults::default();
        match Object::<S>::deserialize(object) {
            Ok(object) => {
                S::validate(&object, old.and_then(|old| Object::deserialize(old).ok()).as_ref(), &mut faults);
                (self.check_plan)(&object.spec, &mut faults);
                if faults.0.is_empty() {
                    return Ok(references(&object.spec));
                }
            }
            Err(error) => faults.add(FaultKind::Invalid, "spec", error),
        }
        let convert = |fault: outfitter_api::Fault| {
            let reason = match fault.kind {
                FaultKind::Required => FieldReason::Required,
                FaultKind::Invalid => FieldReason::Invalid,
                FaultKind::Forbidden => FieldReason::Forbidden,
            };
            FieldError { path: fault.path, reason, detail: fault.detail }
        };
        Err(faults.0.into_iter().map(convert).collect())
    }

    fn references(&self, object: &Value) -> Vec<Reference> {
        // Validation has passed, so the spec decodes.
        S::deserialize(&object["spec"]).iter().flat_map(references).collect()
    }

    fn deletion_protection(&self, object: &Value) -> Option<&'static str> {
        S::deserialize(&object["spec"]).ok()?.deletion_protection()
    }

    fn cells(&self, object: &Value) -> Vec<Value> {
        let cells = |object| self.columns.iter().map(|column| (column.cell)(&object)).collect();
        Object::<S>::deserialize(object).map(cells).unwrap_or_default()
    }
}

/// By the fields of `status.changedBy`.
fn changed_parts(new: &Value, old: &Value) -> Vec<&'static str> {
    fn spec(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
        object["spec"].as_object().into_iter().flatten().filter(|(field, _)| *field != "suspend")
    }
    let [now, before] = [new, old].map(|object| &object["metadata"]["annotations"]);
    let is_given = |key: &&str| now[key].is_string() && now[key] != before[key];
    let parts = [
        ("spec", !spec(new).eq(spec(old))),
        ("approval", [APPROVE_KEEP, APPROVE_REMOVAL, APPROVE_RESTORE, APPROVE_WAVE].iter().any(is_given)),
        ("pin", now[PIN_REVISION] != before[PIN_REVISION]),
    ];
    parts.into_iter().filter_map(|(field, has_changed)| has_changed.then_some(field)).collect()
}
