//! Hands the kinds to the registry, which knows nothing of them.

use outfitter_api::{
    CATEGORY, ClusterAddonSpec, ClusterDiscoverySpec, Column, FaultKind, Faults, ManagedClusterSpec,
    ManagedServiceSpec, Object, ServiceTemplateSpec, Spec, Use,
};
use outfitter_apiserver::registry::{self, FieldError, FieldReason, Kind, Reference, Strategy};
use serde::Deserialize;
use serde_json::Value;

pub(crate) fn all() -> Vec<Kind> {
    vec![
        kind::<ClusterAddonSpec>(|spec, faults| outfitter_plan::check_bundle(&spec.bundle, faults)),
        kind::<ClusterDiscoverySpec>(|_, _| {}),
        kind::<ManagedClusterSpec>(|_, _| {}),
        kind::<ManagedServiceSpec>(|spec, faults| outfitter_plan::check_bundle(&spec.bundle, faults)),
        kind::<ServiceTemplateSpec>(outfitter_plan::check_service_template),
    ]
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
        categories: &[CATEGORY],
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
    /// The EKS name is defaulted once, and stays through a write that leaves it out.
    fn set_defaults(&self, object: &mut Value, old: Option<&Value>) {
        let eks = &object["spec"]["eks"];
        if S::KIND == ManagedClusterSpec::KIND && eks.is_object() && (eks["name"].is_null() || eks["name"] == "") {
            let part = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
            let earlier = old.and_then(|old| old.pointer("/spec/eks/name")).cloned();
            let name = earlier
                .unwrap_or_else(|| outfitter_plan::cloud::eks_cluster_name(part("namespace"), part("name")).into());
            object["spec"]["eks"]["name"] = name;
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

fn references(spec: &impl Spec) -> Vec<Reference> {
    let reference = |used| match used {
        Use::Secret(name) => Reference { verb: "get", resource: "secrets", name: Some(name) },
        Use::EverySecret => Reference { verb: "get", resource: "secrets", name: None },
        Use::EveryConfigMap => Reference { verb: "get", resource: "configmaps", name: None },
        Use::ConfigMap(name) => Reference { verb: "get", resource: "configmaps", name: Some(name) },
        Use::ServiceAccount(name) => Reference { verb: "impersonate", resource: "serviceaccounts", name: Some(name) },
    };
    spec.uses().into_iter().map(reference).collect()
}
