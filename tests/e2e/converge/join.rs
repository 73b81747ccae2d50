//! `outfitter join --from-context`.

use std::os::unix::fs::PermissionsExt;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use outfitter_lab::{Command, Scratch, refused_url};
use serde_json::{Value, json};

use super::fleet::{Fleet, WORKLOAD, assert_mentions, text, until, with};

/// Someone whose context `cluster` takes a plugin and a file.
struct User<'a> {
    fleet: &'a Fleet,
    home: Scratch,
}

impl<'a> User<'a> {
    fn of(fleet: &'a Fleet) -> Self {
        let (home, version) = (Scratch::new("user"), "client.authentication.k8s.io/v1");
        let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "admin"}});
        let plugin = home.write("plugin", format!("#!/bin/sh\necho '{credential}'\n"));
        std::fs::set_permissions(&plugin, std::fs::Permissions::from_mode(0o755)).unwrap();
        home.write("ca.crt", WORKLOAD.client_ca().pem());
        let own = json!({
            "contexts": [{"name": "cluster", "context": {"cluster": "cluster", "user": "cluster"}}],
            "clusters": [{"name": "cluster", "cluster": {"server": WORKLOAD.url(), "certificate-authority": "ca.crt"}}],
            "users": [{"name": "cluster", "user": {"exec": {"apiVersion": version, "command": plugin, "interactiveMode": "Never"}}}],
        });
        home.write("config", format!("\u{feff}{own:#}").replace('\n', "\r\n"));
        Self { fleet, home }
    }

    fn join(&self, arguments: &str) -> Command {
        let both = std::env::join_paths([self.fleet.hub.plane.kubeconfig(), &self.home.path().join("config")]).unwrap();
        self.fleet.outfitter(&format!("join one --from-context cluster {arguments}")).env("KUBECONFIG", both)
    }

    /// On the cluster.
    fn made(&self) -> String {
        let selector = format!("outfitter.dev/cluster-namespace={}", self.fleet.namespace);
        let columns = "--no-headers -o custom-columns=:kind,:metadata.namespace";
        let table = WORKLOAD.kubectl(&format!("get sa,rolebinding,clusterrolebinding -A -l {selector} {columns}")).ok();
        Vec::from_iter(table.split_whitespace()).join(" ")
    }
}

fn days_left(fleet: &Fleet) -> i64 {
    let expiry = fleet.get("mcl/one")["status"]["credentialsExpireAt"].take();
    (text(&expiry).parse::<Timestamp>().unwrap().duration_since(Timestamp::now()) + SignedDuration::from_hours(1))
        .as_hours()
        / 24
}

#[test]
fn a_cluster_joins_by_the_users_own_plugin_and_its_token_is_renewed() {
    let fleet = Fleet::empty(Fleet::new().hub);
    let user = User::of(&fleet);
    assert_mentions(&user.join("--dry-run").ok(), &["dry run", "ClusterRoleBinding", "ManagedCluster"]);
    fleet.secret("outfitter-join-one", json!({"value": "someone's"}));
    assert_mentions(&user.join("").fails(), &["Secret", "has not made it"]);
    assert_eq!((user.made(), fleet.names("mcl").len()), (String::new(), 0));
    fleet.delete("secret/outfitter-join-one");

    assert_mentions(
        &user.join(&format!("--timeout 10s --server {}", refused_url().replace("http:", "https:"))).fails(),
        &["cannot reach", "--agent"],
    );
    assert_mentions(&user.join("--label env=prod").ok(), &["one has joined, with Kubernetes 1.34"]);
    user.join("--label ring=canary").ok();
    assert_eq!(fleet.get("mcl/one")["metadata"]["labels"], json!({"env": "prod", "ring": "canary"}));
    assert_eq!((user.made(), days_left(&fleet)), ("ServiceAccount kube-system ClusterRoleBinding <none>".into(), 90));

    // A token of ten minutes is due within seconds.
    let account = format!("outfitter.{}.one", fleet.namespace);
    let give = |token: String| {
        let kubeconfig = WORKLOAD.kubeconfig_with_token(token.trim());
        fleet.patch("secret/outfitter-join-one", json!({"stringData": {"value": kubeconfig}}));
        until("the short token", || days_left(&fleet) == 0);
    };
    give(WORKLOAD.kubectl(&format!("create token {account} -n kube-system --duration 10m")).ok());
    until("its successor", || days_left(&fleet) == 90);
    fleet.addon("a", json!([fleet.helm("web", json!({}))]));
    fleet.await_ready("cad/a");

    give(WORKLOAD.kubectl(&format!("create token default -n {} --duration 10m", fleet.namespace)).ok());
    assert_mentions(&fleet.await_reason("mcl/one", "TokenNotRenewed"), &["forbidden", "outfitter join"]);
}

#[test]
fn a_team_that_is_confined_to_its_namespaces_has_all_of_outfitter_in_them() {
    let fleet = Fleet::empty(Fleet::new().hub);
    let (user, own, second) = (User::of(&fleet), &fleet.namespace, format!("second-{}", fleet.namespace));
    user.join("").ok();
    user.join(&format!("--only-namespaces {own},{second}")).ok();
    assert_eq!(user.made(), format!("ServiceAccount {own} RoleBinding {own} RoleBinding {second}"));

    fleet.secret("source", json!({"a": "b"}));
    let map = |namespace: &str| {
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "plain"}, "data": {"message": "plain"}});
        json!({"name": "plain", "manifests": {"raw": map.to_string(), "namespace": namespace}})
    };
    let components = |message: &str| {
        let web = with(fleet.helm("web", json!({"values": {"message": message}})), json!({"dependsOn": ["plain"]}));
        json!([web, map(&second), {"name": "copy", "secretCopy": {"source": "source", "namespace": own}}])
    };
    fleet.service("edge", components("first"));
    fleet.patch("mcl/one", json!({"metadata": {"labels": {"name": "one"}}}));
    fleet.await_status("cad/edge.one", "that all is watched", |status| {
        let watched = |component: &Value| component["lastCheck"]["watched"] == true;
        (status["components"].as_array()?.iter().filter(|component| watched(component)).count() == 3).then_some(())
    });
    fleet.patch_live("cm/web", json!({"data": {"message": "edited"}}));
    fleet.await_message("web", "first");
    let plain = format!("/api/v1/namespaces/{second}/configmaps/plain");
    WORKLOAD.api().delete(&plain).ok();
    until("the ConfigMap to return", || WORKLOAD.api().get(&plain).code == 200);

    let next = with(
        fleet.get("msvc/edge"),
        json!({"metadata": {"resourceVersion": null, "managedFields": null}, "spec": {"components": components("next")}}),
    );
    let plan = fleet.outfitter("plan -f -").stdin(&next.to_string()).run();
    assert!(plan.code == Some(1) && plan.stdout.contains("+  message: next"), "{plan:?}");
    fleet.service("edge", components("next"));
    fleet.await_message("web", "next");

    fleet.addon("outside", json!([map("default")]));
    fleet.await_reason("cad/outside", "Forbidden");
    fleet.delete("msvc/edge");
    fleet.await_gone("msvc/edge");
    assert!(
        fleet.live("cm/web").is_null()
            && fleet.live("secret/source").is_null()
            && WORKLOAD.api().get(&plain).code == 404
    );
}
