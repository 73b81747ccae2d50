//! Clusters that are reached by an agent's tunnel, through the hub's kube-apiserver.

use std::sync::Arc;

use outfitter_lab::{Agent, ControlPlane, Etcd, Line, Outfitter, Relay};
use serde_json::{Value, json};

use super::{
    fleet::{BY_AGENT, Fleet, Hub, WORKLOAD, assert_mentions, text, until, with},
    health::HOOK,
    restarts::begin_slow_upgrade,
};

macro_rules! by_agent {
    ($($module:ident::$test:ident,)*) => {$(
        #[test]
        fn $test() {
            BY_AGENT.set(true);
            super::$module::$test();
        }
    )*};
}

by_agent! {
    drift::report_only_tells_and_ignore_does_not_look,
    drift::drift_is_corrected_at_a_resync_without_helm,
    health::a_hook_that_follows_the_install_runs_before_the_workloads_are_healthy,
    health::a_failed_upgrade_is_rolled_back_once_and_a_failed_install_is_never_uninstalled,
    objects::manifests_are_applied_in_a_working_order_pruned_and_removed,
    objects::a_secret_copy_follows_its_source_and_outlives_its_loss,
    removal::teardown_goes_in_reverse_and_waits_under_each_propagation_policy,
    stages::a_first_install_takes_its_stages_in_order_and_waits_for_a_condition,
    values::secret_values_show_nowhere_even_when_they_cause_the_failure,
}

impl Fleet {
    fn agent(&self, name: &str, kubeconfig: &str) -> Agent {
        let agent = Agent::join(&self.hub.plane, crate::binary(), (&self.namespace, name), kubeconfig);
        self.await_reason(&format!("mcl/{name}"), "Connected");
        agent
    }

    pub(super) fn plan_of(&self, component: Value) -> String {
        let spec = json!({"clusterSelector": {}, "components": [component]});
        let service = json!({"apiVersion": "outfitter.dev/v1alpha1", "kind": "ManagedService", "metadata": {"name": "edge"}, "spec": spec});
        self.outfitter("plan -f -").stdin(&service.to_string()).run().stdout
    }
}

fn has_tunnels(server: &Outfitter, count: usize) -> bool {
    server.direct().with_token("admin").get("/metrics").text().contains(&format!("\noutfitter_tunnels {count}\n"))
}

#[test]
fn an_upgrade_outlives_a_kill_of_the_agent_and_one_of_the_server() {
    let fleet = Fleet::empty(Hub::start(&[]));
    let (server, agent) = (&fleet.hub.server, fleet.agent("one", &WORKLOAD.kubeconfig_text()));
    fleet.addon("a", json!([fleet.helm("web", fleet.chart("1.0.0", &[HOOK]))]));
    fleet.await_ready("cad/a");
    let uid = fleet.live("deploy/web")["metadata"]["uid"].take();
    let finish = |message| {
        WORKLOAD.kubelet().release(&fleet.namespace, "hook");
        fleet.await_ready("cad/a");
        assert_eq!((fleet.message("web"), fleet.history("web").pop()), (json!(message), Some("deployed".into())));
    };

    begin_slow_upgrade(&fleet, "without its agent");
    agent.kill();
    assert_mentions(&fleet.await_reason("mcl/one", "Unreachable"), &["its agent is not connected"]);
    agent.restart();
    finish("without its agent");

    begin_slow_upgrade(&fleet, "without its server");
    server.kill();
    server.restart();
    finish("without its server");
    assert_eq!(fleet.live("deploy/web")["metadata"]["uid"], uid);

    // The resync is ten minutes away.
    until("the watches", || fleet.get("cad/a")["status"]["components"][0]["lastCheck"]["watched"] == true);
    fleet.patch_live("cm/web", json!({"data": {"message": "edited"}}));
    fleet.await_message("web", "without its server");
    let secrets = fleet.hub.plane.kubectl(&format!("get secrets -n {} -o name", fleet.namespace)).ok();
    assert_eq!(secrets, "secret/outfitter-agent-one\n");
}

#[test]
fn a_plan_and_a_lookup_see_the_cluster() {
    let fleet = Fleet::empty(Fleet::new().hub);
    let _agent = fleet.agent("one", &WORKLOAD.kubeconfig_text());
    let map = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: seen}\ndata:\n  message: {{ (lookup `v1` `Namespace` `` `kube-system`).metadata.uid }}";
    let web = fleet.helm("web", fleet.chart("1.0.0", &[("templates/seen.yaml", map)]));
    let status = fleet.get("mcl/one")["status"].take();
    // Without the cluster, the lookup would find nothing and the rendering fail.
    assert_mentions(&fleet.plan_of(web.clone()), &["Install web", "+  name: seen"]);
    fleet.addon("a", json!([web]));
    fleet.await_message("seen", text(&status["clusterID"]));
    assert!(status["apiServer"].is_null());
}

