//! A cluster's whole life, with and without interruptions.

use std::{
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use super::*;
use crate::converge::health::HOOK;

fn settings(version: &str) -> Value {
    json!({"version": version, "createRole": true, "nodeGroups": [node_group("main", json!({}))]})
}

#[test]
fn a_cluster_is_created_equipped_upgraded_by_two_minors_and_deleted_in_order() {
    let cloud = Arc::new(Cloud::new());
    let (fleet, account) = (&cloud.fleet, &cloud.account);
    // Beside each change in AWS, what the chart said at that moment.
    let (journal, observed) = (Arc::new(Mutex::new(Vec::new())), Arc::downgrade(&cloud));
    let shared = journal.clone();
    account.on_change(move |change| {
        let said = observed.upgrade().unwrap().live("cm/web").json()["data"]["message"].take();
        shared.lock().unwrap().push(format!("{change} [{}]", said.as_str().unwrap_or("-")));
    });
    let take_journal = || std::mem::take(&mut *journal.lock().unwrap());
    let says = |range: &str| json!({"kubernetesVersion": range, "components": [{"name": "web", "helm": {"values": {"message": range}}}]});
    let farewell = json!({"name": "farewell", "manifests": {"raw": json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "farewell", "namespace": fleet.namespace}}).to_string()}, "deletionPolicy": "Orphan"});
    account.fault("CreateAddon", Some("hold"));
    fleet.apply("msvc/base", json!({
        "clusterSelector": {},
        "components": [eks_addon("csi", json!({})), with(fleet.helm("web", json!({"values": {"message": "first"}})), json!({"dependsOn": ["csi"]})), farewell],
        "overrides": [says(">=1.33"), says(">=1.34")],
        "stages": {"BeforeClusterUpgrade": [{"component": "web"}], "AfterClusterUpgrade": [{"component": "csi"}], "BeforeClusterDelete": [{"component": "farewell"}]},
    }));
    cloud.converge(settings("v1.32.4"));
    fleet.await_component("cad/base.one", "csi", "AwaitingEKS");
    fleet.await_component("cad/base.one", "web", "DependencyNotReady");
    account.fault("CreateAddon", None);
    fleet.await_ready("msvc/base");
    let mut created = take_journal();
    created[3..].sort();
    assert_eq!(
        created,
        [
            "CreateRole [-]",
            "AttachRolePolicy [-]",
            "CreateCluster 1.32 [-]",
            "CreateAddon csi v1.32.0-eksbuild.2 [-]",
            "CreateNodegroup main 1.32 [-]"
        ]
    );
    let cluster = fleet.get("mcl/one");
    assert_eq!(
        [&cluster["spec"]["eks"]["name"], &cluster["status"]["eks"]["arn"]],
        [&json!(cloud.name()), &cloud.get("")["arn"]]
    );
    assert_eq!(fleet.get("secret/one-kubeconfig")["metadata"]["ownerReferences"][0]["uid"], cluster["metadata"]["uid"]);

    cloud.converge(settings("1.34"));
    assert_eq!(
        take_journal().into_iter().filter(|change| !change.starts_with("Tag")).collect::<Vec<_>>(),
        [
            "UpdateClusterVersion 1.33 [>=1.33]",
            "UpdateNodegroupVersion main 1.33 [>=1.33]",
            "UpdateAddon csi v1.33.0-eksbuild.2 [>=1.33]",
            "UpdateClusterVersion 1.34 [>=1.34]",
            "UpdateNodegroupVersion main 1.34 [>=1.34]",
            "UpdateAddon csi v1.34.0-eksbuild.2 [>=1.34]",
        ]
    );
    assert_eq!(fleet.await_component("cad/base.one", "csi", "Installed")["version"], "v1.34.0-eksbuild.2");
    assert_mentions(
        &fleet.apply_object("mcl/one", managed(settings("1.33"))).text(),
        &["cannot downgrade from 1.34 to 1.33"],
    );

    assert_eq!(cloud.live("cm/farewell").code, 404);
    fleet.delete("mcl/one");
    fleet.delete("secret/aws");
    fleet.await_gone("mcl/one");
    assert_eq!(
        take_journal(),
        [
            "DeleteAddon csi [-]",
            "DeleteNodegroup main [-]",
            "DeleteCluster [-]",
            "DetachRolePolicy [-]",
            "DeleteRole [-]"
        ]
    );
    assert_eq!(cloud.live("cm/farewell").code, 200);
    ["secret/one-kubeconfig", "secret/one-user-kubeconfig"].iter().for_each(|secret| fleet.await_gone(secret));
}

