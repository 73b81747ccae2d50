//! Delivery through Sveltos. All that we write is server-side applied, so the real CRDs refuse any unknown field.

mod quirks;

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use outfitter_lab::{Chart, OciRegistry, Sveltos, eventually, refused_url};
use serde_json::{Value, json};

use super::{
    fleet::{CHARTS, Fleet, Hub, WORKLOAD, assert_mentions, repository, text, until, with},
    shared::Shared,
};

const CONFIG: &str = "/apis/config.projectsveltos.io/v1beta1";
const LIB: &str = "/apis/lib.projectsveltos.io/v1beta1";

static SHARED: Shared<(Sveltos, Arc<Hub>)> = Shared::new(|| {
    let hub = Fleet::alone(&[]).hub;
    hub.plane.install_crd("cluster-api", "cluster.x-k8s.io/v1beta2", "Cluster", "clusters");
    Arc::new((Sveltos::start(&hub.plane), hub))
});

impl Fleet {
    fn with_sveltos() -> Self {
        let shared = SHARED.get();
        let fleet = Self::on(shared.1.clone());
        fleet.hold(shared);
        fleet
    }

    fn delivered(&self, name: &str, changes: Value) -> Value {
        self.helm(name, with(json!({"delivery": "Sveltos"}), changes))
    }

    fn collection(&self, root: &str, plural: &str) -> String {
        format!("{root}/namespaces/{}/{plural}", self.namespace)
    }

    fn on_hub(&self, root: &str, plural: &str) -> Vec<Value> {
        self.hub.plane.api().get(&self.collection(root, plural)).ok()["items"].as_array().unwrap().clone()
    }

    /// The Profile of a release, with its path.
    fn profile(&self, release: &str) -> Option<(Value, String)> {
        let profile = self
            .on_hub(CONFIG, "profiles")
            .into_iter()
            .find(|profile| profile["spec"]["helmCharts"][0]["releaseName"] == release)?;
        let path = format!("{}/{}", self.collection(CONFIG, "profiles"), text(&profile["metadata"]["name"]));
        Some((profile, path))
    }

    /// The names of Sveltos' objects and of the Secrets.
    fn traces(&self) -> Vec<String> {
        let kinds =
            [(CONFIG, "profiles"), (CONFIG, "clustersummaries"), (LIB, "sveltosclusters"), ("/api/v1", "secrets")];
        kinds
            .iter()
            .flat_map(|(root, plural)| self.on_hub(root, plural))
            .map(|object| text(&object["metadata"]["name"]).to_owned())
            .collect()
    }
}

#[test]
fn two_services_are_provisioned_disabled_enabled_and_torn_down_in_order() {
    let fleet = Fleet::alone(&[]);
    let literal = "{{ $labels.instance }} is down";
    let components = |install: bool| {
        json!([
            fleet.delivered("alerts", json!({"values": {"message": literal}})),
            with(fleet.delivered("web", json!({})), json!({"install": install}))
        ])
    };
    let installed = || ["alerts", "web"].map(|release| fleet.history(release).len());
    fleet.service("edge", components(true));
    fleet.addon("direct", json!([fleet.helm("other", json!({}))]));
    assert_mentions(&fleet.await_reason("msvc/edge", "SveltosNotInstalled"), &["does not serve Profile"]);
    fleet.await_ready("cad/direct");

    let sveltos = Sveltos::start(&fleet.hub.plane);
    fleet.await_ready("msvc/edge");
    assert_eq!((installed(), fleet.message("alerts")), ([1, 1], literal.into()));
    let set = |components| {
        fleet.service("edge", components);
        fleet.await_ready("msvc/edge");
        (installed(), fleet.on_hub(CONFIG, "profiles").len())
    };
    assert_eq!(set(components(false)), ([1, 0], 1));
    assert_eq!(set(json!([])), ([0, 0], 0));
    assert_eq!(set(components(true)), ([1, 1], 2));

    // A restart leaves the Profiles as they are, with all the defaults that the CRD has put in.
    let generations =
        || ["alerts", "web"].map(|release| fleet.profile(release).unwrap().0["metadata"]["generation"].clone());
    let before = generations();
    fleet.hub.server.restart();
    let (_, path) = fleet.profile("web").unwrap();
    fleet.hub.plane.api().merge(&path, &json!({"spec": {"tier": 1}})).ok();
    until("the edit to be undone", || fleet.profile("web").unwrap().0["spec"]["tier"] == 2_147_483_547);
    assert_eq!(generations()[0], before[0]);

    sveltos.hold(true);
    fleet.delete("secret/one");
    fleet.delete("mcl/one");
    fleet.await_status("cad/edge.one", "the wait for Sveltos", |status| {
        status.to_string().contains("Sveltos has not let go of Profile").then_some(())
    });
    assert_eq!(
        (fleet.on_hub(LIB, "sveltosclusters").len(), &fleet.get("mcl/one")["metadata"]["finalizers"]),
        (1, &json!(["outfitter.dev/teardown"]))
    );
    sveltos.hold(false);
    fleet.await_gone("mcl/one");
    assert_eq!((installed(), fleet.traces()), ([0, 0], vec![]));
    assert_eq!(fleet.helm_runs(), ["install other", "uninstall other"]);
}

