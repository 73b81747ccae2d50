//! The checks of whole components, which admission makes and which are made again once overrides are merged in.

use std::collections::BTreeMap;

use outfitter_api::{
    Bundle, Component, EXPRESSION_LIMIT, FaultKind, Faults, HealthCheck, Manifests, Origin, Patch, Payload, Placement,
    TemplateField, WaitCondition, Yield, is_literal, names,
};
use serde_json::Value;

use crate::{Range, condition, graph, manifest::parse_manifests, template, value_path::ValuePath, values, yaml};

/// Checks the pre-condition and the post-condition of what is at `path`.
pub(crate) fn check_conditions(path: &str, conditions: [&Option<WaitCondition>; 2], faults: &mut Faults) {
    for (field, condition) in ["waitForPreCondition", "waitForPostCondition"].into_iter().zip(conditions) {
        let (Some(condition), path) = (condition, format!("{path}.{field}")) else { continue };
        condition.validate(&path, faults);
        if condition.expression.chars().count() <= EXPRESSION_LIMIT {
            condition::check(condition)
                .unwrap_or_else(|why| faults.add(FaultKind::Invalid, format_args!("{path}.expression"), why));
        }
    }
}

/// Checks those of `components` for which `path_of` gives a path.
pub(crate) fn check_components(
    bundle: &Bundle,
    components: &[Component],
    path_of: impl Fn(usize) -> Option<String>,
    faults: &mut Faults,
) {
    for (index, why) in graph::faults(components) {
        path_of(index).inspect(|path| faults.add(FaultKind::Invalid, format_args!("{path}.dependsOn"), why));
    }
    for (index, component) in components.iter().enumerate() {
        let Some(path) = path_of(index) else { continue };
        if component.placement == Placement::Hub && bundle.hub_service_account_name.is_empty() {
            faults.add(FaultKind::Required, "spec.hubServiceAccountName", format_args!("{path} has placement Hub"));
        }
        check_payload(component, &path, faults);
        for (index, HealthCheck { current, failed, .. }) in component.health_checks.iter().enumerate() {
            for (field, expression) in
                [("current", current)].into_iter().chain((!failed.is_empty()).then_some(("failed", failed)))
            {
                if expression.chars().count() <= EXPRESSION_LIMIT
                    && let Err(why) = condition::check_health(expression)
                {
                    faults.add(FaultKind::Invalid, format_args!("{path}.healthChecks[{index}].{field}"), why);
                }
            }
        }
        check_conditions(&path, [&component.wait_for_pre_condition, &component.wait_for_post_condition], faults);
    }
}

fn check_payload(component: &Component, path: &str, faults: &mut Faults) {
    for field in component.payload().iter().flat_map(Payload::templates) {
        let outcome = if is_literal(field.text) { check_literal(&field) } else { template::check(field.text) };
        outcome.unwrap_or_else(|why| faults.add(FaultKind::Invalid, format_args!("{path}.{}", field.path), why));
    }
    if let Some(chart) =
        component.helm.as_ref().and_then(|helm| helm.chart.as_ref()).filter(|chart| !chart.version.is_empty())
    {
        faults.check(format_args!("{path}.helm.chart.version"), &chart.version, str::parse::<Range>);
    }
    let (payload, parent) = if component.helm.is_some() { ("helm", "chart") } else { ("manifests", "source") };
    if let Some((field, range)) = component.source().and_then(|source| source.origin()).as_ref().and_then(Origin::range)
    {
        faults.check(format_args!("{path}.{payload}.{parent}.{field}"), range, str::parse::<Range>);
    }
    let variables =
        component.helm.iter().map(|helm| &helm.substitute).chain(component.manifests.iter().map(|it| &it.substitute));
    for name in variables.flat_map(BTreeMap::keys) {
        faults.check(format_args!("{path}.{payload}.substitute"), name, names::variable);
    }
    for (index, patch) in component.patches.iter().enumerate() {
        check_patch(patch)
            .unwrap_or_else(|why| faults.add(FaultKind::Invalid, format_args!("{path}.patches[{index}]"), why));
    }
    for (index, source) in component.helm.iter().flat_map(|helm| &helm.values_from).enumerate() {
        let path = format_args!("{path}.helm.valuesFrom[{index}].targetPath");
        faults.check(path, &source.target_path, str::parse::<ValuePath>);
    }
    if let Some(manifests @ Manifests { raw: Some(raw), .. }) = &component.manifests {
        // Names may have variables, or be encrypted.
        let outcome = match manifests.is_plain() {
            true => parse_manifests(raw).map(drop),
            false => yaml::documents(raw.as_bytes()).map(drop).map_err(|error| error.to_string()),
        };
        outcome.unwrap_or_else(|why| faults.add(FaultKind::Invalid, format_args!("{path}.manifests.raw"), why));
    }
}

fn check_patch(Patch { patch, target }: &Patch) -> Result<(), String> {
    match yaml::documents(patch.as_bytes()).map_err(|error| error.to_string())?.first() {
        Some(Value::Array(_)) if target.is_none() => Err("a JSON patch needs a target".into()),
        Some(Value::Array(_) | Value::Object(_)) => Ok(()),
        _ => Err("it must be a strategic merge patch, or the list of a JSON patch".into()),
    }
}

/// A template with nothing to fill in is its own result, which can be checked now.
fn check_literal(TemplateField { text, yields, .. }: &TemplateField) -> Result<(), String> {
    match yields {
        Yield::Name { required: false, .. } | Yield::Values | Yield::Objects if text.is_empty() => Ok(()),
        Yield::Name { check, .. } => check(text).map_err(|why| format!("{text:?}: {why}")),
        Yield::Values => values::parse(text.as_bytes()).map(drop),
        Yield::Objects => parse_manifests(text).map(drop),
        Yield::Text => Ok(()),
    }
}
