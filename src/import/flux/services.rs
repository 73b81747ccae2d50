//! Puts the components of each Kustomization together, and joins them by their dependencies.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    cluster::{Cluster, Node, is_kustomization, is_release, namespace_of},
    kustomization::{COMPONENT, is_for_flux, proves_health},
    release::Release,
};
use crate::import::{
    fields::{Fields, group, items, label, subject, text},
    report::{CLUSTER_LABEL, Notes, Report},
};

/// What has become of a Kustomization.
#[derive(Default)]
struct Draft<'a> {
    name: String,
    spec: Value,
    objects: Option<Value>,
    /// Each with its HelmRelease and its component's name.
    releases: Vec<(&'a Value, String, Release)>,
    /// The Kustomizations that come before it, and whether their releases do too.
    after: Vec<(usize, bool)>,
    notes: Notes,
}

pub(super) fn add(cluster: &Cluster, name: &str, report: &mut Report) {
    let drafts = Vec::from_iter((0..cluster.nodes.len()).map(|index| draft(cluster, index, report)));
    for (index, draft) in drafts.iter().enumerate() {
        let (mut notes, before) = (draft.notes.clone(), prerequisites(&drafts, index, &mut BTreeSet::new()));
        let mut components = Vec::from_iter(draft.objects.clone());
        components.iter_mut().for_each(|component| component["dependsOn"] = json!(before));
        for (object, name, Release { component, depends_on, notes: own }) in &draft.releases {
            let mut needs = if draft.objects.is_some() { BTreeSet::from([COMPONENT.into()]) } else { before.clone() };
            for dependency in items(depends_on) {
                match release_named(&drafts, dependency, object) {
                    Some((holder, component)) if holder.name == draft.name => _ = needs.insert(component.into()),
                    Some((holder, component)) => _ = needs.insert(format!("{}/{component}", holder.name)),
                    None => notes
                        .push((subject(object), format!("its dependency {} is left out", text(&dependency["name"])))),
                }
            }
            let mut component = component.clone();
            (component["name"], component["dependsOn"]) = (json!(name), json!(needs));
            components.push(component);
            notes.extend_from_slice(own);
        }
        if components.is_empty() {
            report.note(notes);
            continue;
        }
        let mut spec = draft.spec.clone();
        (spec["clusterSelector"], spec["components"]) =
            (json!({"matchLabels": {CLUSTER_LABEL: name}}), components.into());
        match report.service(&draft.name, spec) {
            Ok(service) => {
                config_maps(cluster, &service).into_iter().for_each(|(map, notes)| report.add(map, notes));
                report.add(service, notes);
            }
            Err(why) => report.count("ManagedService", &draft.name, Err(why)),
        }
    }
}