#[test]
fn what_sveltos_never_does_fails_after_the_timeout() {
    let fleet = Fleet::alone(&[]);
    let sveltos = Sveltos::start(&fleet.hub.plane);
    let deliver = |changes| fleet.addon("a", json!([with(fleet.delivered("web", changes), json!({"timeout": "3s"}))]));
    let await_failure = |words: &str| {
        fleet.await_status("cad/a", words, |status| {
            let component = &status["components"][0];
            (component["phase"] == "Failed" && text(&component["message"]).contains(words)).then_some(())
        })
    };
    sveltos.hold(true);
    deliver(json!({}));
    await_failure("after 3s: Sveltos has not taken up the Profile");
    sveltos.hold(false);
    fleet.await_ready("cad/a");
}

#[test]
fn the_servers_own_credentials_are_not_shared_for_an_addon_that_outlives_its_cluster() {
    let fleet = Fleet::with_sveltos();
    fleet.addon("a", json!([fleet.delivered("web", json!({}))]));
    fleet.await_ready("cad/a");
    fleet.patch("mcl/one", json!({"metadata": {"finalizers": null}, "spec": {"suspend": true}}));
    fleet.delete("mcl/one");
    eventually("the cluster to go", || {
        let reply = fleet.hub.plane.api().merge(&fleet.path("mcl/one"), &json!({"metadata": {"finalizers": null}}));
        (reply.code == 404).then_some(()).ok_or(reply.text())
    });
    fleet
        .hub
        .plane
        .kubectl(&format!(
            "create rolebinding all --clusterrole admin --serviceaccount {0}:addons -n {0}",
            fleet.namespace
        ))
        .ok();
    fleet.apply("mcl/one", json!({"hub": {"serviceAccountName": "addons"}}));
    fleet.await_reason("mcl/one", "Connected");
    fleet.delete("cad/a");
    assert_mentions(&fleet.await_reason("cad/a", "SveltosUnsupported"), &["own credentials", "Orphan"]);
    let shared = fleet.hub.plane.api().get(&fleet.path("secret/one-outfitter-sveltos")).json();
    let kubeconfig = BASE64_STANDARD.decode(shared["data"]["kubeconfig"].as_str().unwrap_or_default()).unwrap();
    assert!(!String::from_utf8_lossy(&kubeconfig).contains(&fleet.hub.plane.url()));
}

