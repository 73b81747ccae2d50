//! Reaching clusters, and living with those that cannot be reached.

use outfitter_lab::{BlackHole, refused_url};
use serde_json::json;

use super::fleet::{Fleet, WORKLOAD, assert_mentions, with};

fn kubeconfig_for(server: &str) -> String {
    WORKLOAD.kubeconfig_text().replace(&WORKLOAD.url(), server)
}

#[test]
fn a_missing_cluster_or_secret_is_named_and_heals() {
    let fleet = Fleet::new();
    fleet.apply("cad/a", json!({"clusterRef": {"name": "late"}, "components": [fleet.helm("web", json!({}))]}));
    assert_mentions(&fleet.await_reason("cad/a", "ClusterNotFound"), &["ManagedCluster \"late\""]);
    fleet.apply("mcl/late", json!({"kubeconfig": {"secretRef": {"name": "access"}}}));
    assert_mentions(&fleet.await_reason("mcl/late", "SecretNotFound"), &["Secret \"access\""]);
    assert_mentions(&fleet.await_reason("cad/a", "ClusterUnreachable"), &["Secret \"access\""]);

    let file = |user| {
        let clusters = [
            json!({"name": "other", "cluster": {"server": refused_url()}}),
            json!({"name": "c", "cluster": {"server": WORKLOAD.url(), "insecure-skip-tls-verify": true}}),
        ];
        let contexts = ["other", "c"].map(|name| json!({"name": name, "context": {"cluster": name, "user": "u"}}));
        json!({"kubeconfig": json!({"current-context": "c", "contexts": contexts, "clusters": clusters, "users": [{"name": "u", "user": user}]}).to_string()})
    };
    fleet.secret("access", file(json!({"exec": {"command": "aws"}})));
    assert_mentions(&fleet.await_reason("mcl/late", "InvalidKubeconfig"), &["`exec`"]);
    let identity = WORKLOAD.client_ca().client("operator", &["system:masters"]);
    let encode = |pem: &str| base64::Engine::encode(&base64::prelude::BASE64_STANDARD, pem);
    fleet.secret("access", file(json!({"client-certificate-data": encode(&identity.certificate_pem), "client-key-data": encode(&identity.key_pem)})));
    fleet.await_ready("cad/a");
    assert_eq!(fleet.get("mcl/late")["status"]["apiServer"]["url"], WORKLOAD.url());
}

#[test]
fn rotated_credentials_are_used_at_once_and_interrupt_nothing() {
    let fleet = Fleet::new();
    fleet.secret("one", json!({"value": WORKLOAD.kubeconfig_with_token("expired")}));
    fleet.await_reason("mcl/one", "Unauthorized");
    WORKLOAD.kubelet().hold_unhealthy(&fleet.namespace, "hook");
    fleet.addon("a", json!([fleet.helm("web", fleet.chart("1.0.0", &[super::health::HOOK]))]));
    assert_mentions(&fleet.await_reason("cad/a", "ClusterUnreachable"), &["does not accept the credentials"]);

    fleet.secret("one", json!({"value": WORKLOAD.kubeconfig_text()}));
    super::fleet::until("helm to wait for its hook", || !fleet.live("deploy/web").is_null());
    // While helm waits, the file that it reads its token from follows the Secret.
    WORKLOAD.kubectl(&format!("create serviceaccount renewed -n {}", fleet.namespace)).ok();
    WORKLOAD
        .kubectl(&format!(
            "create clusterrolebinding {0} --clusterrole cluster-admin --serviceaccount {0}:renewed",
            fleet.namespace
        ))
        .ok();
    let token = WORKLOAD.kubectl(&format!("create token renewed -n {}", fleet.namespace)).ok().trim().to_owned();
    fleet.secret("one", json!({"value": WORKLOAD.kubeconfig_with_token(&token)}));
    let run = fleet
        .hub
        .server
        .helm_runs()
        .into_iter()
        .find(|run| run.contains(&format!("--namespace={} ", fleet.namespace)))
        .unwrap();
    let kubeconfig: serde_json::Value =
        serde_json::from_slice(&std::fs::read(run.split("--kubeconfig=").nth(1).unwrap()).unwrap()).unwrap();
    let token_file = super::fleet::text(&kubeconfig["users"][0]["user"]["tokenFile"]);
    super::fleet::until("the token to be renewed", || std::fs::read_to_string(token_file).unwrap() == token);
    WORKLOAD.kubelet().release(&fleet.namespace, "hook");
    fleet.await_ready("cad/a");
    assert_eq!(fleet.helm_runs(), ["install web"]);
}