#[test]
fn an_agent_opens_its_own_tunnel_alone_and_loses_it_with_its_token() {
    let plane = ControlPlane::workload_with("--enable-priority-and-fairness=true");
    let fleet = Fleet::empty(Arc::new(Hub { server: Outfitter::start(&plane, crate::binary(), &[]), plane }));
    let (hub, namespace, kubeconfig) = (&fleet.hub.plane, &*fleet.namespace, WORKLOAD.kubeconfig_text());
    let agent = fleet.agent("one", &kubeconfig);
    fleet.apply("mcl/two", json!({"agent": {}}));
    fleet.await_reason("mcl/two", "Unreachable");
    until("the tunnel to hold none of the hub's seats", || {
        let metrics = hub.api().get("/metrics").text();
        let seats = metrics.lines().filter(|line| line.starts_with("apiserver_flowcontrol_current_executing_seats{"));
        Vec::from_iter(seats.filter(|line| line.contains("service-accounts")).map(|line| line.ends_with(" 0")))
            == [true]
    });

    hub.kubectl(&format!("create rolebinding alice --clusterrole outfitter:view --user alice -n {namespace}")).ok();
    for (credentials, refusal) in
        [(agent.hub_kubeconfig.clone(), "cannot watch"), (hub.kubeconfig_with_token("alice"), "cannot create")]
    {
        let other = Agent::start(crate::binary(), (namespace, "two"), &credentials, &kubeconfig);
        until(refusal, || other.log().contains(refusal));
    }
    let rights = hub
        .kubectl(&format!(
            "auth can-i --list -n {namespace} --as system:serviceaccount:{namespace}:outfitter-agent-one"
        ))
        .ok();
    let is_everyones = |line: &&str| line.starts_with([' ', 'R']) || line.starts_with("selfsubject");
    let rights = Vec::from_iter(rights.lines().filter(|line| !is_everyones(line)).flat_map(str::split_whitespace));
    assert_eq!(rights, ["managedclusters.outfitter.dev/tunnel", "[]", "[one]", "[create", "watch]"]);
    assert!(has_tunnels(&fleet.hub.server, 1));

    // The same manifest, applied on another cluster.
    let twin = Agent::start(crate::binary(), (namespace, "one"), &agent.hub_kubeconfig, &hub.kubeconfig_text());
    fleet.await_reason("mcl/one", "ClusterChanged");
    twin.kill();
    fleet.await_reason("mcl/one", "Connected");

    fleet.delete("secret/outfitter-agent-one");
    fleet.await_reason("mcl/one", "Unreachable");
    until("the agent to be turned away", || agent.log().contains("Unauthorized"));
    assert!(has_tunnels(&fleet.hub.server, 0));
}

#[test]
fn a_change_has_failed_if_the_agent_could_not_dial_the_hub_again() {
    let fleet = Fleet::empty(Fleet::new().hub);
    let (plane, kubeconfig) = (&fleet.hub.plane, WORKLOAD.kubeconfig_text());
    let line = Relay::to(plane.port());
    let by_line = fleet.agent("one", &kubeconfig).hub_kubeconfig.replace(&plane.url(), &line.url("https"));
    let agent = Agent::start(crate::binary(), (&fleet.namespace, "one"), &by_line, &kubeconfig);
    until("a tunnel", || agent.log().contains("opened a tunnel"));
    line.set(Line::Full);
    fleet.addon("a", json!([with(fleet.helm("web", json!({})), json!({"wait": false}))]));
    assert_mentions(&fleet.await_reason("cad/a", "LostAfterChange"), &["the agent cannot reach the hub"]);
    line.set(Line::Open);
    fleet.await_ready("cad/a");
}

#[test]
fn an_agent_reaches_each_replica_and_one_that_comes_later() {
    let etcd = Etcd::start();
    let flags = ["--etcd-servers", &etcd.url()];
    let fleet = Fleet::empty(Hub::start(&flags));
    let (first, _agent) = (&fleet.hub.server, fleet.agent("one", &WORKLOAD.kubeconfig_text()));
    let second = Outfitter::install(&fleet.hub.plane, crate::binary(), &flags);
    let service = Relay::to_any(vec![first.port(), second.port()]);
    first.serve_behind(service.port());
    second.spawn();
    second.wait_until("a tunnel", || second.direct().request("GET", "/readyz").try_send().map(drop));
    until("a tunnel to each", || has_tunnels(first, 1) && has_tunnels(&second, 1));

    first.kill();
    second.serve_behind(service.port());
    fleet.addon("a", json!([fleet.helm("web", json!({}))]));
    fleet.await_ready("cad/a");
    assert_eq!(second.helm_runs().len(), 1);
    let members = || fleet.hub.plane.kubectl("get leases -n outfitter-system -l outfitter.dev/replica -o name").ok();
    until("the dead replica's Lease to go", || members().lines().count() == 1);
}