#[test]
fn a_crd_among_the_templates_outlives_its_release() {
    let fleet = Fleet::with_sveltos();
    let group = format!("{}.example.com", fleet.namespace);
    let chart = fleet.chart("1.0.0", &[("templates/crd.yaml", &super::charts::crd(&group, "things", "a"))]);
    fleet.addon("a", json!([fleet.delivered("web", chart)]));
    fleet.await_ready("cad/a");
    fleet.delete("cad/a");
    fleet.await_gone("cad/a");
    let crd = WORKLOAD.api().get(&format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/things.{group}"));
    assert_eq!((&crd.ok()["metadata"]["deletionTimestamp"], fleet.live("cm/web")), (&Value::Null, Value::Null));
}

#[test]
fn a_provisioned_that_describes_the_previous_spec_is_not_ready() {
    let fleet = Fleet::alone(&[]);
    let sveltos = Sveltos::start(&fleet.hub.plane);
    let components = |message: &str| {
        let values = json!({"values": {"message": message}});
        json!([
            fleet.delivered("web", values.clone()),
            with(fleet.helm("after", values), json!({"dependsOn": ["web"]}))
        ])
    };
    fleet.addon("a", components("first"));
    fleet.await_ready("cad/a");

    sveltos.hold(true);
    fleet.addon("a", components("second"));
    fleet.await_reason("cad/a", "AwaitingSveltos");
    let summary = || fleet.on_hub(CONFIG, "clustersummaries").remove(0);
    until("the summary to copy the spec", || {
        summary()["spec"]["clusterProfileSpec"] == fleet.profile("web").unwrap().0["spec"]
    });
    assert_eq!(summary()["status"]["featureSummaries"][0]["status"], "Provisioned");
    // A new task starts from nothing, so what it says is a verdict on that summary.
    fleet.hub.server.restart();
    fleet.addon("probe", json!([fleet.helm("other", json!({}))]));
    fleet.await_ready("cad/probe");
    fleet.await_reason("cad/a", "AwaitingSveltos");
    assert_eq!(fleet.message("after"), "first");

    sveltos.hold(false);
    fleet.await_ready("cad/a");
    assert_eq!([fleet.message("web"), fleet.message("after")], ["second", "second"]);
    assert_eq!(fleet.traces().iter().filter(|name| name.contains("-values-")).count(), 1);
}

#[test]
fn failures_and_conflicts_come_back_in_sveltos_words_without_secrets() {
    let fleet = Fleet::with_sveltos();
    let chart = fleet.chart(
        "1.0.0",
        &[("templates/check.yaml", "{{ with .Values.reject }}{{ fail (print \"refused \" .) }}{{ end }}")],
    );
    fleet.secret("private", json!({"values.yaml": "reject: hunter2-secret"}));
    let component = fleet.delivered("web", with(chart, json!({"valuesFrom": [{"kind": "Secret", "name": "private"}]})));
    fleet.addon("a", json!([fleet.helm("first", json!({})), with(component, json!({"dependsOn": ["first"]}))]));
    assert_mentions(&fleet.await_reason("cad/a", "SveltosFailed"), &["Sveltos: ", "refused [redacted]"]);
    assert!(!fleet.profile("web").unwrap().0.to_string().contains("hunter2"));
    fleet.secret("private", json!({"values.yaml": "message: mended"}));
    fleet.await_ready("cad/a");
    assert!(!fleet.hub.server.logs().contains("hunter2"));

    let chart = json!({"repositoryURL": CHARTS.url(), "repositoryName": "theirs", "chartName": "theirs/sample", "chartVersion": "1.0.0", "releaseName": "taken", "releaseNamespace": fleet.namespace});
    let spec = json!({"clusterRefs": fleet.profile("web").unwrap().0["spec"]["clusterRefs"], "helmCharts": [chart]});
    let theirs = json!({"apiVersion": "config.projectsveltos.io/v1beta1", "kind": "Profile", "metadata": {"name": "theirs"}, "spec": spec});
    fleet.hub.plane.api().post(&fleet.collection(CONFIG, "profiles"), &theirs).ok();
    until("their release", || fleet.history("taken") == ["deployed"]);
    let want =
        |adopt: &str| fleet.addon("b", json!([with(fleet.delivered("taken", json!({})), json!({"adopt": adopt}))]));
    want("Never");
    fleet.await_reason("cad/b", "NotOwned");
    want("Always");
    assert_mentions(&fleet.await_reason("cad/b", "SveltosConflict"), &["theirs"]);
    fleet.delete("cad/b");
    fleet.await_gone("cad/b");
    assert_eq!(fleet.history("taken"), ["deployed"]);
}

#[test]
fn a_profile_that_is_edited_or_deleted_is_restored_and_its_release_stays() {
    let fleet = Fleet::with_sveltos();
    fleet.addon("a", json!([fleet.delivered("web", json!({}))]));
    fleet.await_ready("cad/a");
    let ((profile, path), uid) = (fleet.profile("web").unwrap(), fleet.live("deploy/web")["metadata"]["uid"].clone());
    assert!(profile["metadata"]["ownerReferences"].is_null());

    let edit =
        json!({"spec": {"clusterSelector": {"matchLabels": {"a": "b"}}, "stopMatchingBehavior": "WithdrawPolicies"}});
    fleet.hub.plane.api().merge(&path, &edit).ok();
    until("the edit to be undone", || {
        fleet.profile("web").is_some_and(|(now, _)| {
            now["spec"]["clusterSelector"]["matchLabels"].is_null()
                && now["spec"]["stopMatchingBehavior"] == "LeavePolicies"
        })
    });
    until("Sveltos to see that", || {
        fleet.on_hub(CONFIG, "clustersummaries")[0]["spec"]["clusterProfileSpec"]["helmCharts"]
            == fleet.profile("web").unwrap().0["spec"]["helmCharts"]
    });
    fleet.hub.plane.api().delete(&path).ok();
    until("a new Profile", || {
        fleet.profile("web").is_some_and(|(now, _)| now["metadata"]["uid"] != profile["metadata"]["uid"])
    });
    fleet.await_ready("cad/a");

    fleet.hub.plane.kubectl(&format!("delete namespace {} --timeout 120s", fleet.namespace)).ok();
    assert_eq!(fleet.live("deploy/web")["metadata"]["uid"], uid);
}

#[test]
fn settings_carry_over_and_what_sveltos_cannot_do_is_refused_by_field() {
    let fleet = Fleet::with_sveltos();
    let registry = OciRegistry::private("user", "right");
    registry.push(&Chart::sample("sample", "2.0.0"));
    fleet.secret("registry", json!({"username": "user", "password": "right\n", "ca.crt": registry.ca_pem()}));
    let chart = json!({"repository": registry.url(), "secretRef": {"name": "registry"}});
    let drift = json!({"timeout": "90s", "drift": {"ignore": [{"kind": "Deployment", "paths": ["/spec/replicas"]}]}});
    let overrides = json!([{"kubernetesVersion": ">=1.34", "components": [{"name": "web", "helm": {"chart": {"version": "2.0.0"}}}]}]);
    let spec = json!({"clusterRef": {"name": "one"}, "priority": 7, "components": [with(fleet.delivered("web", json!({"chart": chart, "crds": "Skip"})), drift)], "overrides": overrides});
    fleet.apply("cad/a", spec.clone());
    until("the Profile", || fleet.profile("web").is_some());
    let profile = fleet.profile("web").unwrap().0["spec"].clone();
    let (chart, access) = (&profile["helmCharts"][0], &profile["helmCharts"][0]["registryCredentialsConfig"]);
    let carried = json!([
        profile["tier"],
        profile["syncMode"],
        profile["driftExclusions"],
        chart["chartVersion"],
        chart["options"]["timeout"],
        chart["options"]["skipCRDs"]
    ]);
    assert_eq!(
        carried,
        json!([2_147_483_640, "ContinuousWithDriftDetection", [{"paths": ["/spec/replicas"], "target": {"kind": "Deployment"}}], "2.0.0", "1m30s", true])
    );
    // Sveltos would keep any other kind of login by its host, for every namespace.
    let login = fleet.get(&format!("secret/{}", text(&access["credentials"]["name"])));
    let host = text(&chart["repositoryURL"]).split('/').nth(2).unwrap();
    let config = BASE64_STANDARD.encode(json!({"auths": {host: {"auth": "dXNlcjpyaWdodA=="}}}).to_string());
    assert_eq!(
        login["data"],
        json!({text(&access["key"]): config, "ca.crt": BASE64_STANDARD.encode(registry.ca_pem())})
    );
    assert_eq!(login["type"], "kubernetes.io/dockerconfigjson");
    assert_eq!(access["ca"], access["credentials"]);

    let refusal = |name, component: Value| {
        fleet
            .apply_object(
                name,
                json!({"spec": with(spec.clone(), json!({"components": [component], "overrides": []}))}),
            )
            .text()
    };
    assert_mentions(
        &refusal("cad/a", fleet.helm("web", json!({"delivery": "Direct"}))),
        &["spec.components[0].helm.delivery", "immutable"],
    );
    let impossible = with(
        fleet.delivered("web", json!({"storageNamespace": "flux", "onFailure": "Rollback"})),
        json!({"placement": "Hub", "drift": {"policy": "Report"}}),
    );
    let fields = ["placement", "drift.policy", "helm.storageNamespace", "helm.onFailure"]
        .map(|field| format!("spec.components[0].{field}: Forbidden: Sveltos cannot"));
    assert_mentions(&refusal("cad/b", impossible), &fields.each_ref().map(String::as_str));

    fleet.apply("mcl/hub", json!({"hub": {"serviceAccountName": "addons"}}));
    fleet.apply("cad/local", json!({"clusterRef": {"name": "hub"}, "components": [fleet.delivered("web", json!({}))]}));
    fleet.await_reason("cad/local", "SveltosUnsupported");
}

#[test]
fn a_registration_that_exists_is_used_and_kept() {
    let fleet = Fleet::with_sveltos();
    let api = fleet.hub.plane.api();
    let spec = json!({"kubeconfigName": "one", "kubeconfigKeyName": "value"});
    api.post(&fleet.collection(LIB, "sveltosclusters"), &json!({"apiVersion": "lib.projectsveltos.io/v1beta1", "kind": "SveltosCluster", "metadata": {"name": "one"}, "spec": spec})).ok();
    fleet.addon("a", json!([fleet.delivered("web", json!({}))]));
    fleet.await_ready("cad/a");
    fleet.delete("mcl/one");
    fleet.await_gone("mcl/one");
    assert_eq!((fleet.traces(), fleet.history("web")), (vec!["one".into(), "one".into()], vec![]));

    let cluster = json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "metadata": {"name": "capi"}, "spec": {"paused": false}});
    api.post(&fleet.collection("/apis/cluster.x-k8s.io/v1beta2", "clusters"), &cluster).ok();
    fleet.secret("capi-kubeconfig", json!({"value": WORKLOAD.kubeconfig_text()}));
    fleet.apply("mcl/capi", json!({"kubeconfig": {"secretRef": {"name": "capi-kubeconfig"}}}));
    fleet.apply("cad/b", json!({"clusterRef": {"name": "capi"}, "components": [fleet.delivered("web", json!({}))]}));
    until("the Profile", || fleet.profile("web").is_some());
    assert_eq!(fleet.profile("web").unwrap().0["spec"]["clusterRefs"][0]["kind"], "Cluster");
    assert_eq!(fleet.on_hub(LIB, "sveltosclusters").len(), 1);
}

