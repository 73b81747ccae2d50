//! Edits that keep a component, and take its data or all that it has.

use outfitter_lab::Chart;

use super::*;
use crate::converge::fleet::CHARTS;

fn manifests(documents: &[Value]) -> Value {
    let template: Vec<_> = documents.iter().map(Value::to_string).collect();
    json!([{"name": "team", "manifests": {"template": template.join("\n---\n")}}])
}

fn object(kind: &str, namespace: Option<&str>, name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}})
}

/// Whether each of the fleet's own namespaces on the workload cluster is still active.
fn active_namespaces(fleet: &Fleet) -> usize {
    let all = WORKLOAD.api().get("/api/v1/namespaces").ok();
    let is_ours = |name: &Value| text(name).starts_with(&format!("{}-c", fleet.namespace));
    let namespaces = all["items"].as_array().unwrap().iter();
    namespaces.filter(|it| is_ours(&it["metadata"]["name"]) && it["status"]["phase"] == "Active").count()
}

#[test]
fn a_namespace_that_leaves_the_list_stays_if_it_is_lived_in_and_is_held_if_not() {
    let fleet = Fleet::new().of(7);
    WORKLOAD.create_namespace(&fleet.namespace);
    let [home, spare] = ["", "-spare"].map(|end| format!("{}-{{{{ .Cluster.metadata.name }}}}{end}", fleet.namespace));
    let all = [
        object("ConfigMap", Some(&home), "settings"),
        object("Namespace", None, &spare),
        object("Namespace", None, &home),
    ];
    for kept in [3, 2] {
        fleet.serve(manifests(&all[..kept]), json!({}));
        fleet.await_ready(SERVICE);
        assert_eq!(active_namespaces(&fleet), 14);
    }

    let edit = Fleet::service_spec(manifests(&all[..1]), json!({}));
    assert_mentions(&fleet.plan(edit.clone(), "").stdout, &["Held on c00, since it prunes\n  team: Namespace"]);
    fleet.apply(SERVICE, edit);
    fleet.await_hold(3);
    assert_mentions(&fleet.await_reason(SERVICE, "RemovalHeld"), &["pruning Namespace", "deletes data", "--keep"]);
    assert_eq!(active_namespaces(&fleet), 14);
    fleet.outfitter("approve --yes").ok();
    fleet.await_ready(SERVICE);
    assert_eq!(active_namespaces(&fleet), 7);
}

#[test]
fn a_chart_that_renders_nothing_is_held() {
    let fleet = Fleet::new().of(7);
    let map = "{{ if .Values.enabled }}\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Release.Name }}}\ndata: {message: here}\n{{ end }}";
    CHARTS.publish(&Chart::empty(&fleet.namespace, "1.0.0").file("templates/map.yaml", map));
    let spec = |values: Value| {
        Fleet::service_spec(
            json!([fleet.web(json!({"chart": {"name": fleet.namespace}, "values": values}))]),
            json!({}),
        )
    };
    fleet.apply(SERVICE, spec(json!({"enabled": true})));
    fleet.await_ready(SERVICE);

    assert_mentions(
        &fleet.plan(spec(json!({"enabeld": true})), "").stdout,
        &["Held on c00, since it prunes\n  web: ConfigMap"],
    );
    fleet.apply(SERVICE, spec(json!({"enabeld": true})));
    fleet.await_hold(3);
    assert_mentions(&fleet.outfitter("wait edge").fails(), &["cannot go on by itself"]);
    fleet.apply(SERVICE, spec(json!({"enabled": true})));
    fleet.await_ready(SERVICE);
    assert_eq!((fleet.all_say("message").len(), fleet.helm_runs().len()), (7, 7));
}

#[test]
fn a_claim_that_a_release_of_one_cluster_drops_is_held_and_can_be_kept() {
    let fleet = Fleet::new();
    let claim = "{{ range .Values.claims }}---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: {{ . }}}\n\
                 spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n{{ end }}";
    let chart = fleet.chart("1.0.0", &[("templates/claims.yaml", claim)]);
    let claims = |names: &[&str]| {
        let web = fleet.helm("web", with(chart.clone(), json!({"values": {"claims": names}})));
        fleet.addon("db", json!([with(web, json!({"wait": false}))]));
    };
    let is_there = |name: &str| {
        let reply =
            WORKLOAD.api().get(&format!("/api/v1/namespaces/{}/persistentvolumeclaims/{name}", fleet.namespace));
        reply.code == 200 && reply.json()["metadata"]["deletionTimestamp"].is_null()
    };
    claims(&["first", "second"]);
    fleet.await_ready("cad/db");

    for (left, flag, expected) in [(&["second"][..], "--keep", [true, true]), (&[], "", [true, false])] {
        claims(left);
        assert_mentions(&fleet.await_reason("cad/db", "RemovalHeld"), &["PersistentVolumeClaim", "cad/db"]);
        assert!(is_there("second"));
        fleet.outfitter(&format!("approve cad/db --yes {flag}")).ok();
        fleet.await_ready("cad/db");
        assert_eq!(["first", "second"].map(is_there), expected);
    }
}

#[test]
fn a_hold_outlasts_a_pass_in_which_the_template_fails() {
    let fleet = Fleet::new().of(1);
    WORKLOAD.create_namespace(&fleet.namespace);
    let name = |name: Value| fleet.patch("mcl/c00", json!({"spec": {"vars": {"name": name}}}));
    let map = object("ConfigMap", Some(&fleet.namespace), "{{ .Cluster.spec.vars.name }}");
    name("old".into());
    fleet.serve(manifests(&[map]), json!({}));
    fleet.await_ready(SERVICE);

    name("new".into());
    let token = fleet.await_hold(1);
    name(Value::Null);
    fleet.await_component("cad/edge.c00", "team", "TemplateFailed");
    name("new".into());
    fleet.await_component("cad/edge.c00", "team", "RemovalHeld");
    assert!(fleet.live("cm/old").is_object());
    fleet.outfitter(&format!("approve --token {token}")).ok();
    until("the rename", || fleet.live("cm/old").is_null() && fleet.live("cm/new").is_object());
}
