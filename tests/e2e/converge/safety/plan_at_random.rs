//! After any edit, what happens is what its plan said.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
};

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;

const EDITS: usize = 24;
/// One whose edits have every outcome.
const SEED: u64 = 3;

/// Each is a part of the spec, with its choices. The first is where it starts, and those with a `!` are faulty.
const PARTS: [(&str, &[&str]); 10] = [
    ("version", &["1.0.0", "2.0.0", "!9.0.0"]),
    ("message", &["a", "b", "{{ .Cluster.metadata.name }}", "!{{ .Cluster.missing }}", "!{{ syntax", "!{{ unknown }}"]),
    ("replicas", &["1", "2", "!many"]),
    ("extra", &["claim", "map", "none", "!taken", "!fail"]),
    ("app", &["a", "b"]),
    ("recreate", &["false", "true"]),
    ("web", &["true", "true", "false"]),
    ("says", &["1", "2"]),
    ("field", &["data", "data", "!dtaa"]),
    ("ring", &["canary,main", "canary,main", "canary"]),
];

const EXTRA: &str = r#"
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: {{ .Release.Name }}-agent}
spec:
  selector: {matchLabels: {app: {{ .Values.app }}}}
  template: {metadata: {labels: {app: {{ .Values.app }}}}, spec: {containers: [{name: a, image: a}]}}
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
        serde_json::from_str(&WORKLOAD.kubectl(&format!("get cm,deploy,ds,pvc -o json -n {}", fleet.namespace)).ok())
            .unwrap();
    let entry = |it: &Value| {
        (format!("{} {}", text(&it["kind"]), text(&it["metadata"]["name"])), json!([it["data"], it["spec"]]))
    };
    list["items"].as_array().unwrap().iter().map(entry).collect()
}

/// Approves what is held. Returns `Failed`, or else `RemovalHeld` if there was a hold, or else `Converged`.
fn settle(fleet: &Fleet) -> &'static str {
    let was_held = Cell::new(false);
    fleet.await_status(SERVICE, "an outcome", |status| {
        let ready = status["conditions"].as_array()?.iter().find(|condition| condition["type"] == "Ready")?;
        if status["heldRemoval"].is_object() {
            was_held.set(true);
            fleet.outfitter("approve --yes").run();
            None
        } else if status["clusters"]["failed"] != 0 || ready["reason"] == "ChartNotFound" {
            Some("Failed")
        } else {
            let is_done = ready["reason"] == "Converged" && status["clusters"]["removing"] == 0;
            is_done.then(|| if was_held.get() { "RemovalHeld" } else { "Converged" })
        }
    })
}

/// `OUTFITTER_SEED` names another seed.
#[test]
fn each_plan_says_what_its_edit_then_does() {
    let seed = std::env::var("OUTFITTER_SEED").map_or(SEED, |seed| seed.parse().unwrap());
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
        let happened = if is_refused { "Refused" } else { settle(&fleet) };
        assert_eq!(happened, planned, "{}\n{context}", fleet.get(SERVICE)["status"]);
        println!("edit {edit}: {planned}");
        seen.insert(planned);
        match planned {
            "Refused" => continue,
            // What has got through may have to be made again on the way back.
            "Failed" => {
                good.insert("recreate", next["recreate"]);
                fleet.apply(SERVICE, spec(&fleet, &good));
                until(&format!("the way back from {context}"), || settle(&fleet) != "Failed");
            }
            _ => good = next,
        }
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
    assert!(seed != SEED || seen.len() == 4, "it tries only {seen:?}");
}
