//! Nothing that a user, a chart, a repository or a cluster sends ends the server, or stops it in silence.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, write::GzEncoder};
use outfitter_lab::{BlackHole, ControlPlane, Line, Relay};
use serde_json::json;

use super::{
    fleet::{Fleet, Hub, WORKLOAD, assert_mentions, until, with},
    health::HOOK,
};

#[test]
fn a_long_chain_of_else_if_is_refused() {
    let template = format!("{{{{if 0}}}}{}{{{{end}}}}", "{{else if 0}}".repeat(2400));
    let spec = json!({"clusterSelector": {}, "components": [{"name": "a", "manifests": {"template": template}}]});
    let reply = Fleet::new().apply_object("msvc/a", json!({"spec": spec}));
    assert!(reply.code == 422 && reply.text().contains("more than 2000"), "{}", reply.text());
}

#[test]
fn a_record_that_inflates_is_refused_in_bounded_memory() {
    let fleet = Fleet::alone(&[]);
    WORKLOAD.create_namespace(&fleet.namespace);
    for (name, zeros, limit) in [("large", 20_000_000, "32 MiB"), ("dense", 12_000_000, "128 MiB")] {
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        write!(packed, "{{\"config\": [{}0]}}", "0,".repeat(zeros)).unwrap();
        let labels = json!({"owner": "helm", "name": name, "version": "1", "status": "deployed"});
        let metadata = json!({"name": format!("sh.helm.release.v1.{name}.v1"), "labels": labels});
        let record =
            json!({"metadata": metadata, "stringData": {"release": BASE64_STANDARD.encode(packed.finish().unwrap())}});
        WORKLOAD.api().post(fleet.path("secret/").trim_end_matches('/'), &record).ok();
        fleet.addon(name, json!([fleet.helm(name, json!({}))]));
        assert_mentions(&fleet.await_reason(&format!("cad/{name}"), "ReleaseUnreadable"), &[limit]);
    }
    assert!(fleet.hub.server.peak_memory() < 300 << 20, "{}", fleet.hub.server.peak_memory());
}

#[test]
fn a_service_of_800_kb_rolls_out_and_reverts() {
    let fleet = Fleet::new();
    let rules: String =
        (0..20_000).map(|index| format!("- alert: Rule{index:05}\n  expr: up < {index:07}\n")).collect();
    let serve = |image: &str| {
        let web =
            with(fleet.helm("web", json!({"values": {"rules": rules, "image": image}})), json!({"timeout": "5s"}));
        fleet.apply(
            "msvc/large",
            json!({"clusterSelector": {}, "components": [web], "rollout": {"onFailure": "Revert"}}),
        );
    };
    serve("a:good");
    fleet.await_ready("msvc/large");
    serve("a:broken");
    fleet.await_reason("msvc/large", "RolloutReverted");
    until("the revert", || fleet.live("deploy/web")["spec"].to_string().contains("a:good"));
}

#[test]
fn a_status_that_cannot_be_stored_gets_a_condition_and_an_event() {
    let fleet = Fleet::new();
    // The spec is 16 kB short of the limit, and its revision holds these 30 kB too.
    fleet.apply_object("cm/more", json!({"data": {"values.yaml": format!("more: {}", "a".repeat(30_000))}})).ok();
    let values =
        json!({"values": {"padding": "a".repeat(1_548_000)}, "valuesFrom": [{"kind": "ConfigMap", "name": "more"}]});
    let web = fleet.helm("web", values);
    fleet.apply("msvc/large", json!({"clusterSelector": {}, "components": [web], "rollout": {}}));
    assert_mentions(&fleet.await_reason("msvc/large", "StatusRefused"), &["cannot be stored"]);
    fleet.await_event("StatusRefused");
}

#[test]
fn a_helm_lives_through_a_short_absence_of_its_cluster() {
    // A control plane of its own, on which only this helm watches the Jobs of a namespace.
    let (fleet, plane) = (Fleet::empty(Hub::start(&["--resync-interval", "1s"])), ControlPlane::workload());
    let line = Relay::to(plane.port());
    let is_hook_watched = || {
        let is_of_hooks = |metric: &&str| {
            metric.starts_with("apiserver_longrunning_requests{")
                && metric.contains(r#"resource="jobs",scope="namespace""#)
        };
        plane.api().get("/metrics").text().lines().filter(is_of_hooks).any(|metric| !metric.ends_with(" 0"))
    };
    fleet.add_cluster("one", &plane.kubeconfig_text().replace(&plane.url(), &line.url("https")));
    let web = fleet.helm("web", fleet.chart("1.0.0", &[HOOK]));
    fleet.addon("a", json!([web]));
    fleet.await_ready("cad/a");
    until("the install's watch to end", || !is_hook_watched());
    plane.kubelet().hold_unhealthy(&fleet.namespace, "hook");
    fleet.addon("a", json!([with(web, json!({"helm": {"values": {"message": "new"}}}))]));
    // Helm retries its watch, but none of the requests before that.
    until("helm to watch its hook", is_hook_watched);

    line.set(Line::Cut);
    fleet.await_reason("cad/a", "LostAfterChange");
    line.set(Line::Open);
    fleet.await_reason("mcl/one", "Connected");
    // A helm that is no longer wanted is ended after ten seconds, which this one must outlast.
    let waiting = json!({"name": "clock", "timeout": "12s", "helm": fleet.helm("clock", json!({"values": {"image": "a:broken"}}))["helm"]});
    fleet.addon("clock", json!([waiting]));
    fleet.await_reason("cad/clock", "Unhealthy");
    plane.kubelet().release(&fleet.namespace, "hook");
    fleet.await_ready("cad/a");
    assert_eq!(fleet.history_on(&plane, "web"), ["superseded", "deployed"]);
}

#[test]
fn a_template_that_loops_or_grows_is_ended() {
    let fleet = Fleet::new();
    let looping =
        "{{ $many := until 10000 }}{{ range $many }}{{ range $many }}{{ range $many }}{{ end }}{{ end }}{{ end }}";
    for (version, template, expected) in
        [("1.0.0", looping, "longer than the timeout"), ("2.0.0", "{{ repeat 3000000000 \"x\" | len }}", "1024 MiB")]
    {
        let web = fleet.helm("web", fleet.chart(version, &[("templates/endless.yaml", template)]));
        fleet.addon("a", json!([with(web, json!({"timeout": "2s"}))]));
        assert_mentions(&fleet.await_reason("cad/a", "InstallFailed"), &[expected]);
    }
    fleet.addon("a", json!([]));
}

#[test]
fn a_download_that_hangs_is_named_and_fails_in_time() {
    let (fleet, hole) = (Fleet::new(), BlackHole::start());
    let web = fleet.helm("web", json!({"chart": {"repository": hole.url().replace("https", "http")}}));
    fleet.addon("a", json!([with(web, json!({"timeout": "8s"}))]));
    fleet.await_status("cad/a", "the download", |status| {
        status.to_string().contains("downloading version 1.0.0").then_some(())
    });
    assert_mentions(&fleet.await_reason("cad/a", "RepositoryUnavailable"), &["has not ended after 8s"]);
}