fn draft<'a>(cluster: &'a Cluster, index: usize, report: &mut Report) -> Draft<'a> {
    let (node, name) = (&cluster.nodes[index], cluster.service_name(index));
    let mut draft = Draft {
        name,
        spec: json!({}),
        after: Vec::from_iter(node.parent.map(|parent| (parent, false))),
        ..Draft::default()
    };
    let check = |report: &Report, component: &Value| {
        let mut named = component.clone();
        named["name"] = COMPONENT.into();
        report.service("a", json!({"components": [named]})).map(drop)
    };
    if !node.object.is_null() {
        let mut fields = Fields::of(&node.object);
        let component = cluster.objects_component(node, &mut fields, &mut draft.notes);
        let outcome = component.and_then(|component| {
            component.iter().try_for_each(|it| check(report, it)).map(|()| draft.objects = component)
        });
        for dependency in items(&fields.take("dependsOn")) {
            let namespace = dependency["namespace"].as_str().map_or_else(|| namespace_of(&node.object), Into::into);
            match cluster.position(&namespace, &dependency["name"]) {
                Some(other) => draft.after.push((other, proves_health(&cluster.nodes[other]))),
                None => fields.note(format!("its dependency {} is left out", text(&dependency["name"]))),
            }
        }
        let is_kept = !fields.is_set("prune") | (fields.text("deletionPolicy") == "Orphan");
        draft.spec =
            json!({"deletionPolicy": is_kept.then_some("Orphan"), "suspend": fields.is_set("suspend").then_some(true)});
        let (subject, is_carried) = (fields.subject.clone(), outcome.is_ok());
        report.count("Kustomization", &subject, outcome);
        draft.notes.extend(fields.notes().into_iter().filter(|_| is_carried));
    }
    // The cluster's first files may be built again, by the Kustomization that bootstrapping has made.
    let is_built = |object: &Value| {
        index == 0 && cluster.nodes[1..].iter().flat_map(Node::objects).any(|other| subject(other) == subject(object))
    };
    for object in node.objects().iter().filter(|object| !is_built(object) && object["metadata"]["name"].is_string()) {
        if is_release(object) {
            let release =
                cluster.release(node, object).and_then(|release| check(report, &release.component).map(|()| release));
            let is_taken = |name: &str| name == COMPONENT || draft.releases.iter().any(|(_, other, _)| other == name);
            let name = Some(label(&text(&object["metadata"]["name"]))).filter(|name| !is_taken(name));
            let name = name
                .unwrap_or_else(|| label(&format!("{}-{}", namespace_of(object), text(&object["metadata"]["name"]))));
            report.count(
                "HelmRelease",
                &subject(object),
                release.map(|release| draft.releases.push((object, name, release))),
            );
        } else if is_kustomization(object) || group(object).starts_with("source.") && is_for_flux(object) {
        } else if group(object).contains("fluxcd.") {
            draft.notes.push((subject(object), "it is left out, since only Flux has a use for it".into()));
        } else if index == 0 && !is_for_flux(object) {
            draft.notes.push((subject(object), "it is left out, since no Kustomization has it".into()));
        }
    }
    draft
}

/// One that has no component passes on its own.
fn prerequisites(drafts: &[Draft], index: usize, seen: &mut BTreeSet<usize>) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for (other, with_releases) in &drafts[index].after {
        let Draft { name, objects, releases, .. } = &drafts[*other];
        let releases = releases.iter().filter(|_| *with_releases).map(|(_, component, _)| component.as_str());
        let own = Vec::from_iter(
            objects
                .as_ref()
                .map(|_| COMPONENT)
                .into_iter()
                .chain(releases)
                .map(|component| format!("{name}/{component}")),
        );
        all.extend(if own.is_empty() && seen.insert(*other) {
            prerequisites(drafts, *other, seen)
        } else {
            own.into_iter().collect()
        });
    }
    all
}

fn release_named<'a>(drafts: &'a [Draft], dependency: &Value, from: &Value) -> Option<(&'a Draft<'a>, &'a str)> {
    let namespace = dependency["namespace"].as_str().map_or_else(|| namespace_of(from), Into::into);
    drafts.iter().find_map(|draft| {
        let mut releases = draft.releases.iter();
        let (_, name, _) = releases.find(|(object, ..)| {
            object["metadata"]["name"] == dependency["name"] && namespace_of(object) == namespace
        })?;
        Some((draft, name.as_str()))
    })
}

/// The hub's copies of the repository's ConfigMaps that the service names.
fn config_maps(cluster: &Cluster, service: &Value) -> Vec<(Value, Notes)> {
    let lists = items(&service["spec"]["components"])
        .iter()
        .flat_map(|it| [&it["helm"]["valuesFrom"], &it["helm"]["substituteFrom"], &it["manifests"]["substituteFrom"]]);
    let names = Vec::from_iter(
        lists.flat_map(items).filter(|source| source["kind"] == "ConfigMap").map(|source| text(&source["name"])),
    );
    let all = cluster.nodes.iter().flat_map(|node| node.objects().iter().map(move |object| (node, object)));
    let copy = |(node, map): (&Node, &Value)| {
        let name = Some(cluster.hub_name(&namespace_of(map), &map["metadata"]["name"]))
            .filter(|name| map["kind"] == "ConfigMap" && names.contains(name))?;
        let (data, note) = match cluster.substituted(node, map) {
            Ok(map) => (
                map["data"].clone(),
                "this copy for the hub takes its place as an input; change it here from now on".into(),
            ),
            Err(why) => (map["data"].clone(), format!("fill in the variables of this copy for the hub: {why}")),
        };
        Some((
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}),
            vec![(subject(map), note)],
        ))
    };
    all.filter_map(copy).collect()
}