#[test]
fn dead_and_hanging_clusters_hold_up_no_other() {
    let (fleet, hole) = (Fleet::new(), BlackHole::start());
    fleet.add_cluster("dead", &kubeconfig_for(&refused_url()));
    // More of them than there are helm slots.
    let hanging: Vec<_> = (0..40).map(|index| format!("hanging-{index}")).collect();
    hanging.iter().for_each(|name| fleet.add_cluster(name, &kubeconfig_for(&hole.url())));
    fleet.apply(
        "msvc/edge",
        json!({"clusterSelector": {}, "components": [fleet.helm("a", json!({})), fleet.helm("b", json!({}))]}),
    );
    fleet.await_ready("cad/edge.one");
    assert_mentions(&fleet.await_reason("mcl/dead", "Unreachable"), &["refused"]);
    assert_mentions(&fleet.await_reason("mcl/hanging-0", "Unreachable"), &["cannot reach"]);

    let counts =
        json!({"matched": 42, "updated": 42, "ready": 1, "failed": 0, "unhealthy": 0, "deferred": 41, "removing": 0});
    fleet.await_status("msvc/edge", "all counted", |status| (status["clusters"] == counts).then_some(()));
    assert_eq!(fleet.get("msvc/edge")["status"]["problems"].as_array().unwrap().len(), 20);
    assert_eq!(fleet.helm_runs().len(), 2, "helm ran for a cluster that does not answer");
    // Nothing was ever recorded for them, so nothing holds their deletion.
    fleet.delete("msvc/edge");
    fleet.await_gone("msvc/edge");
    fleet.hub.plane.kubectl(&format!("delete mcl --all -n {}", fleet.namespace)).ok();
}

#[test]
fn an_unreachable_cluster_holds_its_addons_but_not_the_service_and_orphan_lets_go() {
    let fleet = Fleet::new();
    fleet.add_cluster("two", &WORKLOAD.kubeconfig_text());
    let component = fleet.helm("web", json!({"releaseName": "{{ .Cluster.metadata.name }}"}));
    let selector = json!({"matchExpressions": [{"key": "name", "operator": "Exists"}]});
    fleet.apply("msvc/edge", json!({"clusterSelector": selector, "components": [component]}));
    fleet.await_ready("msvc/edge");
    fleet.secret("two", json!({"value": kubeconfig_for(&refused_url())}));
    assert_mentions(&fleet.await_reason("msvc/edge", "ClusterUnreachable"), &["two: "]);

    fleet.patch("mcl/two", json!({"metadata": {"labels": {"name": null}}}));
    fleet.await_ready("msvc/edge");
    let leftover = fleet.await_status("msvc/edge", "the leftover", |status| {
        status["problems"].get(0).cloned().filter(|_| status["clusters"]["removing"] == 1)
    });
    assert_eq!([&leftover["cluster"], &leftover["reason"]], ["two", "ClusterUnreachable"]);

    fleet.delete("mcl/two");
    assert_mentions(&fleet.await_reason("mcl/two", "Unreachable"), &["waits for edge.two", "Orphan"]);
    fleet.patch("mcl/two", json!({"spec": {"deletionPolicy": "Orphan"}}));
    fleet.await_gone("mcl/two");
    assert_eq!(fleet.history("two"), ["deployed"]);
}

#[test]
fn the_hub_is_a_cluster_only_when_asked_for_and_only_with_the_accounts_rights() {
    let fleet = Fleet::new();
    let namespace = &fleet.namespace;
    fleet
        .apply_object(
            "mcl/hub",
            json!({"metadata": {"labels": {"role": "hub"}}, "spec": {"hub": {"serviceAccountName": "addons"}}}),
        )
        .ok();
    let service = json!({"components": [fleet.helm("web", json!({}))]});
    let refusal = fleet.apply_object("msvc/edge", json!({"spec": service}));
    assert_mentions(&refusal.text(), &["spec.clusterSelector: Required value"]);
    fleet.apply("msvc/edge", with(service.clone(), json!({"clusterSelector": {}})));
    fleet.await_ready("msvc/edge");
    assert_eq!(fleet.get("msvc/edge")["status"]["clusters"]["matched"], 1);

    fleet.apply("msvc/local", with(service, json!({"clusterSelector": {"matchLabels": {"role": "hub"}}})));
    assert_mentions(
        &fleet.await_reason("msvc/local", "Forbidden"),
        &[&format!("system:serviceaccount:{namespace}:addons")],
    );
    fleet
        .hub
        .plane
        .kubectl(&format!(
            "create rolebinding addons -n {namespace} --clusterrole cluster-admin --serviceaccount {namespace}:addons"
        ))
        .ok();
    fleet.await_reason("cad/local.hub", "AwaitingHealth");
    assert_eq!(fleet.get("cm/web")["data"]["message"], "hello");
}
