//! A plan says what will happen, or what it could not check, and shows no secret.

use super::*;
use crate::converge::{charts::crd, truth::DENY_ALL};

fn spec(components: &[Value]) -> Value {
    json!({"clusterSelector": {"matchLabels": {"name": "one"}}, "components": components})
}

fn connected() -> Fleet {
    let fleet = Fleet::new();
    fleet.await_reason("mcl/one", "Connected");
    fleet
}

#[test]
fn what_the_cluster_would_refuse_fails_the_plan_in_its_words() {
    let fleet = connected();
    let job = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: extra}\nspec:\n  {{ .Values.field | default \"paused\" }}: false\n  \
               selector: {matchLabels: {app: {{ .Values.app | default \"a\" }}}}\n  template:\n    \
               metadata: {labels: {app: {{ .Values.app | default \"a\" }}}}\n    spec: {containers: [{name: a, image: a}]}";
    let chart = fleet.chart("1.0.0", &[("templates/extra.yaml", job)]);
    let web = |values: Value| spec(&[fleet.helm("web", with(chart.clone(), json!({"values": values})))]);
    assert_mentions(&fleet.plan(web(json!({})), "").stdout, &["not checked by the cluster", "Deployment"]);
    fleet.apply(SERVICE, web(json!({})));
    fleet.await_ready(SERVICE);

    let raw = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": fleet.namespace}, "dtaa": {}});
    for (edit, words) in [
        (web(json!({"replicas": "two"})), ".spec.replicas: expected numeric"),
        (web(json!({"field": "pasued"})), ".spec.pasued: field not declared in schema"),
        (web(json!({"app": "b"})), "field is immutable"),
        (spec(&[json!({"name": "raw", "manifests": {"raw": raw.to_string()}})]), ".dtaa: field not declared in schema"),
        (
            spec(&[json!({"name": "raw", "manifests": {"raw": raw.to_string().replace("Map", "map")}})]),
            "does not serve Configmap",
        ),
    ] {
        let plan = fleet.plan(edit, "");
        assert!(plan.code == Some(2) && plan.stdout.contains(words), "{plan:?}");
    }
    assert_eq!(fleet.plan(web(json!({"replicas": 2})), "").code, Some(1));
}

#[test]
fn the_other_objects_of_the_file_count() {
    let fleet = connected();
    let object = |kind: &str, name: &str, more: Value| {
        let version = if kind == "ConfigMap" { "v1" } else { "outfitter.dev/v1alpha1" };
        with(json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}}), more)
    };
    let values = |replicas: u32| json!({"data": {"values.yaml": format!("replicas: {replicas}")}});
    let cluster = |name: &str, label: &str, says: &str| {
        let spec = json!({"kubeconfig": {"secretRef": {"name": "one"}}, "vars": {"says": says}});
        object("ManagedCluster", name, json!({"metadata": {"labels": {"name": label}}, "spec": spec}))
    };
    let web = json!({"valuesFrom": [{"kind": "ConfigMap", "name": "values"}], "valuesTemplate": "message: {{ .Cluster.spec.vars.says }}"});
    let web = fleet.helm("web", web);
    fleet.apply_object("cm/values", values(2)).ok();
    fleet.patch("mcl/one", json!({"spec": {"vars": {"says": "old"}}}));
    fleet.apply(SERVICE, spec(std::slice::from_ref(&web)));
    fleet.await_ready(SERVICE);

    let template = object("ServiceTemplate", "t", json!({"spec": {"chart": web["helm"]["chart"]}}));
    let templated = json!({"name": "more", "helm": {"serviceTemplate": "t", "namespace": fleet.namespace}});
    for (other, added, code, words) in [
        (object("ConfigMap", "values", values(2)), None, 0, "1 unchanged"),
        (object("ConfigMap", "values", values(0)), None, 1, "-  replicas: 2\n  +  replicas: 0"),
        (cluster("one", "one", "new"), None, 1, "-  message: old\n  +  message: new"),
        (cluster("one", "other", "old"), None, 1, "Remove web 1.0.0 on one"),
        (cluster("two", "one", "new"), None, 1, "Install web 1.0.0 on two"),
        (template, Some(templated), 1, "Install more 1.0.0 on one"),
    ] {
        let service = file_of(spec(&Vec::from_iter([web.clone()].into_iter().chain(added))));
        let plan = fleet.outfitter("plan -f -").stdin(&format!("{other}\n---\n{service}")).run();
        assert!(plan.code == Some(code) && plan.stdout.contains(words) && plan.stderr.is_empty(), "{plan:?}");
    }
    let misnamed = format!("{}\n---\n{}", cluster("Two Words", "one", "new"), file_of(spec(&[web])));
    assert_mentions(&fleet.outfitter("plan -f -").stdin(&misnamed).fails(), &["the name of ManagedCluster Two Words"]);
}

