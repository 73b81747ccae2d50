//! Changes that Sveltos by itself would miss, or fail on.

use super::*;
use crate::converge::fleet::saying;

#[test]
fn another_build_and_another_repository_are_upgrades() {
    let (fleet, first, second) = (Fleet::with_sveltos(), repository(), repository());
    for (charts, version, says) in
        [(&first, "2.0.0+a", "one"), (&first, "2.0.0+b", "two"), (&second, "2.0.0+b", "three")]
    {
        charts.publish(&saying(version, says));
        fleet.addon(
            "a",
            json!([fleet.delivered("web", json!({"chart": {"repository": charts.url(), "version": version}}))]),
        );
        fleet.await_ready("cad/a");
        assert_eq!(fleet.message("web"), says);
    }
    assert_eq!(fleet.history("web").len(), 3);
}

#[test]
fn an_adopted_release_loses_the_values_and_the_fields_that_the_spec_lacks() {
    let fleet = Fleet::with_sveltos();
    let map = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: extra}\ndata: {{ merge (dict \"a\" \"b\") (.Values.more | default dict) | toJson }}";
    let chart = fleet.chart("1.0.0", &[("templates/extra.yaml", map)]);
    fleet.helm_by_hand(&format!(
        "install web {} --repo {} --create-namespace --set more.debug=on",
        fleet.namespace,
        CHARTS.url()
    ));
    fleet.addon("a", json!([with(fleet.delivered("web", chart), json!({"adopt": "Always"}))]));
    fleet.await_ready("cad/a");
    assert_eq!(fleet.live("cm/extra")["data"], json!({"a": "b"}));
}

#[test]
fn an_ignored_path_may_be_missing_from_an_object() {
    let fleet = Fleet::with_sveltos();
    let drift = json!({"drift": {"policy": "Correct", "ignore": [{"paths": ["/spec/replicas"]}]}});
    for message in ["first", "second"] {
        fleet.addon("a", json!([with(fleet.delivered("web", json!({"values": {"message": message}})), drift.clone())]));
        fleet.await_ready("cad/a");
        assert_eq!(fleet.message("web"), message);
    }
    let expected = json!([{"paths": ["/spec/replicas"], "target": {"kind": "Deployment", "name": "web"}}]);
    assert_eq!(fleet.profile("web").unwrap().0["spec"]["driftExclusions"], expected);
}

#[test]
fn a_registry_is_asked_for_the_tag_that_it_has_and_with_no_login_in_the_clear() {
    let (fleet, registry) = (Fleet::with_sveltos(), OciRegistry::start());
    registry.push(&saying("v1.18.2", "tagged"));
    let web = |name, version: &str| {
        fleet.delivered(name, json!({"chart": {"repository": registry.url(), "plainHTTP": true, "version": version}}))
    };
    fleet.addon("a", json!([web("literal", "v1.18.2"), web("ranged", "1.x")]));
    fleet.await_ready("cad/a");
    assert_eq!([fleet.message("literal"), fleet.message("ranged")], ["tagged"; 2]);

    let with_login = with(web("web", "v1.18.2"), json!({"helm": {"chart": {"secretRef": {"name": "one"}}}}));
    let refusal =
        fleet.apply_object("cad/b", json!({"spec": {"clusterRef": {"name": "one"}, "components": [with_login]}}));
    assert_mentions(&refusal.text(), &["helm.chart.plainHTTP", "over TLS only"]);
}

#[test]
fn the_switches_reach_sveltos() {
    let fleet = Fleet::with_sveltos();
    let hook = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: Invalid, annotations: {helm.sh/hook: 'pre-install,pre-delete'}}";
    let chart =
        fleet.chart("1.0.0", &[("values.schema.json", r#"{"required": ["missing"]}"#), ("templates/hook.yaml", hook)]);
    let web = fleet
        .delivered("web", with(chart, json!({"skipSchemaValidation": true, "disableHooks": true, "maxHistory": 3})));
    fleet.addon("a", json!([with(web, json!({"namespaceMetadata": {"labels": {"team": "a"}}}))]));
    fleet.await_ready("cad/a");
    assert_eq!(fleet.profile("web").unwrap().0["spec"]["helmCharts"][0]["options"]["upgradeOptions"]["maxHistory"], 3);
    assert_eq!(
        WORKLOAD.api().get(&format!("/api/v1/namespaces/{}", fleet.namespace)).ok()["metadata"]["labels"]["team"],
        "a"
    );
    fleet.delete("cad/a");
    fleet.await_gone("cad/a");
    assert_eq!(fleet.live("deploy/web"), Value::Null);
}

#[test]
fn patches_go_into_the_profile_and_what_sveltos_cannot_do_is_refused() {
    let fleet = Fleet::with_sveltos();
    let patch = |says: &str| json!({"patches": [{"target": {"kind": "ConfigMap"}, "patch": format!("- {{op: add, path: /data/message, value: '{says}'}}")}]});
    for says in ["first", "second"] {
        fleet.addon("a", json!([with(fleet.delivered("web", json!({})), patch(says))]));
        fleet.await_ready("cad/a");
        assert_eq!(fleet.message("web"), says);
    }
    let chart = |changes: Value| json!({"helm": {"chart": changes}});
    for (changes, field) in [
        (patch("{{ .Cluster }}"), "patches"),
        (json!({"images": [{"name": "a", "newTag": "b"}]}), "images"),
        (chart(json!({"digest": format!("sha256:{}", "0".repeat(64))})), "chart.digest"),
        (chart(json!({"verify": {"secretRef": {"name": "a"}}})), "chart.verify"),
        (chart(json!({"git": {"url": "https://git.example.com/a"}})), "chart.git"),
    ] {
        let spec =
            json!({"clusterRef": {"name": "one"}, "components": [with(fleet.delivered("web", json!({})), changes)]});
        assert_mentions(
            &fleet.apply_object("cad/b", json!({"spec": spec})).text(),
            &[&format!("{field}: Forbidden: Sveltos cannot")],
        );
    }
}
