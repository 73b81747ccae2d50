use outfitter_api::{Spec, Use};
use outfitter_apiserver::registry::Reference;

/// The rights that it takes to put a spec in force.
pub fn references(spec: &impl Spec) -> Vec<Reference> {
    let reference = |used| match used {
        Use::Secret(name) => Reference { verb: "get", resource: "secrets", name: Some(name) },
        Use::EverySecret => Reference { verb: "get", resource: "secrets", name: None },
        Use::EveryConfigMap => Reference { verb: "get", resource: "configmaps", name: None },
        Use::ConfigMap(name) => Reference { verb: "get", resource: "configmaps", name: Some(name) },
        Use::ServiceAccount(name) => Reference { verb: "impersonate", resource: "serviceaccounts", name: Some(name) },
    };
    spec.uses().into_iter().map(reference).collect()
}
