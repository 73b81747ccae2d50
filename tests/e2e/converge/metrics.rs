use outfitter_lab::{Command, Scratch, promtool};
use serde_json::{Value, json};

use super::fleet::{Fleet, assert_mentions, until};

#[test]
fn metrics_are_behind_rbac_the_alerts_read_them_and_the_log_can_be_json() {
    let (fleet, home) = (Fleet::alone(&["--logging-format", "json"]), Scratch::new("alerts"));
    fleet.addon("a", json!([fleet.helm("web", json!({})), fleet.helm("bad", json!({"chart": {"version": "9.9.9"}}))]));
    fleet.await_component("cad/a", "web", "Installed");
    fleet.await_reason("cad/a", "ChartNotFound");
    let (direct, plane) = (fleet.hub.server.direct(), &fleet.hub.plane);
    assert_eq!([direct.get("/metrics").code, direct.with_token("bob").get("/metrics").code], [403, 403]);
    plane.kubectl("create clusterrolebinding metrics --clusterrole outfitter:metrics --user alice").ok();
    until("the role to count", || direct.with_token("alice").get("/metrics").code == 200);
    let metrics = direct.with_token("alice").get("/metrics").text();
    assert_mentions(
        &metrics,
        &[
            r#"outfitter_requests_total{verb="patch",resource="clusteraddons",code="201"} 1"#,
            r#"outfitter_helm_runs_total{verb="install",outcome="success"} 1"#,
            r#"outfitter_components{phase="Failed"} 1"#,
            r#"outfitter_stalled_objects{kind="ClusterAddon",reason="ChartNotFound"} 1"#,
            "\noutfitter_leader 1\n",
        ],
    );

    let rules = crate::in_repository("manifests/alerts.yaml");
    for name in regex::Regex::new(r"outfitter_\w+").unwrap().find_iter(&std::fs::read_to_string(&rules).unwrap()) {
        assert_mentions(&metrics, &[name.as_str().trim_end_matches("_total")]);
    }
    // Prometheus is told that this scrape held for an hour.
    let samples = metrics.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.rsplit_once(' '));
    let series: Vec<_> =
        samples.map(|(series, value)| json!({"series": series, "values": format!("{value}+0x60")})).collect();
    let firing = json!({"expr": "count by (alertname) (ALERTS)", "eval_time": "45m", "exp_samples": [{"labels": r#"{alertname="OutfitterComponentsFailing"}"#, "value": 1}]});
    let test = json!({"rule_files": [rules], "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": [firing]}]});
    Command::isolated(&promtool(), home.path()).args("test rules").arg(home.write("test.json", test.to_string())).ok();

    let log: Vec<Value> = fleet.hub.server.logs().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(log.iter().any(|line| line["target"] == "audit" && line["user"] == "admin" && line["code"] == 201));
}
