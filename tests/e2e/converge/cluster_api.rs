//! Clusters of Cluster API and its hooks. The tests play its controllers.

use std::sync::{Arc, LazyLock};

use outfitter_lab::{Api, Port, eventually};
use serde_json::{Value, json};

use super::fleet::{Fleet, Hub, WORKLOAD, assert_mentions, text, until, with};

const HOOKS: &str = "hooks.runtime.cluster.x-k8s.io/v1alpha1";

pub(super) struct HookHub(Arc<Hub>, Port);

pub(super) static SHARED: LazyLock<HookHub> = LazyLock::new(HookHub::start);

impl HookHub {
    fn start() -> Self {
        let port = Port::reserve();
        let hub = Fleet::alone(&["--hook-port", &port.number.to_string()]).hub;
        hub.plane.install_crd("cluster-api", "cluster.x-k8s.io/v1beta2", "Cluster", "clusters");
        hub.plane.install_open_crd("controlplane.cluster.x-k8s.io/v1beta2", "LabControlPlane", "labcontrolplanes");
        Self(hub, port)
    }

    /// A fleet whose ManagedCluster `capi` is the Cluster `c`, at 1.33.
    pub(super) fn fleet(&self) -> Fleet {
        let fleet = Fleet::on(self.0.clone());
        fleet.secret("c-kubeconfig", json!({"value": WORKLOAD.kubeconfig_text()}));
        fleet.apply("plane/c", json!({}));
        fleet.set_control_plane_version("v1.33.0");
        let plane = json!({"apiGroup": "controlplane.cluster.x-k8s.io", "kind": "LabControlPlane", "name": "c"});
        let spec = json!({"controlPlaneRef": plane, "topology": {"classRef": {"name": "class"}, "version": "v1.33.0"}});
        let metadata = json!({"labels": {"tier": "edge"}, "finalizers": ["cluster.cluster.x-k8s.io"]});
        fleet.apply_object("cluster/c", json!({"metadata": metadata, "spec": spec})).ok();
        fleet.apply("mcl/capi", json!({"clusterAPI": {"name": "c"}}));
        fleet
    }

    fn post(&self, path: &str, body: &Value) -> Value {
        let api = Api::new(&self.1.url("https"), &self.0.server.ca_pem());
        api.post(&format!("/{HOOKS}/{path}?timeout=10s"), body).ok()
    }

    /// Calls a hook by the handler that discovery names. Returns the message if it is held.
    fn call(&self, fleet: &Fleet, hook: &str, fields: Value) -> Option<String> {
        let discovery = self.post("discovery", &json!({"apiVersion": HOOKS, "kind": "DiscoveryRequest"}));
        let handlers = discovery["handlers"].as_array().unwrap();
        let handler = handlers.iter().find(|handler| handler["requestHook"]["hook"] == hook).unwrap();
        let request = json!({"apiVersion": HOOKS, "kind": format!("{hook}Request"), "cluster": fleet.get("cluster/c")});
        let answer = self.post(&format!("{}/{}", hook.to_lowercase(), text(&handler["name"])), &with(request, fields));
        assert_eq!((text(&answer["status"]), text(&answer["kind"])), ("Success", format!("{hook}Response").as_str()));
        answer["retryAfterSeconds"].as_u64().filter(|seconds| *seconds > 0).map(|_| text(&answer["message"]).into())
    }

    fn await_release(&self, fleet: &Fleet, hook: &str, fields: Value) {
        eventually(&format!("{hook} to be let go"), || self.call(fleet, hook, fields.clone()).map_or(Ok(()), Err));
    }
}

impl Fleet {
    fn set_control_plane_version(&self, version: &str) {
        self.hub
            .plane
            .api()
            .merge(&format!("{}/status", self.path("plane/c")), &json!({"status": {"version": version}}))
            .ok();
    }

    fn addon_on_capi(&self, spec: Value) {
        self.apply("cad/a", with(json!({"clusterRef": {"name": "capi"}}), spec));
    }
}

