//! GKE, AKS, the clouds' registries, and other partitions. Every call goes to its real name, through `HTTPS_PROXY`.

use std::time::Duration;

use outfitter_lab::{Chart, Clouds, Command, Scratch, publishing_tool};
use serde_json::{Value, json};

use super::{
    discovery::await_clusters,
    fleet::{AWS, Fleet, Hub, WORKLOAD, assert_mentions, text, until, with},
};

const SUBSCRIPTION: &str = "00000000-0000-0000-0000-000000000001";

/// The namespace `default` may use the server's identity.
fn start(flags: impl FnOnce(&Clouds) -> Vec<String>) -> (Clouds, Fleet) {
    let clouds = Clouds::start(&AWS);
    let flags =
        [clouds.environment(), flags(&clouds), vec!["--ambient-credentials-namespaces=default".into()]].concat();
    let fleet = Fleet::empty(Hub::start(&Vec::from_iter(flags.iter().map(String::as_str))));
    fleet.secret("azure", Clouds::azure_credentials());
    fleet.secret("google", clouds.google_credentials());
    (clouds, fleet)
}

impl Fleet {
    /// Installs on the cluster after its first token has expired.
    fn outlives_a_token(&self, clouds: &Clouds, cluster: &str) {
        clouds.set_token_lifetime(Duration::from_secs(15));
        self.hub.server.restart();
        let token = || {
            serde_json::from_str::<Value>(&self.secret_value(&format!("{cluster}-kubeconfig"))).unwrap()["users"][0]["user"]["token"].take()
        };
        let (lasting, mut short) = (token(), Value::Null);
        until("a short token", || {
            short = token();
            short != lasting
        });
        until("it to expire", || clouds.plane.api_as(text(&short)).get("/api").code == 401);
        self.apply("cad/late", json!({"clusterRef": {"name": cluster}, "components": [self.helm("late", json!({}))]}));
        self.await_ready("cad/late");
        clouds.set_token_lifetime(Duration::from_secs(3600));
    }
}

#[test]
fn aks_clusters_are_reached_by_their_local_accounts_or_by_entra_id() {
    let (clouds, fleet) = start(|_| Vec::new());
    [("North", true), ("south", true), ("locked", false)]
        .into_iter()
        .for_each(|(group, is_local)| clouds.put_aks(SUBSCRIPTION, group, "web", is_local));
    clouds.become_unruly();
    let inventory =
        json!({"subscriptionID": SUBSCRIPTION, "cloud": "USGovernment", "credentialsSecretRef": {"name": "azure"}});
    fleet.apply("cdisc/azure", json!({"aks": inventory, "interval": "1h"}));
    await_clusters(&fleet, &["web-locked", "web-north", "web-south"]);
    fleet.apply(
        "msvc/base",
        json!({"clusterSelector": {"matchLabels": {"group": "North"}}, "components": [fleet.helm("web", json!({}))]}),
    );
    fleet.await_ready("cad/base.web-north");
    fleet.outlives_a_token(&clouds, "web-locked");
    assert_eq!(
        Vec::from_iter(clouds.hosts().iter().filter(|host| !host.starts_with("127."))),
        ["login.microsoftonline.us", "management.usgovcloudapi.net"]
    );

    clouds.put_aks(SUBSCRIPTION, "North", "web", false);
    fleet.reconcile_now("cdisc/azure");
    until("the cluster to go over to tokens", || fleet.secret_value("web-north-kubeconfig").contains("cloud-token"));
    fleet.await_reason("mcl/web-north", "Connected");

    let path = fleet.path("mcl/").trim_end_matches('/').to_owned();
    let watch = fleet.hub.plane.api().request("GET", &format!("{path}?watch=true")).watch();
    for object in ["secret/web-south-kubeconfig", "mcl/web-south"].repeat(2) {
        let uid = fleet.get(object)["metadata"]["uid"].clone();
        fleet.delete(object);
        fleet.await_replaced(object, &uid);
        fleet.await_reason("mcl/web-south", "Connected");
        let owner = || {
            fleet.hub.plane.api().get(&fleet.path("secret/web-south-kubeconfig")).json()["metadata"]["ownerReferences"]
                [0]["uid"]
                .take()
        };
        until("the Secret to have its owner", || owner() == fleet.get("mcl/web-south")["metadata"]["uid"]);
    }
    fleet.patch("cdisc/azure", json!({"spec": {"suspend": true}}));
    let history: String =
        watch.map(|event| event.to_string()).take_while(|event| !event.contains("Suspended")).collect();
    assert!(!history.contains("NotFound"), "{history}");

    fleet.delete("cdisc/azure");
    await_clusters(&fleet, &[]);
    until("the Secrets to go", || fleet.names("secret") == ["azure", "google"]);
    assert_eq!(fleet.helm_runs(), ["install web", "install late"]);
}

