//! Components of plain objects, and copies of Secrets.

use serde_json::{Value, json};

use super::fleet::{Fleet, WORKLOAD, assert_mentions, text, until, with};

fn config_map(fleet: &Fleet, name: &str, message: &str) -> String {
    format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, namespace: {}}}\ndata: {{message: '{message}'}}\n",
        fleet.namespace
    )
}

fn raw(name: &str, documents: &[String]) -> Value {
    json!({"name": name, "manifests": {"raw": documents.join("---\n")}})
}

#[test]
pub(super) fn manifests_are_applied_in_a_working_order_pruned_and_removed() {
    let fleet = Fleet::new();
    let (namespace, group) = (&fleet.namespace, format!("{}.example.com", fleet.namespace));
    let thing = format!("{{apiVersion: {group}/v1, kind: THINGS, metadata: {{name: a, namespace: {namespace}}}}}\n");
    let base = [
        thing,
        super::charts::crd(&group, "things", "a") + "\n",
        format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {namespace}}}}}\n"),
    ];
    let templated = |documents: &[String]| json!([raw("base", &base), {"name": "app", "dependsOn": ["base"], "manifests": {"template": documents.join("---\n")}}]);
    fleet.addon(
        "a",
        templated(&[config_map(&fleet, "kept", "{{ .Cluster.metadata.name }}"), config_map(&fleet, "dropped", "x")]),
    );
    fleet.await_ready("cad/a");
    assert_eq!([fleet.message("kept"), fleet.message("dropped")], ["one", "x"]);

    fleet.addon("a", templated(&[config_map(&fleet, "kept", "second")]));
    fleet.await_ready("cad/a");
    assert_eq!([fleet.message("kept"), fleet.live("cm/dropped")], [json!("second"), Value::Null]);
    assert_eq!(fleet.get("cad/a")["status"]["inventory"][1]["objects"].as_array().unwrap().len(), 1);

    let uid = fleet.live("cm/kept")["metadata"]["uid"].clone();
    fleet.addon("a", json!([raw("base", &base), raw("moved", &[config_map(&fleet, "kept", "{{ literal }}")])]));
    fleet.await_ready("cad/a");
    assert_eq!((fleet.message("kept"), &fleet.live("cm/kept")["metadata"]["uid"]), ("{{ literal }}".into(), &uid));
    fleet.patch_live("cm/kept", json!({"data": {"message": "edited"}}));
    fleet.reconcile_now("cad/a");
    fleet.await_message("kept", "{{ literal }}");

    fleet.delete("cad/a");
    fleet.await_gone("cad/a");
    assert_eq!(WORKLOAD.api().get(&format!("/api/v1/namespaces/{namespace}")).code, 404);
    WORKLOAD.kubectl(&format!("get crd things.{group}")).ok();
}

#[test]
fn an_object_that_is_not_ours_is_neither_changed_nor_deleted() {
    let fleet = Fleet::new();
    WORKLOAD.create_namespace(&fleet.namespace);
    WORKLOAD.apply("", &config_map(&fleet, "theirs", "original"));
    let want = |adopt: &str, message| {
        fleet.addon(
            "a",
            json!([with(
                raw("app", &[config_map(&fleet, "ours", "x"), config_map(&fleet, "theirs", message)]),
                json!({"adopt": adopt})
            )]),
        );
    };
    want("Never", "original");
    assert_mentions(&fleet.await_reason("cad/a", "NotOwned"), &["ConfigMap", "/theirs"]);
    assert!(fleet.live("cm/ours").is_null());
    fleet.delete("cad/a");
    fleet.await_gone("cad/a");
    want("IfIdentical", "changed");
    assert_mentions(&fleet.await_reason("cad/a", "NotOwned"), &["/data/message"]);
    assert_eq!(fleet.message("theirs"), "original");

    want("IfIdentical", "original");
    fleet.await_ready("cad/a");
    fleet.addon(
        "a",
        json!([raw("app", &[config_map(&fleet, "ours", "x")]), raw("twice", &[config_map(&fleet, "ours", "y")])]),
    );
    assert_mentions(text(&fleet.await_component("cad/a", "twice", "WantedTwice")["message"]), &["component app"]);
    until("the adopted object to be pruned", || fleet.live("cm/theirs").is_null());
    assert_eq!(fleet.message("ours"), "x");
}

