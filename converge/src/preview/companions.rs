//! The other objects of a file that is planned, which are to count as if they were applied.

use std::{collections::BTreeMap, sync::Arc};

use outfitter_api::{
    ALL_KEYS, Companions, ConfigKind, Faults, ManagedCluster, Metadata, PLAN_WITH, PinnedValues, Revision,
    ServiceTemplateSpec, Spec,
};
use outfitter_apiserver::registry::ApiError;
use serde_json::{Value, json};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub(super) fn of(service: &Metadata) -> Result<Companions, ApiError> {
    match service.annotation(PLAN_WITH) {
        "" => Ok(Companions::default()),
        text => serde_json::from_str(text)
            .map_err(|error| ApiError::bad_request(format!("{PLAN_WITH} cannot be read: {error}"))),
    }
}

pub(super) fn pins(companions: &Companions) -> Revision {
    let values = companions.config_maps.iter().flat_map(|(name, data)| {
        data.clone().into_iter().chain([(ALL_KEYS.into(), json!(data).to_string())]).map(|(key, content)| {
            PinnedValues {
                kind: ConfigKind::ConfigMap,
                name: name.clone(),
                key,
                digest: String::new(),
                content: Some(content),
            }
        })
    });
    Revision { values: values.collect(), ..Revision::default() }
}

/// Nobody has checked the caller's right to a Secret that one of them names, so such a one is left out.
pub(super) fn templates(companions: &Companions) -> Result<Arc<BTreeMap<String, ServiceTemplateSpec>>, ApiError> {
    let mut templates = BTreeMap::new();
    for template in companions.templates.iter().filter(|template| template.spec.uses().is_empty()) {
        let mut faults = Faults::default();
        ServiceTemplateSpec::validate(template, None, &mut faults);
        if let Some(fault) = faults.0.first() {
            return Err(ApiError::bad_request(format!(
                "the ServiceTemplate {} is invalid: {}: {}",
                template.metadata.name, fault.path, fault.detail
            )));
        }
        templates.insert(template.metadata.name.clone(), template.spec.clone());
    }
    Ok(templates.into())
}

/// In order of name. For the same reason only labels, annotations and `vars` count, and a new cluster is not reached.
pub(super) fn clusters(companions: &Companions, namespace: &str, stored: &[ManagedCluster]) -> Vec<ManagedCluster> {
    let mut all: BTreeMap<_, _> =
        stored.iter().map(|cluster| (cluster.metadata.name.clone(), cluster.clone())).collect();
    for ManagedCluster { metadata, spec, .. } in &companions.clusters {
        let cluster = all.entry(metadata.name.clone()).or_insert_with(|| ManagedCluster {
            metadata: Metadata { name: metadata.name.clone(), namespace: namespace.into(), ..Metadata::default() },
            spec: Default::default(),
            status: Default::default(),
        });
        // As with `kubectl apply`, a label goes only if that has set it.
        let applied: Value = serde_json::from_str(cluster.metadata.annotation(LAST_APPLIED)).unwrap_or_default();
        cluster.metadata.labels.retain(|key, _| applied["metadata"]["labels"][key].is_null());
        cluster.metadata.labels.extend(metadata.labels.clone());
        cluster.metadata.annotations.extend(metadata.annotations.clone());
        cluster.spec.vars.clone_from(&spec.vars);
    }
    all.into_values().collect()
}
