//! Argo CD's Applications and ApplicationSets as services, one for each.

mod application;
mod parameters;
mod values;

use std::collections::HashSet;

use anyhow::Result;
use outfitter_plan::merge;
use serde_json::{Value, json};

use self::{application::Application, parameters::Parameters};
use super::{
    fields::{Fields, group, items, label, subject, text, without_empty},
    report::{CLUSTER_LABEL, Notes, Report},
    repository::Repository,
};

pub(super) fn import(repository: &Repository) -> Result<Report> {
    let (mut report, mut names) = (Report::new(repository), HashSet::new());
    for (file, object) in repository.documents.iter().filter(|(_, object)| group(object) == "argoproj.io") {
        let (kind, translation) = match object["kind"].as_str() {
            Some("Application") => ("Application", of_application(repository, object)),
            Some("ApplicationSet") => ("ApplicationSet", of_set(repository, object)),
            Some("AppProject") => {
                report.note([(subject(object), "it is left out; the hub's RBAC and namespaces take its place".into())]);
                continue;
            }
            _ => continue,
        };
        let name = Some(label(&text(&object["metadata"]["name"]))).filter(|name| names.insert(name.clone()));
        let name = name.unwrap_or_else(|| label(&format!("{}/{}", text(&object["metadata"]["name"]), file.display())));
        let service = translation.and_then(|(spec, notes)| Ok((report.service(&name, spec)?, notes)));
        let outcome = service.map(|(service, notes)| report.add(service, notes));
        report.count(kind, &subject(object), outcome);
    }
    Ok(report)
}

fn of_application(repository: &Repository, object: &Value) -> Result<(Value, Notes), String> {
    let destination = &object["spec"]["destination"];
    let cluster = match (text(&destination["name"]), text(&destination["server"])) {
        (name, _) if !name.is_empty() => name,
        (_, server) if server.contains("kubernetes.default.svc") => "in-cluster".into(),
        (_, server) => server.rsplit("://").next().unwrap_or_default().into(),
    };
    let (mut spec, notes) =
        Application { repository, parameters: &Parameters::default(), fields: Fields::of(object) }.translate(object)?;
    spec["clusterSelector"] = json!({"matchLabels": {CLUSTER_LABEL: label(&cluster)}});
    Ok((spec, notes))
}

/// A generator of clusters gives the selector. Those that are merged into it give overrides.
fn of_set(repository: &Repository, object: &Value) -> Result<(Value, Notes), String> {
    let mut fields = Fields::of(object);
    let (generators, template, is_go) =
        (fields.take("generators"), fields.take("template"), fields.is_set("goTemplate"));
    let generators = match items(&generators) {
        [only] if only["merge"].is_object() => items(&only["merge"]["generators"]),
        [only] => std::slice::from_ref(only),
        _ => &[],
    };
    if generators.is_empty()
        || !generators.iter().all(|it| it["clusters"].is_object() && it.as_object().is_some_and(|all| all.len() == 1))
    {
        return Err("only one generator of clusters, or a merge of several, can be carried over".into());
    } else if !fields.take("templatePatch").is_null()
        || generators.iter().any(|it| !without_empty(it["clusters"]["template"].clone()).is_null())
    {
        return Err("it changes its template for some clusters; write that as overrides".into());
    }
    let translate = |generator: &Value| {
        let mut values = generators[0]["clusters"]["values"].clone();
        generator["clusters"]["values"]
            .is_object()
            .then(|| merge(&mut values, generator["clusters"]["values"].clone()));
        let mut parameters = Parameters::new(values, is_go);
        let mut application = parameters.mark(&template)?;
        let own = application["metadata"]["name"].clone();
        merge(
            &mut application,
            json!({"kind": "ApplicationSet", "metadata": {"name": object["metadata"]["name"], "namespace": object["metadata"]["namespace"]}}),
        );
        let fields = Fields::of(&application);
        application["metadata"]["name"] = own;
        Application { repository, parameters: &parameters, fields }.translate(&application)
    };
    let (mut spec, mut notes) = translate(&generators[0])?;
    let mut overrides = Vec::new();
    for generator in &generators[1..] {
        overrides.extend(
            differences(&spec["components"], &translate(generator)?.0["components"])
                .map(|components| json!({"clusterSelector": selector(generator), "components": components})),
        );
    }
    (spec["clusterSelector"], spec["overrides"]) = (selector(&generators[0]), overrides.into());
    if fields.is_set("syncPolicy.preserveResourcesOnDeletion") {
        spec["deletionPolicy"] = "Orphan".into();
    }
    fields.note("give each ManagedCluster the name, labels and annotations that its cluster has in Argo CD");
    notes.extend(fields.notes());
    Ok((spec, notes))
}

/// Without the label that marks Argo CD's own Secrets.
fn selector(generator: &Value) -> Value {
    const OF_SECRETS: &str = "argocd.argoproj.io/secret-type";
    let selector = &generator["clusters"]["selector"];
    let mut labels = selector["matchLabels"].as_object().cloned().unwrap_or_default();
    labels.remove(OF_SECRETS);
    let expressions = Vec::from_iter(
        items(&selector["matchExpressions"]).iter().filter(|expression| expression["key"] != OF_SECRETS),
    );
    let parts = [
        ("matchLabels", !labels.is_empty(), json!(labels)),
        ("matchExpressions", !expressions.is_empty(), json!(expressions)),
    ];
    parts.into_iter().filter(|(_, is_given, _)| *is_given).map(|(field, _, value)| (field, value)).collect()
}

/// What of `other` differs from `base`, as an override's components.
fn differences(base: &Value, other: &Value) -> Option<Vec<Value>> {
    let differing = items(base).iter().zip(items(other)).filter(|(base, other)| base != other);
    let part = |(base, other): (&Value, &Value)| {
        let mut part = changed(base, other);
        part["name"] = other["name"].clone();
        part
    };
    Some(Vec::from_iter(differing.map(part))).filter(|parts| !parts.is_empty())
}

fn changed(base: &Value, other: &Value) -> Value {
    match other {
        Value::Object(fields) => fields
            .iter()
            .filter(|(key, field)| base[key] != **field)
            .map(|(key, field)| (key, changed(&base[key], field)))
            .collect(),
        _ => other.clone(),
    }
}