#[test]
fn a_release_passes_between_deliveries_and_orphan_leaves_it_even_on_a_dead_cluster() {
    let fleet = Fleet::with_sveltos();
    let step = |name, delivery: &str| {
        fleet.addon(
            "a",
            json!([fleet.helm(name, json!({"releaseName": "web", "delivery": delivery, "values": {"message": name}}))]),
        );
        fleet.await_ready("cad/a");
        assert_eq!(fleet.message("web"), name);
        (fleet.live("deploy/web")["metadata"]["uid"].clone(), fleet.on_hub(CONFIG, "profiles").len())
    };
    let (uid, _) = step("first", "Direct");
    assert_eq!(step("second", "Sveltos"), (uid.clone(), 1));
    assert_eq!(step("third", "Sveltos"), (uid.clone(), 1));
    assert_eq!(step("fourth", "Direct"), (uid.clone(), 0));
    assert_eq!(step("fifth", "Sveltos"), (uid.clone(), 1));

    let dead = refused_url();
    fleet.secret("one", json!({"value": WORKLOAD.kubeconfig_text().replace(&WORKLOAD.url(), &dead)}));
    fleet.await_reason("mcl/one", "Unreachable");
    fleet.delete("mcl/one");
    fleet.await_reason("cad/a", "ClusterUnreachable");
    fleet.patch("mcl/one", json!({"spec": {"deletionPolicy": "Orphan"}}));
    fleet.await_gone("mcl/one");
    until("Sveltos to let go", || fleet.traces() == ["one"]);
    assert_eq!(fleet.live("deploy/web")["metadata"]["uid"], uid);
}

#[test]
fn wait_conditions_hold_a_profile_back_and_then_its_readiness() {
    let fleet = Fleet::with_sveltos();
    WORKLOAD.create_namespace(&fleet.namespace);
    let conditions = json!({"waitForPreCondition": fleet.gate("before"), "waitForPostCondition": fleet.gate("after")});
    fleet.addon("a", json!([with(fleet.delivered("web", json!({})), conditions)]));
    fleet.await_component("cad/a", "web", "WaitingForPreCondition");
    assert!(fleet.profile("web").is_none());
    fleet.set_gate("before", "open");
    fleet.await_component("cad/a", "web", "WaitingForPostCondition");
    assert_eq!(fleet.history("web"), ["deployed"]);
    fleet.set_gate("after", "open");
    fleet.await_ready("cad/a");
}