#[test]
pub(super) fn a_secret_copy_follows_its_source_and_outlives_its_loss() {
    let fleet = Fleet::new();
    let copy =
        json!({"source": "registry", "namespace": fleet.namespace, "name": "{{ .Cluster.metadata.name }}-registry"});
    fleet.addon("a", json!([{"name": "pull-secret", "secretCopy": copy}]));
    fleet.await_reason("cad/a", "SecretNotFound");
    fleet.secret("registry", json!({"user": "first", "old": "key"}));
    fleet.await_ready("cad/a");
    assert_eq!(fleet.live("secret/one-registry")["data"], fleet.get("secret/registry")["data"]);
    fleet.secret("registry", json!({"user": "second"}));
    until("the copy to follow", || fleet.live("secret/one-registry")["data"] == json!({"user": "c2Vjb25k"}));

    fleet.delete("secret/registry");
    fleet.await_reason("cad/a", "SecretNotFound");
    assert!(!fleet.live("secret/one-registry").is_null());
    fleet.delete("cad/a");
    fleet.await_gone("cad/a");
    assert!(fleet.live("secret/one-registry").is_null());
    WORKLOAD.api().get(&format!("/api/v1/namespaces/{}", fleet.namespace)).ok();
}

#[test]
fn nothing_is_pruned_while_a_component_that_might_want_it_cannot_be_rendered() {
    let fleet = Fleet::new();
    WORKLOAD.create_namespace(&fleet.namespace);
    let (staying, moving) = (config_map(&fleet, "staying", "x"), config_map(&fleet, "moving", "x"));
    fleet.addon("a", json!([raw("from", &[staying.clone(), moving])]));
    fleet.await_ready("cad/a");
    let (uid, digest) = (
        fleet.live("cm/moving")["metadata"]["uid"].clone(),
        fleet.get("cad/a")["status"]["components"][0]["digest"].clone(),
    );

    let template = config_map(&fleet, "moving", "{{ .Cluster.spec.vars.word }}");
    fleet.addon("a", json!([raw("from", &[staying]), {"name": "to", "manifests": {"template": template}}]));
    fleet.await_reason("cad/a", "TemplateFailed");
    assert_ne!(fleet.await_component("cad/a", "from", "Installed")["digest"], digest);
    fleet.patch("mcl/one", json!({"spec": {"vars": {"word": "y"}}}));
    fleet.await_message("moving", "y");
    assert_eq!(fleet.live("cm/moving")["metadata"]["uid"], uid);
}

#[test]
fn an_object_that_is_wanted_again_while_it_terminates_is_made_anew() {
    let fleet = Fleet::new();
    WORKLOAD.create_namespace(&fleet.namespace);
    let components =
        json!([with(raw("app", &[config_map(&fleet, "slow", "x")]), json!({"drift": {"policy": "Ignore"}}))]);
    fleet.addon("a", components.clone());
    fleet.await_ready("cad/a");
    fleet.patch_live("cm/slow", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    fleet.addon("a", json!([]));
    until("the deletion to start", || fleet.live("cm/slow")["metadata"]["deletionTimestamp"].is_string());
    fleet.addon("a", components);
    fleet.await_status("cad/a", "the wait", |status| status.to_string().contains("example.com/hold").then_some(()));
    fleet.patch_live("cm/slow", json!({"metadata": {"finalizers": null}}));
    fleet.await_ready("cad/a");
    assert!(fleet.message("slow") == "x" && fleet.live("cm/slow")["metadata"]["deletionTimestamp"].is_null());
}
