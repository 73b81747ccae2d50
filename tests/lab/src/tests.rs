//! The lab against the real helm and kube-apiserver.

use std::sync::LazyLock;

use serde_json::json;

use crate::*;

static CLUSTER: LazyLock<ControlPlane> = LazyLock::new(ControlPlane::workload);

const WORKLOADS: &str = r#"
{{- range list "DaemonSet" "StatefulSet" }}
---
apiVersion: apps/v1
kind: {{ . }}
metadata: {name: {{ $.Release.Name }}}
spec:
  selector: {matchLabels: {app: other}}
  template:
    metadata: {labels: {app: other}}
    spec: {containers: [{name: main, image: "{{ $.Values.image }}"}]}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata: {name: {{ .Release.Name }}-hook, annotations: {helm.sh/hook: pre-install}}
spec:
  template:
    spec: {restartPolicy: Never, containers: [{name: main, image: "{{ .Values.image }}"}]}
"#;

fn install(release: &str, flags: &str) -> Command {
    static CHARTS: LazyLock<ChartRepository> = LazyLock::new(ChartRepository::start);
    CHARTS.publish(&Chart::sample("sample", "1.0.0").file("templates/workloads.yaml", WORKLOADS));
    CLUSTER.helm(&format!("upgrade --install {release} sample --repo {} --wait=watcher {flags}", CHARTS.url()))
}

#[test]
fn every_kind_of_workload_becomes_ready_for_each_generation() {
    install("healthy", "--timeout 60s").ok();
    install("healthy", "--timeout 60s --set replicas=3,image=sample:2").ok();
    let deployment = CLUSTER.api().get("/apis/apps/v1/namespaces/default/deployments/healthy").ok();
    assert_eq!(deployment["status"]["readyReplicas"], 3);
}

#[test]
fn a_held_workload_is_unready_until_it_is_released() {
    CLUSTER.kubelet().hold_unhealthy("default", "held");
    let error = install("held", "--no-hooks --timeout 3s").fails();
    assert!(error.contains("not ready") || error.contains("deadline exceeded"), "{error}");
    CLUSTER.kubelet().release("default", "held");
    install("held", "--timeout 60s").ok();

    CLUSTER.kubelet().hold_unhealthy("default", "held");
    let deployment = CLUSTER.api().get("/apis/apps/v1/namespaces/default/deployments/held").ok();
    assert_eq!(deployment["status"]["unavailableReplicas"], 1);
}

#[test]
fn a_broken_hook_fails() {
    let error = install("broken", "--timeout 60s --set image=sample:broken").fails();
    assert!(error.contains("Failed"), "{error}");
}

#[test]
fn clients_are_who_their_credentials_say() {
    let who = |api: Api| {
        let review = api.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", &json!({})).ok();
        review["status"]["userInfo"].clone()
    };
    assert_eq!(who(CLUSTER.api_as("alice").http1())["username"], "alice");
    let carol = CLUSTER.client_ca().client("carol", &["red", "blue"]);
    let anonymous = Api::new(&CLUSTER.url(), &CLUSTER.client_ca().pem());
    assert_eq!(who(anonymous.with_identity(&carol))["groups"], json!(["red", "blue", "system:authenticated"]));

    let mut refused = CLUSTER.api_as("bob").request("GET", "/api/v1/namespaces?watch=true").watch();
    assert_eq!((refused.code, &refused.next().unwrap()["reason"], refused.next()), (403, &json!("Forbidden"), None));
}

#[test]
fn helm_reads_a_private_padded_repository() {
    let (charts, files) = (ChartRepository::private("user", "secret"), Scratch::new("test"));
    charts.publish(&Chart::sample("sample", "1.9.0"));
    charts.publish(&Chart::sample("sample", "1.10.0"));
    charts.pad_index(100_000);
    let show = |password: &str| {
        let arguments = format!("show chart sample --repo {} --username user --password {password}", charts.url());
        CLUSTER.helm(&arguments).arg("--ca-file").arg(files.write("ca.crt", charts.ca_pem()))
    };
    assert!(show("secret").ok().contains("version: 1.10.0"));
    assert_eq!(charts.requests(), ["/index.yaml", "/sample-1.10.0.tgz"]);
    assert!(show("wrong").fails().contains("401"));
    charts.set_available(false);
    assert!(show("secret").fails().contains("503"));
}

#[test]
fn registries_serve_what_was_pushed() {
    let (open, private) = (OciRegistry::start(), OciRegistry::private("user", "secret"));
    for registry in [&open, &private] {
        registry.push(&Chart::sample("sample", "1.0.0"));
        let values = registry.helm(&format!("show values {}/sample --version 1.0.0", registry.url())).ok();
        assert!(values.contains("message: hello"), "{values}");
    }
    let url = private.url().replace("oci:", "https:").replace("/charts", "");
    assert_eq!(Api::new(&url, &private.ca_pem()).get("/v2/").code, 401);
}

#[test]
fn a_handler_may_block_on_the_lab() {
    let proxy = HttpServer::start(None, |_| {
        http::Response::new(Api::new(&refused_url(), "").probe("/").unwrap_err().into_bytes())
    });
    assert!(Api::new(&proxy.url(), "").get("/").text().contains("refused"));
}

#[test]
fn handles_can_be_shared_between_tests() {
    fn shareable<T: Send + Sync>() {}
    shareable::<(Demo, OciRegistry, BlackHole, Command, Process, Request, Reply, Watch, Scratch)>();
}