#[test]
fn an_upgrade_is_held_until_its_stages_are_done_even_across_a_kill() {
    let hub = HookHub::start();
    let fleet = hub.fleet();
    let says = |message: &str| json!({"values": {"message": message}});
    let changes = json!([{"name": "cni", "helm": says("new")}, {"name": "late", "helm": says("new")}, {"name": "old", "install": false}]);
    fleet.addon_on_capi(json!({
        "components": [fleet.helm("cni", says("old")), fleet.helm("old", json!({})), fleet.helm("late", with(says("old"), json!({"chart": {"version": "1.x"}})))],
        "overrides": [{"kubernetesVersion": ">=1.34", "components": changes}],
        "stages": {
            "BeforeClusterUpgrade": [{"component": "cni"}, {"component": "old", "action": "Delete", "waitForPreCondition": fleet.gate("gate")}],
            "AfterControlPlaneUpgrade": [{"component": "late"}],
        },
    }));
    fleet.await_ready("cad/a");
    assert_eq!(fleet.message("cni"), "old");

    let upgrade = json!({"fromKubernetesVersion": "v1.33.0", "toKubernetesVersion": "v1.34.0"});
    let held = || hub.call(&fleet, "BeforeClusterUpgrade", upgrade.clone());
    assert_mentions(&held().unwrap(), &["not yet seen"]);
    fleet.patch("cluster/c", json!({"spec": {"topology": {"version": "v1.34.0"}}}));
    fleet.await_stages("cad/a", &["Ready", "WaitingForPreCondition"], "gate");
    assert_mentions(&held().unwrap(), &["ClusterAddons a"]);

    hub.0.server.kill();
    hub.0.server.restart();
    assert_mentions(&held().unwrap(), &["ClusterAddons a"]);
    assert_eq!(fleet.history("old"), ["deployed"]);
    fleet.set_gate("gate", "open");
    hub.await_release(&fleet, "BeforeClusterUpgrade", upgrade.clone());
    assert_eq!(
        [fleet.message("cni"), fleet.message("late"), fleet.message("old")],
        [json!("new"), json!("old"), Value::Null]
    );
    assert_eq!(fleet.history("cni"), ["superseded", "deployed"]);

    let reached = json!({"kubernetesVersion": "v1.34.0"});
    assert!(hub.call(&fleet, "AfterControlPlaneUpgrade", reached.clone()).is_some());
    fleet.set_control_plane_version("v1.34.0");
    hub.await_release(&fleet, "AfterControlPlaneUpgrade", reached.clone());
    assert_eq!(fleet.message("late"), "new");
    hub.await_release(&fleet, "AfterClusterUpgrade", reached);
    fleet.await_status("mcl/capi", "no upgrade", |status| status["upgrade"].is_null().then_some(()));
    fleet.await_ready("cad/a");
    assert_eq!((held(), fleet.history("cni").len()), (None, 2));
}