#[test]
fn a_release_that_is_not_identical_is_a_conflict_in_the_plan_too_and_both_name_the_keys() {
    let fleet = connected();
    fleet.helm_by_hand("install web {chart} --create-namespace --set message=theirs,debug.level=3");
    let edit =
        spec(&[with(fleet.helm("web", json!({"values": {"message": "ours"}})), json!({"adopt": "IfIdentical"}))]);
    let words = ["its values differ at debug, message"];
    assert_mentions(&fleet.plan(edit.clone(), "").stdout, &words);
    fleet.apply(SERVICE, edit.clone());
    assert_mentions(&fleet.await_reason(SERVICE, "NotOwned"), &words);
    let again = fleet.plan(edit, "");
    assert!(again.code == Some(2) && again.stdout.contains(words[0]), "{again:?}");
}

#[test]
fn a_chart_that_needs_the_crds_of_its_dependency_passes() {
    let fleet = connected();
    let group = format!("{}.example.com", fleet.namespace);
    let user = format!(
        "{{{{ if not (.Capabilities.APIVersions.Has \"{group}/v1\") }}}}{{{{ fail \"install the CRDs\" }}}}{{{{ end }}}}\n\
         apiVersion: {group}/v1\nkind: THINGS\nmetadata: {{name: a}}"
    );
    let web = with(
        fleet.helm("web", fleet.chart("1.0.0", &[("templates/user.yaml", &user)])),
        json!({"dependsOn": ["crds"]}),
    );
    let edit = spec(&[json!({"name": "crds", "manifests": {"raw": crd(&group, "things", "a")}}), web]);
    let plan = fleet.plan(edit.clone(), "");
    assert!(plan.code == Some(1) && plan.stdout.contains("may once crds is installed"), "{plan:?}");
    fleet.apply(SERVICE, edit);
    fleet.await_ready(SERVICE);
}

#[test]
fn undoing_an_upgrade_that_failed_halfway_shows_what_it_has_changed() {
    let fleet = connected();
    let chart = fleet.chart("1.0.0", &[DENY_ALL]);
    let web = |values: Value| spec(&[fleet.helm("web", with(chart.clone(), json!({"values": values})))]);
    fleet.apply(SERVICE, web(json!({})));
    fleet.await_ready(SERVICE);
    fleet.apply(SERVICE, web(json!({"deny": true, "message": "halfway", "replicas": "two"})));
    fleet.await_reason(SERVICE, "UpgradeFailed");
    let plan = fleet.plan(web(json!({})), "").stdout;
    assert_mentions(&plan, &["-kind: NetworkPolicy", "-  message: halfway", "+  message: hello"]);
    assert!(!plan.contains("replicas"), "{plan}");
}

#[test]
fn what_a_chart_looks_up_is_masked_and_the_rest_is_not() {
    let fleet = connected();
    let leak = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Values.message }}}\ndata:\n  plain: visible\n  \
                {{- with lookup \"v1\" \"Secret\" .Release.Namespace \"db\" }}\n  url: db://{{ .data.password | b64dec }}@host\n  {{- end }}";
    let chart = fleet.chart("1.0.0", &[("templates/leak.yaml", leak)]);
    let web = |message: &str| spec(&[fleet.helm("web", with(chart.clone(), json!({"values": {"message": message}})))]);
    WORKLOAD.create_namespace(&fleet.namespace);
    WORKLOAD.kubectl(&format!("create secret generic db --from-literal password=hunter2 -n {}", fleet.namespace)).ok();
    let check = |edit| {
        let plan = fleet.plan(edit, "").stdout;
        assert!(
            plan.contains("plain: visible") && plan.contains("url: \"[redacted]\"") && !plan.contains("hunter2"),
            "{plan}"
        );
    };
    check(web("first"));
    fleet.apply(SERVICE, web("first"));
    fleet.await_ready(SERVICE);
    check(web("second"));
    check(spec(&[]));
}

#[test]
fn what_a_chart_makes_of_a_secret_value_is_masked() {
    let fleet = connected();
    let derived = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: derived}\ndata: {plain: visible, twice: {{ .Values.password | b64enc | b64enc }}}";
    fleet.secret("db", json!({"password": "hunter2"}));
    let source = json!({"valuesFrom": [{"kind": "Secret", "name": "db", "key": "password", "targetPath": "password"}]});
    let web = fleet.helm("web", with(fleet.chart("1.0.0", &[("templates/derived.yaml", derived)]), source));
    assert_mentions(&fleet.plan(spec(&[web]), "").stdout, &["plain: visible", "twice: \"[redacted]\""]);
}
