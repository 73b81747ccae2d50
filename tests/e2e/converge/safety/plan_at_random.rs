//! After any edit, what happens is what its plan said.

use std::collections::{BTreeMap, BTreeSet};

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;

const EDITS: usize = 24;

/// Each is a part of the spec, with its choices. The first is where it starts, and those with a `!` are faulty.
const PARTS: [(&str, &[&str]); 10] = [
    ("version", &["1.0.0", "2.0.0", "!9.0.0"]),
    ("message", &["a", "b", "{{ .Cluster.metadata.name }}", "!{{ .Cluster.missing }}", "!{{ syntax"]),
    ("replicas", &["1", "2", "!many"]),
    ("extra", &["none", "map", "claim", "!taken", "!fail"]),
    ("app", &["a", "b"]),
    ("recreate", &["false", "true"]),
    ("web", &["true", "true", "false"]),
    ("says", &["1", "2"]),
    ("field", &["data", "data", "!dtaa"]),
    ("ring", &["canary,main", "canary,main", "canary"]),
];

const EXTRA: &str = r#"
apiVersion: v1
kind: Pod
metadata: {name: {{ .Release.Name }}-pod}
spec: {containers: [{name: {{ .Values.app }}, image: a}]}
---
{{- if eq .Values.extra "map" "taken" }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ if eq .Values.extra "map" }}{{ .Release.Name }}-extra{{ else }}taken{{ end }}}}
{{- else if eq .Values.extra "claim" }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ .Release.Name }}-data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
{{- else if eq .Values.extra "fail" }}{{ fail "as asked" }}
{{- end }}
"#;

type Choices = BTreeMap<&'static str, &'static str>;

fn spec(fleet: &Fleet, choices: &Choices) -> Value {
    let choice = |part: &str| choices[part].trim_start_matches('!');
    let values = format!(
        "{{message: '{}', replicas: {}, extra: {}, app: {}}}",
        choice("message"),
        choice("replicas"),
        choice("extra"),
        choice("app")
    );
    let web =
        fleet.web(json!({"chart": {"name": fleet.namespace, "version": choice("version")}, "valuesTemplate": values}));
    let web =
        with(web, json!({"install": choice("web") == "true", "recreateOnImmutable": choice("recreate") == "true"}));
    let note = fleet.note(choice("says")).to_string().replace(r#"\"data\""#, &format!(r#"\"{}\""#, choice("field")));
    let rings = json!({"key": "ring", "operator": "In", "values": Vec::from_iter(choice("ring").split(','))});
    json!({"clusterSelector": {"matchExpressions": [rings]}, "components": [web, serde_json::from_str::<Value>(&note).unwrap()]})
}

/// Each object as a plan names it, with its content.
fn objects(fleet: &Fleet) -> BTreeMap<String, Value> {
    let list: Value =
        serde_json::from_str(&WORKLOAD.kubectl(&format!("get cm,deploy,pod,pvc -o json -n {}", fleet.namespace)).ok())
            .unwrap();
    let entry = |it: &Value| {
        (format!("{} {}", text(&it["kind"]), text(&it["metadata"]["name"])), json!([it["data"], it["spec"]]))
    };
    list["items"].as_array().unwrap().iter().map(entry).collect()
}

/// `Converged`, `RemovalHeld`, or `Failed`.
fn outcome(fleet: &Fleet) -> &'static str {
    fleet.await_status(SERVICE, "an outcome", |status| {
        let ready = status["conditions"].as_array()?.iter().find(|condition| condition["type"] == "Ready")?;
        let outcomes = [
            ("Failed", status["clusters"]["failed"] != 0 || ready["reason"] == "ChartNotFound"),
            ("RemovalHeld", status["heldRemoval"].is_object()),
            ("Converged", ready["reason"] == "Converged" && status["clusters"]["removing"] == 0),
        ];
        outcomes.into_iter().find_map(|(outcome, holds)| holds.then_some(outcome))
    })
}

/// `OUTFITTER_SEED` names another seed.
#[test]
fn each_plan_says_what_its_edit_then_does() {
    let seed = std::env::var("OUTFITTER_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (fleet, mut random) = (Fleet::empty(Fleet::new().hub).of(2), StdRng::seed_from_u64(seed));
    fleet.chart("1.0.0", &[("templates/extra.yaml", EXTRA)]);
    fleet.chart("2.0.0", &[("templates/extra.yaml", &EXTRA.replace("image: a", "image: b"))]);
    WORKLOAD.create_namespace(&fleet.namespace);
    WORKLOAD.kubectl(&format!("create configmap taken -n {}", fleet.namespace)).ok();
    let (mut good, mut seen) = (Choices::from(PARTS.map(|(part, choices)| (part, choices[0]))), BTreeSet::new());
    fleet.apply(SERVICE, spec(&fleet, &good));
    fleet.await_ready(SERVICE);

    for edit in 0..EDITS {
        let mut next = good.clone();
        while next == good || random.random_bool(0.3) {
            let (part, choices) = PARTS[random.random_range(0..PARTS.len())];
            next.insert(part, choices[random.random_range(0..choices.len())]);
        }
        let (plan, before) = (fleet.plan(spec(&fleet, &next), ""), objects(&fleet));
        let context = format!("seed {seed}, edit {edit}, from {good:?} to {next:?}:\n{}{}", plan.stdout, plan.stderr);
        let planned = match plan.code {
            Some(2) if plan.stdout.is_empty() => "Refused",
            Some(2) => "Failed",
            _ if plan.stdout.contains("Held on") => "RemovalHeld",
            _ => "Converged",
        };
        let is_refused = fleet.apply_object(SERVICE, json!({"spec": spec(&fleet, &next)})).code == 422;
        let happened = if is_refused { "Refused" } else { outcome(&fleet) };
        // With a hold on one component and a fault in another, either may show first.
        let is_both = planned == "Failed" && happened == "RemovalHeld" && plan.stdout.contains("Held on");
        assert!(happened == planned || is_both, "{happened} {}\n{context}", fleet.get(SERVICE)["status"]);
        seen.insert(planned);
        match planned {
            "Refused" => continue,
            // What has got through may have to be made again on the way back.
            "Failed" => {
                good.insert("recreate", next["recreate"]);
                fleet.apply(SERVICE, spec(&fleet, &good));
            }
            _ => good = next,
        }
        eventually(&format!("the service to settle after {context}"), || {
            let status = fleet.get(SERVICE)["status"].take();
            if status["heldRemoval"].is_object() {
                assert_ne!(planned, "Converged", "{context}");
                fleet.outfitter("approve --yes").run();
            }
            (outcome(&fleet) == "Converged").then_some(()).ok_or(status.to_string())
        });
        let after = objects(&fleet);
        let changed = BTreeSet::from_iter(
            before.keys().chain(after.keys()).filter(|name| before.get(*name) != after.get(*name)).cloned(),
        );
        let headings = plan
            .stdout
            .lines()
            .filter_map(|line| line.strip_prefix("  "))
            .filter(|line| line.starts_with(char::is_uppercase) && line.split(' ').count() == 2);
        let named = BTreeSet::from_iter(headings.map(|line| line.replace(&format!("{}/", fleet.namespace), "")));
        assert_eq!(changed, if planned == "Failed" { BTreeSet::new() } else { named }, "{context}");
    }
    assert!(seen.len() >= 3, "seed {seed} tries only {seen:?}");
}