#[test]
fn a_kill_after_every_change_creates_nothing_twice() {
    let Cloud { fleet, account } = &Cloud::alone(&[]);
    // Each change is made, and the server dies before it has heard so.
    let (hub, (killed, kills)) = (Arc::downgrade(&fleet.hub), mpsc::channel());
    let restarting = Arc::new(Mutex::new(()));
    let shared = restarting.clone();
    account.on_change(move |_| {
        if let (Ok(_alone), Some(hub)) = (shared.try_lock(), hub.upgrade()) {
            hub.server.kill();
            killed.send(()).unwrap();
        }
    });
    // While the server is down, the hub answers in plain text.
    let read = |object| {
        serde_json::from_slice::<Value>(&fleet.hub.plane.api().get(&fleet.path(object)).body).unwrap_or_default()
    };
    let carry_on = |goal: &dyn Fn(&Value) -> bool| {
        until("the next goal", || {
            if kills.try_iter().count() > 0 {
                let _alone = restarting.lock();
                fleet.hub.server.restart();
            }
            goal(&read("mcl/one"))
        })
    };
    let has = |version: &'static str| {
        move |it: &Value| {
            it["status"]["eks"]["nodeVersion"] == version
                && it["status"]["conditions"].to_string().matches("Connected").count() == 4
        }
    };
    let with_access = |version| {
        from_nothing(json!({
            "version": version, "createOIDCProvider": true, "podIdentities": [{"namespace": "a", "serviceAccount": "b", "roleARN": ROLE}],
            "accessEntries": [{"principalARN": ROLE, "policyARNs": ["arn:aws:eks::aws:cluster-access-policy/View"]}],
        }))
    };
    fleet.service("base", json!([eks_addon("csi", json!({"version": "v1.0.0"}))]));
    fleet.apply_object("mcl/one", with_access("1.33")).ok();
    carry_on(&|it| has("1.33")(it) && read("msvc/base")["status"]["clusters"]["ready"] == 1);
    fleet.apply_object("mcl/one", with_access("1.34")).ok();
    carry_on(&has("1.34"));
    fleet.delete("mcl/one");
    carry_on(&|it| it["code"] == 404);

    let mut changes = account.changes();
    let policies = changes.extract_if(.., |change| change.ends_with("tachRolePolicy")).count();
    assert_eq!(policies, 2 * 4, "each is attached once, and detached once");
    changes.sort();
    assert_eq!(
        changes,
        [
            "AssociateAccessPolicy given View",
            "CreateAccessEntry given",
            "CreateAddon csi v1.0.0",
            "CreateCluster 1.33",
            "CreateNodegroup main 1.33",
            "CreateOpenIDConnectProvider",
            "CreatePodIdentityAssociation",
            "CreateRole",
            "CreateRole",
            "CreateStack",
            "DeleteAddon csi",
            "DeleteCluster",
            "DeleteNodegroup main",
            "DeleteOpenIDConnectProvider",
            "DeleteRole",
            "DeleteRole",
            "DeleteStack",
            "UpdateClusterVersion 1.34",
            "UpdateNodegroupVersion main 1.34",
        ]
    );
    assert_eq!(account.resources(), [""; 0]);
    assert!(fleet.hub.server.logs().matches("serving").count() > 10);
}

#[test]
fn a_helm_run_outlives_its_token_and_tokens_are_renewed_while_suspended() {
    let cloud = Cloud::alone(&["--resync-interval", "1s"]);
    let fleet = &cloud.fleet;
    // Helm reads its token again every 50 s.
    cloud.account.set_token_lifetime(Duration::from_secs(55));
    cloud.converge(json!({}));
    fleet.addon("a", json!([fleet.helm("web", fleet.chart("1.0.0", &[HOOK]))]));
    fleet.await_ready("cad/a");
    AWS.plane.kubelet().hold_unhealthy(&fleet.namespace, "hook");
    fleet.addon(
        "a",
        json!([fleet.helm("web", json!({"chart": {"name": fleet.namespace}, "values": {"message": "late"}}))]),
    );
    until("helm to start", || fleet.helm_runs().len() == 2);
    let at_the_start = cloud.token();
    assert!(accepts(&at_the_start));
    until("the token to be refused", || !accepts(&at_the_start));
    AWS.plane.kubelet().release(&fleet.namespace, "hook");
    fleet.await_ready("cad/a");
    assert_eq!(fleet.helm_runs(), ["install web", "upgrade web"]);

    fleet.patch("mcl/one", json!({"spec": {"suspend": true}}));
    fleet.await_reason("mcl/one", "Suspended");
    let suspended = cloud.token();
    until("a new token", || cloud.token() != suspended);
}
