//! The same admission policies on Outfitter's hub and on one that has the CRD.

use std::{collections::BTreeMap, path::Path};

use outfitter_lab::ControlPlane;
use regex::Regex;
use serde_json::{Value, json};

use super::twins::oracle;
use crate::api::{
    hub::{Hub, ROOT, addon, text, until, with},
    webhooks::rule,
};

/// The hub cuts its warnings short when there are many.
const BATCH: usize = 8;
const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

/// For each object, how often each policy was false and how often it could not be evaluated.
type Verdicts = Vec<BTreeMap<(usize, bool), usize>>;

fn verdicts(plane: &ControlPlane, namespace: &str, policies: &[Value], objects: &[Value]) -> Verdicts {
    let api = plane.api();
    plane.create_namespace(namespace);
    plane
        .kubectl(&format!("-n {namespace} create role writer --verb=create --resource=clusteraddons.outfitter.dev"))
        .ok();
    let subjects = format!("--user=writer --serviceaccount={namespace}:robot");
    plane.kubectl(&format!("-n {namespace} create rolebinding writer --role=writer {subjects}")).ok();
    let last = json!({"validations": [{"expression": "false"}]});
    for (index, policy) in policies.iter().chain([&last]).enumerate() {
        let metadata = json!({"name": format!("{namespace}.{index}"), "labels": {"for": namespace}});
        let policy =
            with(policy.clone(), json!({"matchConstraints": {"resourceRules": [rule(&["*"], "clusteraddons")]}}));
        let scope = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}});
        let binding = json!({"policyName": metadata["name"], "validationActions": ["Warn"], "matchResources": scope});
        for (resource, spec) in [("policies", policy), ("policybindings", binding)] {
            api.post(
                &format!("{ADMISSION}/validatingadmission{resource}"),
                &json!({"metadata": metadata, "spec": spec}),
            )
            .ok();
        }
    }
    let named = Regex::new(&format!("'{namespace}\\.(\\d+)'")).unwrap();
    let verdict = |object: &Value| {
        let request = api.request("POST", &format!("{ROOT}/namespaces/{namespace}/clusteraddons?dryRun=All"));
        let (reply, mut counts) = (request.header("Impersonate-User", "writer").json(object).send(), BTreeMap::new());
        for warning in reply.headers.get_all("warning").iter().map(|value| String::from_utf8_lossy(value.as_bytes())) {
            let index = named.captures(&warning).unwrap_or_else(|| panic!("{warning}"))[1].parse().unwrap();
            *counts.entry((index, warning.contains("': expression '"))).or_default() += 1;
        }
        counts
    };
    until("the policies to hold", || verdict(&objects[0]).contains_key(&(policies.len(), false)));
    let verdicts = objects.iter().map(verdict).collect();
    for resource in ["policybindings", "policies"] {
        api.delete(&format!("{ADMISSION}/validatingadmission{resource}?labelSelector=for={namespace}")).ok();
    }
    verdicts
}

fn differences(policies: &[Value], objects: &[Value]) -> Vec<String> {
    let namespace = crate::unique("policies");
    let [ours, crd] = std::thread::scope(|scope| {
        let namespace = &namespace;
        let run = |plane| scope.spawn(move || verdicts(plane, namespace, policies, objects));
        [&Hub::shared().plane, oracle()].map(run).map(|thread| thread.join().unwrap())
    });
    let mut differences = Vec::new();
    for (index, policy) in policies.iter().enumerate() {
        let of = |all: &Verdicts, object: usize| [false, true].map(|failed| all[object].get(&(index, failed)).copied());
        if let Some(object) = (0..objects.len()).find(|object| of(&ours, *object) != of(&crd, *object)) {
            let (ours, crd, values) = (of(&ours, object), of(&crd, object), objects[object]["spec"].to_string());
            differences.push(format!(
                "[false, failed] is {ours:?}, and for a CRD {crd:?}: {}\n  on {values:.300}",
                policy["validations"]
            ));
        }
    }
    differences
}

fn holding(values: Value) -> Value {
    with(
        addon("a"),
        json!({"spec": {"components": [{"name": "c", "helm": {"serviceTemplate": "t", "values": values}}]}}),
    )
}

#[test]
fn expressions_mean_what_they_mean_for_a_crd() {
    let values = json!({"name": "größe", "n": 2, "half": 0.5, "list": [3, 1, 2], "map": {"a": "1", "b-c": "2"}, "none": null, "many": vec![1; 1500]});
    let variables = [
        ("v", "object.spec.components[0].helm.values"),
        ("broken", "variables.v.absent"),
        ("net", "cidr('10.0.0.0/8')"),
    ];
    let variables = variables.map(|(name, expression)| json!({"name": name, "expression": expression}));
    let lines = include_str!("expressions.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let policy =
        |line: &str| json!({"variables": variables, "validations": [{"expression": line.replace('§', "variables.v")}]});
    let (policies, objects) = (Vec::from_iter(lines.map(policy)), [holding(values)]);
    let differences = Vec::from_iter(policies.chunks(4 * BATCH).flat_map(|batch| differences(batch, &objects)));
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

fn documents(path: &Path) -> Vec<Value> {
    if path.is_dir() {
        return path.read_dir().unwrap().flat_map(|entry| documents(&entry.unwrap().path())).collect();
    }
    let is_yaml = path.extension().is_some_and(|extension| extension == "yaml");
    let text = is_yaml.then(|| std::fs::read_to_string(path).unwrap());
    text.and_then(|text| serde_saphyr::from_multiple(&text).ok()).unwrap_or_default()
}

/// Each policy of the folder is tried on each other object there. Both that object and the parameters travel in a component's
/// values. `OUTFITTER_POLICY_LIBRARY` names another folder, such as a public library with its samples.
#[test]
fn a_library_of_policies_gives_the_verdicts_that_it_gives_for_a_crd() {
    let own = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/api/differential/library");
    let all = documents(Path::new(&std::env::var("OUTFITTER_POLICY_LIBRARY").unwrap_or(own.into())));
    let (policies, samples): (Vec<_>, Vec<_>) = all.iter().partition(|it| it["kind"] == "ValidatingAdmissionPolicy");
    let inputs = Regex::new(r"\b(object|params)\b").unwrap();
    let moved = |it: &Value| {
        let expression = inputs.replace_all(text(&it["expression"]), "object.spec.components[0].helm.values.$1");
        // The hub drops a warning that has several lines.
        let lines = Vec::from_iter(
            expression.lines().filter_map(|line| line.split(" // ").next()).filter(|line| !line.starts_with("//")),
        );
        json!({"name": it["name"], "expression": lines.join(" ")})
    };
    let (mut differences, mut tried) = (Vec::new(), 0);
    for policy in policies.iter().map(|policy| &policy["spec"]).filter(|spec| spec["validations"].is_array()) {
        let list = |field: &str| Vec::from_iter(policy[field].as_array().into_iter().flatten().map(moved));
        let single =
            |it: &Value| json!({"variables": list("variables"), "validations": [{"expression": it["expression"]}]});
        let params = samples.iter().find(|sample| sample["kind"] == policy["paramKind"]["kind"]);
        let objects = Vec::from_iter(samples.iter().map(|sample| holding(json!({"object": sample, "params": params}))));
        for batch in list("validations").chunks(BATCH) {
            differences.extend(self::differences(&Vec::from_iter(batch.iter().map(single)), &objects));
            tried += batch.len() * objects.len();
        }
    }
    println!("{} policies, {} objects, {tried} verdicts", policies.len(), samples.len());
    assert!(tried > 0 && differences.is_empty(), "{}", differences.join("\n"));
}