#[test]
fn gke_clusters_come_and_go_and_a_zone_that_is_missing_prunes_nothing() {
    let (clouds, fleet) = start(|_| Vec::new());
    for (project, location, name, env) in
        [("a", "europe-west1-b", "web", "prod"), ("b", "us-east1", "web", "prod"), ("b", "us-east1", "dev", "dev")]
    {
        clouds.put_gke(project, location, name, json!({"env": env}));
    }
    clouds.become_unruly();
    let inventory = json!({"projects": ["a", "b"], "credentialsSecretRef": {"name": "google"}});
    fleet.apply(
        "cdisc/google",
        json!({"gke": inventory, "interval": "1h", "selector": {"matchLabels": {"env": "prod"}}}),
    );
    await_clusters(&fleet, &["web-europe-west1-b", "web-us-east1"]);
    assert_eq!(
        fleet.get("mcl/web-europe-west1-b")["metadata"]["labels"]["topology.kubernetes.io/region"],
        "europe-west1"
    );
    fleet.await_reason("mcl/web-us-east1", "Connected");
    fleet.outlives_a_token(&clouds, "web-us-east1");

    clouds.set_missing_zone(Some("europe-west1-b"));
    fleet.reconcile_now("cdisc/google");
    assert_mentions(&fleet.await_reason("cdisc/google", "CloudUnavailable"), &["europe-west1-b"]);
    assert_eq!(fleet.names("mcl").len(), 2);
    clouds.set_missing_zone(None);
    clouds.delete_clusters("europe-west1-b");
    await_clusters(&fleet, &["web-us-east1"]);

    let cluster = |name| json!({"gke": {"project": "b", "location": "us-east1", "name": name, "credentialsSecretRef": {"name": "other"}}});
    fleet.secret("other", json!({"credentials.json": r#"{"type": "external_account", "private_key": "hunter2"}"#}));
    fleet.apply("mcl/own", cluster("absent"));
    assert!(!fleet.await_reason("mcl/own", "InvalidCredentials").contains("hunter2"));
    fleet.secret("other", clouds.google_credentials());
    assert_mentions(&fleet.await_reason("mcl/own", "CloudRefused"), &["NOT_FOUND"]);
}

#[test]
fn the_servers_workload_identity_serves_only_the_listed_namespaces() {
    let (clouds, other) =
        start(|clouds| ["azure", "google"].map(|cloud| format!("--{cloud}-endpoint-url={}", clouds.url())).into());
    clouds.put_gke("p", "us-east1", "web", json!({}));
    clouds.put_aks(SUBSCRIPTION, "group", "web", false);
    // The first refusal is not the last word.
    clouds.refuse_next_google_token();
    for (fleet, reason) in [(&other.in_default(), "Connected"), (&other, "NoCredentials")] {
        fleet.apply("mcl/gke", json!({"gke": {"project": "p", "location": "us-east1", "name": "web"}}));
        fleet.apply(
            "mcl/aks",
            json!({"aks": {"subscriptionID": SUBSCRIPTION, "resourceGroup": "group", "name": "web"}}),
        );
        ["mcl/gke", "mcl/aks"].into_iter().for_each(|cluster| drop(fleet.await_reason(cluster, reason)));
    }
    assert!(clouds.hosts().iter().all(|host| host.starts_with("127.")));

    // Its tokens go in no Secret, and a plan gets its own.
    let own = other.in_default();
    let plan = own.plan(json!({"clusterSelector": {}, "components": [own.helm("web", json!({}))]}), "");
    assert_mentions(&plan.stdout, &["Install web 1.0.0 on aks, gke", "+kind: Deployment"]);
    own.apply(
        "cad/a",
        json!({"clusterRef": {"name": "gke"}, "components": [own.helm("web", json!({"delivery": "Sveltos"}))]}),
    );
    own.await_reason("cad/a", "SveltosUnsupported");
    assert_eq!(own.names("secret"), [""; 0]);
}

#[test]
fn each_clouds_registry_takes_its_identity_and_a_new_token_changes_nothing() {
    let ((clouds, fleet), home) = (start(|_| Vec::new()), Scratch::new("artifact"));
    fleet.secret("aws", AWS.account().credentials());
    clouds.set_token_lifetime(Duration::from_secs(10));
    clouds.registry.push(&Chart::sample("sample", "1.0.0"));
    fleet.add_cluster("one", &WORKLOAD.kubeconfig_text());
    let component = |(provider, host): (&str, &str), secret: &str| {
        let chart = json!({"repository": format!("oci://{host}/charts"), "version": "1.x", "provider": provider, "secretRef": {"name": secret}});
        fleet.helm(secret, json!({"chart": chart}))
    };
    let components = Clouds::REGISTRIES
        .into_iter()
        .zip(["aws", "azure", "google"])
        .map(|(registry, secret)| component(registry, secret));
    fleet.addon("a", components.collect());
    fleet.await_ready("cad/a");

    // Only a new login finds the new version, once the first tokens have expired.
    until("the tokens to expire", || !clouds.has_valid_tokens());
    clouds.registry.push(&Chart::sample("sample", "1.1.0"));
    fleet.reconcile_now("cad/a");
    until("the upgrades", || {
        ["aws", "azure", "google"].iter().all(|release| fleet.history(release) == ["superseded", "deployed"])
    });
    fleet.await_ready("cad/a");
    assert_eq!(fleet.helm_runs().len(), 6);

    let elsewhere = json!({"spec": {"clusterRef": {"name": "one"}, "components": [component(("GCP", "registry.example.com"), "google")]}});
    assert_mentions(&fleet.apply_object("cad/b", elsewhere).text(), &["provider", "pkg.dev"]);

    home.write(
        "map.yaml",
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "pulled"}}).to_string(),
    );
    let artifact = clouds.registry.url().replace("oci://", "") + "/files:latest";
    Command::isolated(&publishing_tool("oras"), home.path())
        .args(&format!("push --plain-http {artifact} map.yaml"))
        .ok();
    let source =
        json!({"oci": {"url": format!("oci://{}/charts/files", Clouds::REGISTRIES[1].1), "provider": "Azure"}});
    let files = json!([{"name": "files", "manifests": {"source": source, "namespace": fleet.namespace}}]);
    let listed = fleet.in_default();
    listed.add_cluster("one", &WORKLOAD.kubeconfig_text());
    for (fleet, reason) in [(&listed, "Converged"), (&fleet, "NoCredentials")] {
        fleet.addon("files", files.clone());
        fleet.await_reason("cad/files", reason);
    }
}

#[test]
fn aws_is_called_through_the_proxy_at_the_endpoints_of_the_regions_partition() {
    let ((clouds, fleet), account) = (start(|_| Vec::new()), AWS.account());
    fleet.secret("aws", account.credentials());
    let eks = json!({"management": "Manage", "region": "cn-north-1", "credentialsSecretRef": {"name": "aws"}, "subnetIDs": ["a", "b"]});
    fleet.apply("mcl/one", json!({"eks": with(eks, json!({"createRole": true}))}));
    until("the cluster", || account.changes().contains(&"CreateCluster".into()));
    let hosts = Vec::from_iter(clouds.hosts().into_iter().filter(|host| !host.starts_with("127.")));
    assert_eq!(hosts, ["eks", "iam", "sts"].map(|service| format!("{service}.cn-north-1.amazonaws.com.cn")));
}