#[test]
fn a_deletion_is_held_until_its_stages_are_done_and_a_forged_call_changes_nothing() {
    let fleet = SHARED.fleet();
    let stages = json!([{"component": "backup", "waitForPostCondition": fleet.gate("gate")}, {"component": "lb", "action": "Delete"}]);
    let needs = |name, dependency: &str| with(fleet.helm(name, json!({})), json!({"dependsOn": [dependency]}));
    let components = [needs("backup", "lb"), fleet.helm("lb", json!({}))];
    fleet.apply("cad/b", json!({"clusterRef": {"name": "capi"}, "components": [needs("cni", "a/lb")]}));
    fleet.addon_on_capi(json!({"components": components, "stages": {"BeforeClusterDelete": stages}}));
    fleet.await_ready("cad/a");
    fleet.await_ready("cad/b");
    let releases = || ["backup", "lb", "cni"].map(|release| fleet.history(release).len());

    let forged = json!({"cluster": {"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}});
    assert!(SHARED.call(&fleet, "BeforeClusterDelete", forged).is_some());
    // A pass that began after the call has ended when the new generation is Ready.
    fleet.patch(
        "cad/a",
        json!({"spec": {"overrides": [{"kubernetesVersion": "<1.0", "components": [{"name": "lb"}]}]}}),
    );
    fleet.await_ready("cad/a");
    assert_eq!(releases(), [0, 1, 1]);

    fleet.delete("cluster/c");
    fleet.await_stages("cad/a", &["WaitingForPostCondition", "Pending"], "gate");
    assert_mentions(&SHARED.call(&fleet, "BeforeClusterDelete", json!({})).unwrap(), &["ClusterAddons a"]);
    assert_eq!(releases(), [1, 1, 1]);
    fleet.set_gate("gate", "open");
    SHARED.await_release(&fleet, "BeforeClusterDelete", json!({}));
    assert_eq!(releases(), [1, 0, 1]);

    // Once the Cluster is gone there is nothing to uninstall from, though here the server lives on.
    fleet.patch("cluster/c", json!({"metadata": {"finalizers": null}}));
    fleet.await_status("mcl/capi", "Gone", |status| (status["clusterAPI"]["presence"] == "Gone").then_some(()));
    fleet.delete("cad/a");
    fleet.await_gone("cad/a");
    assert_eq!(releases(), [1, 0, 1]);
}

#[test]
fn a_suspended_addon_that_holds_up_a_deletion_says_how_to_free_it() {
    let fleet = SHARED.fleet();
    let stages = json!({"BeforeClusterDelete": [{"component": "web", "action": "Delete"}]});
    fleet.addon_on_capi(json!({"components": [fleet.helm("web", json!({}))], "stages": stages, "suspend": true}));
    fleet.await_reason("cad/a", "Suspended");
    fleet.delete("cluster/c");
    let says_how = |status: &Value| status["conditions"].to_string().contains("deletionPolicy: Orphan").then_some(());
    fleet.await_status("cad/a", "the way out", says_how);
    assert_eq!(fleet.await_event("Suspended")["type"], "Warning");
    assert!(SHARED.call(&fleet, "BeforeClusterDelete", json!({})).is_some());
    fleet.patch("mcl/capi", json!({"spec": {"deletionPolicy": "Orphan"}}));
    SHARED.await_release(&fleet, "BeforeClusterDelete", json!({}));
}

#[test]
fn a_cluster_that_is_not_managed_is_never_held() {
    let fleet = SHARED.fleet();
    let stranger = json!({"cluster": {"metadata": {"name": "other"}}, "toKubernetesVersion": "v1.40.0", "kubernetesVersion": "v1.40.0"});
    let stages = json!({"BeforeClusterDelete": [{"component": "web", "action": "Delete"}]});
    fleet.addon_on_capi(json!({"components": [fleet.helm("web", json!({}))], "stages": stages}));
    for hook in outfitter_api::Hook::ALL {
        assert_eq!(SHARED.call(&fleet, &format!("{hook:?}"), stranger.clone()), None);
    }
    assert_eq!(SHARED.post("beforeclusterdelete/before-cluster-delete", &json!("junk"))["status"], "Failure");
}

#[test]
fn labels_objects_and_pause_come_from_the_cluster() {
    let fleet = SHARED.fleet();
    let template = "message: {{ .CAPI.Cluster.metadata.labels.tier }}-{{ .CAPI.ControlPlane.status.version }}";
    let components = json!([fleet.helm("web", json!({"valuesTemplate": template}))]);
    fleet.apply("msvc/s", json!({"clusterSelector": {"matchExpressions": [{"key": "tier", "operator": "Exists"}]}, "components": components}));
    fleet.await_message("web", "edge-v1.33.0");

    fleet.patch("cluster/c", json!({"metadata": {"labels": {"tier": "core"}}, "spec": {"paused": true}}));
    until("the label", || fleet.get("mcl/capi")["metadata"]["labels"]["tier"] == "core");
    let addons = fleet.hub.plane.api().get(fleet.path("cad/").trim_end_matches('/')).ok();
    fleet.await_reason(&format!("cad/{}", text(&addons["items"][0]["metadata"]["name"])), "Suspended");
    assert_eq!(fleet.message("web"), "edge-v1.33.0");
    fleet.patch("cluster/c", json!({"spec": {"paused": false}}));
    fleet.await_message("web", "core-v1.33.0");
}

#[test]
fn a_hub_may_gain_cluster_api_later_and_serve_only_v1beta1() {
    let fleet = Fleet::alone(&[]);
    fleet.secret("c-kubeconfig", json!({"value": WORKLOAD.kubeconfig_text()}));
    fleet.apply("mcl/capi", json!({"clusterAPI": {"name": "c"}}));
    fleet.await_reason("mcl/capi", "ClusterAPINotInstalled");
    fleet.hub.plane.install_open_crd("cluster.x-k8s.io/v1beta1", "Cluster", "clusters");
    fleet.apply("oldcluster/c", json!({"controlPlaneEndpoint": {"host": "first"}}));
    let template = "message: {{ .CAPI.Cluster.spec.controlPlaneEndpoint.host }}";
    fleet.addon_on_capi(json!({"components": [fleet.helm("web", json!({"valuesTemplate": template}))]}));
    fleet.await_message("web", "first");
    fleet.apply("oldcluster/c", json!({"controlPlaneEndpoint": {"host": "second"}}));
    fleet.await_message("web", "second");
}

#[test]
fn the_shipped_extension_config_is_valid() {
    let plane = &SHARED.0.plane;
    plane.install_crd("cluster-api", "runtime.cluster.x-k8s.io/v1beta2", "ExtensionConfig", "extensionconfigs");
    let manifest = include_str!("../../../manifests/cluster-api-hooks.yaml");
    let created = plane.kubectl("apply --validate=strict --dry-run=server -f -").stdin(manifest).ok();
    assert_mentions(&created, &["extensionconfig.runtime.cluster.x-k8s.io/outfitter created"]);
}
